"""Converts between the values of many envs: as raw bytes, and stacked as a vector env has them.

Between the two lie rows: a 1-D array with the bytes of each value, which an index can select.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .spaces import Array, Codec, Leaf, Product
from .wire import malformed


class CountError(ValueError):
    """A stack does not have one value for each env."""


def to_rows(codec: Codec, data: bytes, count: int) -> Array:
    """Return a fresh array with an element for each of the `count` values in `data`."""
    if codec.varies:
        rows, end = np.empty(count, object), 0
        for i in range(count):
            start, end = end, end + codec.span(data, end)
            rows[i] = data[start:end]
    else:
        end = count * codec.size
    if len(data) != end:
        raise malformed(f"an observation has {len(data)} bytes, not {end}")
    return rows if codec.varies else np.ndarray(count, f"V{codec.size}", bytearray(data))


def to_bytes(rows: Array) -> bytes:
    return b"".join(rows) if rows.dtype == object else rows.tobytes()


def stack(codec: Codec, rows: Array) -> Any:
    """Return the values as a vector env gives them. They may use the memory of `rows`."""
    if codec.varies:
        return _stack_values(codec, codec.decode(to_bytes(rows), len(rows)))
    if isinstance(codec, Product):
        table, start, parts = np.ndarray((len(rows), codec.size), np.uint8, rows), 0, []
        for part in codec.parts:
            parts.append(stack(part, table[:, start : start + part.size].copy()))
            start += part.size
        return codec.join(parts)
    assert isinstance(codec, Leaf)
    return np.ndarray((len(rows), *codec.shape), codec.wire, rows).astype(codec.dtype, copy=False)


def decoder(codec: Codec, count: int) -> Callable[[bytes], Any]:
    """Return a faster `codec.decode`, whose result need only be indexed."""
    if (
        isinstance(codec, Leaf)
        and codec.wire == codec.dtype
        and (codec.shape or codec.kind == "Discrete")
    ):
        shape, dtype = (count, *codec.shape), codec.dtype
        return lambda data: np.ndarray(shape, dtype, bytearray(data))
    return lambda data: codec.decode(data, count)


def unstack(codec: Codec, rows: Array) -> Iterable[Any]:
    """Return the values one by one. They may use the memory of `rows`."""
    if isinstance(codec, Leaf) and codec.shape:
        return stack(codec, rows)  # type: ignore[no-any-return]
    return codec.decode(to_bytes(rows), len(rows))


def _stack_values(codec: Codec, values: list[Any]) -> Any:
    if isinstance(codec, Product):
        columns = zip(codec.parts, zip(*map(codec.split, values), strict=True), strict=True)
        return codec.join([_stack_values(part, list(column)) for part, column in columns])
    return np.stack(values) if isinstance(codec, Leaf) else tuple(values)


def encode(codec: Codec, stacked: Any, count: int) -> bytes:
    """Return the bytes of `count` stacked values, end to end."""
    if isinstance(codec, Leaf) and isinstance(stacked, np.ndarray):
        if stacked.shape == (count, *codec.shape) and stacked.dtype.kind in "biuf":
            return codec.convert(stacked)
    elif isinstance(codec, Product) and codec.parts and not codec.varies:
        tables = [
            np.ndarray((count, part.size), np.uint8, encode(part, values, count))
            for part, values in zip(codec.parts, codec.split(stacked), strict=True)
        ]
        return np.concatenate(tables, axis=1).tobytes()
    return b"".join(map(codec.encode, _split(codec, stacked, count)))


def _split(codec: Codec, stacked: Any, count: int) -> list[Any]:
    if isinstance(codec, Product):
        parts = zip(codec.parts, codec.split(stacked), strict=True)
        columns = [_split(part, values, count) for part, values in parts]
        return [codec.join([column[i] for column in columns]) for i in range(count)]
    has_rows = isinstance(stacked, Iterable) and getattr(stacked, "ndim", 1) > 0
    if len(values := list(stacked) if has_rows else []) != count:
        raise CountError(f"{codec.path} has {len(values)} rows; give one for each of {count} envs")
    return values
