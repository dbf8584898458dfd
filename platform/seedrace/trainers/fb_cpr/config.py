"""From the sweep file's params and a published config to the one config that a run follows."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from seedrace.errors import ParamError, suggest
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.published import Published

HYDRA_KEYS = {
    "robot.control.action_scale": "action_scale",
    "robot.control.action_clip_value": "action_clip_value",
    "robot.control.normalize_action_to": "normalize_action_to",
    "env.config.lie_down_init": "lie_down_init",
    "env.config.lie_down_init_prob": "lie_down_init_prob",
}


def resolve(params: Params, file: Published | None) -> Params:
    """The sweep file's params over `file`'s, over the defaults."""
    published = {} if file is None else _published(file)
    given = _without_hydra(params.given)
    values = merged(published, given)

    # The published trainer builds both critics from the `critic` block.
    path = ("agent", "model", "archi")
    aux_critic = merged(dig(values, *path, "critic") or {}, dig(given, *path, "aux_critic") or {})
    values = merged(values, {"agent": {"model": {"archi": {"aux_critic": None}}}})
    values["agent"]["model"]["archi"]["aux_critic"] = aux_critic

    if "evaluations" in values:
        values["evaluations"] = [
            entry
            if entry.get("env") is None
            else entry | {"env": merged(values.get("env", {}), entry["env"])}
            for entry in merged([], values["evaluations"])
        ]
    return Params.model_validate(values)


@lru_cache(maxsize=16)  # a sweep resolves thousands of configs over one file
def _published(file: Published) -> dict[str, Any]:
    try:
        params = Params.model_validate(file.values)
        reserved = {"train_config": bool(params.train_config), "env.allow_pickle": params.env.allow_pickle}
        for index, evaluation in enumerate(params.evaluations):
            reserved[f"evaluations.{index}.env.allow_pickle"] = bool(
                evaluation.env and evaluation.env.allow_pickle
            )
        for key, value in reserved.items():
            if value:
                raise ParamError(key, "Only the sweep file can set this.")
        values = _without_hydra(file.values)
    except ParamError as error:
        raise in_file(error, file) from None
    return values


def as_published(config: Params) -> dict[str, Any]:
    """A resolved config as a `train_config` file could hold it."""
    env = {"env": {"allow_pickle"}}
    reserved: dict[str, Any] = {"train_config": True, **env, "evaluations": {"__all__": env}}
    return config.model_dump(mode="json", exclude=reserved)


def in_file(error: ParamError, file: Published) -> ParamError:
    return ParamError("train_config", f"{file.document.place(error.key)}: {error}")


def dig(values: Any, *path: str) -> Any:
    """The value at `path`, or None. A list's entries are named by index."""
    for part in path:
        values = _entries(values).get(part)
    return values


def _entries(values: Any) -> dict[str, Any]:
    if isinstance(values, Mapping):
        return {str(key): value for key, value in values.items()}
    return {str(index): value for index, value in enumerate(values)} if isinstance(values, list) else {}


def merged(base: Any, over: Any) -> Any:
    """Mappings merge, and a mapping of indices edits a list. Anything else replaces."""
    if not isinstance(over, Mapping):
        return over
    entries = _entries(base)
    entries |= {key: merged(entries.get(key), value) for key, value in _entries(over).items()}
    if isinstance(base, list) and all(key.isdecimal() for key in entries):
        return [entries.get(str(index), {}) for index in range(max(map(int, entries), default=0) + 1)]
    return entries


def _without_hydra(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same, with each `env`'s Hydra overrides as its own keys. A key that is set directly wins."""
    result = merged({}, values)
    if "env" in result:
        result["env"] = _hydra_keys(result["env"], "env") | result["env"]
    if "evaluations" in result:
        entries = {
            index: entry | {"env": _hydra_keys(env, f"evaluations.{index}.env") | env}
            if (env := entry.get("env"))
            else entry
            for index, entry in _entries(result["evaluations"]).items()
        }
        result["evaluations"] = list(entries.values()) if isinstance(result["evaluations"], list) else entries
    return result


def _hydra_keys(env: Mapping[str, Any], path: str) -> dict[str, str]:
    keys = {}
    for index, override in enumerate(env.get("hydra_overrides", [])):
        key, _, value = (part.strip() for part in override.lstrip("+").partition("="))
        if key == "robot" and _is_29_joint_g1(value):
            continue
        place = f"{path}.hydra_overrides.{index}"
        if key not in HYDRA_KEYS:
            advice = "Only the G1 with 29 joints exists." if key == "robot" else suggest(key, HYDRA_KEYS)
            raise ParamError(place, f"'{override}' cannot be honoured in our G1 task. {advice}")
        try:
            Params.model_validate({"env": {HYDRA_KEYS[key]: value}})
        except ParamError as error:
            raise ParamError(place, f"{key}: {error.problem}") from None
        keys[HYDRA_KEYS[key]] = value
    return keys


def _is_29_joint_g1(robot: str) -> bool:
    """From a Hydra name, such as g1/g1_29dof_new_0202. Hands add joints, and a locked waist removes some."""
    if robot == "g1":
        return True
    other = re.search(r"(?<!\d)(?!29\D)\d+[_-]?(dof|joint)|hand|dex|inspire|lock", robot.lower())
    return robot.startswith(("g1/", "g1_")) and not other
