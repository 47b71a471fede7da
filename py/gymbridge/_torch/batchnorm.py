"""Batch norm, the one layer that differs in training."""

from __future__ import annotations

import dataclasses

import numpy as np

from .algebra import Algebra
from .elementwise import power
from .errors import MIXES_SAMPLES, Unsupported
from .graph import Node
from .layers import affine, per_channel
from .loops import loop
from .memory import POSITION, SAMPLES, Array, elements
from .table import rule


class Training(Algebra):
    """An algebra that knows which running statistics follow the batches that it sees."""

    def __init__(self) -> None:
        super().__init__()
        # By the first address of a running mean. This is empty when acting.
        self.running: dict[int, Running] = {}

    def assignments(self) -> list[Node]:
        """Return the nodes that store the running statistics."""
        nodes = []
        for running in self.running.values():
            for old, new in zip(running.stored, running.updated, strict=True):
                old = self.place(old)
                (view,) = self.sources(old)
                value = self.node(new[np.argsort(old & POSITION)], view.cols)
                nodes.append(self.add("assign", view.rows, view.cols, view, value))
        return nodes


@dataclasses.dataclass
class Running:
    """The running mean and variance of a layer, which may be called several times."""

    momentum: float | None
    stored: tuple[Array, ...] = ()
    updated: tuple[Array, ...] = ()


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(
    t: Training,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array,
    variance: Array,
    momentum: float,
    eps: float,
) -> tuple[Array]:
    running = t.running.get(int(mean[0]))
    if running is None or not t.is_batch(x):
        factor = affine(t, power(t, t.plus(variance, eps), -0.5), weight, None)
        shift = t.minus(0 if bias is None else bias, t.times(mean, factor))
        return (affine(t, x, per_channel(x, factor), per_channel(x, shift)),)
    if running.momentum is None:
        raise Unsupported("is not supported with momentum=None; give a number, such as 0.1")
    channels = len(mean)

    def compute(rows: Array) -> Array:
        if rows.size * SAMPLES != x.size:
            raise Unsupported("is not supported on a tensor that repeats or has just been padded")
        node = t.node(rows, channels)
        fixed = t.add("detach", node.rows, channels, node)
        count = elements(t.add("rows", 1, 1, batch=True, rows=node.rows))
        own_mean = t.over(elements(t.add("column_sum", 1, channels, fixed), -1), count)
        squares = t.add("centred_sums", 1, channels, fixed, t.node(own_mean, channels))
        inverse = power(t, t.plus(t.over(elements(squares, -1), count), eps), -0.5)
        unbiased = t.over(elements(squares, -1), t.apply("max", t.minus(count, 1), 1))
        running.stored = mean, variance
        running.updated = tuple(
            t.plus(old, t.times(t.minus(new, old), running.momentum))
            for old, new in zip(
                running.updated or running.stored, (own_mean, unbiased), strict=True
            )
        )
        shift = np.zeros_like(mean) if bias is None else bias
        vectors = affine(t, inverse, weight, None), shift, own_mean, inverse
        operands = node, *(t.node(vector, channels) for vector in vectors)
        return elements(t.add("standardize_columns", node.rows, channels, *operands), *rows.shape)

    return (np.moveaxis(loop(compute, np.moveaxis(x, 1, -1), core=1), -1, 1),)


@rule("_native_batch_norm_legit.no_stats")
def _without_statistics(
    t: Training,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Array]:
    """Instance norm comes to this, with the samples among the channels."""
    if len(x) > 1:
        raise Unsupported(f"{MIXES_SAMPLES}; let it keep running statistics")
    y = t.normalize("standardize", x, range(2, x.ndim), eps=eps)
    return (affine(t, y, per_channel(x, weight), per_channel(x, bias)),)
