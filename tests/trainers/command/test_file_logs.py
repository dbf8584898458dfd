"""Scripts that log to neither TensorBoard nor standard output."""

import pytest

from seedrace import SeedraceError
from seedrace.trainers.command.logs import Logs
from tests.support.commands import curve

MONITOR = '#{"t_start": 0}\nr,l,t\n'


def of_metric(logs, metric, last=False):
    return [(step, value) for tag, step, value, _ in logs.read(last=last) if tag == metric]


def test_a_script_that_writes_only_monitor_csv_is_scored_over_the_sum_of_its_lengths(tmp_path):
    text = MONITOR + "1,1,1\n3,1,2\n5,2,3\n7,2,4\n9,2,5"
    script = f"open('monitor.csv', 'w').write({text!r})"
    assert [each["r"] for each in curve(tmp_path, script)] == [2, 5, 7, 9]


def test_a_wrong_metric_is_told_the_names_in_the_files(tmp_path):
    with pytest.raises(SeedraceError, match=r"did not log 'r'\. Choose from: gain, step"):
        curve(tmp_path, "open('progress.csv', 'w').write('step,gain\\n8,1\\n')")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("0.monitor.csv", MONITOR + "125,10,1.5\n250,10,2.5\n"),
        ("progress.csv", "time/total_timesteps,r\n10,125\n15,\n20,250\n"),
        ("progress.txt", "Epoch\tTotalEnvInteracts\tr\n0\t10\t125\n1\t20\t250\n"),
        ("scores.jsonl", '{"step": 10, "r": 125}\n{"step": 20, "r": 250}\n'),
    ],
)
def test_a_file_that_grows_byte_by_byte_gives_each_point_once_and_whole(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr("time.thread_time", lambda: 0.0)  # Reading then costs nothing, and is never put off.
    logs, found = Logs(tmp_path, "r"), []
    for end in range(len(text) + 1):
        (tmp_path / name).write_text(text[:end])
        found += of_metric(logs, "r")
    assert (found, of_metric(logs, "r", last=True)) == ([(10, 125), (20, 250)], [])


def test_a_metric_that_is_also_printed_counts_once(tmp_path):
    (tmp_path / "progress.csv").write_text("epoch,r\n1,5\n")
    logs = Logs(tmp_path, "r")
    logs.take_line(b'{"step": 100, "r": 5}')
    assert of_metric(logs, "r", last=True) == [(100, 5)]


def test_the_monitors_of_training_and_of_evaluation_are_never_mixed(tmp_path):
    for folder, value in {"train": 1, "eval": 2}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "monitor.csv").write_text(f"{MONITOR}{value},10,1\n")
    with pytest.raises(SeedraceError, match="Set 'metric' to 'eval/r' or 'train/r'"):
        of_metric(Logs(tmp_path, "r"), "r")
    assert of_metric(Logs(tmp_path, "eval/r"), "eval/r") == [(10, 2)]
