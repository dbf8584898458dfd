"""Which parts of an environment's observation make up each input of a policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seedrace.envs.batch import MAX_CHANNELS, Batch, Parts, Shape, is_image
from seedrace.errors import ParamError, suggest

FLAT = "observation"
STATE = "observation.state"
IMAGES = "observation.images."
"""LeRobot's names, which every policy with cameras uses unless it is given others."""


@dataclass(frozen=True)
class Inputs:
    sources: dict[str, list[str]]
    """For each input, the one image that it is, or the parts that are joined into its vector."""
    shapes: dict[str, Shape]
    recorded_as: dict[str, str] = field(default_factory=dict)
    """An input's name in a LeRobot dataset, where that differs."""

    @classmethod
    def flat(cls, parts: Mapping[str, Shape]) -> "Inputs":
        """Everything in one vector, pixels included."""
        return cls({FLAT: list(parts)}, {FLAT: (sum(map(math.prod, parts.values())),)})

    @classmethod
    def usual(cls, parts: Mapping[str, Shape]) -> "Inputs":
        """Each image on its own, and all else in one vector."""
        images = {IMAGES + name.removeprefix(IMAGES): [name] for name in parts if is_image(parts[name])}
        state = [name for name in parts if not is_image(parts[name])]
        return cls.named(parts, ({STATE: state} if state else {}) | images) if images else cls.flat(parts)

    @classmethod
    def named(cls, parts: Mapping[str, Shape], sources: Mapping[str, Sequence[str]]) -> "Inputs":
        shapes = {}
        for name, own in sources.items():
            if unknown := [part for part in own if part not in parts]:
                problem = f"The environment's observation has no part '{unknown[0]}'."
                raise ParamError(f"observations.{name}", f"{problem} {suggest(unknown[0], parts)}")
            if len(own) > 1 and any(is_image(parts[part]) for part in own):
                raise ParamError(f"observations.{name}", "An image is an input of its own. Name it alone.")
            shapes[name] = parts[own[0]] if len(own) == 1 else (sum(parts[part][0] for part in own),)
        return cls({name: list(own) for name, own in sources.items()}, shapes)

    @cached_property
    def images(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if is_image(shape)]

    @cached_property
    def vectors(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if not is_image(shape)]

    @cached_property
    def parts(self) -> list[str]:
        return list(dict.fromkeys(part for own in self.sources.values() for part in own))

    def observe(self, batch: Batch, rows: np.ndarray) -> Parts:
        return self.assemble(batch.observe(rows, self.parts))

    def assemble(self, parts: Parts) -> Parts:
        """From rows of the environment's parts to rows of the inputs."""
        return {
            name: parts[own[0]]
            if is_image(self.shapes[name])
            else np.concatenate([parts[part].reshape(len(parts[part]), -1) for part in own], 1, dtype="f")
            for name, own in self.sources.items()
        }

    def blank(self, rows: int) -> Parts:
        return {
            name: np.zeros((rows, *shape), np.uint8 if is_image(shape) else np.float32)
            for name, shape in self.shapes.items()
        }


def channels_last(shape: Sequence[int]) -> bool:
    return shape[-1] <= MAX_CHANNELS


def channels_first_shape(shape: Shape) -> Shape:
    return (shape[2], *shape[:2]) if is_image(shape) and channels_last(shape) else shape
