"""What a script that resumes has done so far: its points, and the checkpoints that are known to be whole.

This is kept in the run's own folder, beside the checkpoints, and not in the journal. A script trains on while
its worker or the driver dies, so only the folder knows how far it came.
"""

import json
import math
import shutil
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import BaseModel, ConfigDict

from seedrace import processes
from seedrace.atomic import replacing
from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError, refuse_newer_format
from seedrace.trainers.command.checkpoint_files import Pattern, Stamp, digest_of, shows_its_end, stamp_of
from seedrace.trainers.command.curve import Curve, Logged
from seedrace.trainers.command.logs import RESUME, Logs, set_aside_earlier_attempt
from seedrace.trainers.command.splice import Splice, counts_again

FORMAT = 1


@dataclass(frozen=True)
class Place:
    """Where a run can go on from."""

    name: str
    """A checkpoint's path in the run's folder. Empty if the sweep has no pattern."""
    step: float | None
    """None where only the script knows it."""


class _Stored(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Known(_Stored):
    """A match of the pattern that was there before the present attempt."""

    digest: int
    step: float | None
    """None for a file that is no checkpoint of this run, such as the user's own model."""


class Attempt(_Stored):
    """One start of the script."""

    start: float | None
    """The earlier points stand up to this step. None until a script that finds its own place has logged."""
    shift: float | None
    """What is added to the steps that it logs. None until they show whether it counts on."""
    vouched: list[str] = []
    """The checkpoints that it is known to have finished, by the way in which it ended."""
    process: tuple[str, int, float] | None = None
    """Its host, its pid and its time of creation."""


class Record(_Stored):
    format: int = FORMAT
    attempts: int = 0
    """How many have been collected. Their points are in one file, whose name has this number."""
    attempt: Attempt | None = None
    known: dict[str, Known] = {}
    old_logs: list[str] = []
    """Log files whose points have been collected. They are moved away before the script starts again."""
    first_number: int | None = None
    """In the name of the run's first checkpoint."""
    finished_at: int | None = None
    """The `steps` that the script has completed."""
    waited_at: int = 0
    """The last rung, in iterations. The values that the run was judged on there are never replaced."""
    furthest: int = 0
    """The latest iteration of any attempt, for a script whose checkpoints have no steps."""


class Progress:
    def __init__(self, folder: Path, sweep: Sweep) -> None:
        self._folder, self._own, self._sweep = folder, folder / RESUME, sweep
        self.metric, self._origin = str(sweep.metric), sweep.first_step or 0
        self.pattern = Pattern(sweep.checkpoints)
        self.printed = self._own / "printed.jsonl"
        """The present attempt's JSON lines."""
        self._file, self._spare = self._own / "progress.json", self._own / "resumed-from"
        self._digests: dict[tuple[str, Stamp], int] = {}
        self._passed_over: dict[str, tuple[Path, Known]] = {}
        self.record = Record()
        self.points: list[Logged] = []
        """Of the attempts that have been collected, on the run's one axis."""
        if self._file.exists():
            refuse_newer_format(self._file, json.loads(self._file.read_text())["format"], FORMAT)
            self.record = Record.model_validate_json(self._file.read_text())
        if self._points_file.exists():
            stored = json.loads(self._points_file.read_text())
            self.points = [(tag, step, value, None) for tag, step, value in stored]
        self.splice = Splice(self.points, self.metric, math.inf)

    def save(self) -> None:
        _write(self._file, self.record.model_dump_json())

    def collect(self) -> None:
        """Takes in what the last attempt logged and saved, however it ended."""
        record, attempt = self.record, self.record.attempt
        if attempt is None:
            return
        _end_if_left_running(attempt.process)
        logs = Logs(self._folder, self.metric)
        for line in self.printed.read_bytes().splitlines() if self.printed.exists() else ():
            logs.take_line(line)
        logged = list(logs.read(last=True))
        self.splice = Splice(self.points, self.metric, math.inf if attempt.start is None else attempt.start)
        # Without a process it never started, and any logs are those of the attempt before.
        if attempt.process and self.settle(logged, ended=True):
            placed = list(self.splice.place(logged, attempt.shift or 0))
            if not self._is_sound(placed):
                self.start_afresh()
                return
            self.points = [*self.splice.kept, *placed]
        whole = {place.name: place.step for place in self.places() if place.step}
        record.known = {
            name: Known(digest=self._digest(name), step=whole.get(name))
            for name in self.pattern.find(self._folder)
            if name in whole or self._is_known(name)
        } | self._overwritten()
        superseded = self._points_file
        record.attempts, record.attempt, record.old_logs = record.attempts + 1, None, logs.files()
        _write(self._points_file, json.dumps([point[:3] for point in self.points]))
        self.save()
        superseded.unlink(missing_ok=True)

    def settle(self, logged: Sequence[Logged], *, ended: bool) -> bool:
        """Whether it is clear yet where the attempt's points belong. `logged` are all that it has given."""
        attempt = self.record.attempt
        assert attempt
        if attempt.shift is not None:
            return True
        first = next((step for tag, step, _, _ in logged if tag == self.metric), None)
        if attempt.start is not None:
            attempt.shift = self._shift(attempt.start, first, ended)
        elif first is not None:
            attempt.start, attempt.shift = math.nextafter(first, -math.inf), 0
            self.splice = Splice(self.points, self.metric, attempt.start)
        return attempt.shift is not None

    def places(self) -> list[Place]:
        """Oldest first."""
        if not self.pattern.has_step:
            names = sorted(self.new_checkpoints(), key=self._changed_at) if self._sweep.checkpoints else [""]
            return [Place(name, None) for name in names[-1:] if self.splice.span]
        known = {name: each.step for name, each in self.record.known.items() if self._is_known(name)}
        known |= {name: each.step for name, each in self._overwritten().items()}
        steps = known | self._whole_new_checkpoints()
        places = [Place(name, step) for name, step in steps.items() if step and step > self._origin]
        return sorted(places, key=lambda place: place.step or 0)

    def new_checkpoints(self) -> dict[str, int]:
        """The present attempt's, whole or not, each with the number in its name."""
        found = self.pattern.find(self._folder)
        return {name: number for name, number in found.items() if not self._is_known(name)}

    def go_back_to(self, place: Place) -> None:
        """Makes the folder ready for the script to resume at `place`."""
        record = self.record
        aside = self._own / f"attempt-{record.attempts}"
        for name in record.old_logs:
            _move(self._folder / name, aside / name)
        self.printed.unlink(missing_ok=True)
        start = shift = None
        if place.step is not None:
            self._keep_checkpoints_up_to(place, aside)
            start, shift = place.step, 0 if self._origin else None  # With `first_step` a script counts on.
        self.splice = Splice(self.points, self.metric, math.inf if start is None else start)
        record.old_logs, record.finished_at = [], None
        record.attempt = Attempt(start=start, shift=shift)

    def start_afresh(self) -> None:
        set_aside_earlier_attempt(self._folder)
        self.record = Record(waited_at=self.record.waited_at, furthest=self.record.furthest)
        self.points, self.splice = [], Splice([], self.metric, -math.inf)

    def begin(self) -> None:
        """Call it when the run has its copies of the user's files, just before the script starts."""
        if self.record.attempt is None:
            self.record.attempt = Attempt(start=-math.inf, shift=0)
            found = self.pattern.find(self._folder)
            self.record.known = {name: Known(digest=self._digest(name), step=None) for name in found}
        self.save()

    def started(self, pid: int) -> None:
        assert self.record.attempt
        self.record.attempt.process = socket.gethostname(), pid, psutil.Process(pid).create_time()
        self.save()

    def take_back(self) -> None:
        """Restores the checkpoints that `go_back_to` has just passed over."""
        for name, (path, known) in self._passed_over.items():
            _move(path, self._folder / name)
            self.record.known[name] = known
        self.record.attempt = None
        self.save()

    @property
    def _points_file(self) -> Path:
        return self._own / f"points-{self.record.attempts}.json"

    def _is_sound(self, placed: list[Logged]) -> bool:
        """A curve that broke a rule must not get a score by being resumed."""
        curve = Curve(self.metric, self._sweep.steps or 1, self._sweep.iterations, self._origin)
        try:
            curve.add_earlier(self.splice.kept)
            curve.add(placed)
        except SeedraceError:
            return False
        return True

    def _shift(self, start: float, first_logged: float | None, ended: bool) -> float | None:
        """The metric tells, if it was logged before the checkpoint. Else new checkpoints' names do."""
        first_ever = next((step for tag, step, _, _ in self.splice.kept if tag == self.metric), None)
        if first_logged is not None and first_ever is not None:
            return start if counts_again(first_logged, first_ever, start) else 0
        numbers = self.new_checkpoints().values()
        if numbers and (first_ever is None or ended):
            return start if counts_again(min(numbers), self.record.first_number or 0, start) else 0
        if first_logged is not None:
            return start if counts_again(first_logged, 0, start) else 0
        return None

    def _whole_new_checkpoints(self) -> dict[str, float]:
        """A checkpoint is whole if the script has gone on past it, or if the file itself shows that."""
        attempt = self.record.attempt
        if attempt is None or attempt.shift is None:
            return {}
        numbers = self.new_checkpoints()
        if self.record.first_number is None:
            self.record.first_number = min(numbers.values(), default=None)
        last, whole = max(numbers.values(), default=0), {}
        for name, number in numbers.items():
            step = number + attempt.shift
            has_gone_on = number < last or self.splice.has_logged_past(step)
            is_written = has_gone_on or shows_its_end(self._folder / name)
            if name in attempt.vouched or (is_written and not self.splice.misses_points(step, self._origin)):
                whole[name] = step
        return whole

    def _changed_at(self, name: str) -> int:
        return max((changed for _, _, changed in stamp_of(self._folder / name)), default=0)

    def _is_known(self, name: str) -> bool:
        known = self.record.known.get(name)
        return known is not None and (self._folder / name).exists() and self._digest(name) == known.digest

    def _overwritten(self) -> dict[str, Known]:
        """The checkpoint that was resumed from, if only its spare copy is left and nothing has its place.

        A script that counts from 0 again uses the same names again.
        """
        whole = self._whole_new_checkpoints()
        return {
            name: known
            for name, known in self.record.known.items()
            if (self._spare / name).exists() and name not in whole and not self._is_known(name)
            if digest_of(self._spare / name) == known.digest
        }

    def _keep_checkpoints_up_to(self, place: Place, aside: Path) -> None:
        """The others are moved away, so that a script that looks for its newest finds the right one."""
        record, self._passed_over = self.record, {}
        needs_spare = place.name in self._overwritten()
        kept = {}
        for name in self.pattern.find(self._folder):
            known = record.known[name] if self._is_known(name) else None
            if known and (known.step or 0) <= (place.step or 0):
                kept[name] = known
                continue
            _move(self._folder / name, aside / name)
            if known:
                self._passed_over[name] = aside / name, known
        if needs_spare:
            _copy(self._spare / place.name, self._folder / place.name)
            kept[place.name] = record.known[place.name]
        else:
            self.remove_spare()
            _copy(self._folder / place.name, self._spare / place.name)
        record.known = kept

    def remove_spare(self) -> None:
        shutil.rmtree(self._spare, ignore_errors=True)

    def _digest(self, name: str) -> int:
        key = name, stamp_of(self._folder / name)
        if key not in self._digests:
            self._digests[key] = digest_of(self._folder / name)
        return self._digests[key]


def _end_if_left_running(process: tuple[str, int, float] | None) -> None:
    """The script may outlive its worker by some seconds, and would write into its successor's files."""
    if process is None:
        return
    host, pid, created = process
    with suppress(psutil.Error):
        if host == socket.gethostname() and psutil.Process(pid).create_time() == created:
            processes.end(processes.session(pid))


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(exist_ok=True)
    with replacing(file) as draft:
        draft.write_text(text)


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            shutil.rmtree(target)
        source.replace(target)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target)
    else:
        shutil.copyfile(source, target)
