"""Gymnasium spaces as lists of nodes, and their values as raw bytes."""

from __future__ import annotations

import json
import math
import numbers
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .protocol import MAX_MESSAGE, MAX_NESTING, BridgeError

Array = NDArray[Any]
Node = dict[str, Any]
_FEW = 32  # Python adds up this many numbers faster than NumPy tests them.


def violation(message: str) -> BridgeError:
    """Return the error for a value that breaks Gymnasium's contract."""
    return BridgeError("contract", message)


def as_numbers(value: Any, name: str) -> Array:
    """Return `value` as an array of real numbers or bools, or refuse it by `name`."""
    try:
        array = np.asarray(value)
        if array.dtype == object and all(isinstance(x, numbers.Real) for x in array.flat):
            array = array.astype(np.float64)
        if array.dtype.kind in "biuf":
            return array
    except (ValueError, TypeError, OverflowError):
        pass
    raise violation(f"{name} is {reprlib.repr(value)}; it must be made of real numbers")


class Leaf:
    """The codec of a Box, Discrete, MultiDiscrete or MultiBinary."""

    varies = False  # whether values differ in size

    def __init__(self, kind: str, space: Any, path: str, low: Any, high: Any) -> None:
        self.kind, self.path = kind, path
        self.shape = tuple(int(n) for n in space.shape)
        self.dtype = np.dtype(space.dtype)
        # Long doubles differ between machines, so they travel as float64.
        self.wire = np.dtype(f"<{self.dtype.kind}{min(self.dtype.itemsize, 8)}")
        self.size = math.prod(self.shape) * self.wire.itemsize
        self._plain_width = self.shape[0] if len(self.shape) == 1 and self.wire == self.dtype else 0
        self.low, self.high = np.asarray(low, "<f8"), np.asarray(high, "<f8")
        # A choice within these is valid for every element.
        self._least = float(self.low.max(initial=-np.inf))
        self._most = float(self.high.min(initial=np.inf))

    def nodes(self) -> list[Node]:
        node: Node = {"kind": self.kind, "dtype": self.wire.name}
        if self.shape:
            node["shape"] = list(self.shape)
        for name, bounds in (("low", self.low.ravel()), ("high", self.high.ravel())):
            if bounds.size:
                node[name] = (bounds[:1] if (bounds == bounds[0]).all() else bounds).tobytes()
        return [node]

    def options(self) -> list[int]:
        """Return how many values each discrete element can take."""
        if self.kind == "Box":
            return []
        return [int(n) for n in np.broadcast_to(self.high - self.low + 1, self.shape).flat]

    def span(self, data: bytes, start: int) -> int:
        """Return how many bytes the value has that begins there."""
        return self.size

    def encode(self, value: Any) -> bytes:
        if type(value) is np.ndarray and value.dtype is self.wire and value.shape == self.shape:
            return value.tobytes()
        array = as_numbers(value, self.path)
        if array.shape != self.shape and not (array.size == 1 == math.prod(self.shape)):
            raise violation(f"{self.path} has the shape {array.shape}; its space has {self.shape}")
        return self.convert(array)

    def convert(self, array: Array) -> bytes:
        """Return the bytes of any number of values that have the right shape."""
        if array.dtype == self.wire:
            return array.tobytes()
        with np.errstate(all="ignore"):  # an overflow to infinity is the receiver's to refuse
            converted = array.astype(self.wire)
        if self.wire.kind != "f" and (converted != array).any():
            index = int(np.argmax(converted != array))
            raise violation(
                f"{self.path} has {array.flat[index]} at index {index % math.prod(self.shape)}, "
                f"which the {self.wire.name} of its space cannot hold"
            )
        return converted.tobytes()

    def check(self, data: bytes, count: int) -> None:
        """Refuse encoded actions that are not finite, or are no valid choice."""
        batch = np.ndarray((count, *self.shape), self.wire, data)
        box, flat = self.kind == "Box", batch.ravel()
        # NumPy's reductions cost microseconds to start, which these two shortcuts avoid.
        if box and flat.size <= _FEW and math.isfinite(sum(flat.tolist())):
            return
        if not box and flat.size:
            least, most = flat.item(flat.argmin()), flat.item(flat.argmax())
            if self._least <= least and most <= self._most:
                return
        valid = np.isfinite(batch) if box else (self.low <= batch) & (batch <= self.high)
        if not valid.all():
            raise violation(f"{self.path} has {batch[~valid][0]}, which is outside its {self.kind}")

    def decode(self, data: bytes, count: int) -> list[Any]:
        """Return `count` fresh values, which their receiver may keep or change."""
        if width := self._plain_width:  # NumPy's cheapest way, for the usual action
            if count == 1:
                return [np.frombuffer(bytearray(data), self.wire)]
            return list(np.ndarray((count, width), self.wire, bytearray(data)))
        batch = np.ndarray((count, *self.shape), self.wire, data).astype(self.dtype)
        if self.kind == "Discrete":
            return [batch[i] for i in range(count)]
        return [batch[i, ...] for i in range(count)]


class Product:
    """The codec of a Tuple, or with `keys` of a Dict."""

    def __init__(self, path: str, parts: list[Codec], keys: list[Any] | None = None) -> None:
        self.path, self.parts, self.keys = path, parts, keys
        self.kind = "Tuple" if keys is None else "Dict"
        self.size: int = sum(part.size for part in parts)
        self.varies: bool = any(part.varies for part in parts)

    def options(self) -> list[int]:
        return [n for part in self.parts for n in part.options()]

    def nodes(self) -> list[Node]:
        node: Node = {"kind": self.kind}
        if self.parts:
            node["parts"] = len(self.parts)
        if self.keys:
            node["keys"] = [str(key) for key in self.keys]
        return [node, *(child for part in self.parts for child in part.nodes())]

    def span(self, data: bytes, start: int) -> int:
        end = start
        for part in self.parts:
            end += part.span(data, end)
        return end - start

    def encode(self, value: Any) -> bytes:
        items = self.split(value)
        return b"".join([part.encode(item) for part, item in zip(self.parts, items, strict=True)])

    def split(self, value: Any) -> Any:
        """Return a value's parts, in the order of the codec's."""
        if self.keys is None:
            if _has_rows(value) and len(value) == len(self.parts):
                return value
            wanted = f"a tuple of {len(self.parts)}"
        elif isinstance(value, Mapping):
            for key in self.keys:
                if key not in value:
                    raise violation(f"{self.path} lacks the key {key!r}")
            return [value[key] for key in self.keys]
        else:
            wanted = f"a dict with the keys {self.keys}"
        raise violation(f"{self.path} is {reprlib.repr(value)}; it must be {wanted}")

    def check(self, data: bytes, count: int) -> None:
        rows, start = np.ndarray((count, self.size), np.uint8, data), 0
        for part in self.parts:
            part.check(rows[:, start : start + part.size].tobytes(), count)
            start += part.size

    def decode(self, data: bytes, count: int) -> list[Any]:
        values: list[Any] = []
        start = 0
        for _ in range(count):
            items = []
            for part in self.parts:
                end = start + part.span(data, start)
                items += part.decode(data[start:end], 1)
                start = end
            values.append(self.join(items))
        return values

    def join(self, parts: list[Any]) -> Any:
        """Undo `split`."""
        return tuple(parts) if self.keys is None else dict(zip(self.keys, parts, strict=True))


class Sequence:
    """The codec of a Sequence: its length, and then each array of its items, with a row for each.

    Only Go knows the limit, and pads to it. `size` is that of an empty Sequence.
    """

    kind, size, varies = "Sequence", 8, True

    def __init__(self, path: str, item: Codec, stacked: bool) -> None:
        self.path, self._item, self._stacked = path, item, stacked
        self._leaves = [leaf for leaf, _ in self._arrays(item, [], stacked=False)]

    def _arrays(self, codec: Codec, value: Any, stacked: bool) -> Iterator[tuple[Leaf, Any]]:
        """Yield each leaf with its rows, from a list of items or from a stack of them."""
        if isinstance(codec, Leaf):
            yield codec, value
        elif isinstance(codec, Product):
            items = [] if stacked else [codec.split(item) for item in value]
            for i, part in enumerate(codec.parts):
                rows = codec.split(value)[i] if stacked else [item[i] for item in items]
                yield from self._arrays(part, rows, stacked)
        else:
            raise BridgeError("setup", f"the items of {self.path} need a fixed size")

    def options(self) -> list[int]:
        return []

    def nodes(self) -> list[Node]:
        return [{"kind": self.kind, "parts": 1}, *self._item.nodes()]

    def span(self, data: bytes, start: int) -> int:
        return self.size + self.length(data[start : start + self.size]) * self._item.size

    def length(self, data: bytes) -> int:
        return int.from_bytes(data[: self.size], "little")

    def encode(self, value: Any) -> bytes:
        if not self._stacked and not _has_rows(value):
            raise violation(f"{self.path} is {reprlib.repr(value)}; it must be a tuple of items")
        lengths, parts = set(), list[bytes]()
        for leaf, rows in self._arrays(self._item, value, self._stacked):
            if not _has_rows(rows):
                raise violation(
                    f"{leaf.path} is {reprlib.repr(rows)}; it needs a row for each item"
                )
            lengths.add(len(rows))
            exact = type(rows) is np.ndarray and (rows.dtype, rows.shape[1:]) == (
                leaf.wire,
                leaf.shape,
            )
            parts += [rows.tobytes()] if exact else map(leaf.encode, rows)
        if len(lengths) > 1:
            raise violation(
                f"the arrays of {self.path} have {sorted(lengths)} rows; they must agree"
            )
        return max(lengths, default=0).to_bytes(self.size, "little") + b"".join(parts)

    def check(self, data: bytes, count: int) -> None:
        raise violation(f"{self.path} is a Sequence, which only an observation can be")

    def decode(self, data: bytes, count: int) -> list[Any]:
        """Return each value as a stack of its items."""
        values, end = [], 0
        for _ in range(count):
            start, end = end, end + self.span(data, end)
            values.append(self._decode_one(data[start:end]))
        return values

    def _decode_one(self, data: bytes) -> Any:
        n, start, arrays = self.length(data), self.size, []
        for leaf in self._leaves:
            arrays.append(np.ndarray((n, *leaf.shape), leaf.wire, data, start).astype(leaf.dtype))
            start += n * leaf.size

        def stack(codec: Codec) -> Any:
            if isinstance(codec, Product):
                return codec.join([stack(part) for part in codec.parts])
            return arrays.pop(0)

        return stack(self._item)


def _has_rows(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


Codec = Leaf | Product | Sequence


def codec(space: Any, path: str, *, sort_keys: bool = True, depth: int = 0) -> Codec:
    """Return the codec of a space, or refuse it by name and path.

    Sorted keys give a Dict one layout under every version of Gymnasium.
    """

    def part(key: Any) -> Codec:
        label = json.dumps(key, ensure_ascii=False) if isinstance(key, str) else key
        return codec(space[key], f"{path}[{label}]", sort_keys=sort_keys, depth=depth + 1)

    if depth > MAX_NESTING:
        raise BridgeError("setup", f"the space of {path} is nested more than {MAX_NESTING} deep")
    if isinstance(space, spaces.Box):
        return Leaf("Box", space, path, space.low, space.high)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return Leaf("Discrete", space, path, start, start + int(space.n) - 1)
    if isinstance(space, spaces.MultiDiscrete):
        low = space.start.astype(np.float64)
        return Leaf("MultiDiscrete", space, path, low, low + space.nvec - 1)
    if isinstance(space, spaces.MultiBinary):
        return Leaf("MultiBinary", space, path, 0, 1)
    if isinstance(space, spaces.Tuple):
        return Product(path, [part(i) for i in range(len(space))])
    if isinstance(space, spaces.Dict):
        keys = sorted(space.spaces, key=str) if sort_keys else list(space.spaces)
        return Product(path, [part(key) for key in keys], keys)
    if isinstance(space, spaces.Sequence) and not path.startswith("action"):
        item = codec(space.feature_space, f"{path}[…]", sort_keys=sort_keys, depth=depth + 1)
        return Sequence(path, item, space.stack)
    if type(space).__module__.startswith("gym."):
        fix = "it is from the old gym package: port the env to Gymnasium, or wrap it with shimmy"
    else:
        wrapper = "TransformAction" if path.startswith("action") else "TransformObservation"
        fix = (
            "only Box, Discrete, MultiDiscrete, MultiBinary, Tuple and Dict have a fixed size: "
            f"convert it with a wrapper, such as gymnasium.wrappers.{wrapper}"
        )
    raise BridgeError("setup", f"the space of {path} is a {type(space).__name__}; {fix}")


def entity_actions(
    part: Codec, data: bytes, key: str, actions: int, options: int, name: str = ""
) -> Array | None:
    """Tell which actions choose an entity of the set of that key, or return None if none does."""
    if isinstance(part, Product):
        for label, inner in zip(part.keys or range(len(part.parts)), part.parts, strict=True):
            path = f"{name}/{label}" if name else str(label)
            if (found := entity_actions(inner, data, key, actions, options, path)) is not None:
                return found
            data = data[inner.span(data, 0) :]
    elif key == (name or "observation"):
        if isinstance(part, Sequence):
            allowed = np.arange(actions) // options < part.length(data)
        else:
            present = part.decode(data[: part.size], 1)[0].any(axis=-1)
            allowed = np.repeat(present, actions // np.size(present))
        return allowed if allowed.any() else None
    return None


def without_text(space: Any, path: str) -> tuple[Any, list[str]]:
    """Return a space less the entries of its Dicts that hold text, and the paths of those."""
    if not isinstance(space, spaces.Dict):
        return space, []
    kept, dropped = {}, []
    for key, part in space.items():
        inner = f"{path}[{json.dumps(key, ensure_ascii=False, default=str)}]"
        if getattr(getattr(part, "dtype", None), "kind", "") == "U":
            dropped.append(inner)
        else:
            kept[key], more = without_text(part, inner)
            dropped += more
    if not dropped or not kept:  # with nothing but text, the codec refuses it
        return space, []
    return spaces.Dict(list(kept.items())), dropped


def build_space(nodes: list[Node]) -> spaces.Space[Any]:
    """Return the space that a list of nodes describes."""
    size = 0
    for node in nodes:  # bounds take memory by the shape, so vet every shape first
        dtype, shape = np.dtype(node.get("dtype", bool)), node.get("shape", ())
        if dtype.kind not in "biuf" or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"a space has the dtype {dtype} and the shape {reprlib.repr(shape)}")
        size += math.prod(shape) * dtype.itemsize
    if size > MAX_MESSAGE:
        raise ValueError(f"a space is over the limit of {MAX_MESSAGE >> 20} MiB")
    return _take_space(iter(nodes), 0)


def _take_space(nodes: Iterator[Node], depth: int) -> spaces.Space[Any]:
    if depth > MAX_NESTING:
        raise ValueError(f"a space is nested more than {MAX_NESTING} deep")
    node = next(nodes)
    kind = node["kind"]
    if kind == "Sequence":
        return spaces.Sequence(_take_space(nodes, depth + 1), stack=True)
    if kind in ("Tuple", "Dict"):
        parts = [_take_space(nodes, depth + 1) for _ in range(node.get("parts", 0))]
        if kind == "Tuple":
            return spaces.Tuple(parts)
        return spaces.Dict(list(zip(node.get("keys", ()), parts, strict=True)))
    shape, dtype = tuple(node.get("shape", ())), np.dtype(node["dtype"])
    low, high = (_bounds(node.get(name, b""), shape, dtype) for name in ("low", "high"))
    if kind == "Box":
        return spaces.Box(low, high, shape, dtype.type)
    if kind == "Discrete":
        # Gymnasium 1.0 has no dtype argument here.
        space: Any = spaces.Discrete(int(high) - int(low) + 1, start=int(low))
        space.dtype = dtype
        return space  # type: ignore[no-any-return]
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError(f"a space has the unknown kind {kind!r}")


def _bounds(data: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    values: Array = np.frombuffer(data, "<f8")
    if dtype.kind in "iu":  # float64 rounds the ends of the 64-bit ranges outwards
        ends = np.iinfo(dtype)
        values = np.array([int(min(max(x, ends.min), ends.max)) for x in values.tolist()], dtype)
    if values.size == 1:
        return np.full(shape, values[0], dtype)
    return values.astype(dtype).reshape(shape)
