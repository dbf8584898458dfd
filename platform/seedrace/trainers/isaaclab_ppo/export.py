"""The policy as ONNX and TorchScript, each checked against the network that was trained."""

import math
import warnings
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDict

from seedrace.trainers.isaaclab_ppo.simulation import Simulation
from seedrace.trainers.onnx_export import OPSET, checked_difference, export_onnx, open_onnx, spans

_PROBES = 4


@torch.no_grad()
def export_policy(policy: Any, simulation: Simulation, folder: Path) -> dict[str, Any]:
    """Both files take raw observations: the normaliser is inside them."""
    env = simulation.env
    # Real observations, which a recurrent policy takes as one sequence.
    observations = env.get_observations().to("cpu")[torch.arange(_PROBES) % env.num_envs]
    memory = policy.get_hidden_state()
    try:
        policy.cpu().eval().reset()
        expected = torch.cat([policy(observations[n : n + 1]) for n in range(_PROBES)])
        with warnings.catch_warnings(action="ignore"):
            is_plain = not (policy.is_recurrent or hasattr(policy, "obs_groups_2d"))
            write_onnx = _batched_onnx if is_plain else _single_onnx
            files = {
                "onnx": write_onnx(policy, observations, expected, folder / "policy.onnx"),
                "torchscript": _torchscript(policy, observations, expected, folder / "policy.pt"),
            }
    finally:
        policy.to(env.device).reset(hidden_state=memory)
    return files | _layout(policy, simulation)


def _inputs(policy: Any, observations: TensorDict) -> dict[str, torch.Tensor]:
    vectors = [observations[group] for group in policy.obs_groups] or [torch.empty(len(observations), 0)]
    images = {group: observations[group] for group in getattr(policy, "obs_groups_2d", ())}
    return {"obs": torch.cat(vectors, dim=-1)} | images


def _batched_onnx(
    policy: Any, observations: TensorDict, expected: torch.Tensor, path: Path
) -> dict[str, Any]:
    module, inputs = policy.as_onnx(verbose=False), _inputs(policy, observations)
    checked_difference(module(inputs["obs"]), expected, path)
    return export_onnx(module, inputs, "actions", path)


def _single_onnx(policy: Any, observations: TensorDict, expected: torch.Tensor, path: Path) -> dict[str, Any]:
    """rsl_rl's layout for cameras and for recurrence: a batch of one, with the memory passed in and out."""
    module = policy.as_onnx(verbose=False).eval()
    zeros = module.get_dummy_inputs()
    names = {"input_names": module.input_names, "output_names": module.output_names}
    torch.onnx.export(module, zeros, path, opset_version=OPSET, external_data=False, verbose=False, **names)
    session = open_onnx(path)
    memory, actions = [tensor.numpy() for tensor in zeros[1:] if policy.is_recurrent], []
    for n in range(_PROBES):
        seen = [tensor.numpy() for tensor in _inputs(policy, observations[n : n + 1]).values()]
        feed = dict(zip(module.input_names, [*seen, *memory], strict=True))
        action, *memory = session.run(module.output_names, feed)
        actions.append(torch.from_numpy(action))
    return {
        "file": path.name,
        "inputs": {item.name: item.shape for item in session.get_inputs()},
        "outputs": {item.name: item.shape for item in session.get_outputs()},
        "onnxruntime_difference": checked_difference(torch.cat(actions), expected, path),
    }


def _torchscript(policy: Any, observations: TensorDict, expected: torch.Tensor, path: Path) -> dict[str, Any]:
    torch.jit.script(policy.as_jit().eval()).save(path)
    module, actions = torch.jit.load(path), []
    for n in range(_PROBES):
        vector, *images = _inputs(policy, observations[n : n + 1]).values()
        actions.append(module(vector, images) if images else module(vector))
    return {"file": path.name, "difference": checked_difference(torch.cat(actions), expected, path)}


def _layout(policy: Any, simulation: Simulation) -> dict[str, Any]:
    """What each stretch of the `obs` and `actions` vectors is, as far as the task names it."""
    env, core = simulation.env, simulation.core
    observed: list[tuple[str, int]] = []
    for group in policy.obs_groups:
        if manager := getattr(core, "observation_manager", None):
            terms = zip(manager.active_terms[group], manager.group_obs_term_dim[group], strict=True)
            observed += [(f"{group}.{name}", math.prod(shape)) for name, shape in terms]
        else:
            observed.append((group, env.get_observations()[group].shape[-1]))
    acted = [("actions", env.num_actions)]
    if manager := getattr(core, "action_manager", None):
        acted = list(zip(manager.active_terms, manager.action_term_dim, strict=True))
    return {
        "observations": spans(observed),
        "actions": spans(acted),
        "joints": {name: list(robot.joint_names) for name, robot in core.scene.articulations.items()},
        "clip_actions": env.clip_actions,
        "step_seconds": core.step_dt,
    }
