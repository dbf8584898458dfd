"""The trainer's params: every key of the published `TrainConfig`, and a few of our own.

The defaults are the published full-size G1 run's. `ignored.py` lists the keys that have no effect here.
"""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from seedrace.config.validation_errors import first_problem
from seedrace.errors import ParamError, suggest
from seedrace.trainers.fb_cpr.settings import AgentSettings

MAX_EVALUATIONS = 16
ROBOTS = ("g1", "g1_arms", "planar_arm", "redundant_arm", "humanoidverse_isaac")


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def _robot_name(name: str) -> str:
    if name not in ROBOTS and ":" not in name:
        raise ValueError(f"There is no robot '{name}'. {suggest(name, ROBOTS)} Your own is module:Robot")
    return name


JointOrder = str | list[str]


class MotionFiles(_Block):
    """The `motion_` keys of `env`, for some of the files. Null: as there."""

    match: str
    """A pattern for a file's path within the folder, such as `cmu/*` or `*.npy`."""
    fps: float | None = Field(None, ge=1, le=1000)
    """In place of `motion_fps`."""
    quaternion: Literal["xyzw", "wxyz"] | None = None
    """In place of `motion_quaternion`."""
    joint_order: JointOrder | None = None
    """In place of `motion_joint_order`."""
    height_offset: float | None = Field(None, ge=-10, le=10)
    """In place of `motion_height_offset`."""


class EnvParams(_Block):
    name: Annotated[str, AfterValidator(_robot_name)] = "g1"
    """`g1`, `g1_arms`, `planar_arm`, `redundant_arm`, or `module:Robot`. `humanoidverse_isaac` is `g1`."""
    simulator: Literal["mujoco", "warp", "isaaclab"] = "mujoco"
    """The G1's physics: MuJoCo on the CPU, or mujoco-warp or Isaac Lab on the run's device."""
    mjcf: str | None = None
    """An MJCF file in place of the robot's own. The G1's own is in the `humanoid` extra."""
    max_episode_length_s: float | None = Field(None, ge=0.05, le=600)
    """Null: 10 s for the G1, 5 s for other robots."""

    lafan_tail_path: str | None = None
    """A motion file (CSV, npz, npy or pickle), or a folder tree of them. Null: generated clips."""
    motion_fps: float = Field(30, ge=1, le=1000)
    """The rate of files that state none, such as CSV: 30 for LAFAN1, 60 for some other sets."""
    motion_quaternion: Literal["xyzw", "wxyz"] | None = None
    """The order of the root's quaternion, where no header states it. Null: each format's usual one."""
    motion_joint_order: JointOrder | None = None
    """For files that name no joints: their names, or the G1's `unitree` or `isaac`. Null: the model's."""
    motion_height_offset: float = Field(0, ge=-10, le=10)
    """Metres added to the root's height."""
    motion_files: list[MotionFiles] = []
    """Other values of those four keys for some files. A later entry wins."""
    clip_seconds: float = Field(10, ge=0.1, le=60)
    """Longer motions are cut into clips of this length."""
    allow_pickle: bool = False
    """Read a pickle, which can run code. Only the sweep file can allow it."""
    example_clips: int = Field(32, ge=1, le=10_000)
    """How many clips to generate for training, when there is no motion file."""
    held_out_clips: int | None = Field(None, ge=0, le=10_000)
    """Clips to evaluate on and never train on. 0: the training clips. Null: 16 if generated, else 0."""

    disable_obs_noise: bool = False
    """Observe `state` exactly."""
    disable_domain_randomization: bool = False
    """No random masses, friction, joint offsets or pushes."""
    lie_down_init: bool = True
    """Start some episodes with the robot on its side."""
    lie_down_init_prob: float = Field(0.3, ge=0, le=1)
    """That share of them."""
    action_scale: float = Field(0.25, gt=0)
    """The share of a joint's maximum torque that a command of 1 asks for."""
    normalize_action_to: float = Field(5.0, gt=0)
    """The command at an action of 1."""
    action_clip_value: float = Field(5.0, gt=0)
    """The limit on commands. It must equal `normalize_action_to`."""
    hydra_overrides: list[str] = []
    """The five keys above in the published spelling, such as `robot.control.action_scale=0.25`."""

    root_height_obs: bool = True
    """Put the pelvis height in `privileged_state`."""
    make_config_g1env_compatible: bool = False
    """Leave the virtual head out of `privileged_state`."""
    include_last_action: bool = True
    """Observe the group `last_action`."""
    include_history_actor: bool = True
    """Observe the group `history_actor`."""
    include_history_noaction: bool = False
    """Observe the group `history_noaction`, for networks whose `input_filter` names it."""
    context_length: int | None = None
    """Refused unless null."""
    include_dr_info: bool = False
    """Refused unless false."""

    included_dr_obs_names: Any = None
    device: Any = None
    relative_config_path: Any = None
    enable_cameras: Any = None
    camera_render_save_dir: Any = None


class EvaluationParams(_Block):
    name: Literal["HumanoidVerseIsaacTrackingEvaluationConfig"] = "HumanoidVerseIsaacTrackingEvaluationConfig"
    name_in_logs: str = Field("tracking", pattern=r"^\w[\w .-]{0,99}$")
    """Its metrics are `eval/<name_in_logs>/...`."""
    window: int = Field(1, ge=1, le=10_000)
    """How many upcoming frames each step's z encodes."""
    max_clips: int | None = Field(None, ge=1)
    """Track only this many clips, evenly spread and always the same. Null: all."""
    n_episodes_per_motion: int = Field(1, ge=1, le=1000)
    """Passes over the clips."""
    env: EnvParams | None = None
    """What differs from the training `env`, such as noise or motions. Null: nothing."""
    num_envs: int = Field(1024, ge=1, le=2**16)
    """Clips tracked at a time. With `env` null, `online_parallel_envs` is used instead."""
    include_results_from_all_envs: bool = False
    """Fill spare environments with repeats of the clips, and count those too."""

    generate_videos: Any = None
    videos_dir: Any = None
    video_name_prefix: Any = None
    disable_tqdm: Any = None


class Params(_Block):
    """As validated, only what the sweep file says. `config.resolve` lays that over `train_config`."""

    train_config: str | None = None
    """A published JSON config. Every other param overrides the key of the same path in it."""
    name: str = "TrainConfig"
    agent: AgentSettings = Field(default_factory=AgentSettings)
    env: EnvParams = Field(default_factory=EnvParams)

    num_env_steps: int = Field(384_000_000, ge=1)
    """The length of a run, summed over one worker's environments. An iteration is an equal slice of it."""
    online_parallel_envs: int = Field(1024, ge=1, le=2**16)
    """Environments on each worker."""
    num_seed_steps: int = Field(10_240, ge=0)
    """Steps of uniformly random actions before the first update."""
    update_agent_every: int = Field(1024, ge=1)
    """Steps between bursts of updates."""
    num_agent_updates: int = Field(16, ge=1)
    """Updates in a burst."""

    buffer_size: int = Field(5_120_000, ge=1)
    """Transitions in each worker's replay."""
    use_trajectory_buffer: bool = True
    """Store each observation once. False: store pairs, and draw them uniformly."""
    buffer_device: str = Field("cuda", pattern=r"^(cpu|cuda(:\d+)?)$")
    """`cuda`: keep replay on the run's GPU, if it has one. `cpu`: in main memory."""
    checkpoint_buffer: bool = True
    """Put replay in checkpoints, so that a run continues exactly."""
    reward_samples: int = Field(150_000, ge=1)
    """Replay states kept in every checkpoint for reward prompts."""

    evaluations: list[EvaluationParams] = Field(
        [EvaluationParams()], min_length=1, max_length=MAX_EVALUATIONS
    )
    """Tracking evaluations. The first gives `eval/emd`. Override one as `evaluations.0.window`."""
    eval_every_steps: int = Field(9_600_000, ge=1)
    """Steps between evaluations. There is also one at the start and one at the end."""
    prioritization: bool = True
    """After each evaluation, draw badly tracked clips more often."""
    prioritization_min_val: float = Field(0.5, gt=0)
    """For its priority, a clip's EMD is raised to at least this."""
    prioritization_max_val: float = Field(2.0, gt=0, le=20)
    """For its priority, a clip's EMD is lowered to at most this."""
    prioritization_scale: float = Field(2.0, gt=0, le=20)
    """That EMD is multiplied by this, to give the x of `prioritization_mode`."""
    prioritization_mode: Literal["lin", "exp", "bin"] = "exp"
    """The priority is x, 2^x, or 1 over the number of clips with the same whole part of x."""
    load_isaac_expert_data: bool = True
    """Refused unless true: motions come from `env.lafan_tail_path`."""

    seed: Any = None
    log_every_updates: Any = None
    checkpoint_every_steps: Any = None
    motions: Any = None
    motions_root: Any = None
    padding_beginning: Any = None
    padding_end: Any = None
    work_dir: Any = None
    tags: Any = None
    disable_tqdm: Any = None
    use_wandb: Any = None
    wandb_ename: Any = None
    wandb_gname: Any = None
    wandb_pname: Any = None
    infra: Any = None

    _given: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def given(self) -> dict[str, Any]:
        """The nested keys that were set, without the defaults."""
        return self._given

    @model_validator(mode="wrap")
    @classmethod
    def _remember(cls, data: Any, handler: Any) -> Self:
        try:
            params = handler(data)
        except ValidationError as error:
            raise ParamError(*first_problem(error, cls)) from None
        if isinstance(data, Mapping):
            params._given = copy.deepcopy(dict(data))
        return params

    @field_validator("evaluations", mode="before")
    @classmethod
    def _from_indices(cls, value: Any) -> Any:
        """The dotted key `evaluations.0.window` arrives as a mapping."""
        if not isinstance(value, Mapping):
            return value
        if not all(str(index).isdecimal() and int(index) < MAX_EVALUATIONS for index in value):
            raise ValueError("this is a list: name an entry by its index, as in evaluations.0.window")
        by_index = {int(index): entry for index, entry in value.items()}
        return [by_index.get(index, {}) for index in range(max(by_index, default=0) + 1)]
