"""The wrappers that `--wrapper gymbridge.wrappers:Name` finds."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from . import zoo
from .protocol import refuse

# Where the velocities are in the observations of the classic envs, by the name of the class.
_VELOCITIES = {
    "AcrobotEnv": [4, 5],
    "CartPoleEnv": [1, 3],
    "Continuous_MountainCarEnv": [1],
    "LunarLander": [2, 3, 5],
    "MountainCarEnv": [1],
    "PendulumEnv": [2],
}


class HideVelocities(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Leaves out a classic env's velocities, or the given `indices`, so that it takes memory."""

    def __init__(self, env: gymnasium.Env[Any, Any], indices: list[int] | None = None) -> None:
        super().__init__(env)
        box, name = env.observation_space, type(env.unwrapped).__name__
        if not isinstance(box, spaces.Box) or len(box.shape) != 1:
            raise refuse(f"HideVelocities needs a vector as the observation, not {box}")
        hidden = _VELOCITIES.get(name) if indices is None else indices
        if hidden is None or not set(hidden) <= set(range(box.shape[0])):
            raise refuse(
                f"say where among its {box.shape[0]} values {name} has its velocities, as in "
                "--wrapper 'gymbridge.wrappers:HideVelocities: {indices: [1, 3]}'"
            )
        self._kept = np.delete(np.arange(box.shape[0]), hidden)
        low, high = box.low[self._kept], box.high[self._kept]
        self.observation_space = spaces.Box(low, high, dtype=low.dtype.type)

    def observation(self, observation: Any) -> Any:
        return np.asarray(observation)[self._kept]


class ShrinkImages(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Averages squares of pixels, until no side of any image is over `size`.

    Channels may come first or last, and images may lie in a Dict or Tuple. Around a PettingZoo
    env it gives a PettingZoo env.
    """

    def __new__(cls, env: Any = None, size: int = 128) -> Any:
        if type(size) is not int or size < 1:
            raise refuse(f"the size of ShrinkImages is {size!r}; give a positive whole number")
        if not zoo.is_game(env):
            return super().__new__(cls)
        return zoo.observing(env, partial(_shrunk_space, size), partial(_shrink, size))

    def __init__(self, env: gymnasium.Env[Any, Any], size: int = 128) -> None:
        super().__init__(env)
        self._size = size
        self.observation_space = _shrunk_space(size, env.observation_space)

    def observation(self, observation: Any) -> Any:
        return _shrink(self._size, self.env.observation_space, observation)


def _shrunk_space(size: int, space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _shrunk_space(size, part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_shrunk_space(size, part) for part in space])
    if not isinstance(space, spaces.Box):
        return space
    low, high = _shrink(size, space, space.low), _shrink(size, space, space.high)
    return spaces.Box(low, high, dtype=low.dtype.type)


def _shrink(size: int, space: Any, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _shrink(size, part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_shrink(size, *pair) for pair in zip(space, value, strict=True))
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return value
    shape = space.shape
    channels_last = len(shape) > 2 and shape[-1] < min(shape[-3:-1])
    rows = len(shape) - 2 - channels_last
    factor = math.ceil(max(shape[rows : rows + 2]) / size)
    if factor == 1 or factor > min(shape[rows : rows + 2]):
        return value
    image = np.asarray(value)
    for axis in rows, rows + 1:
        side = shape[axis] // factor
        image = np.moveaxis(image, axis, 0)[: side * factor]
        image = image.reshape(side, factor, *image.shape[1:]).mean(1, np.float32)
        image = np.moveaxis(image, 0, axis)
    dtype = np.dtype(space.dtype)
    return (image if dtype.kind == "f" else np.rint(image)).astype(dtype)
