"""What a set of stored rollouts holds."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seedrace.trainers.grpo.rollouts import FOLDERS, Record, read_records


def summarise(files: Sequence[Path]) -> dict[str, Any]:
    """JSON-ready. A mean or a share of nothing is None."""
    records: list[Record] = []
    groups: dict[tuple[Path, str, int, str], list[Record]] = {}
    for file in files:
        run = file.parent.parent if file.parent.name in FOLDERS else file.parent
        for record in read_records(file):
            records.append(record)
            # A bank index is unique only within an iteration of one run, on one rank.
            key = (run, file.stem, record.iter, str(record.gkey))
            groups.setdefault(key, []).append(record)
    branches = sum(group[0].prefix_t > 0 or str(group[0].gkey).startswith("b") for group in groups.values())

    def spread(field: str) -> dict[str, float] | None:
        values = [getattr(record, field) for record in records]
        return {"mean": sum(values) / len(values), "min": min(values), "max": max(values)} if values else None

    return {
        "files": len(files),
        "episodes": len(records),
        "iterations": sorted({record.iter for record in records}),
        "successes": sum(record.success > 0 for record in records),
        "groups": len(groups),
        "branch_groups": branches,
        "branch_share": branches / len(groups) if groups else None,
        "mixed_groups": sum(len({record.success > 0 for record in group}) == 2 for group in groups.values()),
        "end_reasons": dict(Counter(record.term for record in records).most_common()),
        "progress": dict(sorted(Counter(f"{record.tp:.2f}" for record in records).items())),
        "reward": spread("R"),
        "steps": spread("steps"),
    }
