"""Settings that are each valid, but cannot be honoured here or together."""

from collections.abc import Callable, Iterable

from seedrace.envs.g1.options import G1Options
from seedrace.envs.motion.interface import MOTION_GROUPS, Robot
from seedrace.envs.motion.recording import FileLayout, short_names
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.fb_cpr.environment import Environment
from seedrace.trainers.fb_cpr.params import EnvParams, JointOrder, Params

MIN_REPLAY_ROWS = 4


def check(config: Params, environment_of: Callable[[EnvParams], Environment], iterations: int) -> None:
    robot = _check_env(config.env, "env", environment_of)
    _check_evaluations(config, robot, environment_of)
    _check_names(config, robot)
    _check_sizes(config, iterations)
    if not config.load_isaac_expert_data:
        raise ParamError(
            "load_isaac_expert_data",
            "Episode files (`motions`) cannot be read. Set it to true, and give env.lafan_tail_path.",
        )


def _check_env(env: EnvParams, path: str, environment_of: Callable[[EnvParams], Environment]) -> Robot:
    if env.context_length is not None:
        raise ParamError(
            f"{path}.context_length",
            "Stacked observations are not supported. Set it to null, and use include_history_actor.",
        )
    if env.include_dr_info:
        raise ParamError(
            f"{path}.include_dr_info", "The randomised parameters cannot be observed. Set it to false."
        )
    if env.action_clip_value != env.normalize_action_to:
        changed = (
            "action_clip_value"
            if env.normalize_action_to == G1Options.action_range
            else "normalize_action_to"
        )
        raise ParamError(
            f"{path}.{changed}",
            f"action_clip_value ({env.action_clip_value:g}) and normalize_action_to "
            f"({env.normalize_action_to:g}) must be equal. Set both.",
        )
    try:
        environment = environment_of(env)
    except InputError as error:
        raise ParamError(f"{path}.mjcf" if env.mjcf else f"{path}.name", str(error)) from None
    if environment.recorded:
        orders = {
            f"motion_files.{index}.joint_order": one.joint_order for index, one in enumerate(env.motion_files)
        }
        for key, order in {"motion_joint_order": env.motion_joint_order, **orders}.items():
            _check_joint_order(f"{path}.{key}", order, environment.recorded.file_layout)
    return environment.robot


def _check_joint_order(key: str, order: JointOrder | None, layout: FileLayout) -> None:
    if isinstance(order, str):
        known = order in layout.orders
    else:
        known = order is None or sorted(short_names(order)) == sorted(short_names(layout.joints))
    if not known:
        named = f"{', '.join(layout.orders)}, or " if layout.orders else ""
        raise ParamError(key, f"Give {named}the names of the {len(layout.joints)} joints.")


def _check_evaluations(
    config: Params, robot: Robot, environment_of: Callable[[EnvParams], Environment]
) -> None:
    names = [evaluation.name_in_logs for evaluation in config.evaluations]
    for index, evaluation in enumerate(config.evaluations):
        if names.index(evaluation.name_in_logs) < index:
            raise ParamError(f"evaluations.{index}.name_in_logs", "Give each evaluation a name of its own.")
        if evaluation.env is not None:
            evaluated = _check_env(evaluation.env, f"evaluations.{index}.env", environment_of)
            if (evaluated.groups, evaluated.action_size) != (robot.groups, robot.action_size):
                raise ParamError(
                    f"evaluations.{index}.env",
                    "It must observe what the training env does, and take the same actions.",
                )


def _known(key: str, names: Iterable[str], valid: Iterable[str], kind: str) -> None:
    for name in names:
        if name not in valid:
            raise ParamError(key, f"This robot has no {kind} '{name}'. {suggest(name, valid)}")


def _check_names(config: Params, robot: Robot) -> None:
    agent, normaliser = config.agent, config.agent.model.obs_normalizer
    for network in ("f", "b", "actor", "critic", "discriminator", "aux_critic"):
        key = f"agent.model.archi.{network}.input_filter.key"
        groups = getattr(agent.model.archi, network).input_filter.groups(MOTION_GROUPS, robot.groups)
        _known(key, groups, robot.groups, "observation group")
        if not groups:
            raise ParamError(key, f"Name at least one of {', '.join(robot.groups)}.")
        if network in ("b", "discriminator") and not set(groups) <= set(MOTION_GROUPS):
            raise ParamError(
                key, f"This network also sees motions, which have only {', '.join(MOTION_GROUPS)}."
            )
    if not normaliser.allow_mismatching_keys:
        key = "agent.model.obs_normalizer"
        _known(f"{key}.normalizers", normaliser.normalizers, robot.groups, "observation group")
        if histories := [name for name in robot.groups if name.startswith("history")]:
            raise ParamError(
                f"{key}.allow_mismatching_keys", f"Motions have no {histories[0]}. Set it to true."
            )
    else:
        possible = [*MOTION_GROUPS, "last_action", "history_actor", "history_noaction"]
        _known(
            "agent.model.obs_normalizer.normalizers", normaliser.normalizers, possible, "observation group"
        )
    _known("agent.aux_rewards", agent.aux_rewards or [], robot.penalty_scales, "penalty")
    for name in agent.aux_rewards_scaling:
        _known(f"agent.aux_rewards_scaling.{name}", [name], robot.penalty_scales, "penalty")


def _check_sizes(config: Params, iterations: int) -> None:
    model, train, envs = config.agent.model, config.agent.train, config.online_parallel_envs
    if train.batch_size % model.seq_length:
        raise ParamError(
            "agent.train.batch_size", f"Make it a multiple of agent.model.seq_length ({model.seq_length})."
        )
    if train.q_loss_coef and train.batch_size < model.archi.z_dim:
        raise ParamError(
            "agent.train.q_loss_coef",
            f"This loss inverts a covariance, so batch_size must be at least z_dim ({model.archi.z_dim}).",
        )
    if train.train_goal_ratio + train.expert_asm_ratio > 1 + 1e-9:
        raise ParamError(
            "agent.train.expert_asm_ratio",
            f"With train_goal_ratio ({train.train_goal_ratio:g}) it adds up to over 1. Lower one of them.",
        )
    if config.prioritization_min_val > config.prioritization_max_val:
        raise ParamError("prioritization_min_val", "It is above prioritization_max_val. Lower it.")
    if config.buffer_size < MIN_REPLAY_ROWS * envs:
        raise ParamError(
            "buffer_size", f"Raise it to at least {MIN_REPLAY_ROWS * envs:,}, for {envs:,} environments."
        )
    if config.num_env_steps < iterations * envs:
        raise ParamError(
            "num_env_steps",
            f"{iterations:,} iterations of {envs:,} environments take at least {iterations * envs:,} steps. "
            "Raise it, or lower `iterations`.",
        )
    if config.num_env_steps // envs * envs < max(config.num_seed_steps + 1, config.update_agent_every):
        raise ParamError(
            "num_env_steps",
            f"The run would end before its first update, which follows num_seed_steps "
            f"({config.num_seed_steps:,}) and update_agent_every ({config.update_agent_every:,}). Raise it.",
        )


def check_clip_lengths(config: Params, lengths: Iterable[int]) -> None:
    """`lengths` are those of the training clips, in frames at the control rate."""
    train, longest = config.agent.train, max(lengths)
    needs = {"agent.model.seq_length": config.agent.model.seq_length}
    if train.rollout_expert_trajectories and train.rollout_expert_trajectories_percentage:
        needs["agent.train.rollout_expert_trajectories_length"] = train.rollout_expert_trajectories_length
    for key, steps in needs.items():
        if steps >= longest:
            raise ParamError(
                key,
                f"It is {steps}, but the longest clip has {longest - 1} steps. Lower it, or lengthen clips.",
            )
