"""Applying `agent.*` and `env.*` to a task's configs.

Isaac Lab's own overrides accept any name and any value, so a typo there trains the default in silence.
"""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, is_dataclass
from difflib import get_close_matches
from typing import Any

from seedrace.errors import ParamError, suggest

_SEEDS = "Each run gets its seed from the sweep's `seeds`."
_DEVICE = "Each run trains on the device that Ray assigns: see `resources`."
_LOGGING = "Metrics go to the sweep's record and to MLflow: see `tracking`."
_RESUME = "A sweep resumes by itself when it is run again. To start from a policy, set `checkpoint`."
NOT_SETTABLE = {
    "agent.seed": _SEEDS,
    "env.seed": _SEEDS,
    "agent.device": _DEVICE,
    "env.sim.device": _DEVICE,
    "agent.max_iterations": "Set the sweep's `iterations` instead.",
    "agent.save_interval": "The sweep decides when to write checkpoints.",
    "agent.logger": _LOGGING,
    "agent.wandb_project": _LOGGING,
    "agent.neptune_project": _LOGGING,
    "agent.resume": _RESUME,
    "agent.load_run": _RESUME,
    "agent.load_checkpoint": _RESUME,
    "agent.policy": "Isaac Lab 3.0 has agent.actor and agent.critic instead, as in agent.actor.hidden_dims.",
    "agent.empirical_normalization": "Set agent.actor.obs_normalization and agent.critic.obs_normalization.",
}
# rsl_rl takes any schedule that is not "adaptive" for "fixed".
_CHOICES = {"agent.algorithm.schedule": ["adaptive", "fixed"]}
_ORDERINGS = ["physx", "mjwarp", "robot_schema"]
_MAY_BE_NULL = {"agent.algorithm.desired_kl"}
_COUNTS = {
    "agent.num_steps_per_env",
    "agent.algorithm.num_learning_epochs",
    "agent.algorithm.num_mini_batches",
    "agent.algorithm.gradient_length",
    "env.decimation",
    "env.scene.num_envs",
}


def leaves(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """The values of nested overrides, by dotted key."""
    for name, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


def apply(config: Any, key: str, value: Any) -> None:
    """Set one value in `config`, which the first part of `key` names."""
    if reason := NOT_SETTABLE.get(".".join(key.split(".")[:2])) or NOT_SETTABLE.get(key):
        raise ParamError(key, f"This cannot be set here. {reason}")
    if re.search(r"\blambda\b[^:]*:", repr(value)):
        raise ParamError(
            key, "A sweep file holds no code. Name a function instead, as in my_module:my_function."
        )
    where, _, rest = key.partition(".")
    owner, node = None, config
    while True:
        name = _next_name(node, rest, owner, where, key)
        if name == rest:
            _store(node, name, _convert(key, value, _entries(node).get(name), _annotation(node, name)))
            return
        where, rest = f"{where}.{name}", rest.removeprefix(f"{name}.")
        owner, node = node, _section(node, name, where, key)


def _entries(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else vars(node)


def _store(node: Any, name: str, value: Any) -> None:
    if isinstance(node, dict):
        node[name] = value
    else:
        setattr(node, name, value)


def _annotation(node: Any, name: str) -> str:
    field = getattr(node, "__dataclass_fields__", {}).get(name)
    if field is None:
        return ""
    return field.type.__name__ if isinstance(field.type, type) else str(field.type)


def _next_name(node: Any, rest: str, owner: Any, where: str, key: str) -> str:
    """The entry of `node` that `rest` starts with. A joint pattern such as `finger.*` has its own dot."""
    known = [name for name in _entries(node) if isinstance(name, str) and not name.startswith("_")]
    is_open = isinstance(node, dict)
    if is_open and where.endswith(".params") and (arguments := _arguments(getattr(owner, "func", None))):
        known, is_open = [*known, *arguments], False
    if matches := [name for name in known if f"{rest}.".startswith(f"{name}.")]:
        return max(matches, key=len)
    first = rest.partition(".")[0]
    if is_open and not get_close_matches(first, known, cutoff=0.8):
        return rest
    raise ParamError(key, f"{where} has no '{first}'. {suggest(first, known)}")


def _arguments(term: Any) -> list[str]:
    """What a manager's term takes as `params`. Empty where only an import could tell."""
    if term is None or isinstance(term, str):
        return []
    names = inspect.signature(term.__call__ if isinstance(term, type) else term).parameters
    return [name for name in names if name not in ("self", "env", "env_ids")]


def _section(node: Any, name: str, where: str, key: str) -> Any:
    """The mapping or config at `name`. One that the task leaves unset is created, if its type is declared."""
    child = _entries(node).get(name)
    if isinstance(child, dict) or is_dataclass(child):
        return child
    annotation = _annotation(node, name)
    if "dict" in annotation.lower():
        section = {}
    elif child is None and (declared := _declared_config(node, annotation)):
        section = declared()
    else:
        state = "is not set in this task" if _is_unset(child) else f"is the single value {child!r}"
        raise ParamError(key, f"{where} {state}, so it has no settings of its own.")
    _store(node, name, section)
    return section


def _declared_config(node: Any, annotation: str) -> Any:
    name = annotation.removesuffix(" | None").rpartition(".")[2]
    found = (getattr(sys.modules.get(base.__module__), name, None) for base in type(node).__mro__)
    return next((candidate for candidate in found if is_dataclass(candidate)), None)


def _is_unset(value: Any) -> bool:
    return value is None or isinstance(value, type(MISSING))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _convert(key: str, value: Any, current: Any, annotation: str) -> Any:
    """`value` in the type of the `current` one, where YAML cannot tell them apart."""

    def refuse(wanted: str) -> ParamError:
        return ParamError(key, f"Expected {wanted}, not {value!r}.")

    choices = _ORDERINGS if key.endswith((".joint_ordering", ".body_ordering")) else _CHOICES.get(key)
    if literal := re.fullmatch(r"(?:typing\.)?Literal\[(.*)\](?: \| None)?", annotation):
        choices = re.findall(r"""['"](.*?)['"]""", literal[1])
    if choices and isinstance(value, str) and value not in choices:
        raise ParamError(key, f"'{value}' is not one of {', '.join(choices)}. {suggest(value, choices)}")
    if is_dataclass(current) and not isinstance(current, type) and value is not None:
        raise refuse("settings under this key, or null to switch it off")
    if value is None and not (annotation in ("int", "float", "bool") and key not in _MAY_BE_NULL):
        return None
    if isinstance(current, bool) and not isinstance(value, bool):
        raise refuse("true or false")
    is_plain = "|" not in annotation.removesuffix(" | None")
    if is_plain and (_is_number(current) or annotation in ("int | None", "float | None")):
        if not _is_number(value):
            raise refuse("a number")
        if annotation.startswith("int") and not float(value).is_integer():
            raise refuse("a whole number")
        if key in _COUNTS and value < 1:
            raise refuse("at least 1")
    if is_plain and isinstance(current, list | tuple) and not isinstance(value, list):
        raise refuse(f"a list such as {list(current)}")
    if is_plain and isinstance(current, str) and not isinstance(value, str):
        raise refuse(f"a name such as '{current}'")
    return _like(value, 0 if annotation.startswith("int") else current)


def _like(value: Any, model: Any) -> Any:
    if isinstance(value, list):
        items = [
            _like(item, model[0] if isinstance(model, list | tuple) and model else None) for item in value
        ]
        return tuple(items) if isinstance(model, tuple) else items
    if isinstance(model, int) and isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(model, float) and _is_number(value):
        return float(value)
    return value
