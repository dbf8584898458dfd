import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from seedrace import SeedraceError
from seedrace.loggers.event_files import EventFile, scalars
from seedrace.trainers.command.curve import Curve
from seedrace.trainers.command.logs import Logs, set_aside_earlier_attempt


def simple(tag, step, value):
    return Event(step=step, summary={"value": [{"tag": tag, "simple_value": value}]})


def write(folder, *events):
    folder.mkdir(parents=True, exist_ok=True)
    with (path := folder / "events.out.tfevents.1.host").open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return path


def read(logs):
    return [point[:3] for point in logs.read(last=True)]


def test_both_kinds_of_scalar_are_read_and_nothing_else(tmp_path):
    path = write(
        tmp_path,
        Event(file_version="brain.Event:2"),
        simple("old", 1, 0.5),
        Event(step=2, summary=scalar_pb("new", 1.5)),
        Event(step=3, summary=text_pb("text", "7")),
        Event(step=4, summary=hparams.hparams_pb({"lr": 0.1})),
        Event(step=5, summary={"value": [{"tag": "vector", "tensor": make_tensor_proto(np.ones(3))}]}),
    )
    assert list(scalars(EventFile(path).events())) == [("old", 1, 0.5), ("new", 2, 1.5)]


def test_a_file_that_grows_byte_by_byte_gives_each_point_once(tmp_path):
    path = write(tmp_path, simple("r", 1, 1), simple("r", 2, 2))
    whole, file, found = path.read_bytes(), EventFile(path), []
    for end in range(len(whole) + 1):
        path.write_bytes(whole[:end])
        found += scalars(file.events())
    assert found == [("r", 1, 1), ("r", 2, 2)]
    path.unlink()
    assert list(file.events()) == []


def test_files_are_found_at_any_depth_but_not_through_links_or_from_before_a_crash(tmp_path):
    write(tmp_path / "runs/old", simple("r", 9, 9))
    set_aside_earlier_attempt(tmp_path)
    (tmp_path / "link.tfevents").symlink_to(write(tmp_path / "runs/a/b", simple("r", 1, 1)))
    assert read(Logs(tmp_path, "r")) == [("r", 1, 1)]
    assert (tmp_path / ".earlier-attempts/1/runs/old").is_dir()


def test_writers_that_share_a_tag_can_be_told_apart(tmp_path):
    write(tmp_path / "eval", simple("loss", 1, 2))
    write(tmp_path / "train", simple("loss", 1, 4))
    points = read(Logs(tmp_path, "eval/loss"))
    assert points == [("loss", 1, 2), ("eval/loss", 1, 2), ("loss", 1, 4), ("train/loss", 1, 4)]


def test_only_json_objects_with_a_step_are_metrics(tmp_path):
    logs = Logs(tmp_path, "r")
    assert logs.take_line(b' {"step": 2, "r": 1, "eval": {"won": true}, "name": "a", "list": [1]}')
    others = [
        b"step 3",
        b'{"r": 1}',
        b"{'step': 3, 'r': 1}",
        b'{"step": "3", "r": 1}',
        b"{\xff",
        b'{"step":' * 10**5,
    ]
    assert not any(map(logs.take_line, others))
    assert read(logs) == [("r", 2, 1), ("eval/won", 2, 1)]


@pytest.mark.parametrize(
    "line",
    [
        b'recovering... {"step": 2, "r": 1}',
        b'{"step": 2, "r": 1} 50%|\xe2\x96\x88\xff | 5/10',
        b'\x1b[32m[rank0] {loss} {\x1b[0m {"step": 2, "r": 1}',
        b'{"config": {"step": 9, "r": 9}}{"step": 2, "r": 1}',
    ],
)
def test_json_is_read_wherever_it_stands_in_a_line(tmp_path, line):
    logs = Logs(tmp_path, "r")
    assert logs.take_line(line)
    assert read(logs) == [("r", 2, 1)]


def test_writers_that_share_the_metric_are_refused_until_one_is_named(tmp_path):
    write(tmp_path / "eval", simple("loss", 1, 2))
    write(tmp_path / "train", simple("loss", 1, 4))
    with pytest.raises(SeedraceError, match="Set 'metric' to 'eval/loss' or 'train/loss'"):
        Curve("loss", 1, 1).add(Logs(tmp_path, "loss").read(last=True))
    curve = Curve("eval/loss", 1, 1)
    curve.add(Logs(tmp_path, "eval/loss").read(last=True))
    assert curve.slices.take()["eval/loss"] == 2
