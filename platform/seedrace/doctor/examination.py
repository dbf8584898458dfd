"""Trying what a sweep needs, on every node, before it is needed."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from io import StringIO
from typing import Any

from seedrace.cluster.logging import ray_output_to
from seedrace.config.loading import Source, load_sweep
from seedrace.doctor import folder, software
from seedrace.doctor.checks import Check, attempt
from seedrace.errors import SeedraceError
from seedrace.results.formatting import duration, plural
from seedrace.storage.store import Store
from seedrace.sweeps.folders import PACKAGES, store_for
from seedrace.sweeps.planning import plan_sweep
from seedrace.tracking.probe import probe

_RAY_FIX = "Check --address and RAY_ADDRESS, or leave both out to use this machine alone."
_MLFLOW_FIX = (
    "Check tracking.uri or MLFLOW_TRACKING_URI, and the credentials. If the server has clients upload "
    "artifacts to S3 themselves, install boto3, or start it with --serve-artifacts."
)


class Doctor:
    """Raises InputError for a sweep file that `run` would refuse."""

    def __init__(
        self, source: Source | None, overrides: Iterable[str], out: str | None, address: str | None
    ) -> None:
        self._planned = plan_sweep(load_sweep(source, overrides), starting=True) if source else None
        self._out, self._address, self._node = out, address, socket.gethostname()
        self._figures: dict[str, Any] = {}

    def examine(self, show: Callable[[Check], None]) -> dict[str, Any]:
        """`show` gets each check as it ends. Returns what `--json` prints."""
        checks = []
        for check in self._checks():
            show(check)
            checks.append(asdict(check))
        return {"checks": checks, **self._figures}

    def _checks(self) -> Iterator[Check]:
        with ExitStack() as stack:
            scratch = None
            try:
                planned = self._planned
                store = store_for(self._out, planned.sweep) if planned else Store(self._out or "sweeps")
                scratch = stack.enter_context(folder.scratch_in(store))
            except SeedraceError as error:
                yield Check(folder.NAME, self._node, False, str(error), folder.FIX)
            try:
                with ray_output_to(StringIO()):
                    yield from self._on_cluster(scratch)
            except SeedraceError as error:
                yield Check("ray", self._node, False, str(error), _RAY_FIX)
        yield attempt("mlflow", self._node, _MLFLOW_FIX, self._try_mlflow)

    def _on_cluster(self, scratch: folder.Scratch | None) -> Iterator[Check]:
        from seedrace.cluster.connection import connect
        from seedrace.cluster.node_calls import hosts
        from seedrace.doctor.nodes import Needs, check_nodes
        from seedrace.doctor.sweep import SweepTrial

        with connect(self._address) as cluster:
            nodes, versions, planned = hosts(cluster), software.versions(PACKAGES), self._planned
            self._node = nodes[0].name
            how = "started a private Ray" if cluster.embedded else f"joined {plural(len(nodes), 'node')}"
            yield Check("ray", self._node, True, how)
            if planned is None:
                yield from check_nodes(cluster, nodes, Needs(), versions, scratch)
                return
            sweep = planned.sweep
            first = sweep.params_at(planned.configs[sweep.rules.order[0]] | sweep.tasks[0])
            trial = SweepTrial(cluster, sweep, planned.file.base, first, may_need_gpu=planned.may_need_gpu)
            yield from check_nodes(cluster, nodes, trial.needs, versions, scratch)
            yield from trial.check(nodes)
        runs, budget = planned.estimate["runs"], sweep.rules.budget
        seconds = trial.seconds(runs, planned.estimate["iterations_at_most"])
        why = f"for {plural(runs, 'run')} at most"
        if seconds and budget and 0 < budget.seconds < seconds:
            seconds, why = budget.seconds, "by the budget"
        measurements = [{"node": node, **asdict(found)} for node, found in trial.measurements.items()]
        self._figures = {"measurements": measurements, "estimated_seconds": seconds}
        if seconds is not None:
            yield Check("time", self._node, True, f"about {duration(seconds)}, {why}")

    def _try_mlflow(self) -> str:
        sweep = self._planned.sweep if self._planned else None
        uri = sweep.tracking.uri if sweep else None
        experiment = (sweep.tracking.experiment or sweep.name) if sweep else "seedrace-doctor"
        return probe(uri, experiment)
