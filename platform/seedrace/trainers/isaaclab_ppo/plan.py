"""Choosing the metric, and warning of settings that would make a sweep's results meaningless."""

import math
from collections.abc import Sequence
from itertools import pairwise

from seedrace.errors import ParamError
from seedrace.race.scores import window
from seedrace.trainers.interface import Plan, SweepInfo
from seedrace.trainers.isaaclab_ppo.assets import Assets, require_reachable
from seedrace.trainers.isaaclab_ppo.curriculum import is_reward_setting
from seedrace.trainers.isaaclab_ppo.imports import require_installed
from seedrace.trainers.isaaclab_ppo.inspection import Facts, Request, inspect_in_child
from seedrace.trainers.isaaclab_ppo.task import settings

REWARD = "Train/mean_reward"
_SCHEDULE = "agent.algorithm.schedule"


def make_plan(sweep: SweepInfo) -> Plan:
    if len({params.assets for params in sweep.configs}) > 1:
        raise ParamError(
            "assets", "This cannot be searched, as a process has one asset root. Run two sweeps."
        )
    assets = Assets.named(sweep.configs[0].assets, sweep.locate)
    require_installed()
    if sweep.starting and assets.root:
        require_reachable(assets.root)
    configs = [
        params.model_copy(update={"checkpoint": params.checkpoint and str(sweep.locate(params.checkpoint))})
        for params in sweep.configs
    ]
    request = Request(configs=configs, assets=assets, base=sweep.base.absolute(), may_fetch=sweep.starting)
    return advise(sweep, inspect_in_child(request))


def advise(sweep: SweepInfo, facts: Sequence[Facts]) -> Plan:
    plan = Plan(estimate={"env_steps_per_run": _env_steps(sweep, facts)})
    _check_inputs(plan, sweep, facts)
    _choose_metric(plan, sweep, facts)
    _protect_learning_rate(plan, sweep, facts)
    for case in dict.fromkeys(facts):
        _check_warm_up(plan, sweep, case)
        _check_curriculum(plan, sweep, case)
    _check_searched_rewards(plan, sweep)
    plan.warnings, plan.notes = list(dict.fromkeys(plan.warnings)), list(dict.fromkeys(plan.notes))
    return plan


def _env_steps(sweep: SweepInfo, facts: Sequence[Facts]) -> int:
    return max(case.num_envs * case.iteration_steps for case in facts) * sweep.iterations * sweep.workers


def _check_inputs(plan: Plan, sweep: SweepInfo, facts: Sequence[Facts]) -> None:
    for params, case in zip(sweep.configs, facts, strict=True):
        for key, problem in case.lacking:
            if sweep.starting:
                raise ParamError(key, problem)
            plan.warnings.append(problem)
        if params.task != case.task:
            plan.warnings.append(
                f"{params.task} is an id of Isaac Lab 2.x, so the sweep trains {case.task}. Tasks changed "
                "in 3.0: do not compare these rewards with those of 2.x."
            )
    if sweep.configs[0].assets == "offline":
        plan.warnings.append(
            "The robots are stand-ins (assets: offline). "
            "These results are not comparable with those on NVIDIA's assets."
        )
    elif sweep.configs[0].assets == "menagerie":
        plan.notes.append(
            "The robots are MuJoCo Menagerie's (assets: menagerie). Their gains and colliders may differ "
            "from NVIDIA's, so compare results only with others on the same assets."
        )
    if any(case.needs_fresh_process for case in facts):
        plan.params["reuse_worker"] = False
        plan.notes.append("Each run gets a fresh worker, because the back end starts only once in a process.")


def _choose_metric(plan: Plan, sweep: SweepInfo, facts: Sequence[Facts]) -> None:
    measures = [case.success for case in facts if case.success]
    names = {measure.metric for measure in measures}
    success = names.pop() if len(names) == 1 and len(measures) == len(facts) else None
    is_survival = any(measure.is_survival for measure in measures)
    survival = f"{success} only counts reaching the time limit, which a robot at rest does too"
    plan.metric, plan.mode = success if success and not is_survival else REWARD, "max"
    if success and sweep.metric == success:
        plan.metric = success
        if is_survival:
            plan.warnings.append(f"This task's {survival}. Rank by {REWARD} instead.")
    elif sweep.metric is None:
        if not success:
            reason = "as no measure of success was found that every config logs"
        else:
            reason = f"as this task's {survival}" if is_survival else "the task's own measure of success"
        plan.notes.append(f"Ranking by {plan.metric}, {reason}. Set `metric` to change that.")


def _protect_learning_rate(plan: Plan, sweep: SweepInfo, facts: Sequence[Facts]) -> None:
    adaptive = [params for params, case in zip(sweep.configs, facts, strict=True) if case.adaptive]
    if adaptive and sweep.searched & {"learning_rate", "agent.algorithm.learning_rate"}:
        if any(_SCHEDULE in settings(params) for params in sweep.configs):
            plan.warnings.append(
                "The learning rate is searched, but the adaptive schedule overwrites it within one "
                f"iteration, so this sweep is probably comparing seeds. Set {_SCHEDULE} to fixed, "
                "or search agent.algorithm.desired_kl instead."
            )
        else:
            adaptive = []
            plan.params[_SCHEDULE] = "fixed"
            plan.notes.append(
                f"The learning rate is searched, so {_SCHEDULE} is set to fixed. The task's adaptive "
                "schedule would overwrite the rate within one iteration."
            )
    if not adaptive and "agent.algorithm.desired_kl" in sweep.searched:
        plan.warnings.append(
            "agent.algorithm.desired_kl is searched, but the fixed schedule does not use it. "
            "Search either that, with the adaptive schedule, or the learning rate."
        )


def _check_warm_up(plan: Plan, sweep: SweepInfo, case: Facts) -> None:
    """Every start and every resume begins with episodes that are cut short."""
    if (sweep.metric or "").startswith(("Loss/", "Policy/", "Perf/")):
        return
    warm_up = math.ceil(case.episode_steps / case.iteration_steps)
    stops = [0, *sweep.rungs, sweep.iterations]
    if min(after - before for before, after in pairwise(stops)) <= warm_up:
        span = "the stretches between rungs" if sweep.rungs else "the runs"
        plan.warnings.append(
            f"An episode of {case.task} takes up to {warm_up} iterations. For that long after a start or a "
            f"rung, episodes are artificially short and are left out of scores. Make {span} longer than that."
        )


def _ranks_on_reward(plan: Plan, sweep: SweepInfo, term: str = "") -> bool:
    metric = sweep.metric or plan.metric or REWARD
    return metric == REWARD or metric.startswith(f"Episode_Reward/{term}")


def _check_curriculum(plan: Plan, sweep: SweepInfo, case: Facts) -> None:
    terms_by_step: dict[int | None, list[str]] = {}
    for term, step in case.weight_changes:
        terms_by_step.setdefault(step, []).append(term)
    for step, terms in terms_by_step.items():
        change = f"A curriculum changes the reward weight of {' and '.join(terms)}"
        on_reward = any(_ranks_on_reward(plan, sweep, term) for term in terms)
        if step is None:
            text = f"{change} during training, so rewards from different iterations may not be comparable."
            (plan.warnings if on_reward else plan.notes).append(text)
            continue
        first = step // case.iteration_steps + 1
        if first > sweep.iterations:
            continue
        # Episodes that began under the old weights keep ending for a while.
        last = first + math.ceil(case.episode_steps / case.iteration_steps)
        change += f" in iteration {first}"
        mixed = [stop for stop in (*sweep.rungs, sweep.iterations) if first <= stop < last + window(stop)]
        early = [rung for rung in sweep.rungs if rung < first]
        advice = "Rank by a task metric, or move the rung, the end of the run or the curriculum."
        if on_reward and mixed:
            plan.warnings.append(
                f"{change}, so the score at iteration {mixed[0]} mixes two rewards. {advice}"
            )
        if on_reward and early:
            plan.warnings.append(
                f"{change}, so the rung at iteration {early[-1]} drops configs by another reward "
                f"than the one that ranks them. {advice}"
            )
        if not (on_reward and (mixed or early)):
            plan.notes.append(f"{change}. Rewards before and after it are on different scales.")


def _check_searched_rewards(plan: Plan, sweep: SweepInfo) -> None:
    def changes_reward(key: str) -> bool:
        is_scheduled_weight = key.startswith("env.curriculum.") and key.endswith(".weight")
        is_curiosity = key.startswith(
            "agent.algorithm.rnd_cfg."
        )  # rsl_rl adds it to the reward that it logs.
        return is_scheduled_weight or is_curiosity or (key.startswith("env.") and is_reward_setting(key))

    if (keys := sorted(filter(changes_reward, sweep.searched))) and _ranks_on_reward(plan, sweep):
        plan.warnings.append(
            f"The sweep ranks by reward while it searches {', '.join(keys)}, so each config is scored on its "
            "own scale, and the most generous one wins. Rank by a task metric instead."
        )
