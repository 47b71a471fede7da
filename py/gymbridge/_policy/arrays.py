"""The primitives that rearrange, reduce and multiply the small arrays within a sample.

They follow the rules at the top of primitives.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .file import Array
from .primitives import Compute, Shape, Step, require

_MAX_SIZE, _MAX_AXES = 1 << 28, 8
_ZERO = np.float32(0)
# erf(x) is tanh(x·P(x²)) within 1e-7, for |x| ≤ 4 and these coefficients, the highest first.
_ERF = (
    1.41854097e-7,
    -5.66850712e-6,
    8.7637511e-5,
    -6.19785118e-4,
    -1.91830308e-4,
    0.102769056,
    1.12837927,
)


def _whole(*numbers: Any, least: int = 1) -> None:
    possible = all(type(n) is int and least <= n <= _MAX_SIZE for n in numbers)
    require(possible, f"sizes of {numbers} are not possible")


def _strided(x: Shape, *, size: int, start: int = 0, shape: Any, strides: Any) -> Step:
    few = 1 <= len(shape) == len(strides) <= _MAX_AXES
    require(few, f"it needs 1 to {_MAX_AXES} axes, with a stride for each")
    _whole(size, *shape)
    _whole(*strides, least=-_MAX_SIZE)
    blocks, left = divmod(x.rows * x.cols, size)
    require(not left, f"{x} is not made of blocks of {size}")
    reaches = [(count - 1) * stride for count, stride in zip(shape, strides, strict=True)]
    first, last = (start + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    require(first >= 0 and last < size, f"it reaches outside its blocks of {size}")
    result = Shape(x.batch, blocks * math.prod(shape[:-1]), shape[-1])

    def compute(a: Array) -> Any:
        flat = np.ascontiguousarray(a).reshape(-1, size)
        steps = [step * flat.itemsize for step in (size, *strides)]
        view = as_strided(flat[:, start:], (len(flat), *shape), steps, writeable=False)
        return view.reshape(len(a), *result[1:])

    return result, compute


def _repeat(x: Shape, like: Shape | None = None, *, rows: int = 0) -> Step:
    if like is not None:
        fits = not rows and like.batch == x.batch and like.rows % x.rows == 0
        require(fits, f"{x} cannot be repeated to the rows of {like}")
        rows = like.rows // x.rows
    return x._replace(rows=x.rows * rows), lambda a, *_: np.repeat(a, rows, axis=1)


def _check_present(x: Shape, present: Shape | None) -> None:
    column = x._replace(cols=1)
    require(present in (None, column), f"{x} needs a column of {column}, not {present}")


def _reduce(x: Shape, present: Shape | None = None, *, rows: int = 0, kind: str) -> Step:
    require(kind in ("sum", "max", "amax"), f"the kind {kind!r} is unknown")
    rows = rows or x.rows
    runs, left = divmod(x.rows, rows)
    require(not left, f"{x} is not made of runs of {rows} rows")
    _check_present(x, present)
    combine, neutral = (np.add, _ZERO) if kind == "sum" else (np.maximum, np.float32("-inf"))

    def compute(a: Array, column: Array | None = None) -> Any:
        a = a.reshape(len(a), runs, rows, x.cols)
        if column is None:
            return combine.reduce(a, axis=2)
        absent = column.reshape(len(column), runs, rows, 1) <= 0
        result = combine.reduce(np.where(absent, neutral, a), axis=2)
        return np.where(absent.all(axis=2), _ZERO, result)

    return x._replace(rows=runs), compute


def _matmul(
    a: Shape,
    b: Shape,
    *,
    rows: int,
    inner: int,
    cols: int,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Step:
    _whole(inner)
    require(not (transpose_a and transpose_b), "it can transpose only one of its inputs")
    left = (inner, rows) if transpose_a else (rows, inner)
    right = (cols, inner) if transpose_b else (inner, cols)
    count = a.rows // left[0]
    fits = [a, b] == [(a.batch, count * down, across) for down, across in (left, right)]
    require(fits, f"{a} and {b} do not hold equally many matrices of {left} and {right}")

    def compute(x: Array, y: Array) -> Any:
        x, y = x.reshape(len(x), count, *left), y.reshape(len(y), count, *right)
        product = (x.swapaxes(2, 3) if transpose_a else x) @ (
            y.swapaxes(2, 3) if transpose_b else y
        )
        return product.reshape(len(product), count * rows, cols)

    return Shape(a.batch, count * rows, cols), compute


def _attention(
    q: Shape,
    k: Shape,
    v: Shape,
    present: Shape | None = None,
    *,
    queries: Any = None,
    keys: Any = None,
    heads: int,
    scale: float,
) -> Step:
    queries, keys = queries or q.rows, keys or k.rows
    _whole(queries, keys, heads, q.rows * keys * heads)
    require(1e-45 < scale < 1e38, "its scale must be above 0")
    fits = q.cols == k.cols and k[:2] == v[:2] and q.batch == k.batch
    require(fits and q.cols % heads == v.cols % heads == 0, f"its inputs do not fit {heads} heads")
    runs = q.rows // queries
    fits = (q.rows, k.rows) == (runs * queries, runs * keys)
    require(fits, f"{q} and {k} do not hold equally many runs of {queries} queries and {keys} keys")
    _check_present(k, present)

    def split(x: Array, rows: int) -> Any:
        return x.reshape(len(x), runs, rows, heads, x.shape[2] // heads).swapaxes(2, 3)

    def compute(query: Array, key: Array, value: Array, column: Array | None = None) -> Any:
        if column is not None:
            key, value = np.where(column <= 0, _ZERO, key), np.where(column <= 0, _ZERO, value)
        scores = split(query * np.float32(scale), queries) @ split(key, keys).swapaxes(3, 4)
        if column is not None:
            absent = column.reshape(len(column), runs, 1, 1, keys) <= 0
            scores = np.where(absent, np.float32(-1e30), scores)
        weights = np.exp(scores - scores.max(axis=4, keepdims=True))
        mixed = weights / weights.sum(axis=4, keepdims=True) @ split(value, keys)
        return mixed.swapaxes(2, 3).reshape(len(mixed), q.rows, v.cols)

    return q._replace(cols=v.cols), compute


def _erf(a: Array) -> Any:
    x = np.clip(a, -4, 4).astype(float)
    return np.tanh(x * np.polyval(_ERF, x * x)).astype(np.float32)


_FUNCTIONS: dict[str, Compute] = {
    "gelu": lambda a: a * (1 + _erf(a / math.sqrt(2))) / 2,
    "sigmoid": lambda a: 1 / (1 + np.exp(np.minimum(-a, 80))),
    "erf": _erf,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
}


def _blocks(x: Shape, index: Shape, width: int) -> int:
    require(index == x._replace(cols=1), f"{x} cannot take indices of {index}")
    require(x.cols % width == 0, f"{x} is not made of blocks of {width}")
    return x.cols // width


def _pick(x: Shape, index: Shape, *, width: int) -> Step:
    blocks = _blocks(x, index, width)

    def compute(a: Array, indices: Array) -> Any:
        valid = (indices >= 0) & (indices < blocks)
        columns = np.where(valid, indices, 0).astype(np.intp) * width + np.arange(width)
        return np.where(valid, np.take_along_axis(a, columns, axis=2), np.float32("nan"))

    return x._replace(cols=width), compute


def _scatter(x: Shape, index: Shape, *, cols: int) -> Step:
    blocks = _blocks(x._replace(cols=cols), index, x.cols)

    def compute(a: Array, indices: Array) -> Any:
        chosen = np.floor(indices) == np.arange(blocks)
        return np.where(chosen[..., None], a[:, :, None], _ZERO).reshape(-1, x.rows, cols)

    return x._replace(cols=cols), compute


def _arg_max(x: Shape) -> Step:
    return x._replace(cols=1), lambda a: a.argmax(axis=2)[..., None].astype(np.float32)


ARRAYS: dict[str, Callable[..., Step]] = {
    "strided": _strided,
    "repeat": _repeat,
    "reduce": _reduce,
    "matmul": _matmul,
    "attention": _attention,
    "function": lambda x, *, name: (x, _FUNCTIONS[name]),
    "arg_max": _arg_max,
    "pick": _pick,
    "scatter": _scatter,
}


def cost(node: dict[str, Any], result: Shape, shapes: list[Shape]) -> tuple[int, int]:
    """Return the numbers that a checked node makes for one sample, and its multiply-adds."""
    op, size = node["op"], result.rows * result.cols
    if op in ("input", "tensor", "reshape", "detach"):
        return 0, 0
    if op in ("dense", "conv"):
        return size, size * shapes[node["in"][1]].rows
    if op == "matmul":
        return size, size * node["args"]["inner"]
    if op == "attention":
        keys = shapes[node["in"][1]]
        pairs = result.rows * (node["args"].get("keys") or keys.rows)
        return size + pairs * node["args"]["heads"], pairs * (keys.cols + result.cols)
    return size, 0
