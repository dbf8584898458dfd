"""Reading what each config of a sweep means for its task, with no simulation.

It happens in a child process. Importing Isaac Lab prints, takes most of a gigabyte and fixes the asset root,
and the driver, whose environment the workers inherit, should have none of that.
"""

import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from seedrace.errors import InputError, ParamError
from seedrace.scratch import scratch_folder
from seedrace.trainers.isaaclab_ppo import joint_order, networks
from seedrace.trainers.isaaclab_ppo.assets import Assets, require_reachable
from seedrace.trainers.isaaclab_ppo.imports import import_isaac_lab
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.isaaclab_ppo.success import Success, measure_of_success
from seedrace.trainers.isaaclab_ppo.task import Task, settings

_read_policy = lru_cache(maxsize=1)(networks.read_policy)
_orders_differ = cache(joint_order.orders_differ_in_file)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """About one config."""

    task: str
    adaptive: bool
    """Whether PPO steers its own learning rate."""
    num_envs: int
    iteration_steps: int
    episode_steps: int
    success: Success | None = None
    weight_changes: tuple[tuple[str, int | None], ...] = ()
    """Reward terms that a curriculum changes, each with the step after which it does, where that is known."""
    needs_fresh_process: bool = False
    lacking: tuple[tuple[str, str], ...] = ()
    """What this machine would need to train it: a param, and the problem."""


class Request(BaseModel):
    configs: Sequence[IsaacLabPpoParams]
    """With `checkpoint` as an absolute path."""
    assets: Assets
    base: Path
    may_fetch: bool


class _Answer(BaseModel):
    facts: list[Facts] = []
    refusal: tuple[str, str] | None = None


def inspect_in_child(request: Request) -> list[Facts]:
    with scratch_folder() as folder:
        file = folder / "answer.json"
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, file],
            input=json.dumps(request.model_dump(), default=str),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            errors="replace",
        )
        if not file.exists():
            last_lines = "\n".join(child.stderr.splitlines()[-12:])
            raise InputError(
                f"Isaac Lab could not read the task (exit status {child.returncode}):\n{last_lines}"
            )
        answer = _Answer.model_validate_json(file.read_bytes())
    if answer.refusal:
        raise ParamError(*answer.refusal)
    return answer.facts


def inspect_configs(request: Request) -> list[Facts]:
    """The facts of each config, in order. Configs that differ only in numbers share one loaded task."""
    assets, lacking = request.assets, []
    if not request.may_fetch and assets.local:
        lacking += _problem(require_reachable, assets.root)
    # A few configs read files as they load. The stand-ins keep those from going to the network.
    substituted = not request.may_fetch and (bool(lacking) or not assets.local)
    import_isaac_lab(Assets.named("offline", Path) if substituted else assets)

    cases: dict[str, tuple[Task, dict[str, Any]]] = {}
    facts = []
    for params in request.configs:
        if (case := _case(params)) not in cases:
            task = Task.load(params, request.base)
            cases[case] = task, _costly_facts(task, None if substituted else assets, lacking)
        task, costly = cases[case]
        task.override(params)
        task.validate_agent()
        costly = {
            **costly,
            "lacking": (*costly["lacking"], *_check_checkpoint(params, task, request.may_fetch)),
        }
        facts.append(
            Facts(
                task=task.id,
                adaptive=getattr(task.agent.algorithm, "schedule", None) == "adaptive"
                and task.agent.algorithm.desired_kl is not None,
                num_envs=task.env.scene.num_envs,
                iteration_steps=task.agent.num_steps_per_env,
                episode_steps=math.ceil(task.env.episode_length_s / (task.env.sim.dt * task.env.decimation)),
                weight_changes=tuple(_weight_changes(task)),
                **costly,
            )
        )
    return facts


def _check_checkpoint(params: IsaacLabPpoParams, task: Task, may_fetch: bool) -> list[tuple[str, str]]:
    """Refuses one that does not fit. One that is missing may be on the machine that trains."""
    if params.checkpoint is None:
        return []
    path = Path(params.checkpoint)
    if not path.exists():
        return _problem(networks.find_checkpoint, path)
    stored = _read_policy(networks.find_checkpoint(path))
    networks.assign_weights(stored.weights, task.agent)
    if stored.names["joints"]:
        return []
    doubts = []
    for key, robot in joint_order.unstated(task.env, params).items():
        usd = Path(getattr(robot.spawn, "usd_path", ""))
        if usd.is_file() and _orders_differ(usd):
            raise ParamError("checkpoint", joint_order.question(key))
        # Where the robot's file is not here, the run decides once it has built the robot.
        if not (usd.is_file() or may_fetch):
            doubts.append(
                ("checkpoint", f"If the robot branches, `run` will say: {joint_order.question(key)}")
            )
    return doubts


def _case(params: IsaacLabPpoParams) -> str:
    shape = {key: value if isinstance(value, str) else type(value) for key, value in settings(params).items()}
    return repr((params.task, params.imports, params.physics, params.presets, params.agent_config, shape))


def _problem(check: Any, *arguments: Any) -> list[tuple[str, str]]:
    try:
        check(*arguments)
    except ParamError as error:
        return [(error.key, error.problem)]
    return []


def _costly_facts(task: Task, assets: Assets | None, lacking: list[tuple[str, str]]) -> dict[str, Any]:
    task.validate()
    if assets and assets.generated:
        assets.require_files(task.id, task.env)
    elif assets:
        lacking = lacking + _problem(assets.require_files, task.id, task.env)
    packages = task.back_end_packages()
    advice = "Install it, or choose a Newton preset such as `physics: newton_mjwarp`."
    absent = [
        (
            "physics",
            f"With these settings {task.id} needs the package {name}, which is not installed. {advice}",
        )
        for name in packages
        if not find_spec(name)
    ]
    return {
        "success": measure_of_success(task),
        "needs_fresh_process": bool(packages),
        "lacking": (*lacking, *absent),
    }


def _weight_changes(task: Task) -> Iterator[tuple[str, int | None]]:
    for term in task.terms("curriculum").values():
        if "term_name" in term.params and "reward" in term.func.__name__:
            yield term.params["term_name"], term.params.get("num_steps")
        elif found := re.match(r"(?:rewards|reward_manager\.cfg)\.(\w+)", str(term.params.get("address"))):
            yield found[1], (term.params.get("modify_params") or {}).get("num_steps")


def _answer(file: Path) -> None:
    try:
        answer = _Answer(facts=inspect_configs(Request.model_validate(json.load(sys.stdin))))
    except ParamError as error:
        answer = _Answer(refusal=(error.key, error.problem))
    file.write_text(answer.model_dump_json(), encoding="utf-8")


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
