"""A folder of TensorBoard event files, as PyTorch, Keras, CleanRL, Stable-Baselines3 and rsl_rl write it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedrace.loggers.log import Curve, Log, Request
from seedrace.loggers.steps import starts_anew

_BY_ENV_STEPS = {"time/fps", "rollout/ep_rew_mean", "charts/SPS", "charts/episodic_return", "episode/score"}
"""Tags of Stable-Baselines3, CleanRL and Dreamer, which log everything over environment steps."""


def read_event_files(files: Sequence[Path], request: Request) -> Iterator[Log]:
    """A log for each start. A file that goes on from a checkpoint of the one before is no new start."""
    starts: list[Log] = []
    for file in files:  # Their names hold the time, so they are in the order of writing.
        if "tfevents" not in file.name or file.name.endswith(".profile-empty"):
            continue
        log = _read(file, request)
        if starts and not _starts_anew(starts[-1], log):
            _continue(starts[-1], log)
        else:
            starts.append(log)
    yield from starts


def _read(file: Path, request: Request) -> Log:
    from seedrace.loggers.event_files import EventFile, scalars  # TensorBoard is slow to import.

    log = Log(file.parent, file)
    points = defaultdict(list)
    wanted: dict[str, bool] = {}
    for event in EventFile(file).events():
        for value in event.summary.value:
            if value.HasField("metadata"):
                log.params.update(_params(value))
        for tag, step, number in scalars([event]):
            if tag not in wanted:
                wanted[tag] = request.wants(tag)
            if wanted[tag]:
                points[tag].append((step, number))
    log.names = set(wanted)
    env_steps = not log.names.isdisjoint(_BY_ENV_STEPS)
    log.curves = {tag: Curve.of(each, env_steps=env_steps) for tag, each in points.items()}
    return log


def _starts_anew(earlier: Log, later: Log) -> bool:
    shared = earlier.curves.keys() & later.curves.keys()
    return any(starts_anew(earlier.curves[tag], later.curves[tag].steps[0]) for tag in shared)


def _continue(log: Log, later: Log) -> None:
    log.names |= later.names
    log.params |= later.params
    for tag, curve in later.curves.items():
        if tag in log.curves:
            curve = replace(log.curves[tag].continued_by(curve), env_steps=log.curves[tag].env_steps)
        log.curves[tag] = curve


def _params(value: Any) -> Iterator[tuple[str, Any]]:
    """From the hparams plugin, or from the Markdown table that CleanRL logs."""
    if value.metadata.plugin_data.plugin_name == "hparams":
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

        start = HParamsPluginData.FromString(value.metadata.plugin_data.content).session_start_info
        for key, stored in sorted(start.hparams.items()):
            yield key, str(getattr(stored, stored.WhichOneof("kind") or "string_value"))
    elif value.tag.startswith("hyperparameters") and value.tensor.string_val:
        table = value.tensor.string_val[0].decode(errors="replace")
        for key, text in re.findall(r"(?m)^\|(.+?)\|(.*)\|$", table)[2:]:
            yield key.strip(), text.strip()
