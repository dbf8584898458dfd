"""Which run was on which device, and when."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from seedrace.race.runs import BROKEN, Span
from seedrace.race.state import SweepState
from seedrace.report.charts.scales import Scale, Tick

PAUSE_SECONDS = 120
"""A longer stretch in which nothing ran, as between a stop and a resume, is left out."""
LANES_HEIGHT = 320
"""In pixels. Lanes get thinner to stay near it."""


@dataclass(frozen=True)
class Bar:
    config_id: str
    run_id: str
    lane: int
    x: float
    width: float
    seconds: float
    kind: str
    """`broken`, `spare` or nothing."""


@dataclass(frozen=True)
class Device:
    name: str
    lanes: int
    bars: list[Bar]


@dataclass(frozen=True)
class Timeline:
    devices: list[Device]
    lane_height: int
    ticks: list[Tick]
    pauses: list[float]
    seconds: float
    """From the first run's start to the last one's end, without the pauses."""

    @property
    def has_spare(self) -> bool:
        return any(bar.kind == "spare" for device in self.devices for bar in device.bars)


class _Clock:
    """Seconds since the first span began, not counting pauses."""

    def __init__(self, spans: list[Span]) -> None:
        self._starts: list[float] = []
        self.resumed_at: list[float] = []
        self.total, busy_until = 0.0, -float("inf")
        for span in spans:
            if span.start > busy_until + PAUSE_SECONDS:
                self._starts.append(span.start)
                self.resumed_at.append(self.total)
            busy_until = max(busy_until, span.start, span.end)
            self.total = self(busy_until)

    def __call__(self, time: float) -> float:
        stretch = max(0, bisect_right(self._starts, time) - 1)
        return self.resumed_at[stretch] + time - self._starts[stretch]


def timeline_chart(state: SweepState) -> Timeline | None:
    spans = [(span, run) for run in state.started_runs for span in run.spans]
    spans.sort(key=lambda pair: pair[0].start)
    clock = _Clock([span for span, _ in spans])
    if clock.total <= 0:
        return None
    x = Scale(0, clock.total)
    free_from: dict[str, list[float]] = defaultdict(list)
    bars = defaultdict(list)
    for span, run in spans:
        start, seconds = clock(span.start), max(0.0, span.end - span.start)
        kind = "spare" if state.is_speculative(run) else ""
        if run.state in BROKEN and span is run.spans[-1]:
            kind = "broken"
        lane = _take_lane(free_from[span.device], span)
        names = state.configs[run.config].id, run.id
        bars[span.device].append(Bar(*names, lane, x(start), max(x(seconds), 0.1), seconds, kind))
    # Shorter names first, so that GPU 2 comes before GPU 10.
    devices = [
        Device(name, len(free_from[name]), bars[name]) for name in sorted(bars, key=lambda n: (len(n), n))
    ]
    lane_height = min(22, max(3, LANES_HEIGHT // sum(device.lanes for device in devices)))
    return Timeline(devices, lane_height, _ticks(clock.total), [*map(x, clock.resumed_at[1:])], clock.total)


def _take_lane(free_from: list[float], span: Span) -> int:
    lane = next((lane for lane, time in enumerate(free_from) if time <= span.start), len(free_from))
    free_from[lane : lane + 1] = [span.end]
    return lane


def _ticks(seconds: float) -> list[Tick]:
    unit, size = ("h", 3600) if seconds > 3 * 3600 else ("min", 60) if seconds > 3 * 60 else ("s", 1)
    return [
        Tick(at, f"{label} {unit}" if at else label)
        for at, label in Scale(0, seconds / size).ticks(8, whole=seconds > 3)
    ]
