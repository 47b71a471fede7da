"""The primitives of a policy file, as docs/formats.md lists them.

Each takes the shapes of its operands, and its arguments by keyword. It checks them, and returns
the shape of its result and the function that computes that. Every value is an array of
samples × rows × columns. A fixed one has a single sample, which NumPy repeats as needed.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .file import Array, every
from .spaces import Spaces


class Shape(NamedTuple):
    """That of one sample of a batch, or of all of a fixed value."""

    batch: bool
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{'a batch of ' if self.batch else ''}{self.rows}×{self.cols}"


@dataclass(slots=True)
class Feed:
    """What one call gives the graph."""

    leaves: list[Array]
    state: Array | None
    allowed: Array | None
    random: np.random.Generator
    # This may give the network's outputs sooner, but rounded differently. If it has, `scale` is
    # the size of the numbers that were rounded, and `best` refuses a close choice.
    estimate: Callable[[Array], Array | None] | None = None
    scale: float = 0
    noise: dict[object, Array] = field(default_factory=dict)  # kept for a second run


class CloseChoiceError(Exception):
    """An estimate is not precise enough to tell which action is the best."""


Compute = Callable[..., Any]
Step = tuple[Shape, Compute]
Image = dict[str, int]

# NumPy converts a Python number on each use, which costs as much as a small operation.
_ZERO, _THREE, _FOUR, _LIMIT, _FAR = (np.array(x, np.float32) for x in (0, 3, 4, 10, 1e6))
_MINUS_LIMIT, _MINUS_FAR = np.array(-_LIMIT), np.array(-_FAR)
_MARGIN = 2**-15  # Scores are close within this share of their scale: 256 units in the last place.
_PATCH_FLOATS = 1 << 20  # A convolution copies about so many numbers at a time.

_ACTIVATIONS: dict[str, Compute] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, _ZERO),
    "tanh": np.tanh,
}


def require(ok: object, problem: str = "its inputs or its arguments do not fit") -> None:
    """Refuse a node."""
    if not ok:
        raise ValueError(problem)


def _same(compute: Compute, *shapes: Shape) -> Step:
    require(len(set(shapes)) == 1, "the shapes of its inputs differ")
    return shapes[0], compute


def _affine(product: Compute, weights: Shape, bias: Shape | None, activation: str) -> Compute:
    """Return what computes activation(product + bias). The product has a column for each bias."""
    require(not weights.batch, "its weights must be of a fixed shape")
    require(bias in (None, (False, 1, weights.cols)), f"its weights cannot take a bias of {bias}")
    activate = _ACTIVATIONS[activation]
    if bias is None:
        return lambda x, w: activate(product(x, w))
    return lambda x, w, b: activate(product(x, w) + b)


def _dense(x: Shape, w: Shape, bias: Shape | None = None, *, activation: str = "none") -> Step:
    require(x.cols == w.rows, f"{x} cannot be multiplied by {w}")

    def product(a: Array, weights: Array) -> Any:
        if len(a) == 1:
            return a[0].dot(weights[0])[None]
        return a.reshape(-1, x.cols).dot(weights[0]).reshape(len(a), x.rows, w.cols)

    return x._replace(cols=w.cols), _affine(product, w, bias, activation)


def _scale(x: Shape, gain: Shape, bias: Shape | None = None, *, activation: str = "none") -> Step:
    require(gain == (False, 1, x.cols), f"{x} cannot be scaled by {gain}")
    return x, _affine(np.multiply, gain, bias, activation)


def _sides(image: Image, x: Shape) -> list[int]:
    sides = [image[side] for side in ("planes", "height", "width", "depth")]
    possible = all(type(side) is int and side > 0 for side in sides)
    require(possible and math.prod(sides) == x.cols, f"{x} does not hold images of {sides}")
    return sides


def _conv(
    x: Shape,
    w: Shape,
    bias: Shape | None = None,
    *,
    image: Image,
    height: int,
    width: int,
    stride: int,
    activation: str = "none",
) -> Step:
    planes, rows, cols, depth = sides = _sides(image, x)
    require(
        height <= rows and width <= cols, f"a filter of {height}×{width} does not fit its image"
    )
    require(w.rows == planes * height * width * depth, f"its weights cannot be {w}")
    down, across = (rows - height) // stride + 1, (cols - width) // stride + 1
    shape = x._replace(cols=down * across * w.cols)

    lines = max(1, _PATCH_FLOATS // (across * w.rows))
    group = max(1, lines // down)

    def product(a: Array, weights: Array) -> Any:
        images = np.ascontiguousarray(a).reshape(-1, *sides)
        # The axes are: image, y, x, plane, y in the window, and the rest of that line.
        size = len(images), down, across, planes, height, width * depth
        steps = x.cols, stride * cols * depth, stride * depth, rows * cols * depth, cols * depth, 1
        windows = as_strided(images, size, [n * a.itemsize for n in steps], writeable=False)
        y = np.empty((*size[:3], w.cols), np.float32)
        for i, top in itertools.product(range(0, len(images), group), range(0, down, lines)):
            part = np.s_[i : i + group, top : top + lines]
            patches = np.ascontiguousarray(windows[part]).reshape(-1, w.rows)
            np.matmul(patches, weights[0], out=y[part].reshape(-1, w.cols))
        return y

    affine = _affine(product, w, bias, activation)
    return shape, lambda a, *rest: affine(a, *rest).reshape(len(a), *shape[1:])


def _pad(x: Shape, *, image: Image, border: int) -> Step:
    planes, height, width, depth = sides = _sides(image, x)
    require(min(height, width) + 2 * border > 0, f"a border of {border} leaves nothing")
    shape = x._replace(cols=planes * (height + 2 * border) * (width + 2 * border) * depth)
    crop, add = max(-border, 0), max(border, 0)

    def compute(a: Array) -> Any:
        images = a.reshape(-1, *sides)[:, :, crop : height - crop, crop : width - crop]
        padded = np.pad(images, ((0, 0), (0, 0), (add, add), (add, add), (0, 0)))
        return padded.reshape(len(a), *shape[1:])

    return shape, compute


def _numbers(values: Any, dtype: Any = np.float32) -> Array:
    array = np.array(values, dtype)
    require(array.ndim == 1 and np.isfinite(array).all(), "it needs a list of finite numbers")
    return array


def _constant(*, values: Any, cols: int) -> Step:
    array = _numbers(values).reshape(1, -1, cols)
    return Shape(False, *array.shape[1:]), lambda: array


def _broadcast(x: Shape, *, batch: bool = False, rows: int, cols: int) -> Step:
    shape = Shape(batch is True, rows, cols)
    fits = x.cols in (1, cols) and x[:2] in (shape[:2], (False, 1))
    require(fits, f"{x} cannot be repeated to {shape}")
    return shape, lambda a: np.broadcast_to(a, (len(a), rows, cols))


def _reshape(x: Shape, *, cols: int = 0) -> Step:
    cols = cols or x.rows * x.cols
    rows, left = divmod(x.rows * x.cols, cols)
    require(not left, f"{x} does not fill rows of {cols}")
    return Shape(x.batch, rows, cols), lambda a: a.reshape(len(a), rows, cols)


def _columns(x: Shape, *, start: int = 0, to: int = 0) -> Step:
    require(start <= to <= x.cols, f"{x} has no columns from {start} up to {to}")
    return x._replace(cols=to - start), lambda a: a[..., start:to]


def _concat(first: Shape, *rest: Shape) -> Step:
    require(all(x[:2] == first[:2] for x in rest), "its inputs have different rows")

    def compute(*parts: Array) -> Any:
        if any(len(a) != len(parts[0]) for a in parts):  # some are the same for every sample
            (samples,) = np.broadcast_shapes(*((len(a),) for a in parts))
            parts = tuple(np.broadcast_to(a, (samples, *a.shape[1:])) for a in parts)
        return np.concatenate(parts, axis=2)

    return first._replace(cols=first.cols + sum(x.cols for x in rest)), compute


def _standardize(x: Shape, *, eps: float) -> Step:
    require(1e-45 < eps < 1e38, "its eps must be above 0")

    def compute(a: Array) -> Any:
        centred = a - a.mean(axis=2, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(axis=2, keepdims=True) + eps)

    return x, compute


def _log_softmax(a: Array) -> Any:
    shifted = a - a.max(axis=2, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=2, keepdims=True))


def _softmax(a: Array) -> Any:
    weights = np.exp(a - a.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True)


# A network may have these, those of arrays.py, and its `input` and `tensor` nodes.
NETWORK: dict[str, Callable[..., Step]] = {
    "constant": _constant,
    "dense": _dense,
    "conv": _conv,
    "scale": _scale,
    "activation": lambda x, *, activation="none": (x, _ACTIVATIONS[activation]),
    "add": lambda a, b: _same(np.add, a, b),
    "sub": lambda a, b: _same(np.subtract, a, b),
    "mul": lambda a, b: _same(np.multiply, a, b),
    "div": lambda a, b: _same(np.divide, a, b),
    "min": lambda a, b: _same(np.minimum, a, b),
    "max": lambda a, b: _same(np.maximum, a, b),
    "gate": lambda x, a, b: _same(lambda x, a, b: np.where(a <= b, np.float32(0), x), x, a, b),
    "elu": lambda x: (x, lambda a: np.maximum(a, np.expm1(np.minimum(a, 0)))),
    "exp": lambda x: (x, np.exp),
    "log": lambda x: (x, np.log),
    "sqrt": lambda x: (x, np.sqrt),
    "detach": lambda x: (x, lambda a: a),
    "softmax": lambda x: (x, _softmax),
    "log_softmax": lambda x: (x, _log_softmax),
    "standardize": _standardize,
    "row_sum": lambda x: (x._replace(cols=1), lambda a: a.sum(axis=2, keepdims=True)),
    "broadcast": _broadcast,
    "reshape": _reshape,
    "columns": _columns,
    "concat": _concat,
    "pad": _pad,
}


class PolicyPrimitives:
    """Each method is a primitive around the network. Its function takes the Feed first."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces

    def _encoded(self, leaf: int, encoding: str) -> Shape:
        require(self._spaces.observation.leaves[leaf].encoding == encoding)
        return Shape(True, 1, self._spaces.observation.leaves[leaf].width)

    def _elements(self, scores: Shape) -> list[slice]:
        require(scores.cols and scores == (True, 1, self._spaces.choices))
        return self._spaces.elements

    def numbers(self, *, leaf: int = 0) -> Step:
        return self._encoded(leaf, "numbers"), lambda f: f.leaves[leaf][:, None].astype(np.float32)

    def pixels(self, *, leaf: int = 0) -> Step:
        shape = self._encoded(leaf, "pixels")
        return shape, lambda f: np.divide(f.leaves[leaf][:, None], 255, dtype=np.float32)

    def one_hot(self, *, leaf: int = 0) -> Step:
        shape, space = self._encoded(leaf, "one_hot"), self._spaces.observation.leaves[leaf]
        return shape, lambda f: space.encode(f.leaves[leaf])[:, None]

    def entities(self, *, leaf: int = 0) -> Step:
        shape = self._encoded(leaf, "entities")
        part = self._spaces.parts[self._spaces.observation.leaves[leaf]]
        return shape, lambda f: part.entities(f.leaves[leaf:]).reshape(-1, 1, shape.cols)

    def state(self) -> Step:
        require(self._spaces.state_size)
        return Shape(True, 1, self._spaces.state_size), lambda f: f.state[:, None]

    def normalize(self, x: Shape, *vectors: Shape) -> Step:
        require(len(vectors) in (2, 4) and set(vectors) == {(False, 1, x.cols)})
        require(all(columns.stop <= x.cols for _, columns in self._spaces.sets))

        def compute(feed: Feed, raw: Array, *statistics: Array) -> Any:
            y = _normalize(feed, raw, *statistics)
            for first, columns in self._spaces.sets:  # padding stays zero
                cols = first.width // first.slots
                present = raw[..., columns][..., cols - 1 :: cols].repeat(cols, axis=2)
                y[..., columns] = np.where(present, y[..., columns], 0)
            return y

        return x, compute if self._spaces.sets else _normalize

    def expectation(self, x: Shape, *, values: Any) -> Step:
        atoms = _numbers(values).astype(float)
        require(len(atoms) and x.cols % len(atoms) == 0)
        shape = x._replace(cols=x.cols // len(atoms))
        largest = np.abs(atoms).max()

        def compute(feed: Feed, logits: Array) -> Any:
            feed.scale = feed.scale and 1 + largest
            return (_softmax(logits.reshape(-1, shape.cols, len(atoms))) @ atoms)[:, None]

        return shape, compute

    def mask(self, x: Shape) -> Step:
        self._elements(x)
        return x, lambda f, a: a if f.allowed is None else np.where(f.allowed[:, None], a, -np.inf)

    def mask_padding(self, x: Shape, entities: Shape) -> Step:
        self._elements(x)
        chosen = self._spaces.chosen
        require(chosen and entities == (True, 1, chosen.width))
        slots = chosen.slots if chosen else 1

        def compute(feed: Feed, scores: Array, features: Array) -> Any:
            present = features.reshape(-1, 1, slots, entities.cols // slots)[..., -1] != 0
            allowed = (present | ~present.any(axis=2, keepdims=True)).repeat(x.cols // slots, 2)
            stuck = feed.allowed is not None and not (allowed[:, 0] & feed.allowed).any(1).all()
            require(not stuck, "an action mask allows only padding; allow an entity")
            return np.where(allowed, scores, -np.inf)

        return x, compute

    def best(self, x: Shape) -> Step:
        elements = self._elements(x)

        def compute(feed: Feed, scores: Array) -> Any:
            for element in elements if feed.scale else ():
                own = scores[:, 0, element]
                least = np.maximum.reduce(own, 1, keepdims=True) - _MARGIN * feed.scale
                if np.count_nonzero(own >= least) > len(own):
                    raise CloseChoiceError
            if len(elements) == 1:
                return scores.argmax(2)[..., None]
            return np.stack([scores[..., element].argmax(2) for element in elements], axis=2)

        return x._replace(cols=len(elements)), compute

    def draw(self, x: Shape) -> Step:
        shape, best = self.best(x)  # with Gumbel noise, the largest logit is a draw

        def compute(feed: Feed, logits: Array) -> Any:
            if best not in feed.noise:
                feed.noise[best] = feed.random.gumbel(size=logits.shape)
            return best(feed, logits + feed.noise[best])

        return shape, compute

    def probabilities(self, x: Shape) -> Step:
        elements = self._elements(x)
        return x, lambda _, a: np.concatenate([_softmax(a[..., e]) for e in elements], axis=2)

    def values(self, x: Shape, *, unit: float = 0, offset: float = 0) -> Step:
        unit, offset = _numbers([unit, offset], float).tolist()
        self._elements(x)
        return x, lambda _, a: (a * unit + offset).astype(np.float32)

    def clip(self, x: Shape, *, low: float = 0, high: float = 0) -> Step:
        low, high = _numbers([low, high])
        return x, lambda _, a: np.minimum(np.maximum(a, low), high)

    def gaussian(self, mean: Shape, log_std: Shape) -> Step:
        require(mean.batch and log_std.cols == mean.cols)
        return mean, lambda f, a, b: a + np.exp(b) * f.random.standard_normal(a.shape)

    def decode(self, x: Shape, *, leaf: int = 0, center: Any = (), radius: Any = ()) -> Step:
        space = self._spaces.action.leaves[leaf]
        center, radius = (np.broadcast_to(_numbers(v, float), x.cols) for v in (center, radius))
        require(x == (True, 1, space.size))
        high, whole = space.high, space.dtype.kind != "f"
        if space.dtype.kind in "iu":  # float64 rounds the end of a 64-bit range up, past it
            high = np.minimum(high, np.nextafter(np.iinfo(space.dtype).max + 1.0, 0) // 1)
        center, radius, low, high = (v[None, None] for v in (center, radius, space.low, high))

        def convert(a: Array) -> Any:
            y = np.minimum(np.maximum(center + a.astype(float) * radius, low), high)
            return (np.rint(y) if whole else y).astype(space.dtype).reshape(len(a), *space.shape)

        if len(space.options) != 1:
            return x, lambda _, a: convert(a)
        # An index from `best` is quicker to look up.
        table = convert(np.arange(space.options[0]).reshape(-1, 1, 1))
        return (
            x,
            lambda _, a: (
                table.take(a.ravel(), 0, mode="clip") if a.dtype.kind == "i" else convert(a)
            ),
        )


def _normalize(_: Feed, x: Array, mean: Array, scale: Array, *zoom: Array) -> Any:
    z = (x - mean) * scale
    if not zoom:
        return np.minimum(np.maximum(z, _MINUS_LIMIT), _LIMIT)
    size = np.abs(z)
    if not every(size <= _THREE):
        size = np.minimum(size, np.finfo(np.float32).max)
        for knee in 3, 5:
            size = np.minimum(size, knee) + np.log1p(np.maximum(size - knee, _ZERO))
        z = np.copysign(size, z)
    if np.count_nonzero(zoom[1]):
        near = np.minimum(np.maximum((x - zoom[0]) * zoom[1], _MINUS_FAR), _FAR)
        z += (near + near) / np.sqrt(near * near + _FOUR)
    return z
