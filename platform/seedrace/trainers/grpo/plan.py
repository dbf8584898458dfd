"""Checking a sweep's params before anything trains."""

from contextlib import closing

from seedrace.envs.batch import Batch
from seedrace.envs.gym_batch import GymBatch
from seedrace.errors import ParamError
from seedrace.trainers.grpo import demonstrations, saving
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import BUILT_IN, build_policy
from seedrace.trainers.grpo.tasks import STACKING, Task
from seedrace.trainers.interface import Plan, SweepInfo

_COSTLY = {
    **dict.fromkeys(
        ("env", "env_kwargs", "max_steps", "policy", "policy_kwargs", "chunk", "checkpoint"), True
    ),
    "network": True,
    "cloning": {"demonstrations", "episodes"},
}
"""The params that can be checked only by building the environment and the policy."""


def task_of(params: GrpoParams) -> Task:
    return Task(params.env, params.env_kwargs, params.max_steps)


def check(params: GrpoParams) -> None:
    """Refuse params that contradict each other."""
    if params.executed > params.chunk:
        raise ParamError(
            "execute", f"{params.execute} is more than the chunk of {params.chunk}. Raise `chunk`."
        )
    if params.policy == "act" and params.network.width % params.network.heads:
        raise ParamError("network.width", f"ACT needs a multiple of network.heads ({params.network.heads}).")
    if params.policy in BUILT_IN and params.policy_kwargs:
        raise ParamError("policy_kwargs", f"These are for your own policy. `network` sizes {params.policy}.")
    if params.cloning.demonstrations == demonstrations.EXPERT and not task_of(params).is_stacking:
        raise ParamError("cloning.demonstrations", f"Only {STACKING} has an expert. Give an .npz file.")
    if params.cloning.model_fields_set and "demonstrations" not in params.cloning.model_fields_set:
        raise ParamError(
            "cloning", "Say what to clone: set cloning.demonstrations to `expert` or an .npz file."
        )


def plan(sweep: SweepInfo) -> Plan:
    warnings: list[str] = []
    built: set[str] = set()
    for params in sweep.configs:
        check(params)
        warnings += _doubts(params, sweep)
        if (case := repr(params.model_dump(include=_COSTLY))) not in built:
            built.add(case)
            with closing(task_of(params).build(sweep.base)) as batch:
                warnings += _try_out(params, batch, sweep)
    stacking = all(task_of(params).is_stacking for params in sweep.configs)
    episodes = max(params.starts * params.group_size for params in sweep.configs)
    return Plan(
        metric="eval/success" if stacking else "eval/return",
        mode="max",
        warnings=list(dict.fromkeys(warnings)),
        estimate={"episodes_per_run": episodes * sweep.iterations * sweep.workers},
    )


def _doubts(params: GrpoParams, sweep: SweepInfo) -> list[str]:
    doubts = []
    if task_of(params).is_stacking and not (params.checkpoint or params.cloning.demonstrations):
        doubts.append(f"Noise alone will not solve {STACKING}. Set cloning.demonstrations to `expert`.")
    if params.bank.share and not round(params.bank.share * params.starts):
        doubts.append(f"bank.share of {params.starts} groups rounds to none, so the bank is never used.")
    if sweep.rungs and params.eval.every > sweep.rungs[0] and (sweep.metric or "eval/").startswith("eval/"):
        doubts.append(f"No config can be cut at iteration {sweep.rungs[0]}: eval.every is larger than that.")
    return doubts


def _try_out(params: GrpoParams, batch: Batch, sweep: SweepInfo) -> list[str]:
    policy = build_policy(params, batch, 0, sweep.base)
    doubts = []
    if isinstance(batch, GymBatch) and not (batch.time_limit or params.max_steps):
        doubts.append(
            f"{params.env} has no time limit, so episodes stop at {batch.max_steps}. See max_steps."
        )
    if params.max_steps and params.max_steps > batch.max_steps:
        doubts.append(f"{params.env} stops itself at {batch.max_steps} steps, before max_steps.")

    def present(key: str, path: str) -> bool:
        if not (found := sweep.locate(path).exists()):
            if sweep.starting:
                raise ParamError(
                    key, f"There is no {path} beside the sweep file or in the working directory."
                )
            doubts.append(f"{key}: {path} is not here. It must exist where the sweep runs.")
        return found

    if params.checkpoint and present("checkpoint", params.checkpoint):
        saving.start_from(policy, sweep.locate(params.checkpoint))
    source = params.cloning.demonstrations
    if source and source != demonstrations.EXPERT and present("cloning.demonstrations", source):
        demonstrations.from_file(sweep.locate(source), batch, params.cloning.episodes)
    return doubts
