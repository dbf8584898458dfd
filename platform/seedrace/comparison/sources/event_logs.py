"""The curves and params in one run's TensorBoard event files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from seedrace.comparison.sources.names import bare, param_value
from seedrace.comparison.sources.runs import Point


def read_event_log(
    files: Sequence[Path], metric: str, warnings: list[str]
) -> tuple[dict[str, list[Point]], dict[str, Any]]:
    """(curves, params). Only the tags that `metric` may mean keep their points. Files come oldest first."""
    from seedrace.trainers.command.event_files import EventFile, scalars  # TensorBoard is slow to import.

    curves: dict[str, list[Point]] = {}
    params: dict[str, Any] = {}
    for file in files:
        logged = defaultdict(list)
        for event in EventFile(file).events():
            params.update(pair for value in event.summary.value for pair in _params(value))
            for tag, step, value in scalars([event]):
                logged[tag].append((step, value))
        for tag, points in logged.items():
            if not bare(tag).endswith(bare(metric)):
                curves[tag] = []
                continue
            # A resumed run logs again what came after its checkpoint.
            kept = [point for point in curves.get(tag, ()) if point[0] < points[0][0]]
            if curves.get(tag) and not kept:
                warnings.append(f"{file.parent} holds several starts of {tag}. Only the latest counts.")
            curves[tag] = kept + points
    return curves, params


def _params(value: Any) -> Iterator[tuple[str, Any]]:
    """From the hparams plugin, or from the Markdown table that CleanRL logs."""
    if value.metadata.plugin_data.plugin_name == "hparams":
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

        start = HParamsPluginData.FromString(value.metadata.plugin_data.content).session_start_info
        for key, stored in sorted(start.hparams.items()):
            yield key, param_value(str(getattr(stored, stored.WhichOneof("kind") or "string_value")))
    elif value.tag.startswith("hyperparameters") and value.tensor.string_val:
        table = value.tensor.string_val[0].decode(errors="replace")
        for key, text in re.findall(r"(?m)^\|(.+?)\|(.*)\|$", table)[2:]:
            yield key.strip(), param_value(text.strip())
