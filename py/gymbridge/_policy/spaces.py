"""Checks what a caller passes against the spaces of a policy file."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .file import Array

_MAX_WIDTH = 1 << 24
_DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}
_STATE_PARTS = {"lstm": ("h", "c"), "gru": ("h",)}


class Leaf:
    """A Box, Discrete, MultiDiscrete or MultiBinary. `encoding` names its primitive."""

    def __init__(self, space: dict[str, Any], name: str) -> None:
        self.name, self.kind, self.leaves = name, space["kind"], [self]
        self.shape = tuple(map(int, space.get("shape", ())))
        self.size = self.width = math.prod(self.shape)
        known = self.kind in ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
        if not known or space["dtype"] not in _DTYPES or self.size > _MAX_WIDTH:
            raise ValueError(f"the space of its {name} is impossible")
        self.dtype = np.dtype(space["dtype"])
        self.low, self.high = (
            np.broadcast_to(np.array(space.get(end, ()), float), self.size)
            for end in ("low", "high")
        )
        bytes_grid = self.kind == "Box" and self.dtype == np.uint8 and len(self.shape) >= 2
        self.image = bytes_grid and bool(np.all((self.low == 0) & (self.high == 255)))
        if not np.all(self.low <= self.high):
            raise ValueError(f"the space of its {name} is empty")
        self.encoding = "pixels" if self.image else "numbers"
        self.options: list[int] = []
        if self.kind != "Box":
            if not np.all(self.high < self.low + _MAX_WIDTH):
                raise ValueError(f"its {name} has too many choices")
            self.options = (self.high - self.low + 1).astype(np.int64).tolist()
        if self.kind in ("Discrete", "MultiDiscrete"):
            self.encoding, self.width = "one_hot", sum(self.options)

    def read(self, value: Any) -> Iterator[tuple[Leaf, Array, int | None]]:
        """Yield each leaf's checked rows, and how many there are if they are a batch."""
        array = _array(value)
        if array.dtype.kind not in "biuf":
            raise ValueError(_wrong(self.name, value, "an array of numbers"))
        single = array.shape == self.shape or (array.ndim == 0 and self.size == 1)
        if not single and (array.ndim == 0 or array.shape[1:] != self.shape):
            batch = ", ".join(map(str, ("n", *self.shape)))
            raise ValueError(
                f"{self.name} has the shape {array.shape}, but the policy takes {self.shape}, "
                f"or ({batch}{'' if self.shape else ','}) for a batch"
            )
        rows = array.reshape(1 if single else len(array), self.size)
        if rows.dtype.kind == "f":
            self._require(rows, np.isfinite(rows.astype(np.float32)), "a finite float32")
        if self.kind != "Box" or (self.image and rows.dtype != np.uint8):
            within = (rows >= self.low) & (rows <= self.high) & (rows % 1 == 0)
            self._require(rows, within, "a whole number from {low:.0f} to {high:.0f}")
        yield self, rows, None if single else len(rows)

    def _require(self, rows: Array, valid: Array, wanted: str) -> None:
        if not valid.all():
            row, i = np.argwhere(~valid)[0]
            wanted = wanted.format(low=self.low[i], high=self.high[i])
            raise ValueError(f"{self.name} has {rows[row, i]} at index {i}; it must be {wanted}")

    def assemble(self, batches: Iterator[Array], batched: bool) -> Any:
        """Return a value of the space, given a batch for each of its leaves in turn."""
        batch = next(batches)
        if batched:
            return batch
        # Envs use a Discrete action as a key, which an array cannot be.
        return batch[0] if self.kind == "Discrete" else batch[0, ...]


class Product:
    """A Tuple, or with `keys` a Dict. It has the methods of a Leaf."""

    def __init__(self, space: dict[str, Any], name: str) -> None:
        self.name, self.kind, parts = name, space["kind"], space.get("parts", ())
        self.keys = space.get("keys", []) if self.kind == "Dict" else None
        labels = [json.dumps(k, ensure_ascii=False) for k in self.keys or range(len(parts))]
        self.parts = [parse(p, f"{name}[{k}]") for p, k in zip(parts, labels, strict=True)]
        self.leaves: list[Leaf] = [leaf for part in self.parts for leaf in part.leaves]
        self.options: list[int] = [n for leaf in self.leaves for n in leaf.options]

    def read(self, value: Any) -> Iterator[tuple[Leaf, Array, int | None]]:
        if self.keys is None:
            listed = isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1
            if not listed or len(value) != len(self.parts):
                raise ValueError(_wrong(self.name, value, f"a tuple of {len(self.parts)}"))
        elif not isinstance(value, Mapping):
            raise ValueError(_wrong(self.name, value, f"a dict with the keys {self.keys}"))
        else:
            named = {str(key): item for key, item in value.items()}
            if lacking := [key for key in self.keys if key not in named]:
                raise ValueError(f"{self.name} lacks the key {lacking[0]!r}")
            value = [named[key] for key in self.keys]
        for part, item in zip(self.parts, value, strict=True):
            yield from part.read(item)

    def assemble(self, batches: Iterator[Array], batched: bool) -> Any:
        parts = [part.assemble(batches, batched) for part in self.parts]
        return tuple(parts) if self.keys is None else dict(zip(self.keys, parts, strict=True))


class Spaces:
    """What a policy takes and gives: observations, masks, states and actions."""

    def __init__(self, manifest: dict[str, Any]) -> None:
        self.observation = parse(manifest["env"]["observation"], "observation")
        self.action = parse(manifest["env"]["action"], "action")
        ends = np.cumsum([0, *self.action.options]).tolist()
        # These are the columns that each discrete element has in a mask.
        self.elements, self.choices = [*map(slice, ends, ends[1:])], ends[-1]
        memory = manifest.get("memory")
        self.state_parts = _STATE_PARTS[memory["cell"]] if memory else ()
        self._hidden = memory["hidden"] if memory else 0
        if memory and (type(self._hidden) is not int or self._hidden < 1):
            raise ValueError("the hidden of its memory must be a whole number of at least 1")
        self.state_size = len(self.state_parts) * self._hidden

    def read_observation(self, observation: Any) -> tuple[list[Array], bool]:
        """Return the rows of each leaf, and whether the observation was a batch."""
        leaves, sizes = [], {}
        for leaf, rows, count in self.observation.read(observation):
            leaves.append(rows)
            sizes["one value" if count is None else f"a batch of {count}"] = leaf.name
        if len(sizes) > 1:
            raise ValueError(", but ".join(f"{name} is {size}" for size, name in sizes.items()))
        return leaves, count is not None

    def read_masks(self, masks: Any, rows: int, name: str) -> Array:
        """Return checked masks as rows of bools."""
        if not self.choices:
            raise ValueError(f"{name} applies to discrete actions, not {self.action.kind}")
        shape = rows, self.choices
        array = np.asarray(masks) if self.action.kind == "Discrete" else _joined(masks)
        if array.size != rows * self.choices or array.shape[-1:] != shape[1:]:
            raise ValueError(f"{name} has the shape {array.shape}, not {shape}")
        if not _are_bits(array):
            raise ValueError(f"{name} must hold only 0 and 1, or False and True")
        allowed = array.astype(bool).reshape(shape)
        if not all(allowed[:, element].any(axis=1).all() for element in self.elements):
            raise ValueError("an action mask allows no action; allow one, or end the episode")
        return allowed

    def read_state(self, state: Any, episode_start: Any, envs: int) -> Array:
        """Turn sb3-contrib's arrays of 1 × envs × hidden into rows, of 0 where episodes start."""
        starts = _array(False if episode_start is None else episode_start)
        if not _are_bits(starts):
            raise ValueError("episode_start must hold only False and True, or 0 and 1")
        if starts.shape not in ((), (envs,)):
            raise ValueError(f"episode_start has the shape {starts.shape}, not {(envs,)}")
        if state is None:
            return np.zeros((envs, self.state_size), np.float32)
        fix = "pass what predict last returned for these envs, or None at first"
        if not isinstance(state, tuple | list) or len(state) != len(self.state_parts):
            raise ValueError(
                f"state must be a tuple that holds {', '.join(self.state_parts)}; {fix}"
            )
        parts, shape = [_array(part) for part in state], (1, envs, self._hidden)
        for name, part in zip(self.state_parts, parts, strict=True):
            if part.dtype.kind not in "iuf" or not np.isfinite(part.astype(np.float32)).all():
                raise ValueError(f"state's {name} must be an array of finite numbers; {fix}")
            if part.shape != shape:
                raise ValueError(f"state's {name} has the shape {part.shape}, not {shape}; {fix}")
        rows = np.concatenate([part[0] for part in parts], axis=1, dtype=np.float32)
        return np.where(starts.reshape(-1, 1), np.float32(0), rows)


def parse(space: dict[str, Any], name: str) -> Leaf | Product:
    """Return the space that a part of a manifest describes."""
    return (Product if space["kind"] in ("Tuple", "Dict") else Leaf)(space, name)


def _array(value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:  # ragged
        return np.asarray(None)


def _are_bits(array: Array) -> bool:
    return array.dtype.kind in "biuf" and bool(((array == 0) | (array == 1)).all())


def _joined(masks: Any) -> Array:
    """Lay side by side the parts of a mask, which Gymnasium gives as a tuple or a dict."""
    if isinstance(masks, Mapping):
        masks = tuple(masks[key] for key in sorted(masks, key=str))
    if isinstance(masks, tuple) and not all(map(np.isscalar, masks)):
        return np.concatenate([_joined(part) for part in masks if part is not None], axis=-1)
    return np.asarray(masks)


def _wrong(name: str, value: Any, wanted: str) -> str:
    message = f"{name} is {reprlib.repr(value)}; it must be {wanted}"
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
        message += " (reset returns a pair: write `obs, info = env.reset()`)"
    return message
