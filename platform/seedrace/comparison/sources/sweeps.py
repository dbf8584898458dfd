"""The runs of seedrace's own sweeps, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from seedrace.comparison.sources.runs import Run, Runs
from seedrace.errors import InputError
from seedrace.loggers.log import Curve
from seedrace.results.curves import sweep_curves
from seedrace.results.formatting import listing, plural
from seedrace.results.model import ConfigResult, Result
from seedrace.storage.store import Store


@dataclass(frozen=True)
class StoredSweep:
    label: str
    result: Result
    params: dict[str, Any]
    """Those that all its configs share."""

    def params_of(self, config: ConfigResult) -> dict[str, Any]:
        whole = {"trainer": self.result.trainer, "iterations": self.result.iterations}
        return whole | self.params | config.params

    def curves(self) -> dict[str, Curve]:
        return sweep_curves(Store(self.result.out), self.result.metric)


def shared(sweeps: Sequence[StoredSweep], key: str) -> Any:
    """The `metric` or `mode` of them all."""
    values = {getattr(sweep.result, key) for sweep in sweeps}
    if len(values) > 1:
        each = [f"{sweep.label} has {getattr(sweep.result, key)}" for sweep in sweeps]
        raise InputError(f"The sweeps differ in their {key}: {listing(each)}. Choose one with --{key}.")
    return values.pop()


def sweep_runs(sweeps: Sequence[StoredSweep], *, with_curves: bool = False) -> Runs:
    """Runs that one sweep took over from another count once, or a config would be its own rival."""
    found = Runs(" and ".join(sweep.label for sweep in sweeps), [], list(_warnings(sweeps)), raced=True)
    trained = [(sweep, each) for sweep in sweeps for each in sweep.result.configs if _has_trained(each)]
    kept: dict[str, list[set[tuple[Any, ...]]]] = {}
    reused = set()
    # The copy with the most seeds stays, and of equal copies the later.
    by_seeds = sorted(trained, key=lambda pair: len(_scores(pair[1])))
    for sweep, config in reversed(by_seeds):
        alike = kept.setdefault(repr(sorted(sweep.params_of(config).items())), [])
        if (scores := _scores(config)) and any(scores <= other for other in alike):
            reused.add((sweep.label, config.id))
        alike.append(scores)
    curves = {sweep.label: sweep.curves() for sweep in sweeps if with_curves}
    for sweep, config in trained:
        if (sweep.label, config.id) not in reused:
            found.runs += _runs(sweep, config, curves.get(sweep.label, {}))
    if reused:
        names = listing(sorted("/".join(each) for each in reused))
        found.notes.append(
            f"Left out {plural(len(reused), 'config')} whose runs another sweep has too: {names}."
        )
    return found


def _has_trained(config: ConfigResult) -> bool:
    return any(run.iterations or run.failure for run in config.runs)


def _scores(config: ConfigResult) -> set[tuple[Any, ...]]:
    return {(run.seed, run.score) for run in config.runs if run.score is not None and not run.spare}


def _runs(sweep: StoredSweep, config: ConfigResult, curves: dict[str, Curve]) -> Iterator[Run]:
    for run in config.runs:
        yield Run(
            place=f"{sweep.label}/{run.id}",
            params={"sweep": sweep.label} | sweep.params_of(config),
            seed=run.seed,
            state="cut" if config.state == "cut" else run.state,
            score=run.score,
            spare=run.spare,
            fresh=run.fresh,
            config=f"{sweep.label}/{config.id}",
            failure=run.failure,
            curve=curves.get(run.id),
            task=run.task,
        )


def _warnings(sweeps: Sequence[StoredSweep]) -> Iterator[str]:
    if unfinished := [sweep.label for sweep in sweeps if sweep.result.state != "finished"]:
        yield f"Not finished, so the verdict may change: {listing(unfinished)}."
    if len({sweep.result.iterations for sweep in sweeps}) > 1:
        lengths = [f"{sweep.label} has {sweep.result.iterations:,}" for sweep in sweeps]
        yield f"The sweeps train for different numbers of iterations: {listing(lengths)}."
