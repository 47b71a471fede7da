"""What a module is given: its space, and the columns of a row that make each of its tensors."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .._worker.protocol import refuse

AUX_ARGUMENTS = "features", "next_features", "action", "reward"


def space_of(node: dict[str, Any]) -> spaces.Space[Any]:
    """Return the space whose JSON Go has written."""
    kind, parts = node["kind"], [space_of(part) for part in node.get("parts", ())]
    if kind == "Tuple":
        return spaces.Tuple(parts)
    if kind == "Dict":
        return spaces.Dict(list(zip(node.get("keys", ()), parts, strict=True)))
    shape = tuple(node.get("shape", ()))
    low, high = (np.resize(np.array(node[end], float), shape) for end in ("low", "high"))
    if kind == "Discrete":
        return spaces.Discrete(int(high - low) + 1, start=int(low))
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete((high - low + 1).astype(int), start=low.astype(int))
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    dtype: Any = np.uint8 if node["dtype"] == "uint8" else np.float32
    with np.errstate(over="ignore"):
        return spaces.Box(low.astype(dtype), high.astype(dtype), shape, dtype)


class Row:
    """Hands out the columns of a row of inputs, from left to right."""

    def __init__(self) -> None:
        self.width = 0
        self.flags: list[int] = []  # the columns that tell an entity from padding

    def take(self, *shape: int) -> NDArray[np.int64]:
        start, self.width = self.width, self.width + math.prod(shape)
        return np.arange(start, self.width, dtype=np.int64).reshape(shape)

    def observation(self, node: dict[str, Any], depths: Iterator[int]) -> Any:
        """Return the columns of each array of an observation, nested as its space is."""
        if node["kind"] in ("Tuple", "Dict"):
            parts = tuple(self.observation(part, depths) for part in node.get("parts", ()))
            is_dict = node["kind"] == "Dict"
            return dict(zip(node.get("keys", ()), parts, strict=True)) if is_dict else parts
        space: Any = space_of(node)
        depth = next(depths)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return self.take(spaces.flatdim(space))
        if depth == 1:
            columns = self.take(*space.shape)
            if node.get("entities"):
                self.flags += columns[:, -1].tolist()
            return columns
        channels, height, width = space.shape
        stored = self.take(channels // depth, height, width, depth)
        return stored.transpose(0, 3, 1, 2).reshape(space.shape)

    def step(self, loss: Any, features: int, actions: int) -> dict[str, NDArray[np.int64]]:
        """Return the columns of the arguments that an auxiliary loss takes."""
        shapes = (features,), (features,), (actions,), ()
        known = {name: self.take(*shape) for name, shape in zip(AUX_ARGUMENTS, shapes, strict=True)}
        taken = {}
        for name, parameter in inspect.signature(loss.forward).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                return known
            if name in known:
                taken[name] = known[name]
            elif parameter.default is parameter.empty:
                raise refuse(f"forward takes {name!r}; give it any of {', '.join(known)}")
        if not {"features", "next_features"} & taken.keys():
            raise refuse("forward must take features or next_features, to train the network")
        return taken
