"""What `check` and `run` say about a sweep before anything is allocated."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from seedrace.errors import InputError, ParamError
from seedrace.trainers.fb_cpr.checks import check, check_clip_lengths
from seedrace.trainers.fb_cpr.config import dig, in_file, resolve
from seedrace.trainers.fb_cpr.environment import Environment, Environments
from seedrace.trainers.fb_cpr.ignored import ignored_keys
from seedrace.trainers.fb_cpr.inputs import Inputs
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.published import Published, read_published
from seedrace.trainers.fb_cpr.schedule import Schedule
from seedrace.trainers.fb_cpr.sizes import memory, parameter_counts
from seedrace.trainers.interface import Plan, SweepInfo

LARGE_REPLAY = 10 * 2**30


def plan(sweep: SweepInfo) -> Plan:
    planner = _Planner(sweep)
    for params in sweep.configs:
        planner.add(params)
    if planner.idle:
        raise ParamError(
            min(planner.idle), "It has no effect here, so its configs would be alike. Remove it."
        )
    warnings, notes = (list(dict.fromkeys(texts)) for texts in (planner.plan.warnings, planner.plan.notes))
    return replace(planner.plan, warnings=warnings, notes=notes)


class _Planner:
    """Reads files and counts networks once for each distinct case. Estimates are the largest config's."""

    def __init__(self, sweep: SweepInfo) -> None:
        self._sweep = sweep
        self.plan = Plan()
        self._environments = Environments(sweep.locate)
        self._inputs = Inputs(sweep, self.plan)
        self.idle = set(sweep.searched)
        """The searched keys that have had no effect in any config so far."""
        self._files: dict[str, Published] = {}
        self._counts: dict[str, dict[str, int]] = {}

    def add(self, params: Params) -> None:
        file = self._file(params.train_config) if params.train_config else None
        config = resolve(params, file)
        environment_of = partial(self._environments.of, min_frames=config.agent.model.seq_length + 1)
        try:
            check(config, environment_of, self._sweep.iterations)
            environment = environment_of(config.env)
            if lengths := self._inputs.check(environment, "env"):
                check_clip_lengths(config, lengths)
            for index, evaluation in enumerate(config.evaluations):
                if evaluation.env:
                    self._inputs.check(environment_of(evaluation.env), f"evaluations.{index}.env")
        except ParamError as error:
            path = error.key.split(".")
            if file and dig(file.values, *path) is not None and dig(params.given, *path) is None:
                raise in_file(error, file) from None
            raise
        if environment.robot.free_base:  # EMD reads only joint angles, so it cannot see a fall.
            self.plan.metric, self.plan.mode = "eval/body_error", "min"
        self._list_ignored(config, file)
        self._advise(config)
        self._measure(config, environment)

    def _file(self, name: str) -> Published:
        if name not in self._files:
            try:
                self._files[name] = read_published(self._sweep.locate(name))
            except InputError as error:
                raise ParamError("train_config", str(error)) from None
        return self._files[name]

    def _list_ignored(self, config: Params, file: Published | None) -> None:
        ignored = ignored_keys(config)
        by_reason = defaultdict(list)
        for key, reason in ignored.items():
            *parents, last = key.split(".")
            if last in (dig(config.given, *parents) or {}):
                by_reason[reason].append(key)
        for reason, keys in by_reason.items():
            self.plan.warnings.append(f"No effect here, because {reason}: {', '.join(keys)}.")
        if file and dig(file.values, "agent", "model", "archi", "aux_critic"):
            self.plan.warnings.append(
                "No effect here, as in the published trainer: agent.model.archi.aux_critic in train_config. "
                "That critic has the shape of `critic`, except for aux_critic keys in the sweep file."
            )
        self.idle = {key for key in self.idle if any(f"{key}.".startswith(f"{one}.") for one in ignored)}

    def _advise(self, config: Params) -> None:
        agent, schedule = config.agent, Schedule(config, self._sweep.iterations)
        if config.env.name == "humanoidverse_isaac":
            physics = (
                "in Isaac Lab's Newton physics"
                if config.env.simulator == "isaaclab"
                else "in MuJoCo physics. To train in Isaac Lab, as it did, set env.simulator: isaaclab"
            )
            self.plan.warnings.append(
                "The config's task (humanoidverse_isaac) and its robot= override are replaced by seedrace's "
                f"G1, so results are not directly comparable with published ones. It runs {physics}."
            )
        if self._sweep.rungs and len(self._sweep.configs) > 1:
            rung = schedule.steps_after(min(self._sweep.rungs))
            if config.eval_every_steps > rung:
                self.plan.warnings.append(
                    f"No config can be dropped at the first rung ({rung:,} steps), which comes before "
                    "the first evaluation. Lower eval_every_steps."
                )
        if agent.compile and not agent.cudagraphs:
            self.plan.notes.append(
                "On a GPU, agent.cudagraphs: true and agent.model.amp: true give the tuned update. "
                "agent.compile alone captures no graph. On a CPU, compile and cudagraphs have no effect."
            )
        if not config.checkpoint_buffer:
            self.plan.notes.append(
                "Without checkpoint_buffer, replay starts empty after every rung and restart."
            )

    def _measure(self, config: Params, environment: Environment) -> None:
        archi, spaces = config.agent.model.archi, environment.spaces
        aux_critic = bool(config.agent.penalty_weights(environment.robot.penalty_scales))
        case = repr((archi, spaces, aux_critic))
        if case not in self._counts:
            self._counts[case] = parameter_counts(archi, spaces, aux_critic=aux_critic)
        sizes = {
            "parameters": sum(self._counts[case].values()),
            "updates": Schedule(config, self._sweep.iterations).updates,
            **memory(config, environment, self._counts[case]),
        }
        self.plan.estimate |= {
            name: max(size, self.plan.estimate.get(name, 0)) for name, size in sizes.items()
        }
        if config.checkpoint_buffer and sizes["replay_bytes"] > LARGE_REPLAY:
            self.plan.notes.append(
                "Replay is most of each checkpoint. checkpoint_buffer: false leaves it out."
            )
