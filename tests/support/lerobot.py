"""The real LeRobot, as the oracle: it writes checkpoints and datasets, and runs what seedrace exports."""

import importlib
import os
import sys

import numpy as np
import pytest
import torch

from tests.support.grpo_worlds import Seeing, record

NAMES = {
    "observation.state": "proprioception",
    "observation.images.wrist": "wrist",
    "observation.images.head": "rgb_head",
}
"""The cameras are not in the order of their names, nor in that of the environment."""
SHAPES = {
    "observation.state": (2,),
    "observation.images.wrist": (3, 32, 32),
    "observation.images.head": (3, 40, 64),
}


def import_lerobot():
    """Beside Isaac Lab's transformers, an unrelated policy fails to import and takes ACT with it."""
    pytest.importorskip("lerobot")
    hidden, sys.modules["transformers"] = sys.modules.get("transformers"), None
    try:
        importlib.import_module("lerobot.policies.factory")
    finally:
        del sys.modules["transformers"]
        if hidden:
            sys.modules["transformers"] = hidden


def frame_of(observation):
    """Images are [height, width, 3]."""
    frame = {name: observation[part] for name, part in NAMES.items()}
    return frame | {"observation.images.head": observation["rgb_head"].transpose(1, 2, 0)}


def write_dataset(folder, kind):
    """`kind` is image or video. Returns its statistics."""
    import_lerobot()
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        name: {"dtype": kind, "shape": (*shape[1:], 3), "names": ["height", "width", "channels"]}
        for name, shape in SHAPES.items()
        if len(shape) == 3
    }
    features |= {
        name: {"dtype": "float32", "shape": (2,), "names": None} for name in ("observation.state", "action")
    }
    dataset = LeRobotDataset.create("local/walk", 30, features, root=folder, use_videos=kind == "video")
    for seen, actions in record(Seeing()):
        for observation, action in zip(seen, actions, strict=True):
            dataset.add_frame(frame_of(observation) | {"action": action, "task": "walk"})
        dataset.save_episode(parallel_encoding=False)
        # As root, the SVT-AV1 encoder leaves its caller at the highest real-time priority. Every process of a
        # later test would inherit that, and two that spin would freeze a machine of two cores.
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    dataset.finalize()
    return dataset.meta.stats


def write_act(folder, statistics, shapes=SHAPES, modes=None, **changes):
    import_lerobot()
    from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
    from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    kinds = {"observation.state": "STATE", "observation.environment_state": "ENV"}
    sizes = {"chunk_size": 4, "n_action_steps": 2, "dim_model": 16, "n_heads": 2, "dim_feedforward": 24}
    config = ACTConfig(
        input_features={
            name: PolicyFeature(FeatureType(kinds.get(name, "VISUAL")), shape)
            for name, shape in shapes.items()
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (2,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **sizes | {"n_encoder_layers": 2, "n_vae_encoder_layers": 1, "latent_dim": 4} | changes,
    )
    config.normalization_mapping |= {kind: NormalizationMode(mode) for kind, mode in (modes or {}).items()}
    torch.manual_seed(0)
    policy = ACTPolicy(config)
    for name, tensor in policy.state_dict().items():
        if tensor.ndim == 1:  # Norms and biases start as 0 or 1, which would hide a mistake in them.
            tensor += 0.2 * torch.rand_like(tensor) - 0.1 * ("var" not in name)
    policy.save_pretrained(folder)
    for processor in make_pre_post_processors(config, dataset_stats=statistics):
        processor.save_pretrained(folder)
    return policy


def actions_of(folder, frame):
    """The chunk that LeRobot gives, loading `folder` strictly and with its own processors."""
    import_lerobot()
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    policy = ACTPolicy.from_pretrained(folder, strict=True)
    before, after = make_pre_post_processors(policy.config, pretrained_path=str(folder))
    tensors = {
        name: torch.from_numpy(np.moveaxis(part, 2, 0) / np.float32(255) if part.ndim == 3 else part)[None]
        for name, part in frame.items()
    }
    return after(policy.predict_action_chunk(before(tensors)))[0].numpy()
