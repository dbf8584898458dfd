"""Starting the networks from the `checkpoint` param: a policy of ours, or of any version of rsl_rl."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

from seedrace.errors import InputError, ParamError, refuse_newer_format
from seedrace.trainers.isaaclab_ppo import checkpoint
from seedrace.trainers.isaaclab_ppo.joint_order import Names, names_in_checkpoint

Weights = dict[str, torch.Tensor]

_ROLES = ("actor", "critic", "student", "teacher")
_STD, _LOG_STD = "distribution.std_param", "distribution.log_std_param"


class Stored(NamedTuple):
    weights: dict[str, Weights]
    """By network, under the names of rsl_rl 5."""
    names: Names


def find_checkpoint(path: Path) -> Path:
    """The file itself, or a folder's model.pt, or the last model_N.pt of a folder of rsl_rl's logs."""
    if (path / "journal").is_dir():
        advice = f"Write its leader with `seedrace export {path} --to FOLDER`, and name that folder."
        raise ParamError("checkpoint", f"{path} is a whole sweep. {advice}")
    if not path.exists():
        raise ParamError("checkpoint", f"There is no {path}. Name a model.pt or model_N.pt, or its folder.")
    if path.is_file():
        return path
    numbered = {
        int(found[1] or -1): file
        for file in path.iterdir()
        if (found := re.fullmatch(r"model(?:_(\d+))?\.pt", file.name))
    }
    if not numbered:
        raise ParamError("checkpoint", f"{path} holds no model.pt or model_N.pt. Name the folder that does.")
    return numbered[max(numbered)]


def read_policy(file: Path) -> Stored:
    try:
        saved = torch.load(file, map_location="cpu", weights_only=True)
        found = {role: _renamed(weights) for role in _ROLES if (weights := _of_role(saved, role))}
    except (*checkpoint.UNREADABLE, AttributeError):
        found = {}
    if not found.keys() & {"actor", "student"}:
        raise ParamError(
            "checkpoint",
            f"{file} is damaged, or is not a checkpoint of rsl_rl. Name the model.pt or model_N.pt "
            "that training wrote, not an exported policy.pt.",
        )
    if isinstance(infos := saved.get("infos"), dict):
        try:
            refuse_newer_format(file, infos.get("seedrace_format", 0), checkpoint.FORMAT)
        except InputError as error:
            raise ParamError("checkpoint", str(error)) from None
    names = names_in_checkpoint(infos)
    if not names["joints"] and file.name == checkpoint.FILE:
        names["joints"] = _exported_joints(file.with_name("policy.json"))
    return Stored(found, names)


def _exported_joints(description: Path) -> dict[str, list[str]]:
    """An export of an earlier seedrace names its joints only in its policy.json."""
    try:
        return dict(json.loads(description.read_bytes())["layout"]["joints"])
    except (OSError, LookupError, TypeError, ValueError):
        return {}


def _of_role(saved: dict[str, Any], role: str) -> Weights:
    if "model_state_dict" not in saved:
        return dict(saved.get(f"{role}_state_dict", {}))
    # Before rsl_rl 4 one module held all networks, and before 3 the normalisers were saved beside it.
    model = saved["model_state_dict"]
    prefixes = {
        f"{role}.": "mlp.",
        f"{role}_obs_normalizer.": "obs_normalizer.",
        f"memory_{role[0]}.": "rnn.",
    }
    weights = {
        new + key.removeprefix(old): value
        for old, new in prefixes.items()
        for key, value in model.items()
        if key.startswith(old)
    }
    if not weights:
        return {}
    if role in ("actor", "student"):
        weights |= {key: model[key] for key in ("std", "log_std") if key in model}
        normaliser = saved.get("obs_norm_state_dict", {})
    else:
        normaliser = saved.get("privileged_obs_norm_state_dict", saved.get("critic_obs_norm_state_dict", {}))
    return weights | {f"obs_normalizer.{key}": value for key, value in normaliser.items()}


def _renamed(weights: Weights) -> Weights:
    names = {"std": _STD, "log_std": _LOG_STD}
    weights = {names.get(key, key): value for key, value in weights.items()}
    if "obs_normalizer._mean" in weights:
        # The earliest versions saved no count. At 0, the first batch would replace the statistics.
        weights.setdefault("obs_normalizer.count", torch.tensor(10**7))
    return weights


def assign_weights(found: dict[str, Weights], agent: Any) -> dict[str, Weights]:
    """The weights for each network of the agent config. Raises, with the settings to add, if they differ."""
    if not hasattr(agent, "student"):
        assigned = {"actor": found.get("actor") or found["student"], "critic": found.get("critic")}
    elif "actor" in found:
        assigned = {"teacher": found["actor"]}
    else:
        assigned = {"student": found["student"], "teacher": found.get("teacher")}
    weights = {role: each for role, each in assigned.items() if each}
    settings = [
        f"`agent.{role}.{name}: {str(value).lower()}`"
        for role, each in weights.items()
        for name, value in _settings(each).items()
        if value != vars(getattr(agent, role)).get(name, value)
    ]
    if settings:
        raise ParamError("checkpoint", f"Its networks differ from this config's. Set {', '.join(settings)}.")
    return weights


def _settings(weights: Weights) -> dict[str, Any]:
    sizes = [len(value) for key, value in weights.items() if re.fullmatch(r"mlp\.\d+\.bias", key)]
    return {"hidden_dims": sizes[:-1], "obs_normalization": "obs_normalizer._mean" in weights}


def load_weights(network: torch.nn.Module, role: str, weights: Weights) -> None:
    own, weights = network.state_dict(), dict(weights)
    if _LOG_STD in weights:
        weights[_STD] = weights.pop(_LOG_STD).exp()
    # The action noise has two parametrisations, and a teacher may have none.
    if (std := weights.pop(_STD, None)) is not None:
        weights |= {key: value for key, value in ((_STD, std), (_LOG_STD, std.log())) if key in own}
    for key in sorted(own.keys() | weights.keys()):
        theirs, ours = (list(each[key].shape) if key in each else "absent" for each in (weights, own))
        if theirs != ours:
            raise ParamError(
                "checkpoint",
                f"The {role}'s {key} is {theirs} there and {ours} here. Use the task, the observations, "
                "the actions and the kind of network that the checkpoint was trained with.",
            )
    network.load_state_dict(weights)
