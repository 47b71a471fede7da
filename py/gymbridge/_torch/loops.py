"""Applies a primitive over the leading axes of tensors, in the order that needs fewest copies."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import MIXES_SAMPLES, Unsupported
from .memory import NODE, SAMPLE, Array, addresses


def loop(compute: Callable[..., Array], *operands: Any, core: int = 0) -> Array:
    """Return what `compute` makes of the last `core` axes, at each place on the other axes.

    Those other axes broadcast, and the batch may lie anywhere among them. `compute` gets them in
    the order of memory, and without repeats: so it sees one sample, and does no work twice.
    """
    tensors = [addresses(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape[: x.ndim - core] for x in tensors))
    tensors = [np.broadcast_to(x, shape + x.shape[x.ndim - core :]) for x in tensors]
    samples = np.zeros(shape, np.int64)
    for x in tensors:
        samples |= np.bitwise_or.reduce(x & SAMPLE, tuple(range(len(shape), x.ndim)))
    if (samples == SAMPLE).any():
        raise Unsupported(MIXES_SAMPLES)
    tensors = [np.asarray(x & ~SAMPLE) for x in tensors]

    places = []  # for each axis, where each of its slices went
    for axis in range(len(shape)):
        kept, place = _distinct_slices(tensors, axis)
        tensors = [x.take(kept, axis) for x in tensors]
        places.append(place)
    axes = list(range(len(shape)))
    # An operand that repeats along no axis sets the order.
    for lead in tensors:
        lines = [line(lead, axis) for axis in axes]
        if all(len(np.unique(x)) == len(x) for x in lines):
            for axis, order in enumerate(map(memory_order, lines)):
                tensors = [x.take(order, axis) for x in tensors]
                places[axis] = np.argsort(order)[places[axis]]
            axes.sort(key=lambda axis: -stride(lead, axis))
            break

    result = compute(*(x.transpose(*axes, *range(len(shape), x.ndim)) for x in tensors))
    result = np.moveaxis(result, range(len(shape)), axes)
    for axis, place in enumerate(places):
        result = result.take(place, axis)
    return np.asarray(result | samples.reshape(shape + (1,) * (result.ndim - len(shape))))


def _distinct_slices(tensors: list[Array], axis: int) -> tuple[Array, Array]:
    """Return the slices along an axis that differ in some tensor, and which of them each one is."""
    slices = np.hstack([np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1) for x in tensors])
    first: dict[bytes, int] = {}
    same = [first.setdefault(row.tobytes(), i) for i, row in enumerate(slices)]
    kept, place = np.unique(same, return_inverse=True)
    return kept, place


def line(a: Array, axis: int) -> Array:
    """Return an address for each place along an axis, from which its layout can be told."""
    found: Array = np.moveaxis(a & ~SAMPLE, axis, 0).reshape(a.shape[axis], -1).max(axis=1)
    return found


def memory_order(addresses: Array) -> Array:
    """Return the order that keeps each node's elements together, as they lie in it."""
    if len(np.unique(addresses)) < len(addresses):  # sorting would interleave the repeats
        return np.arange(len(addresses))
    _, first, node = np.unique(addresses >> NODE, return_index=True, return_inverse=True)
    return np.lexsort((addresses, first[node]))


def stride(a: Array, axis: int) -> float:
    """Return the usual distance between neighbours along an axis, or infinity if there are none."""
    steps = np.diff(np.unique(line(a, axis)))
    return float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else math.inf
