"""Checking a sweep's params before anything trains."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from seedrace.envs.batch import Batch, replay
from seedrace.envs.gym_batch import GymBatch
from seedrace.errors import ParamError
from seedrace.trainers.grpo import demonstrations, fine_tuning, memory, saving, warnings
from seedrace.trainers.grpo.building import build_policy
from seedrace.trainers.grpo.lerobot.policy import LeRobotPolicy
from seedrace.trainers.grpo.networks import BUILT_IN
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.grpo.seeding import evaluation_seeds
from seedrace.trainers.grpo.tasks import STACKING, Task, explained
from seedrace.trainers.interface import Plan, SweepInfo

TRIAL_SEEDS = 8
_COSTLY = {
    **dict.fromkeys(("env", "env_kwargs", "max_steps", "observations", "checkpoint", "freeze_encoder"), True),
    **dict.fromkeys(("policy", "policy_kwargs", "network", "chunk", "execute", "reward"), True),
    "cloning": {"demonstrations", "episodes", "control_rate"},
}
"""The params that can be checked only by building the environment and the policy."""


def task_of(params: GrpoParams) -> Task:
    return Task(params.env, params.env_kwargs, params.max_steps, params.success == "any", params.reward)


def check(params: GrpoParams) -> None:
    """Refuse params that contradict each other."""
    if params.executed > params.chunk and not params.checkpoint:
        raise ParamError(
            "execute", f"{params.execute} is more than the chunk of {params.chunk}. Raise `chunk`."
        )
    if params.policy == "act" and params.network.width % params.network.heads:
        raise ParamError("network.width", f"ACT needs a multiple of network.heads ({params.network.heads}).")
    if params.policy in BUILT_IN and params.policy_kwargs:
        raise ParamError("policy_kwargs", f"These are for your own policy. `network` sizes {params.policy}.")
    if params.cloning.demonstrations == demonstrations.EXPERT and not task_of(params).is_stacking:
        raise ParamError(
            "cloning.demonstrations", f"Only {STACKING} has an expert. Give a file or a dataset."
        )
    if params.cloning.model_fields_set and "demonstrations" not in params.cloning.model_fields_set:
        raise ParamError(
            "cloning", "Say what to clone: set cloning.demonstrations to `expert`, a file or a dataset."
        )
    if params.action_scale == "spread" and not params.fine_tunes:
        raise ParamError(
            "action_scale", "The spread is that of the demonstrations. Set cloning.demonstrations."
        )
    if params.minibatch_size and "minibatches" in params.model_fields_set:
        raise ParamError("minibatch_size", "It decides how many minibatches there are. Remove `minibatches`.")


def check_noise(params: GrpoParams, batch: Batch) -> None:
    if isinstance(params.noise, list) and len(params.noise) != (actions := len(batch.action_low)):
        raise ParamError("noise", f"Give one number, or one for each of the {actions} actions.")


def plan(sweep: SweepInfo) -> Plan:
    stacking = all(task_of(params).is_stacking for params in sweep.configs)
    episodes = max(params.starts * params.group_size for params in sweep.configs)
    result = Plan(
        metric="eval/success" if stacking else "eval/return",
        mode="max",
        estimate={"episodes_per_run": episodes * sweep.iterations * sweep.workers},
    )
    cases: dict[str, list[GrpoParams]] = {}
    for params in sweep.configs:
        check(params)
        result.warnings += _of_params(params, sweep)
        result.notes += fine_tuning.notes(params)
        cases.setdefault(repr(params.model_dump(include=_COSTLY)), []).append(params)
    for configs in cases.values():
        with closing(task_of(configs[0]).build(sweep.base)) as batch:
            _try_out(configs, batch, sweep, result)
    result.warnings, result.notes = list(dict.fromkeys(result.warnings)), list(dict.fromkeys(result.notes))
    return result


def _of_params(params: GrpoParams, sweep: SweepInfo) -> list[str]:
    found = []
    if task_of(params).is_stacking and not params.fine_tunes:
        found.append(f"Noise alone will not solve {STACKING}. Set cloning.demonstrations to `expert`.")
    if params.bank.share and not round(params.bank.share * params.starts):
        found.append(f"bank.share of {params.starts} groups rounds to none, so the bank is never used.")
    if sweep.rungs and params.eval.every > sweep.rungs[0] and (sweep.metric or "eval/").startswith("eval/"):
        found.append(
            f"No config can be dropped at iteration {sweep.rungs[0]}: eval.every is larger than that."
        )
    return found


def _try_out(configs: list[GrpoParams], batch: Batch, sweep: SweepInfo, result: Plan) -> None:
    """`configs` share all that is `_COSTLY`."""
    params = configs[0]
    result.warnings += _try_environment(params, batch)
    if isinstance(batch, GymBatch):
        with _refusing_env(params):
            _add_estimates(memory.of_environments(batch, configs), result)

    def present(key: str, path: str | None) -> Path | None:
        if path and (found := sweep.locate(path)).exists():
            return found
        if path and sweep.starting:
            raise ParamError(key, f"There is no {path} beside the sweep file or in the working directory.")
        if path:
            result.warnings.append(f"{key}: {path} is not here. It must exist where the sweep runs.")
        return None

    start = present("checkpoint", params.checkpoint)
    stored = saving.find_policy(start) if start else None
    policy = build_policy(params, batch, 0, sweep.base, stored)
    if stored:
        saving.start_from(policy, stored)
    source, demonstrated = params.cloning.demonstrations, 0
    if source == demonstrations.EXPERT:
        demonstrated = (params.cloning.episodes or demonstrations.EXPERT_EPISODES) * batch.max_steps
    elif (path := present("cloning.demonstrations", source)) and (stored or not params.checkpoint):
        recording = demonstrations.from_file(path, batch, policy.inputs, params.cloning.episodes)
        result.notes += demonstrations.check_rate(recording, batch, params.cloning)
        next(recording.episodes)
        demonstrated = sum(recording.lengths)
    for each in configs:
        check_noise(each, batch)
        result.warnings += warnings.of_setup(each, batch, policy)
    if policy.inputs.images:
        _describe_cameras(configs, policy, batch, demonstrated, result)


def _try_environment(params: GrpoParams, batch: Batch) -> Iterator[str]:
    """One reset and one step. If that episode is unhealthy, a few more tell whether all are."""
    # Progress is read at the end of an episode, so that has to be reached.
    steps = batch.max_steps if params.reward == "progress" else 1
    still = np.zeros_like(batch.action_low).clip(batch.action_low, batch.action_high)
    if isinstance(batch, GymBatch) and not (batch.time_limit or params.max_steps):
        yield f"{params.env} has no time limit, so episodes stop at {batch.max_steps}. See max_steps."
    if params.max_steps and params.max_steps > batch.max_steps:
        yield f"{params.env} stops itself at {batch.max_steps} steps, before max_steps."
    for seed in evaluation_seeds(0, TRIAL_SEEDS):
        with _refusing_env(params):
            batch.reset([seed])
            batch.observe(batch.running(), list(batch.shapes))
            replay(batch, 0, np.tile(still, (steps, 1)))
        outcome = batch.outcome(0)
        if not (fault := outcome.fault if outcome else ""):
            return
        yield warnings.of_fault(params, fault)
        if outcome and outcome.steps > 1:
            return
    raise ParamError(
        "env",
        f"Every episode of '{params.env}' is unhealthy by its first step: {fault}. "
        "Observations and rewards must be finite: clip them, or leave that part out.",
    )


@contextmanager
def _refusing_env(params: GrpoParams) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ParamError("env", f"A reset and a step of '{params.env}' failed. {explained(error)}") from error


def _add_estimates(sizes: dict[str, int], result: Plan) -> None:
    for name, size in sizes.items():
        result.estimate[name] = max(size, result.estimate.get(name, 0))


def _describe_cameras(
    configs: list[GrpoParams], policy: Policy, batch: Batch, demonstrated: int, result: Plan
) -> None:
    _add_estimates(memory.estimate(policy, configs, batch.max_steps, demonstrated), result)
    if isinstance(policy, LeRobotPolicy):
        made = "; ".join(f"{name} from {', '.join(parts)}" for name, parts in policy.inputs.sources.items())
        result.notes.append(
            f"The LeRobot ACT executes {policy.execute} of its {policy.chunk} actions, and takes {made}."
        )
        result.may_need_gpu = True  # Its ResNet is slow on a CPU.
