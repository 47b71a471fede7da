"""From an env's observations to a network's inputs, and from its outputs to actions."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .file import Array

_MAX_WIDTH = 1 << 24
_NO_BOUND = 1e30  # envs often write the largest float32 to mean none
_WIDE = 10  # action bounds beyond this are narrowed by a policy's action_limit
_OBS_CLIP, _KNEES, _ZOOM_CLIP = 10, (3, 5), 1e6
_DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}


class Leaf:
    """A Box, Discrete, MultiDiscrete or MultiBinary, as a policy file describes it."""

    def __init__(self, space: dict[str, Any], name: str) -> None:
        self.name, self.kind = name, space["kind"]
        self.shape = tuple(map(int, space.get("shape", ())))
        self.size = math.prod(self.shape)
        known = self.kind in ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
        if not known or space["dtype"] not in _DTYPES or self.size > _MAX_WIDTH:
            raise ValueError(f"the space of its {name} is impossible")
        self.dtype = np.dtype(space["dtype"])
        self.low, self.high = (
            np.broadcast_to(np.array(space.get(end, ()), float), self.size)
            for end in ("low", "high")
        )
        self.one_hot = self.kind in ("Discrete", "MultiDiscrete")
        bytes_grid = self.kind == "Box" and self.dtype == np.uint8 and len(self.shape) >= 2
        self.image = bytes_grid and bool(np.all((self.low == 0) & (self.high == 255)))
        if not np.all(self.low <= self.high):
            raise ValueError(f"the space of its {name} is empty")
        self.width = self.size
        if self.kind != "Box":
            if not np.all(self.high < self.low + _MAX_WIDTH):
                raise ValueError(f"its {name} has too many choices")
            self.choices = (self.high - self.low + 1).astype(np.int64)
            self.starts = np.cumsum(self.choices) - self.choices
            if self.one_hot:
                self.width = int(self.choices.sum())

    def read(self, value: Any) -> tuple[Array, int | None]:
        """Return the rows of a value, and how many there are if it is a batch."""
        try:
            array = np.asarray(value)
        except ValueError:  # ragged
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise ValueError(_wrong(self.name, value, "an array of numbers"))
        if array.shape == self.shape or (array.ndim == 0 and self.size == 1):
            return array.reshape(1, self.size), None
        if array.ndim == 0 or array.shape[1:] != self.shape:
            batch = ", ".join(map(str, ("n", *self.shape)))
            raise ValueError(
                f"{self.name} has the shape {array.shape}, but the policy takes {self.shape}, "
                f"or ({batch}{'' if self.shape else ','}) for a batch"
            )
        return array.reshape(len(array), self.size), len(array)

    def encode(self, rows: Array) -> Array:
        """Return the features of rows: one-hot choices, pixels over 255, or the numbers."""
        features = rows.astype(np.float32)
        self._require(rows, np.isfinite(features), "a finite float32")
        if self.kind != "Box" or (self.image and rows.dtype != np.uint8):
            within = (rows >= self.low) & (rows <= self.high) & (rows % 1 == 0)
            self._require(rows, within, "a whole number from {low:.0f} to {high:.0f}")
        if self.one_hot:
            features = np.zeros((len(rows), self.width), np.float32)
            np.put_along_axis(features, (rows - self.low).astype(np.int64) + self.starts, 1, 1)
        return features / np.float32(255) if self.image else features

    def _require(self, rows: Array, valid: Array, wanted: str) -> None:
        if not valid.all():
            row, i = np.argwhere(~valid)[0]
            wanted = wanted.format(low=self.low[i], high=self.high[i])
            raise ValueError(f"{self.name} has {rows[row, i]} at index {i}; it must be {wanted}")

    def decode(self, chosen: Array, limit: float) -> Array:
        """Return the env's actions, given indices from 0 or numbers where ±1 span the range."""
        if self.kind != "Box":
            actions = chosen + self.low
        else:
            bounded = (self.low > -_NO_BOUND) & (self.high < _NO_BOUND)
            low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
            if limit and self.dtype.kind == "f":
                wide = (low <= 0) & (high >= 0) & (np.maximum(-low, high) > _WIDE)
                low, high = np.where(wide, np.clip([low, high], -limit, limit), [low, high])
            actions = np.clip((low + high) / 2 + chosen * (high - low) / 2, self.low, self.high)
        if self.dtype.kind in "iu":  # float64 rounds the end of a 64-bit range up, past it
            actions = np.minimum(actions, np.nextafter(np.iinfo(self.dtype).max + 1.0, 0) // 1)
        if self.dtype.kind != "f":
            actions = np.rint(actions)
        return np.asarray(actions, self.dtype).reshape(len(chosen), *self.shape)


class Product:
    """A Tuple, or with `keys` a Dict."""

    def __init__(self, space: dict[str, Any], name: str) -> None:
        self.name, parts = name, space.get("parts", ())
        self.keys = space.get("keys", []) if space["kind"] == "Dict" else None
        labels = [json.dumps(k, ensure_ascii=False) for k in self.keys or range(len(parts))]
        self.parts = [parse(p, f"{name}[{k}]") for p, k in zip(parts, labels, strict=True)]
        self.width: int = sum(part.width for part in self.parts)

    def items(self, value: Any) -> Any:
        """Return what `value` holds for each part."""
        if self.keys is None:
            listed = isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1
            if not listed or len(value) != len(self.parts):
                raise ValueError(_wrong(self.name, value, f"a tuple of {len(self.parts)}"))
            return value
        if not isinstance(value, Mapping):
            raise ValueError(_wrong(self.name, value, f"a dict with the keys {self.keys}"))
        named = {str(key): item for key, item in value.items()}
        for key in self.keys:
            if key not in named:
                raise ValueError(f"{self.name} lacks the key {key!r}")
        return [named[key] for key in self.keys]


def parse(space: dict[str, Any], name: str) -> Leaf | Product:
    """Return the space that a part of a manifest describes."""
    return (Product if space["kind"] in ("Tuple", "Dict") else Leaf)(space, name)


def _wrong(name: str, value: Any, wanted: str) -> str:
    message = f"{name} is {reprlib.repr(value)}; it must be {wanted}"
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
        message += " (reset returns a pair: write `obs, info = env.reset()`)"
    return message


def _leaves(space: Leaf | Product, value: Any) -> Iterator[tuple[Leaf, Any]]:
    if isinstance(space, Leaf):
        yield space, value
    else:
        for part, item in zip(space.parts, space.items(value), strict=True):
            yield from _leaves(part, item)


def encode(space: Leaf | Product, observation: Any) -> tuple[Array, bool]:
    """Return rows of features, and whether the observation was a batch."""
    features, sizes = [], {}
    for leaf, value in _leaves(space, observation):
        rows, count = leaf.read(value)
        features.append(leaf.encode(rows))
        sizes["one value" if count is None else f"a batch of {count}"] = leaf.name
    if len(sizes) > 1:
        raise ValueError(", but ".join(f"{name} is {size}" for size, name in sizes.items()))
    return np.concatenate(features, axis=1), count is not None


def normalize(features: Array, mean: Array, scale: Array, *zoom: Array) -> Array:
    """Return standardized features. A robust policy also gives its zoom's center and scale."""
    z = (features - mean) * scale
    if not zoom:
        return np.asarray(np.clip(z, -_OBS_CLIP, _OBS_CLIP))
    size = np.abs(z)
    if size.max(initial=0) > _KNEES[0]:
        size = np.minimum(size, np.finfo(np.float32).max)
        for knee in _KNEES:
            size = np.minimum(size, knee) + np.log1p(np.maximum(size - knee, 0))
        z = np.copysign(size, z)
    if zoom[1].any():
        near = np.clip((features - zoom[0]) * zoom[1], -_ZOOM_CLIP, _ZOOM_CLIP)
        z += near / np.sqrt(1 + near * near / 4)
    return np.asarray(z)
