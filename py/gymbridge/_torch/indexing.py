"""The rules of operations that only move elements, or look them up."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .algebra import HUGE, Algebra
from .elementwise import argmax
from .errors import Unsupported
from .loops import loop
from .memory import POSITION, Array, addresses, constants, elements, number
from .table import RULES, rule


def move(operation: Any, data: int, _: Algebra, *args: Any, **kwargs: Any) -> Any:
    """Have PyTorch move addresses as it would numbers. The first `data` arguments hold those."""

    def real(x: Any) -> Any:  # a float64 holds any address exactly
        return [*map(real, x)] if isinstance(x, list) else torch.tensor(x.astype(np.float64))

    result = operation(*map(real, args[:data]), *args[data:], **kwargs)
    if isinstance(result, torch.Tensor):
        return result.long().numpy()
    return [x.long().numpy() for x in result]


for _data, _names in {
    1: "permute transpose t squeeze unsqueeze expand repeat flip roll slice select diagonal unfold "
    "split split_with_sizes unbind cat stack pixel_shuffle pixel_unshuffle "
    "upsample_nearest1d upsample_nearest2d",
    2: "slice_scatter select_scatter diagonal_scatter",
}.items():
    for _name in _names.split():
        RULES[_name] = functools.partial(move, getattr(torch.ops.aten, _name), _data)

RULES.update(
    dict.fromkeys(("clone", "alias", "_to_copy", "lift_fresh_copy"), lambda t, x, **_: x),
    **{"view.default": lambda t, x, size: x.reshape(size)},
    _unsafe_view=lambda t, x, size: x.reshape(size),
    copy=lambda t, x, source, non_blocking=False: np.broadcast_to(source, x.shape),
    fill=lambda t, x, value: np.broadcast_to(addresses(value), x.shape),
    full_like=lambda t, x, value, **_: np.full(x.shape, addresses(value)),
)


@rule("upsample_bilinear2d")
def _interpolate(t: Algebra, x: Array, *settings: Any) -> Array:
    """Each axis is multiplied by a matrix, which is what PyTorch makes of the identity."""
    sides = x.shape[2:]
    for axis in 2, 3:
        basis = torch.eye(x.shape[axis]).unsqueeze(1).unsqueeze(5 - axis)
        basis = basis.expand(-1, 1, *sides)
        matrix = torch.ops.aten.upsample_bilinear2d(basis, *settings)[:, 0].select(4 - axis, 0)
        x = np.moveaxis(t.dense(np.moveaxis(x, axis, -1), addresses(matrix)), -1, axis)
    return x


@rule("constant_pad_nd")
def _pad(t: Algebra, x: Array, pad: list[int], value: float = 0) -> Any:
    return move(torch.ops.aten.constant_pad_nd, 1, t, x, pad, float(addresses(value)))


def _known(index: Array) -> Array | None:
    """Return the integers of an index that does not depend on the input."""
    return constants(index).astype(np.int64) if (index <= POSITION).all() else None


def one_hot(t: Algebra, index: Array, count: int) -> Array:
    """An index that is out of range gives zeros."""

    def compute(index: Array) -> Array:
        column = t.node(index, 1)
        ones = t.node(np.full(index.shape, addresses(1)), 1, column.batch)
        node = t.add("scatter", index.size, count, ones, column, cols=count)
        return elements(node, *index.shape, count)

    return t.as_mask(loop(compute, index))


def _look_up(t: Algebra, table: Array, index: Array) -> Array:
    """Return table[..., index] along the last axis. Both have the same other axes, or broadcast."""
    shape, count = np.broadcast_shapes(table.shape[:-1], index.shape), table.shape[-1]
    table, index = np.broadcast_to(table, (*shape, count)), np.broadcast_to(index, shape)
    # This is a product of matrices: one-hot rows for the indices, and a column for each feature.
    axes = range(len(shape))
    rows = [axis for axis in axes if (table == table.take([0], axis)).all()]
    cols = [axis for axis in axes if axis not in rows and (index == index.take([0], axis)).all()]
    groups = [axis for axis in axes if axis not in rows + cols]
    outer = [shape[axis] for axis in groups]
    index = index.transpose(*cols, *groups, *rows)[(0,) * len(cols)].reshape(*outer, -1)
    table = table.transpose(*rows, *groups, -1, *cols)[(0,) * len(rows)].reshape(*outer, count, -1)
    order = groups + rows + cols
    found = t.matmul(one_hot(t, index, count), table)
    return found.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


@rule("index", "_unsafe_index")
def _index(t: Algebra, x: Array, indices: Sequence[Array | None]) -> Array:
    """The indices that depend on the input become one index into a last axis."""
    known: list[Any] = [slice(None) if i is None else _known(i) for i in indices]
    axes = [axis for axis, index in enumerate(known) if index is None]
    if not axes:
        return np.asarray(x[tuple(known)])
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    shape = np.broadcast_shapes(*(index.shape for index in given.values()))
    sizes = [x.shape[axis] for axis in axes]
    choices = dict(zip(axes, np.unravel_index(np.arange(math.prod(sizes)), sizes), strict=True))
    combined = addresses(0)
    for axis in given:
        if axis in axes:
            negative = t.compare(operator.lt, given[axis], 0)
            wrapped = t.plus(given[axis], t.times(negative, x.shape[axis]))
            combined = t.plus(t.times(combined, x.shape[axis]), wrapped)
            known[axis] = np.broadcast_to(choices[axis], (*shape, math.prod(sizes)))
        else:
            known[axis] = known[axis][..., None]
    # Indexed axes stay in their place if they are neighbours, and otherwise come first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    table = np.moveaxis(x[tuple(known)], first + len(shape), -1)
    after = table.ndim - 1 - first - len(shape)
    return _look_up(t, table, combined.reshape(combined.shape + (1,) * after))


@rule("index_select")
def _index_select(t: Algebra, x: Array, dim: int, index: Array) -> Array:
    return _index(t, x, [*[None] * (dim % x.ndim), index])


@rule("gather")
def _gather(t: Algebra, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    dim %= x.ndim
    x = x[tuple(slice(None if axis == dim else n) for axis, n in enumerate(index.shape))]
    if (known := _known(index)) is not None:
        return np.take_along_axis(x, known, dim)
    return _look_up(t, np.expand_dims(np.moveaxis(x, dim, -1), dim), index)


@rule("topk")
def _top(
    t: Algebra, x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    """Take the best k times over."""
    scores, found = np.moveaxis(x if largest else t.times(x, -1), dim, -1), []
    scores = t.apply("max", scores, -HUGE)  # What has been taken ranks below what is masked.
    for _ in range(k):
        found.append(argmax(t, scores, [-1]))
        scores = t.where(one_hot(t, found[-1], x.shape[dim]), -math.inf, scores)
    indices = np.stack(found, dim)
    return _gather(t, x, dim, indices), indices


@rule("embedding")
def _embedding(
    t: Algebra,
    weight: Array,
    indices: Array,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    if scale_grad_by_freq:
        raise Unsupported("is not supported with scale_grad_by_freq")
    weight = t.place(weight)
    if padding_idx >= 0:  # that row is not trained
        weight = weight.copy()
        weight[padding_idx] = t.apply("detach", weight[padding_idx])
    known = _known(indices)
    return t.dense(one_hot(t, indices, len(weight)), weight) if known is None else weight[known]


@rule("index_put")
def _index_put(
    t: Algebra, x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    known: list[Any] = [slice(None) if i is None else _known(i) for i in indices]
    if accumulate or any(index is None for index in known):
        raise Unsupported("is supported only with constant indices, or with a mask and a number")
    x = x.copy()
    x[tuple(known)] = values
    return x


def _scattered(t: Algebra, x: Array, dim: int, index: Array, source: Any) -> Array:
    """Return the sum of what goes to each element of x."""
    if np.delete(index.shape, dim).tolist() != np.delete(x.shape, dim).tolist():
        raise Unsupported("is supported only if the index has the tensor's other sizes")
    source = addresses(source)
    source = source[tuple(map(slice, index.shape))] if source.ndim else source
    weights = np.moveaxis(np.broadcast_to(source, index.shape), dim, -1)[..., None]
    spread = t.times(weights, one_hot(t, np.moveaxis(index, dim, -1), x.shape[dim]))
    return np.moveaxis(t.reduce("sum", spread, [x.ndim - 1])[..., 0, :], -1, dim)


@rule("scatter_add")
def _scatter_add(t: Algebra, x: Array, dim: int, index: Array, src: Array) -> Array:
    return t.plus(x, _scattered(t, x, dim, index, src))


@rule("scatter.value", "scatter.src")
def _scatter(t: Algebra, x: Array, dim: int, index: Array, source: Any) -> Array:
    hit = t.compare(operator.gt, _scattered(t, x, dim, index, 1), 0)
    if number(source) is None and index.shape[dim] > 1:
        raise Unsupported("is supported only with a number, or with one index along its axis")
    value = number(source)
    return t.where(hit, _scattered(t, x, dim, index, source) if value is None else value, x)
