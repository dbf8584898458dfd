import seedrace


def compare_runs(path, by, metric, mode="max"):
    return seedrace.compare(path, by=by, metric=metric, mode=mode)
