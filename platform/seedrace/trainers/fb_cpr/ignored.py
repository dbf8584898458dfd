"""The keys of a config that have no effect here, each with the reason."""

from seedrace.trainers.fb_cpr.environment import ARMS, G1_NAMES
from seedrace.trainers.fb_cpr.params import EnvParams, Params

_ARM_KEYS = ("name", "max_episode_length_s", "example_clips", "held_out_clips")
_MJCF_ROBOT_KEYS = (
    *_ARM_KEYS,
    *("mjcf", "lafan_tail_path", "clip_seconds", "allow_pickle"),
    *(key for key in EnvParams.model_fields if key.startswith("motion_")),
)


def ignored_keys(config: Params) -> dict[str, str]:
    """From dotted key to reason. A key stands for everything below it too."""
    evaluations = [f"evaluations.{index}" for index in range(len(config.evaluations))]
    separate = [f"{path}.env" for path, one in zip(evaluations, config.evaluations, strict=True) if one.env]
    envs = ["env", *separate]
    archi = config.agent.model.archi
    ensembles = {f"agent.model.archi.{name}": getattr(archi, name) for name in ("f", "critic", "aux_critic")}
    reasons = {
        "the sweep decides seeds, devices, folders, logging and checkpoint times": [
            *("seed", "work_dir", "tags", "infra", "log_every_updates", "checkpoint_every_steps"),
            *("use_wandb", "wandb_ename", "wandb_gname", "wandb_pname", "disable_tqdm", "agent.model.device"),
            *_below(envs, "device"),
            *_below(evaluations, "disable_tqdm"),
        ],
        "`seedrace play` makes videos": [
            *_below(envs, "enable_cameras", "camera_render_save_dir"),
            *_below(evaluations, "generate_videos", "videos_dir", "video_name_prefix"),
        ],
        "there is one G1 task": _below(envs, "relative_config_path"),
        "members always run as batched products": _below(list(ensembles), "ensemble_mode"),
        "with these settings the published trainer does not read them either": [
            *("motions", "motions_root", "padding_beginning", "padding_end"),
            *_below(envs, "included_dr_obs_names"),
            *(f"{path}.embedding_layers" for path, shape in ensembles.items() if shape.model == "residual"),
            *(f"{path}.num_envs" for path in evaluations if f"{path}.env" not in separate),
        ],
    }
    if config.env.name not in G1_NAMES:
        read = _ARM_KEYS if config.env.name in ARMS else _MJCF_ROBOT_KEYS
        g1_keys = [key for key in EnvParams.model_fields if key not in read]
        reasons[f"they describe the G1, not {config.env.name}"] = _below(envs, *g1_keys)
    return {key: reason for reason, keys in reasons.items() for key in keys}


def _below(paths: list[str], *keys: str) -> list[str]:
    return [f"{path}.{key}" for path in paths for key in keys]
