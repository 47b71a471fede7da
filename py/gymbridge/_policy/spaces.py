"""Checks what a caller passes against the spaces of a policy file."""

from __future__ import annotations

import contextlib
import copy
import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .file import Array, every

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
        self.names: list[str] = [str(name) for name in space.get("names") or ()]
        self.encoding = "pixels" if self.image else "numbers"
        self.options: list[int] = []
        if self.kind != "Box":
            if not np.all(self.high < self.low + _MAX_WIDTH):
                raise ValueError(f"its {name} has too many choices")
            self.options = (self.high - self.low + 1).astype(np.int64).tolist()
        if self.kind in ("Discrete", "MultiDiscrete"):
            self.encoding, self.width = "one_hot", sum(self.options)
        # The first leaf of a set has its slots, and the features of them all.
        self.slots = 0
        if space.get("entities"):
            if self.encoding != "numbers" or len(self.shape) != 2 or not self.size:
                raise ValueError(f"its {name} cannot be a set of entities")
            self.encoding, self.slots = "entities", self.shape[0]
            self.width += self.slots

    def named(self, key: str) -> Iterator[tuple[str, Leaf | Sequence]]:
        """Yield each leaf or Sequence with the key that the settings give it."""
        yield key or "observation", self

    def measure(self, value: Any) -> Iterator[tuple[Leaf | Sequence, int]]:
        """Yield each set with the slots that a value needs. `read` refuses a wrong value."""
        shape = _array(value).shape if self.slots else ()
        if len(shape) in (2, 3) and shape[-1] == self.shape[1] and shape[-2]:
            yield self, shape[-2]

    def encode(self, rows: Array) -> Array:
        """Return the unscaled features of checked rows. An image keeps its bytes' values."""
        if self.kind in ("Box", "MultiBinary"):
            return rows.astype(np.float32)
        codes = np.zeros((len(rows), sum(self.options)), np.float32)
        starts = np.cumsum(self.options) - self.options
        codes[np.arange(len(rows))[:, None], (rows - self.low).astype(np.int64) + starts] = 1
        return codes

    def entities(self, arrays: list[Array]) -> Array:
        """Return samples × slots × features of a set, given the rows of its leaves."""
        rows = arrays[0].astype(np.float32).reshape(-1, *self.shape)
        return np.concatenate([rows, rows.any(axis=2, keepdims=True)], axis=2)

    def read(self, value: Any) -> Iterator[tuple[Leaf, Array, int | None]]:
        """Yield each leaf's checked rows, and how many there are if they are a batch."""
        array = _array(value)
        if array.dtype.kind in "UO" and self.kind == "Discrete" and self.names:
            array = self._decode(array)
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
            self._require(rows, np.isfinite(np.asarray(rows, np.float32)), "a finite float32")
        if self.kind != "Box" or (self.image and rows.dtype != np.uint8):
            within = (rows >= self.low) & (rows <= self.high) & (rows % 1 == 0)
            self._require(rows, within, "a whole number from {low:.0f} to {high:.0f}")
        yield self, rows, None if single else len(rows)

    def _decode(self, labels: Array) -> Array:
        """Return the values that the labels of a table stand for."""
        codes = {name: self.low[0] + i for i, name in enumerate(self.names)}
        if unknown := [
            x for x in labels.ravel().tolist() if not isinstance(x, str) or x not in codes
        ]:
            raise ValueError(_wrong(self.name, unknown[0], f"one of {reprlib.repr(self.names)}"))
        return np.array([codes[x] for x in labels.flat]).reshape(labels.shape)

    def _require(self, rows: Array, valid: Array, wanted: str) -> None:
        if not every(valid):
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
        self.parts: list[Leaf | Product | Sequence]
        self.parts = [parse(p, f"{name}[{k}]") for p, k in zip(parts, labels, strict=True)]
        self.leaves: list[Leaf] = [leaf for part in self.parts for leaf in part.leaves]
        self.options: list[int] = [n for leaf in self.leaves for n in leaf.options]

    def named(self, key: str) -> Iterator[tuple[str, Leaf | Sequence]]:
        for name, part in zip(self.keys or range(len(self.parts)), self.parts, strict=True):
            yield from part.named(f"{key}/{name}" if key else str(name))

    def measure(self, value: Any) -> Iterator[tuple[Leaf | Sequence, int]]:
        for part, item in zip(self.parts, self.split(value), strict=True):
            yield from part.measure(item)

    def read(self, value: Any) -> Iterator[tuple[Leaf, Array, int | None]]:
        for part, item in zip(self.parts, self.split(value), strict=True):
            yield from part.read(item)

    def split(self, value: Any) -> Any:
        """Return a value's parts, in the order of the space's."""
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
        return value

    def assemble(self, batches: Iterator[Array], batched: bool) -> Any:
        parts = [part.assemble(batches, batched) for part in self.parts]
        return tuple(parts) if self.keys is None else dict(zip(self.keys, parts, strict=True))


class Sequence:
    """A Sequence of up to so many items. Its leaves are its length, and then the items' arrays."""

    kind = "Sequence"

    def __init__(self, space: dict[str, Any], name: str) -> None:
        (slots,), (item,) = space["shape"], space["parts"]
        self.name, self.item, self.options = name, parse(item, f"{name}[…]"), list[int]()
        length = Leaf({"kind": "Box", "dtype": "int64", "low": [0], "high": [slots]}, name)
        cols = 1 + sum(leaf.width for leaf in self.item.leaves)
        nested = any(leaf.slots for leaf in self.item.leaves)
        if nested or type(slots) is not int or not 0 < slots * cols <= _MAX_WIDTH:
            raise ValueError(f"the space of its {name} is impossible")
        length.encoding, length.slots, length.width = "entities", slots, slots * cols
        self.leaves: list[Leaf] = [length, *map(copy.copy, self.item.leaves)]
        for leaf in self.leaves[1:]:
            leaf.width = 0

    def named(self, key: str) -> Iterator[tuple[str, Leaf | Sequence]]:
        yield key or "observation", self

    def measure(self, value: Any) -> Iterator[tuple[Leaf | Sequence, int]]:
        yield self, max((len(arrays[0]) for arrays in self._values(value)[0]), default=0)

    def read(self, value: Any) -> Iterator[tuple[Leaf, Array, int | None]]:
        values, count = self._values(value)
        lengths, slots = np.array([len(arrays[0]) for arrays in values]), self.leaves[0].slots
        if lengths.max() > slots:
            raise ValueError(
                f"{self.name} has {lengths.max()} items, but the action mask covers only {slots}"
            )
        yield self.leaves[0], lengths[:, None], count
        for i, leaf in enumerate(self.leaves[1:]):
            ((_, rows, _),) = leaf.read(np.concatenate([arrays[i] for arrays in values]))
            padded = np.full((len(values), slots, leaf.size), leaf.low if leaf.options else 0.0)
            padded[np.arange(slots) < lengths[:, None]] = rows
            yield leaf, padded, count

    def entities(self, arrays: list[Array]) -> Array:
        present = np.arange(self.leaves[0].slots) < arrays[0]
        pairs = zip(self.leaves[1:], arrays[1:], strict=False)
        items = [leaf.encode(padded[present]) for leaf, padded in pairs]
        real = np.concatenate([*items, np.ones((len(items[0]), 1), np.float32)], axis=1)
        rows = np.zeros((*present.shape, real.shape[1]), np.float32)
        rows[present] = real
        return rows

    def _values(self, value: Any) -> tuple[list[list[Array]], int | None]:
        """Return the arrays of each Sequence in a value, and their number if it is a batch."""
        if (single := self._arrays(value)) is not None:
            return [single], None
        listed = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        batch = [arrays for one in (value if listed else ()) if (arrays := self._arrays(one))]
        if not batch or len(batch) != len(value):
            shapes = ", ".join(str(leaf.shape) for leaf in self.item.leaves)
            wanted = f"a sequence of items of the shape {shapes}, or a tuple of such sequences"
            raise ValueError(_wrong(self.name, value, wanted))
        return batch, len(batch)

    def _arrays(self, value: Any) -> list[Array] | None:
        """Return an array for each leaf, from a tuple of items or from a stack, or else None."""
        for stacked in (False, True) if isinstance(value, tuple | list) else (True,):
            with contextlib.suppress(ValueError):
                arrays = [*_item_arrays(self.item, value, stacked)]
                if len({len(array) for array in arrays}) == 1:
                    return arrays
        return None

    def assemble(self, batches: Iterator[Array], batched: bool) -> Any:
        raise ValueError("an action cannot be a Sequence")


def _item_arrays(space: Any, value: Any, stacked: bool) -> Iterator[Array]:
    if isinstance(space, Leaf):
        array = _array(value)
        if array.shape == (0,):
            array = array.reshape(0, *space.shape)
        if array.ndim == 0 or array.shape[1:] != space.shape:
            raise ValueError
        yield array
        return
    if not stacked and any(isinstance(item, np.ndarray) for item in value):
        raise ValueError  # These are the arrays of a stack of Tuples.
    items = [] if stacked else [space.split(item) for item in value]
    for i, part in enumerate(space.parts):
        rows = space.split(value)[i] if stacked else [item[i] for item in items]
        yield from _item_arrays(part, rows, stacked)


class Spaces:
    """What a policy takes and gives: observations, masks, states and actions."""

    def __init__(self, manifest: dict[str, Any]) -> None:
        self.manifest = manifest
        self.observation = parse(manifest["env"]["observation"], "observation")
        self.action = parse(manifest["env"]["action"], "action")
        ends = np.cumsum([0, *self.action.options]).tolist()
        # These are the columns that each discrete element has in a mask.
        self.elements, self.choices = [*map(slice, ends, ends[1:])], ends[-1]
        # Each set is listed by its first leaf, with its columns among the features.
        leaves, parts = self.observation.leaves, [*self.observation.named("")]
        edges = np.cumsum([0, *(leaf.width for leaf in leaves)]).tolist()
        self.sets = [(x, slice(*edges[i : i + 2])) for i, x in enumerate(leaves) if x.slots]
        self.keys = {part.leaves[0]: key for key, part in parts}
        self.parts = {part.leaves[0]: part for _, part in parts}
        over = manifest["env"].get("action_over")
        self.chosen = next((x for x, _ in self.sets if self.keys[x] == over), None)
        if over and (not self.chosen or self.choices % self.chosen.slots):
            raise ValueError("its action_over does not suit its spaces")
        memory = manifest.get("memory")
        self.state_parts = _STATE_PARTS[memory["cell"]] if memory else ()
        self._hidden = memory["hidden"] if memory else 0
        if memory and (type(self._hidden) is not int or self._hidden < 1):
            raise ValueError("the hidden of its memory must be a whole number of at least 1")
        self.state_size = len(self.state_parts) * self._hidden

    def read_observation(self, observation: Any) -> tuple[list[Array], bool]:
        """Return the rows of each leaf, and whether the observation was a batch."""
        leaves, counts = [], {}
        for leaf, rows, count in self.observation.read(observation):
            leaves.append(rows)
            counts[count] = leaf.name
        if len(counts) > 1:
            sizes = ("one value" if n is None else f"a batch of {n}" for n in counts)
            raise ValueError(", but ".join(map("{} is {}".format, counts.values(), sizes)))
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
        if not all(every(allowed[:, element].any(axis=1)) for element in self.elements):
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
            if part.dtype.kind not in "iuf" or not every(np.isfinite(part.astype(np.float32))):
                raise ValueError(f"state's {name} must be an array of finite numbers; {fix}")
            if part.shape != shape:
                raise ValueError(f"state's {name} has the shape {part.shape}, not {shape}; {fix}")
        rows = np.concatenate([part[0] for part in parts], axis=1, dtype=np.float32)
        return np.where(starts.reshape(-1, 1), np.float32(0), rows)


def parse(space: dict[str, Any], name: str) -> Leaf | Product | Sequence:
    """Return the space that a part of a manifest describes."""
    if space["kind"] == "Sequence":
        return Sequence(space, name)
    return (Product if space["kind"] in ("Tuple", "Dict") else Leaf)(space, name)


def _array(value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:  # ragged
        return np.asarray(None)


def _are_bits(array: Array) -> bool:
    return array.dtype.kind in "biuf" and every((array == 0) | (array == 1))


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
