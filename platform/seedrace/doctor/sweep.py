"""Trying a sweep on each node that could train it, and estimating its time."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from seedrace.cluster import resources
from seedrace.cluster.connection import Cluster, held_gpu_ids
from seedrace.cluster.gpu import set_gpu_variables
from seedrace.cluster.node_calls import Call, Host, Lost, call_all
from seedrace.config.keys import leaves
from seedrace.config.sweep import Sweep
from seedrace.doctor.checks import Check, describe
from seedrace.doctor.nodes import Needs, lost
from seedrace.doctor.trial import Measurements, measure
from seedrace.execution import process_tree
from seedrace.execution.concealing import concealed_output
from seedrace.execution.messages import Job
from seedrace.execution.worker import device_for, enter_working_directory
from seedrace.results.formatting import number, plural, size
from seedrace.trainers import info
from seedrace.trainers.interface import RunContext
from seedrace.trainers.registry import trainer_of, typed_params

TRIAL_SECONDS = 1800
"""Where the sweep has no timeout."""
_TRAINER_FIX = "Mend the trainer or its params. Every node needs its code and its input files."
_BUSY_FIX = "Try again when the node has room for a run."


class SweepTrial:
    def __init__(
        self, cluster: Cluster, sweep: Sweep, base: Path, params: dict[str, Any], *, may_need_gpu: bool
    ) -> None:
        """`params` are those of the config that is tried."""
        self._cluster, self._sweep, self._params = cluster, sweep, params
        self._job = Job(sweep, out="", base=str(base), cwd=str(cluster.cwd))
        self._trainer, self._nodes = trainer_of(sweep, base), cluster.nodes(measure_cards=True)
        self._info = info.describe(self._trainer)
        self._uses_gpu = self._info.uses_gpu
        self._capacity = resources.capacity(sweep.resources, self._uses_gpu, self._nodes)
        self._question = resources.gpu_question(sweep.resources, self._nodes) if may_need_gpu else None
        self.measurements: dict[str, Measurements] = {}
        """By node."""

    @property
    def needs(self) -> Needs:
        on_gpu = any(request.gpu for request in self._capacity)
        own_process = self._info.own_process
        typed = typed_params(
            self._trainer, self._job.sweep.secrets.fill(self._params)
        )  # With their defaults.
        params = leaves(typed.model_dump() if self._info.params_model else typed)
        return Needs(
            kernels=on_gpu and not own_process,
            nvml=on_gpu and (own_process or bool(self._sweep.resources.gpu_memory)),
            compiler=on_gpu and any(key.rpartition(".")[2] == "compile" and on for key, on in params),
            rendering=False,
            ranks=self._sweep.resources.workers > 1,
        )

    def check(self, hosts: Sequence[Host]) -> Iterator[Check]:
        yield self._check_resources(hosts[0].name)
        calls = list(self._calls(hosts))
        results = call_all(self._cluster, calls, self._sweep.timeout or TRIAL_SECONDS)
        for call, result in zip(calls, results, strict=True):
            node = call.host.name
            if isinstance(result, Lost):
                yield lost("trainer", call.host, result, _TRAINER_FIX if result.started else _BUSY_FIX)
            elif isinstance(result, str):
                yield Check("trainer", node, False, result, _TRAINER_FIX)
            else:
                self.measurements[node] = result
                yield self._judge(node, result)
                if result.resume:
                    yield Check("resume", node, result.resume.ok, result.resume.detail, result.resume.fix)

    def seconds(self, runs: int, iterations: int) -> float | None:
        """For so many `runs` and `iterations` in all, at the slowest node's pace on a full cluster."""
        if not self.measurements:
            return None
        start = max(each.start_seconds for each in self.measurements.values())
        pace = max(each.iteration_seconds for each in self.measurements.values())
        whole = (runs * start + iterations * pace) / sum(self._capacity.values())
        return max(whole, start + self._sweep.iterations * pace)

    def _check_resources(self, node: str) -> Check:
        if not self._capacity:
            refusal = resources.refusal(self._sweep.resources, self._uses_gpu, self._nodes)
            fix = "Lower 'resources', or give --address a cluster that has them."
            return Check("resources", node, False, refusal, fix)
        if self._question:
            return Check("resources", node, False, "'run' would refuse to start.", self._question)
        fitting = "; ".join(
            f"{plural(runs, 'run')} at once, of {each}" for each, runs in self._capacity.items()
        )
        if not any(self._request_for(each) for each in self._nodes if each.is_live):
            fitting += ". No such node is up, so the trainer is not tried"
        return Check("resources", node, True, fitting)

    def _request_for(self, node: resources.Node) -> resources.ResourceRequest | None:
        return next((request for request in self._capacity if request.room_on(node)), None)

    def _calls(self, hosts: Sequence[Host]) -> Iterator[Call]:
        by_id = {(node.labels or {}).get(resources.NODE_LABEL): node for node in self._nodes}
        for host in hosts:
            if host.id in by_id and (request := self._request_for(by_id[host.id])):
                yield Call(host, partial(_try_on_node, self._job, self._params), request)

    def _judge(self, node: str, found: Measurements) -> Check:
        parts = [
            f"{number(found.iteration_seconds, 3)} s an iteration on {found.device}",
            f"{number(found.start_seconds, 2)} s to start",
            f"peak memory {size(found.peak_memory_bytes)}",
        ]
        if found.checkpoint_bytes is not None:
            parts.append(f"checkpoint {size(found.checkpoint_bytes)}")
        elif not found.resume:
            parts.append("cannot pause")
        if not (peak := found.peak_gpu_bytes):
            return Check("trainer", node, True, ", ".join(parts))
        detail = ", ".join(
            [*parts, f"peak on the GPU {size(peak)}, so ask for gpu_memory: {found.gpu_memory}"]
        )
        if peak > (self._sweep.resources.gpu_bytes or peak):
            return Check("trainer", node, False, detail, f"Raise resources.gpu_memory to {found.gpu_memory}.")
        return Check("trainer", node, True, detail)


def _try_on_node(job: Job, params: dict[str, Any]) -> Measurements | str:
    """The measurements, or what went wrong."""
    process_tree.start_reaper()
    try:
        sweep, base, gpu_ids = job.sweep, enter_working_directory(job), held_gpu_ids()
        # With no cap and no memory taken in advance, to find what it really needs.
        set_gpu_variables(gpu_ids, shared=True)
        trainer_class = trainer_of(sweep, base)
        device, card = device_for(trainer_class, gpu_ids, cap_bytes=None)
        context = RunContext(
            seed=sweep.rules.seeds[0],
            iterations=sweep.iterations,
            folder=Path(),
            device=device,
            cpus=max(1, int(sweep.resources.cpu)),
            base=base,
        )
        with concealed_output(sweep.secrets):
            return measure(trainer_class, sweep.secrets.fill(params), context, str(sweep.metric), card)
    except (Exception, SystemExit) as error:
        return describe(error, job.sweep.secrets.conceal)
