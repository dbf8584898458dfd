"""The keys of a sweep file. The help below each is what `make reference` publishes."""

import itertools
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    field_serializer,
    field_validator,
    model_validator,
)

from seedrace.config import racing, units
from seedrace.config.axis import Axis, identity
from seedrace.config.keys import leaves, nest
from seedrace.config.learning import EarlierRuns, written_sources
from seedrace.config.rules import Asha, Rules, Seeds, Tolerance, parse_asha, parse_seeds
from seedrace.config.secrets import SECTIONS, Secrets, lift, with_masks
from seedrace.config.space import Space, axes, draw, parse_space
from seedrace.config.units import Duration

RESUMING = ("checkpoints", "resume", "stop")
MAY_CHANGE = ("resources", "timeout", "tracking", "checkpoint_every", "retries", *RESUMING)
"""The keys that say how a sweep is run, and not what it finds. A resume may change them."""
COMMAND = "command"
"""The trainer of a sweep that has a `command`."""
COMMAND_ITERATIONS = 50


def _no_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"write a number, not {str(value).lower()}.")
    return value


Count = Annotated[int, BeforeValidator(_no_switch)]
SwitchForm = Literal["negation", "presence", "value"]
"""How a script reads true and false: --key or --no-key; --key or nothing; --key=True or --key=False."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Resources(Section):
    """What each worker of a run asks for."""

    cpu: float = Field(1, ge=0.01)
    """CPUs, which is also the number of threads that the worker may use."""
    gpu: float | None = Field(None, ge=0)
    """GPUs. A fraction shares a card. Unset: one for a trainer that uses a GPU, if the cluster has any."""
    gpu_memory: str | None = None
    """In place of `gpu`: a size such as `8GiB`. As many runs share a card as fit in it."""
    workers: Count = Field(1, ge=1)
    """Data-parallel workers for each run, under Ray Train."""
    engine: Literal["tune", "train"] = "tune"
    """`tune`, or `train` for Ray Train, which is the default with several workers."""
    accelerator: str | None = None
    """Ray's name for the card, such as A100."""
    labels: dict[str, str] = {}
    """Node labels to match, in Ray's selector syntax."""
    max_concurrent: Count | None = Field(None, ge=1)
    """The most runs at once. Unset: as many as the cluster has room for."""

    @model_validator(mode="before")
    @classmethod
    def _several_workers_use_train(cls, data: Any) -> Any:
        several = isinstance(data, dict) and data.get("workers", 1) not in (1, "1")
        return {"engine": "train", **data} if several else data

    @field_validator("gpu")
    @classmethod
    def _within_a_card(cls, gpu: float | None) -> float | None:
        if gpu and (gpu < 0.001 or (gpu > 1 and gpu % 1)):
            raise ValueError("a fraction cannot span cards. Write 0.001 to 1, or a whole number.")
        return gpu

    @field_validator("gpu_memory")
    @classmethod
    def _is_a_size(cls, written: str | None) -> str | None:
        if written is not None and units.size(written) < 100_000:  # 8 or 8192, meant as GiB or MiB.
            raise ValueError(f"'{written}' is too few bytes. Write it with a unit, as 8GiB or 500MiB.")
        return written

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.gpu is not None and self.gpu_memory:
            raise ValueError("give gpu or gpu_memory, not both: each decides the share of a card.")
        if self.workers > 1 and self.engine == "tune":
            raise ValueError("several workers need Ray Train. Remove 'engine: tune'.")
        if self.workers > 1 and self.gpu and self.gpu < 1:
            raise ValueError("NCCL cannot put two workers on one card. Write gpu: 1, or workers: 1.")
        return self

    @property
    def gpu_bytes(self) -> int | None:
        return units.size(self.gpu_memory) if self.gpu_memory else None


class Tracking(Section):
    enabled: bool = True
    """If it is false, MLflow is sent nothing until `sync` or `ui` asks."""
    uri: str | None = None
    """An MLflow server or database. Unset: `MLFLOW_TRACKING_URI`, or else SQLite in the sweep folder."""
    experiment: str | None = Field(None, min_length=1)
    """The MLflow experiment. Unset: the sweep's name."""


class Stop(Section):
    """How a command is ended. What is left of it after the grace gets SIGKILL."""

    signal: Literal["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"] = "TERM"
    """The signal that asks it to end."""
    grace: Duration = 5.0
    """How long it has to end, as a duration or in seconds."""

    @field_validator("signal", mode="before")
    @classmethod
    def _without_prefix(cls, name: Any) -> Any:
        return name.upper().removeprefix("SIG") if isinstance(name, str) else name


class Sweep(Section):
    name: str = Field(min_length=1, max_length=200)
    """It also names the default folder, `sweeps/NAME`. Unset: the file's name without its suffix."""
    trainer: str
    """`grpo`, `isaaclab_ppo`, `fb_cpr`, or your own class or function as `my_module:name`."""
    command: str | list[str] | None = Field(None, min_length=1)
    """In place of `trainer`: your script, as `python ppo.py --seed {seed} {flags}` or a list of words."""
    steps: Count | None = Field(None, ge=1)
    """The length of a command's full run, on the step axis that it logs. A command must give it."""
    first_step: Count | None = Field(None, ge=0)
    """The step at which a command starts, if it counts on from the user's own checkpoint."""
    cwd: str | None = Field(None, min_length=1)
    """Where a command starts, from the sweep file's folder. Unset: in its run's own folder."""
    switches: SwitchForm | dict[str, SwitchForm] | None = None
    """How a command reads true and false: `negation`, `presence` or `value`, for all or by dotted key."""
    checkpoints: str | None = Field(None, min_length=1)
    """A pattern for a command's own checkpoints in its run's folder, such as `logs/**/model_{step}.pt`."""
    resume: Literal[True] | str | list[str] | None = None
    """The words that a command gets when it goes on, or `true` if it finds its own state."""
    stop: Stop | None = None
    """How a command is ended. What is left of it after the grace gets SIGKILL."""
    pause: bool | None = None
    """Whether runs wait at rungs. Unset: only those of a class with `save` do."""
    iterations: Count = Field(ge=1, le=10**9)
    """The length of a full run. A trainer must give it. A command's `steps` has 50 slices by default."""
    metric: str | None = Field(None, min_length=1)
    """What to rank on. Unset: the trainer's own."""
    mode: Literal["max", "min"] | None = None
    """`max` or `min`. It is required with any metric but the trainer's own."""
    params: dict[str, Any] = {}
    """The fixed settings. A list here is a constant."""
    search: dict[str, dict[str, list[Any]]] = {}
    """The settings to try, each with a kind of search, as in `lr: {loguniform: [1e-4, 1e-2]}`."""
    baseline: dict[str, Any] | None = None
    """The settings in use today, or `{}` for `params` and the defaults. They may lie outside the search."""
    samples: Count = Field(8, ge=1)
    """Draws of the keys that are not a grid, each crossed with the whole grid. With a `budget`: 256."""
    sampler: Literal["random", "sobol", "tpe"] = "sobol"
    """How they are drawn: `sobol`, `random`, or `tpe`, which follows the scores."""
    sampler_seed: Count = Field(0, ge=0)
    """The same file gives the same configs. Change this to draw others."""
    seeds: Annotated[Seeds | list[int], BeforeValidator(parse_seeds)] = Seeds()
    """A mapping of the keys below. A count or a list, such as `[4, 7, 9]`, gives every config just those."""
    asha: Annotated[Asha | None, BeforeValidator(parse_asha)] = Asha()
    """When configs are dropped. With `false`, none is."""
    across: Annotated[dict[str, list[Any]], BeforeValidator(racing.written_across)] = {}
    """The tasks that every config trains on, as in `{env: [Hopper-v5, Walker2d-v5]}`."""
    budget: Annotated[int | float | str | None, BeforeValidator(racing.written_budget)] = None
    """The most that the sweep trains: a number of full runs, or a wall time such as `8h`."""
    learn_from: Annotated[list[EarlierRuns] | None, BeforeValidator(written_sources)] = None
    """Earlier sweeps or runs on other tasks, whose scores steer which candidates a `budget` tries."""
    tolerance: Annotated[float | str | None, BeforeValidator(racing.written_tolerance)] = None
    """A gap too small to matter, in the metric's units or as a percentage of the span of the scores."""
    resources: Resources = Resources()
    """What each worker of a run asks for."""
    timeout: Duration | None = None
    """The longest that one run may train, as in `90s`, `30m`, `1h30m` or `01:30:00`."""
    checkpoint_every: Duration | None = None
    """A duration. Unset: as often as costs 1% of the run's time, and at most every 5 seconds."""
    retries: Count = Field(3, ge=0)
    """How often in a row a run is tried again when its worker dies before a new checkpoint."""
    tracking: Tracking = Tracking()
    """Which MLflow the sweep is sent to. With `false`, it is sent to none."""

    _secrets: Secrets = PrivateAttr(default_factory=Secrets)
    _guesses: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _lift_secrets(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        masked, secrets = lift(data)
        sweep = validate(masked)
        sweep._secrets = secrets
        return sweep

    @model_validator(mode="before")
    @classmethod
    def _command_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("command") is None:
            return data
        steps = data.get("steps")
        few = isinstance(steps, int | float) and 1 <= steps < COMMAND_ITERATIONS
        return {"trainer": COMMAND, "iterations": steps if few else COMMAND_ITERATIONS, **data}

    @model_validator(mode="before")
    @classmethod
    def _race_defaults(cls, data: Any) -> Any:
        return racing.with_defaults(data) if isinstance(data, dict) else data

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, command: Any) -> Any:
        if isinstance(command, list) and all(isinstance(word, str | int | float) for word in command):
            return [str(word).lower() if isinstance(word, bool) else str(word) for word in command]
        if command is None or isinstance(command, str):
            return command
        raise ValueError('write one line, or a list of words. In a list, quote a placeholder: "{seed}".')

    @field_validator("resume", mode="before")
    @classmethod
    def _resume_words(cls, resume: Any) -> Any:
        if resume is None or isinstance(resume, bool):
            return resume or None
        if not resume:
            raise ValueError("write the script's own option, as in '--load {checkpoint}', or true.")
        return cls._words(resume)

    @field_validator("checkpoints")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        path = PurePosixPath(pattern.removeprefix("{folder}/"))
        if path.is_absolute() or not path.parts or ".." in path.parts or path.parts[0] == "~":
            raise ValueError(
                "this is a pattern inside each run's own folder, such as logs/**/model_{step}.pt. "
                "Have the script save where it starts, or under {folder}."
            )
        rest = str(path).replace("{step}", "", 1)
        if "{" in rest or "}" in rest:
            raise ValueError("it may hold {step} once, and no other placeholder. Write * for the others.")
        if any("**" in part and part != "**" for part in path.parts) or path.name == "**":
            raise ValueError("** stands for any folders, so write it between slashes, as in logs/**/*.pt.")
        return str(path)

    @field_validator("switches", mode="before")
    @classmethod
    def _known_forms(cls, switches: Any) -> Any:
        if switches is None:
            return None
        by_key = isinstance(switches, dict)
        forms = dict(leaves(switches)) if by_key else {"": switches}
        if any(form not in get_args(SwitchForm) for form in forms.values()):
            raise ValueError(
                "write negation (--key or --no-key), presence (--key or nothing) or value (--key=True or "
                "--key=False), for every switch or for each, as in {track: presence}."
            )
        return forms if by_key else switches

    @field_validator("mode", "sampler", mode="before")
    @classmethod
    def _other_spellings(cls, word: Any) -> Any:
        if not isinstance(word, str):
            return word
        longer = {f"{mode}{end}": mode for mode in ("max", "min") for end in ("imize", "imise", "imum")}
        return longer.get(word.lower(), word.lower())

    @field_validator("tracking", mode="before")
    @classmethod
    def _on_or_off(cls, tracking: Any) -> Any:
        return {"enabled": tracking} if isinstance(tracking, bool) else tracking

    @field_serializer("asha")
    def _off_is_false(self, asha: Asha | None) -> Any:
        return asha.model_dump() if asha else False

    @property
    def secrets(self) -> Secrets:
        """The values of its masks, and of its variables after `with_variables`. No dump holds them."""
        return self._secrets

    def with_variables(self, environment: Mapping[str, str | None]) -> Self:
        """A copy whose `secrets` can fill each `{env:NAME}` that is set in `environment`."""
        copy = self.model_copy()
        copy._secrets = self._secrets.with_variables(self.model_dump(include=set(SECTIONS)), environment)
        return copy

    def with_masks(self, masks: Mapping[str, str]) -> Self:
        """A copy in which each secret has the mask that `masks` gives for its present one."""
        copy = self.model_copy(update=with_masks(self.model_dump(include=set(SECTIONS)), masks))
        copy._secrets = Secrets({masks.get(old, old): value for old, value in self._secrets.values.items()})
        return copy

    @property
    def guesses(self) -> bool:
        """True for a stored sweep that began before a command's paths and switches had to be stated."""
        return self._guesses

    def guessing(self) -> Self:
        """A copy whose command is read as the release that began it read it."""
        copy = self.model_copy()
        copy._guesses = True
        return copy

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """A copy whose `params` have `defaults` for the keys that it neither sets nor searches."""
        unset = {key: value for key, value in defaults.items() if key not in [*self.params, *self.searched]}
        return self.model_copy(update={"params": self.params | unset})

    @property
    def space(self) -> Space:
        return parse_space(self.search, self.params)

    @property
    def axes(self) -> dict[str, Axis]:
        """By searched param. With cases, a config may lack one, or have a value that is off its axis."""
        return axes(self.space)

    @property
    def searched(self) -> list[str]:
        """The dotted keys of the searched params."""
        return list(self.axes)

    @property
    def rules(self) -> Rules:
        """For a new sweep. A stored one has its own number of configs."""
        return self.rules_for(len(self.draw()))

    def rules_for(self, configs: int) -> Rules:
        return Rules.of(
            configs,
            self.iterations,
            self.seeds,
            self.asha,
            tasks=len(self.tasks),
            budget=None if self.budget is None else racing.budget_of(self.budget),
            tolerance=None if self.tolerance is None else Tolerance.parse(self.tolerance),
            baseline=None if self.baseline is None else 0,
        )

    @property
    def tasks(self) -> list[dict[str, Any]]:
        """The keys of `across` for each task. Without it there is one task, which sets none."""
        return [
            dict(zip(self.across, each, strict=True)) for each in itertools.product(*self.across.values())
        ]

    def draw(self) -> list[dict[str, Any]]:
        """The searched keys of every config."""
        points = draw(self.space, self.samples, self.sampler, self.sampler_seed)
        if self.baseline is None:
            return points
        own = identity(self.params | self.baseline)
        return [self.baseline, *(point for point in points if identity(self.params | point) != own)]

    def params_at(self, point: dict[str, Any]) -> dict[str, Any]:
        """A config's params, nested as its trainer gets them."""
        return nest(self.params | point)
