"""LeRobot's `pretrained_model` folder: config.json, the weights, and two processors with their statistics."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from seedrace.envs.batch import Batch, is_image
from seedrace.errors import InputError, ParamError
from seedrace.textfiles import read_text
from seedrace.trainers.grpo.inputs import STATE, Inputs, channels_first_shape
from seedrace.trainers.grpo.lerobot.act import BACKBONES, ActConfig
from seedrace.trainers.grpo.lerobot.policy import LeRobotPolicy

FOLDER, CONFIG, WEIGHTS = "pretrained_model", "config.json", "model.safetensors"
BEFORE, AFTER = "policy_preprocessor.json", "policy_postprocessor.json"
TRAINING_FILE = "training.safetensors"
"""Beside the folder in a checkpoint of one of our runs."""
MAX_JSON_BYTES = 2**24
_PREFIX = "model."
_RENAMES, _NORMALISERS = "rename_observations_processor", ("normalizer_processor", "unnormalizer_processor")
_HARMLESS = ("to_batch_processor", "device_processor")
_ENDS = {"MIN_MAX": ("min", "max"), "QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90")}
"""The statistics that each mode maps to -1 and 1."""


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, limit_bytes=MAX_JSON_BYTES))
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path} is not as LeRobot writes it: it holds no mapping.")
    return document


class ActFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, bytes] = {}
        self.scales: dict[str, tuple[Tensor, Tensor]] = {}
        self.renamed: dict[str, str] = {}
        """From a dataset's names to the policy's."""
        # An earlier release's run may have trained on raw input, and must go on getting what it got.
        self._is_ours = (path.parent / TRAINING_FILE).exists()
        self.config = self._read_config()
        if not (path / BEFORE).exists():
            raise InputError(
                f"{path} has no {BEFORE}, which holds the statistics since LeRobot 0.4. Convert an older "
                "checkpoint with `python -m lerobot.processor.migrate_policy_normalization`."
            )
        for name in (BEFORE, AFTER):
            try:
                for step in self._keep_json(name)["steps"]:
                    self._read_step(step, name)
            except (AttributeError, KeyError, TypeError, RuntimeError, OSError, SafetensorError) as error:
                raise InputError(f"{path / name} or its statistics are damaged: {error!r}") from error

    def _keep_json(self, name: str) -> dict[str, Any]:
        document = read_json(self.path / name)
        self.files[name] = json.dumps(document, indent=4).encode()
        return document

    def _read_config(self) -> ActConfig:
        document, where = self._keep_json(CONFIG), self.path / CONFIG
        if (kind := document.get("type")) != "act":
            raise InputError(f"{where} describes a policy of type '{kind}'. Of LeRobot's, only 'act' works.")
        try:
            config = TypeAdapter(ActConfig).validate_python(document)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"In {where}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
        if config.vision_backbone not in BACKBONES or config.replace_final_stride_with_dilation:
            dilated = " with dilation" * config.replace_final_stride_with_dilation
            raise InputError(
                f"{where} has the backbone '{config.vision_backbone}'{dilated}. "
                f"These work, without dilation: {', '.join(BACKBONES)}."
            )
        if "action" not in config.output_features or not config.shapes:
            raise InputError(f"{where} needs input_features, and `action` among its output_features.")
        return config

    def _read_step(self, step: dict[str, Any], file: str) -> None:
        kind = step.get("registry_name") or step["class"]
        if kind == _RENAMES:
            self.renamed = step["config"]["rename_map"]
        elif kind in _NORMALISERS:
            statistics, config = self._read_statistics(step), step["config"]
            wanted = config.get("normalize_observation_keys", config["features"])
            for feature, about in config["features"].items():
                # Actions are scaled by the postprocessor, and observations by the preprocessor.
                if (feature == "action") == (file == AFTER) and feature in (*wanted, "action"):
                    mode = config["norm_map"].get(about["type"], "IDENTITY")
                    self._read_scale(feature, mode, statistics, config.get("eps", 1e-8))
        elif kind not in _HARMLESS:
            raise InputError(f"{self.path / file} has the step '{kind}', which seedrace cannot apply.")

    def _read_statistics(self, step: dict[str, Any]) -> dict[str, Tensor]:
        """By `feature.statistic`. LeRobot's migration stores those of `cam_high` under `cam.high`."""
        if "state_file" not in step:
            return {}
        file = Path(step["state_file"]).name
        statistics = safetensors.torch.load((self.path / file).read_bytes())
        meant = {} if self._is_ours else {name.replace("_", "."): name for name in step["config"]["features"]}
        for key in list(statistics):
            feature, _, statistic = key.rpartition(".")
            corrected = f"{meant.get(feature, feature)}.{statistic}"
            if corrected not in statistics:
                statistics[corrected] = statistics.pop(key)
        self.files[file] = safetensors.torch.save(statistics)
        return statistics

    def _read_scale(self, feature: str, mode: str, statistics: dict[str, Tensor], eps: float) -> None:
        is_missing = not any(name.rpartition(".")[0] == feature for name in statistics)
        if mode == "IDENTITY" or (is_missing and self._is_ours):
            return
        if is_missing:
            raise InputError(
                f"{self.path} normalises {feature} by {mode}, and holds no statistics for it. Save its "
                "processors again with the dataset's statistics. If it was trained on raw values, remove "
                f"{feature} from `features` in {AFTER if feature == 'action' else BEFORE}."
            )
        names = ("mean", "std") if mode == "MEAN_STD" else _ENDS[mode]
        first, second = (statistics[f"{feature}.{name}"].float() for name in names)
        if not (first.isfinite().all() and second.isfinite().all()):
            raise InputError(f"In {self.path}, the statistics of {feature} are not finite.")
        if mode == "MEAN_STD":
            self.scales[feature] = first, second + eps
        else:
            radius = (second - first).where(second != first, eps) / 2
            self.scales[feature] = first + radius, radius

    def policy_for(self, batch: Batch, named: Inputs | None, execute: int | None) -> LeRobotPolicy:
        config = self.config
        if (actions := config.output_features["action"].shape) != batch.action_low.shape:
            problem = f"It gives {actions[0]} actions, and the environment takes {len(batch.action_low)}."
            raise ParamError("checkpoint", problem)
        inputs = replace(
            self._inputs(batch, named), recorded_as={new: old for old, new in self.renamed.items()}
        )
        bounds = (batch.action_low, batch.action_high)
        return LeRobotPolicy(
            config, self.scales, inputs, bounds, execute or config.n_action_steps, self.files
        )

    def _inputs(self, batch: Batch, named: Inputs | None) -> Inputs:
        """What `observations` says, and for the other inputs the parts whose names match."""
        wanted, given = self.config.shapes, named.sources if named else {}
        sides = (
            f"The policy takes {_listed(wanted)}. The environment gives {_listed(batch.shapes)}. "
            "Say which is which under `observations`."
        )
        sources = {name: given.get(name) or self._matching(name, batch) for name in wanted}
        if unknown := [name for name in given if name not in wanted]:
            raise ParamError(f"observations.{unknown[0]}", f"The checkpoint has no such input. {sides}")
        if missing := [name for name, parts in sources.items() if not parts]:
            raise ParamError("observations", f"Nothing is named for {missing[0]}. {sides}")
        inputs = Inputs.named(batch.shapes, sources)
        for name, shape in inputs.shapes.items():
            if channels_first_shape(shape) != wanted[name]:
                made = f"{name} would be {list(shape)}, from {', '.join(sources[name])}."
                raise ParamError("observations", f"{made} {sides}")
        return inputs

    def _matching(self, name: str, batch: Batch) -> list[str]:
        alike = [
            part
            for part, shape in batch.shapes.items()
            if is_image(shape) == is_image(self.config.shapes[name])
        ]
        if name == STATE and name not in alike:
            return alike
        if len(alike) == 1 and self.config.named("VISUAL") == [name]:
            return alike
        return [part for part in alike if part.rpartition(".")[2] == name.rpartition(".")[2]][:1]


def _listed(shapes: dict[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        tensors = safetensors.torch.load((folder / WEIGHTS).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder / WEIGHTS} is damaged or not a safetensors file: {error}") from error
    return {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items()}


def write(policy: LeRobotPolicy, folder: Path) -> None:
    """The folder that the policy came from, with its present weights."""
    # Left as it was, the first key makes LeRobot download weights that it then overwrites.
    changes: dict[str, Any] = {"pretrained_backbone_weights": None, "n_action_steps": policy.execute}
    if policy.execute > 1:
        changes["temporal_ensemble_coeff"] = None
    state = policy.network.state_dict()
    files = {
        **policy.files,
        CONFIG: json.dumps(json.loads(policy.files[CONFIG]) | changes, indent=4).encode(),
        WEIGHTS: safetensors.torch.save(
            {_PREFIX + name: tensor.cpu().contiguous() for name, tensor in state.items()}, {"format": "pt"}
        ),
    }
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
