"""Between a Gymnasium environment's nested spaces and the plain arrays of a `Batch`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from seedrace.envs.batch import MAX_CHANNELS, Parts, Shape, is_image
from seedrace.errors import InputError

Keys = tuple[str | int, ...]
Undrawn = dict[str, Callable[[], np.ndarray]]
"""For each image that an environment draws on demand, the function that draws its present state."""


def _leaves(space: gym.Space, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """In the order that `gym.spaces.flatten` joins them."""
    if not isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        yield keys, space
        return
    for key, part in space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces):
        yield from _leaves(part, (*keys, key))


def _name(keys: Keys, whole: str) -> str:
    return ".".join(map(str, keys)) or whole


class ObservationSpace:
    def __init__(self, space: gym.Space) -> None:
        self._leaves = {_name(keys, "observation"): (keys, leaf) for keys, leaf in _leaves(space)}
        self.shapes = {name: _shape(leaf) for name, (_, leaf) in self._leaves.items()}

    def split(self, observation: Any) -> tuple[Parts, Undrawn]:
        """Copies, since an environment may write its next observation into the same array."""
        parts: Parts = {}
        undrawn: Undrawn = {}
        for name, (keys, space) in self._leaves.items():
            try:
                value = observation
                for key in keys:
                    value = value[key]
                if callable(value) and is_image(self.shapes[name]):
                    undrawn[name] = partial(self._draw, name, value)
                else:
                    parts[name] = _part(value, space, self.shapes[name])
            except (LookupError, TypeError, ValueError) as error:
                raise self._misfit(name, error) from error
        return parts, undrawn

    def _draw(self, name: str, draw: Callable[[], Any]) -> np.ndarray:
        image = draw()
        try:
            return _part(image, self._leaves[name][1], self.shapes[name])
        except (TypeError, ValueError) as error:
            raise self._misfit(name, error) from error

    def _misfit(self, name: str, error: Exception) -> InputError:
        problem = "it is missing" if isinstance(error, KeyError) else error
        space = self._leaves[name][1]
        return InputError(f"`{name}` does not fit the observation_space, which says {space}: {problem}.")


def _shape(space: Any) -> Shape:
    if not space.is_np_flattenable:
        raise InputError(
            f"Its observation holds {space}, which has no fixed size. Wrap it to leave that out."
        )
    pixels = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3
    if pixels and min(space.shape[0], space.shape[2]) <= MAX_CHANNELS:
        return space.shape
    return (gym.spaces.flatdim(space),)


def _part(value: Any, space: gym.Space, shape: Shape) -> np.ndarray:
    if is_image(shape):
        part: np.ndarray = np.array(value, np.uint8)
        if getattr(value, "dtype", None) != np.uint8 and not np.array_equal(part, value):
            raise ValueError("its pixels are not whole numbers from 0 to 255")
    else:
        numbers = value if isinstance(space, gym.spaces.Box) else gym.spaces.flatten(space, value)
        part = np.array(numbers, np.float32).ravel()
    if part.shape != shape:
        raise ValueError(f"its shape is {np.shape(value)}")
    return part


class ActionSpace:
    """A Box of floats, or a Dict or Tuple of them, as one float32 vector."""

    def __init__(self, space: gym.Space) -> None:
        self._space, boxes = space, dict(_leaves(space))
        if not boxes or not all(
            isinstance(box, gym.spaces.Box) and np.issubdtype(str(box.dtype), np.floating)
            for box in boxes.values()
        ):
            raise InputError(
                f"Its actions are {space}, and GRPO needs continuous ones: a Box of floats, "
                "or a Dict or Tuple of those."
            )
        self.layout = {_name(keys, "action"): box.low.size for keys, box in boxes.items()}
        self.low = -_rounded_down(-np.concatenate([box.low.ravel() for box in boxes.values()]))
        self.high = _rounded_down(np.concatenate([box.high.ravel() for box in boxes.values()]))

    def unflatten(self, action: np.ndarray) -> Any:
        """A copy, since an environment may change its action in place."""
        return gym.spaces.unflatten(self._space, action.copy())


def _rounded_down(bounds: np.ndarray) -> np.ndarray:
    """To float32. The nearest float32 to a float64 bound may lie outside the Box."""
    with np.errstate(over="ignore"):
        nearest = bounds.astype(np.float32)
    return np.where(nearest > bounds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
