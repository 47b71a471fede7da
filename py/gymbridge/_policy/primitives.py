"""The primitives of a policy's graph, as docs/formats.md lists them.

Each takes its arguments and the shapes of its operands, checks them, and returns the shape of its
result and the function that computes it. Every value is an array of samples × rows × columns; a
fixed one has a single sample, which NumPy repeats as needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .file import Array

MAX_SIZE = 1 << 28


class Shape(NamedTuple):
    """That of one sample of a batch, or of all of a fixed value."""

    batch: bool
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{'a batch of ' if self.batch else ''}{self.rows}×{self.cols}"


Args = dict[str, Any]
Compute = Callable[..., Any]
Step = tuple[Shape, Compute]

_ACTIVATIONS: dict[str, Compute] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


def whole(args: Args, key: str, least: int = 1, of: str = "it") -> int:
    """Return a setting that must be a whole number."""
    value = args[key]
    if type(value) is not int or not least <= value <= MAX_SIZE:
        raise ValueError(f"the {key} of {of} must be a whole number of at least {least}")
    return value


def require(ok: bool, problem: str) -> None:
    """Refuse a node."""
    if not ok:
        raise ValueError(problem)


class Primitive(NamedTuple):
    """An operation, the numbers of operands that it takes, and the names of its arguments."""

    step: Callable[..., Step] | None
    operands: Container[int]
    args: str = ""


def _elementwise(operands: int, compute: Compute) -> Primitive:
    def step(_: Args, *shapes: Shape) -> Step:
        require(len(set(shapes)) == 1, "the shapes of its inputs differ")
        return shapes[0], compute

    return Primitive(step, [operands])


def _affine(args: Args, weights: Shape, bias: Shape | None, product: Compute) -> Compute:
    """Return what computes activation(product + bias). The product has a column for each bias."""
    require(not weights.batch, "its weights must be of a fixed shape")
    require(bias in (None, (False, 1, weights.cols)), f"its weights cannot take a bias of {bias}")
    activate = _ACTIVATIONS[args.get("activation", "none")]

    def compute(x: Array, w: Array, b: Array | None = None) -> Any:
        y = product(x, w[0])
        return activate(y if b is None else y + b[0])

    return compute


def _dense(args: Args, x: Shape, weights: Shape, bias: Shape | None = None) -> Step:
    require(x.cols == weights.rows, f"{x} cannot be multiplied by {weights}")

    def product(a: Array, w: Array) -> Any:
        return (a.reshape(-1, x.cols) @ w).reshape(len(a), x.rows, weights.cols)

    return x._replace(cols=weights.cols), _affine(args, weights, bias, product)


def _scale(args: Args, x: Shape, gain: Shape, bias: Shape | None = None) -> Step:
    require(gain == (False, 1, x.cols), f"{x} cannot be scaled by {gain}")
    return x, _affine(args, gain, bias, np.multiply)


def _image(args: Args, x: Shape) -> list[int]:
    image = [whole(args["image"], side) for side in ("planes", "height", "width", "depth")]
    require(math.prod(image) == x.cols, f"{x} does not hold images of {image}")
    return image


def _conv(args: Args, x: Shape, weights: Shape, bias: Shape | None = None) -> Step:
    planes, height, width, depth = image = _image(args, x)
    rows, cols, stride = (whole(args, key) for key in ("height", "width", "stride"))
    require(rows <= height and cols <= width, f"a filter of {rows}×{cols} does not fit its image")
    require(weights.rows == planes * rows * cols * depth, f"its weights cannot be {weights}")
    down, across = (height - rows) // stride + 1, (width - cols) // stride + 1
    shape = x._replace(cols=down * across * weights.cols)

    def product(images: Array, w: Array) -> Any:
        windows = sliding_window_view(images.reshape(-1, *image), (rows, cols), axis=(2, 3))
        # The axes are now: image, plane, y, x, depth, y in the window, x in the window.
        windows = windows[:, :, ::stride, ::stride]
        filters = w.reshape(planes, rows, cols, depth, -1)
        # NumPy copies the windows, so a large image goes a few lines at a time.
        step = max(1, (1 << 24) // (across * weights.rows))
        axes = (1, 5, 6, 4), (0, 1, 2, 3)
        lines = [windows[:, :, y : y + step] for y in range(0, down, step)]
        return np.concatenate([np.tensordot(part, filters, axes) for part in lines], axis=1)

    affine = _affine(args, weights, bias, product)
    return shape, lambda a, *rest: affine(a, *rest).reshape(len(a), *shape[1:])


def _pad(args: Args, x: Shape) -> Step:
    planes, height, width, depth = image = _image(args, x)
    border = whole(args, "border", least=-MAX_SIZE)
    require(min(height, width) + 2 * border > 0, f"a border of {border} leaves nothing")
    shape = x._replace(cols=planes * (height + 2 * border) * (width + 2 * border) * depth)
    crop, add = max(-border, 0), max(border, 0)

    def compute(a: Array) -> Any:
        images = a.reshape(-1, *image)[:, :, crop : height - crop, crop : width - crop]
        padded = np.pad(images, ((0, 0), (0, 0), (add, add), (add, add), (0, 0)))
        return padded.reshape(len(a), *shape[1:])

    return shape, compute


def _constant(args: Args) -> Step:
    with np.errstate(over="ignore"):
        values = np.array(args["values"], np.float32)
    require(values.ndim == 1, "its values are no list of numbers")
    values = values.reshape(1, -1, whole(args, "cols"))
    require(bool(np.isfinite(values).all()), "its values are not finite")
    return Shape(False, *values.shape[1:]), lambda: values


def _broadcast(args: Args, x: Shape) -> Step:
    shape = Shape(args.get("batch") is True, whole(args, "rows"), whole(args, "cols"))
    fits = x.cols in (1, shape.cols) and x[:2] in (shape[:2], (False, 1))
    require(fits, f"{x} cannot be repeated to {shape}")
    return shape, lambda a: np.broadcast_to(a, (len(a), *shape[1:]))


def _reshape(args: Args, x: Shape) -> Step:
    cols = whole(args, "cols")
    rows, left = divmod(x.rows * x.cols, cols)
    require(not left, f"{x} does not fill rows of {cols}")
    return Shape(x.batch, rows, cols), lambda a: a.reshape(len(a), rows, cols)


def _columns(args: Args, x: Shape) -> Step:
    start, end = whole({"from": 0} | args, "from", least=0), whole(args, "to")
    require(start < end <= x.cols, f"{x} has no columns from {start} up to {end}")
    return x._replace(cols=end - start), lambda a: a[..., start:end]


def _concat(_: Args, first: Shape, *rest: Shape) -> Step:
    require(all(x[:2] == first[:2] for x in rest), "its inputs have different rows")

    def compute(*parts: Array) -> Any:
        (samples,) = np.broadcast_shapes(*((len(a),) for a in parts))
        return np.concatenate([np.broadcast_to(a, (samples, *a.shape[1:])) for a in parts], axis=2)

    return first._replace(cols=first.cols + sum(x.cols for x in rest)), compute


def _standardize(args: Args, x: Shape) -> Step:
    eps = float(args["eps"])
    require(1e-45 < eps < 1e38, "its eps must be above 0")

    def compute(a: Array) -> Any:
        centred = a - a.mean(axis=2, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(axis=2, keepdims=True) + eps)

    return x, compute


def _activation(args: Args, x: Shape) -> Step:
    return x, _ACTIVATIONS[args.get("activation", "none")]


def _row_sum(_: Args, x: Shape) -> Step:
    return x._replace(cols=1), lambda a: a.sum(axis=2, keepdims=True)


def _log_softmax(a: Array) -> Any:
    shifted = a - a.max(axis=2, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=2, keepdims=True))


PRIMITIVES = {
    # The graph itself supplies these two.
    "input": Primitive(None, [0], "cols"),
    "tensor": Primitive(None, [0], "name rows cols"),
    "constant": Primitive(_constant, [0], "values cols"),
    "dense": Primitive(_dense, [2, 3], "activation"),
    "conv": Primitive(_conv, [2, 3], "image height width stride activation"),
    "scale": Primitive(_scale, [2, 3], "activation"),
    "activation": Primitive(_activation, [1], "activation"),
    "add": _elementwise(2, np.add),
    "sub": _elementwise(2, np.subtract),
    "mul": _elementwise(2, np.multiply),
    "div": _elementwise(2, np.divide),
    "min": _elementwise(2, np.minimum),
    "max": _elementwise(2, np.maximum),
    "gate": _elementwise(3, lambda x, a, b: np.where(a <= b, np.float32(0), x)),
    "elu": _elementwise(1, lambda x: np.maximum(x, np.expm1(np.minimum(x, 0)))),
    "exp": _elementwise(1, np.exp),
    "log": _elementwise(1, np.log),
    "sqrt": _elementwise(1, np.sqrt),
    "detach": _elementwise(1, lambda x: x),
    "softmax": _elementwise(1, lambda x: np.exp(_log_softmax(x))),
    "log_softmax": _elementwise(1, _log_softmax),
    "standardize": Primitive(_standardize, [1], "eps"),
    "row_sum": Primitive(_row_sum, [1]),
    "broadcast": Primitive(_broadcast, [1], "batch rows cols"),
    "reshape": Primitive(_reshape, [1], "cols"),
    "columns": Primitive(_columns, [1], "from to"),
    "concat": Primitive(_concat, range(1, MAX_SIZE)),
    "pad": Primitive(_pad, [1], "image border"),
}
