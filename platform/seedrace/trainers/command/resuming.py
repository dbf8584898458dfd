"""A command with the key `resume`: it goes on from its own checkpoints, and its curve is that of one run."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

from seedrace.config.sweep import Sweep
from seedrace.errors import SeedraceError
from seedrace.trainers.command.checkpoint_files import stamp_of
from seedrace.trainers.command.curve import Curve, Logged
from seedrace.trainers.command.launch import Launch, Resumed
from seedrace.trainers.command.progress import Place, Progress
from seedrace.trainers.command.trainer import CommandTrainer, Halt, Keep
from seedrace.trainers.interface import CannotResume

_BEGAN_AGAIN = (
    "After a resume the command logged from its first step again. It must load its state, and count on "
    "from there unless 'checkpoints' has {step}."
)


class ResumingTrainer(CommandTrainer):
    """The script is started only when the points that it has logged already are used up."""

    def _begin(self) -> None:
        self._progress = Progress(self._run.folder, self.sweep)
        self.iteration = self._run.resume_from.iteration if self._run.resume_from else 0
        self._keep: Keep = lambda iteration, path: None
        self._is_ready = False
        self._may_have_read_edits = False
        self.place: Place | None = None
        """Where the script goes on from. None at its beginning."""
        self.fell_back: str | None = None
        """Why, if the script did not go on from the newest checkpoint."""
        self._unplaced: list[Logged] = []
        self.newest: Place | None = None
        """The last place that is known to be whole."""
        self._kept_iteration, self._next_search = self.iteration, -math.inf

    def attach(self, keep: Keep, *, was_discarded: bool = False) -> None:
        self._keep, self._may_have_read_edits = keep, was_discarded

    @property
    def has_gone_on(self) -> bool:
        """Whether the script has been started, and has shown where it is."""
        attempt = self._progress.record.attempt
        return bool(self._process and attempt and attempt.shift is not None)

    def step(self) -> dict[str, float]:
        if not self._is_ready:
            self._prepare()
        elif self._process:
            self._keep_if_further()
        metrics = self._next_slice()
        while self._slices.taken <= self.iteration:  # These have been reported before.
            metrics = self._next_slice()
        self.iteration = self._slices.taken
        return metrics

    def halt(self, reason: Halt) -> None:
        if not self._is_ready:
            return
        progress, record = self._progress, self._progress.record
        if self._process and not self._ended:
            self._stop_the_script()
        if reason == "rung":
            record.waited_at = self.iteration
        if reason == "end":
            progress.remove_spare()
        self.newest = next(reversed(progress.places()), None)
        progress.save()
        if self.newest or reason == "rung":
            self._announce()
        if self.sweep.checkpoints and not progress.pattern.find(self._run.folder):
            self._warn_of_no_match(reason)

    def _prepare(self) -> None:
        progress, self._is_ready = self._progress, True
        progress.collect()
        if self._may_have_read_edits:  # Only what the driver recorded before the edit counts.
            self._go_on(before=math.nextafter(self._step_at(self.iteration), math.inf))
            self._launch()
        elif progress.record.finished_at == self.sweep.steps:
            self._replay(progress.points)
            self._ended = True
        else:
            self._go_on()

    def _go_on(self, before: float = math.inf) -> None:
        """From the newest place before that step.

        A script that was killed after its last step still has its final files to write, so it goes back too.
        """
        progress, limit = self._progress, min(before, self._step_at(self._run.iterations))
        places = [
            place for place in progress.places() if _is_before(place, limit, strictly=before < math.inf)
        ]
        self.place = self.newest = next(reversed(places), None)
        self._process, self._ended, self._unplaced = None, False, []
        if self.place is None:
            self._replay([])
            self._rewind(self._step_at(0))
        elif self.place.step is None:
            self._replay([])
        else:
            self._replay(point for point in progress.points if point[1] <= (self.place.step or 0))
            self._rewind(self.place.step)

    def _launch(self) -> None:
        progress, place = self._progress, self.place
        if place:
            progress.go_back_to(place)
        else:
            progress.start_afresh()
        resumed = Resumed(self._run.folder.absolute() / place.name, place.step) if place else None
        launch = Launch.of(
            self.sweep, self._run.base, self._params, self._run.seed, self._run.folder, resumed
        )
        launch.copy_files()
        progress.begin()
        self._keep(None, self._run.folder)
        self._start(launch, printed_to=progress.printed)
        assert self._process
        progress.started(self._process.pid)

    def _read(self) -> None:
        if self._process is None:
            self._launch()
            return
        super()._read()
        if self._ended:
            self._after_exit()
        elif self._has_begun_again:
            self._fall_back(_BEGAN_AGAIN)
        elif time.monotonic() >= self._next_search:
            self._search()

    def _add(self, points: Iterable[Logged], *, last: bool) -> None:
        progress, attempt = self._progress, self._progress.record.attempt
        assert attempt
        if attempt.shift is None:
            self._unplaced += points
            finds_its_place = attempt.start is None
            if not progress.settle(self._unplaced, ended=last):
                return
            progress.save()
            points, self._unplaced = self._unplaced, []
            if finds_its_place and not self._has_begun_again:
                self._replay(progress.splice.kept)
                self._rewind(attempt.start or 0)
        if not self._has_begun_again:
            self._curve.add(progress.splice.place(points, attempt.shift or 0))

    @property
    def _has_begun_again(self) -> bool:
        """It may have found no state, or it may count from 0. Only a fresh start is right in both cases."""
        attempt = self._progress.record.attempt
        if not (self.place and self.place.step is None and attempt and attempt.start is not None):
            return False
        return all(tag != self._metric for tag, _, _, _ in self._progress.splice.kept)

    def _after_exit(self) -> None:
        progress, process, attempt = self._progress, self._process, self._progress.record.attempt
        assert process and attempt
        has_logged = attempt.shift is not None and progress.splice.has_logged_past(attempt.start or 0)
        has_trained = has_logged or (progress.pattern.has_step and bool(progress.new_checkpoints()))
        if self._has_begun_again:
            self._fall_back(_BEGAN_AGAIN)
        elif process.status == 0:
            if attempt.start is None:  # It found that it had finished.
                self._replay(progress.points)
            attempt.vouched = list(progress.new_checkpoints())
            if self._is_a_full_run():
                progress.record.finished_at = self.sweep.steps
            progress.save()
            self._search()
        elif process.was_killed or has_trained or not self.place:
            self._search()
        elif self.fell_back and self.place.step is not None:
            progress.take_back()
            self._keep(None, self._run.folder)
            raise CannotResume(
                f"The command fails as it resumes, from two checkpoints in a row. {process.describe_exit()}\n"
                "Mend 'resume' or the cause, and run the same command. The checkpoints are kept."
            )
        else:
            self._fall_back(f"The command failed as it resumed. {process.describe_exit()}")

    def _is_a_full_run(self) -> bool:
        try:
            self._curve.check_end()
        except SeedraceError:
            return False
        return self._metric in self._curve.slices.series

    def _fall_back(self, why: str) -> None:
        assert self.place
        self.close()
        self.fell_back = why
        self._progress.collect()
        self._go_on(before=self.place.step or -math.inf)
        to = "the checkpoint before" if self.place else "the beginning"
        self._run.warn(f"A run went back to {to}. {why}")

    def _stop_the_script(self) -> None:
        """A checkpoint that the script saves in answer to the signal is whole, if it then ends in time."""
        progress, process, attempt = self._progress, self._process, self._progress.record.attempt
        assert process and attempt
        folder, has_exited = self._run.folder.resolve(), process.status is not None
        open_files = process.freeze()
        before = {name: stamp_of(folder / name) for name in progress.new_checkpoints()}
        process.end()
        if process.ended_in_time:
            attempt.vouched = [
                name
                for name in progress.new_checkpoints()
                if (has_exited and process.status == 0)
                or (
                    stamp_of(folder / name) != before.get(name)
                    and not any(file.is_relative_to(folder / name) for file in open_files)
                )
            ]
        try:
            self._add(self._logs.read(last=True), last=True)
        except SeedraceError:
            return  # `collect` finds the same fault, and starts the run again.
        if has_exited and process.status == 0 and self._is_a_full_run():
            progress.record.finished_at = self.sweep.steps

    def _search(self) -> None:
        """A folder of many files is searched less often, so that this takes at most 1% of the time."""
        began = time.thread_time()
        newest = next(reversed(self._progress.places()), None)
        self._next_search = time.monotonic() + 100 * (time.thread_time() - began)
        if newest and newest != self.newest:
            self.newest = newest
            if newest.step is not None:
                self._progress.save()
                self._announce()

    def _keep_if_further(self) -> None:
        """Once the iterations that the newest checkpoint covers have been reported.

        The driver gives a run new retries when it saves, so a script that gets no further must not say so.
        """
        newest, record = self.newest, self._progress.record
        if newest and newest.step is None and self.iteration > record.furthest:
            record.furthest = self.iteration
            self._progress.save()
            self._announce()
        elif newest and newest.step and self._kept_iteration < self._covered(newest.step) == self.iteration:
            self._announce()

    def _announce(self) -> None:
        newest = self.newest or Place("", self._step_at(0))
        covered = self.iteration if newest.step is None else self._covered(newest.step)
        self._kept_iteration = min(self.iteration, covered)
        self._keep(self._kept_iteration, self._run.folder / newest.name)

    def _warn_of_no_match(self, reason: Halt) -> None:
        likely = self._likely_pattern()
        if likely or reason in ("rung", "end"):
            advice = f'Is it "{likely}"?' if likely else "Have the script save earlier, in its own folder."
            self._run.warn(
                f"'checkpoints' matched nothing in a run's folder, so it could only start again. {advice}"
            )

    def _replay(self, points: Iterable[Logged]) -> None:
        self._curve = self._new_curve()
        self._curve.add_earlier(points)

    def _rewind(self, step: float) -> None:
        self.iteration = min(self.iteration, self._covered(step))

    def _covered(self, step: float) -> int:
        """The iterations that stand when the script goes on from `step`."""
        return max(self._progress.record.waited_at, _iterations_by(step, self.sweep))

    def _step_at(self, iteration: int) -> float:
        return (self.sweep.first_step or 0) + iteration * (self.sweep.steps or 0) / self._run.iterations


def resliced(folder: Path, sweep: Sweep) -> tuple[list[dict[str, float]], str] | None:
    """For a longer sweep that takes over the run in `folder`: (its iterations so far, its checkpoint)."""
    progress = Progress(folder, sweep)
    progress.collect()
    place = next(reversed(progress.places()), None)
    if place is None:
        return None
    progress.record.waited_at = progress.record.furthest = 0
    progress.save()
    last = max((step for tag, step, _, _ in progress.points if tag == sweep.metric), default=0)
    step = last if place.step is None else place.step
    curve = Curve(str(sweep.metric), sweep.steps or 1, sweep.iterations, sweep.first_step or 0)
    curve.add_earlier(point for point in progress.points if point[1] <= step)
    count = min(_iterations_by(step, sweep), sweep.iterations - 1)
    return [curve.slices.take() for _ in range(count)], place.name


def _iterations_by(step: float, sweep: Sweep) -> int:
    return int((step - (sweep.first_step or 0)) * sweep.iterations // (sweep.steps or 1))


def _is_before(place: Place, limit: float, *, strictly: bool) -> bool:
    """`strictly` leaves out a place whose step is not known."""
    return not strictly if place.step is None else place.step < limit
