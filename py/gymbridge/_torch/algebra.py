"""Arithmetic on tensors of addresses. Each method adds nodes, and returns their addresses."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import WIDE_ROW, Node
from .loops import line, loop, memory_order, stride
from .memory import (
    INFINITY,
    NODE,
    POSITION,
    SAMPLE,
    Array,
    Memory,
    addresses,
    constants,
    elements,
    number,
)

# Whatever is beyond this is taken for infinite.
HUGE = INFINITY / 10


class Algebra(Memory):
    """An operand may be addresses, a real tensor or a number. A mask holds only 0 and 1."""

    def __init__(self) -> None:
        super().__init__()
        self.flags: Array = np.zeros(0, np.int64)  # the addresses of inputs that are masks
        self.unbounded: set[Node] = set()  # the states that hold an infinity
        self._masks: set[int] = set()
        # By a node's id: the mask that it negates, or the one that makes it -inf rather than 0.
        self._negated: dict[int, Array] = {}
        self._hidden: dict[int, Array] = {}

    def apply(self, op: str, *operands: Any, **args: Any) -> Array:
        """Apply an elementwise primitive."""

        def compute(*tensors: Array) -> Array:
            batch, x, row = self.is_batch(*tensors), tensors[0], _repeated_part(tensors[-1])
            cols = row.size if row.size > 1 and not self.is_batch(row) and tensors[1:] else 0
            if op == "mul" and batch and cols >= WIDE_ROW:
                gain = self.node(row, cols)
                node = self.add("scale", x.size // cols, cols, self.node(x, cols), gain)
            else:
                cols = cols or next((self.node(x).cols for x in tensors if number(x) is None), 1)
                nodes = [self.node(x, cols, batch) for x in tensors]
                node = self.add(op, x.size // cols, cols, *nodes, **args)
            return elements(node, *x.shape)

        return loop(compute, *operands)

    def plus(self, a: Any, b: Any) -> Array:
        a, b = self._batch_first(a, b)
        return _expand(a, b) if number(b) == 0 else self.apply("add", a, b)

    def minus(self, a: Any, b: Any) -> Array:
        if number(a) == 1 and self.is_mask(b):
            return _expand(self.negate(b), a)
        return _expand(a, b) if number(b) == 0 else self.apply("sub", a, b)

    def times(self, a: Any, b: Any) -> Array:
        a, b = self._batch_first(a, b)
        for x, mask in (a, b), (b, a):
            if self.is_mask(mask):
                return self.keep(x, mask)
        return self.apply("mul", a, b)

    def over(self, a: Any, b: Any) -> Array:
        return _expand(a, b) if number(b) == 1 else self.apply("div", a, b)

    def relu(self, x: Any) -> Array:
        return self.apply("activation", x, activation="relu")

    def _batch_first(self, a: Any, b: Any) -> tuple[Array, Array]:
        a, b = addresses(a), addresses(b)
        swap = number(a) is not None or (self.is_batch(b) and not self.is_batch(a))
        return (b, a) if swap else (a, b)

    def is_mask(self, x: Any) -> bool:
        a = addresses(x) & ~SAMPLE
        rest = a[~np.isin(a >> NODE, list(self._masks)) & (a != 0) & (a != addresses(1))]
        return rest.size == 0 or bool(rest[0] in self.flags and np.isin(rest, self.flags).all())

    def as_mask(self, a: Array) -> Array:
        """Note that a result which was just computed is a mask."""
        self._masks.update(node.id for node in self.sources(a) if node.op not in _GIVEN)
        return a

    def negate(self, mask: Any) -> Array:
        mask = addresses(mask)
        if (mask <= POSITION).all():
            return np.where(mask == 0, addresses(1), 0)
        if (original := _recall(self._negated, mask)) is not None:
            return original
        result = self.as_mask(self.apply("sub", 1, mask))
        self._remember(self._negated, result, mask)
        return result

    def compare(self, test: Callable[[Any, Any], Any], a: Any, b: Any) -> Array:
        """Return the mask of a comparison from the module `operator`."""
        value = number(b)
        # A mask stays the same node, since padding is skipped only under one and the same mask.
        if value is not None and self.is_mask(a):
            return self.where(_expand(a, b), float(test(1, value)), float(test(0, value)))
        if test in _OPPOSITES:
            return self.negate(self.compare(_OPPOSITES[test], a, b))
        if test is operator.ne and value is not None and abs(value) > HUGE:
            return self.compare(operator.lt if value > 0 else operator.gt, a, value / 10)
        if test is operator.ne:
            return self.as_mask(self.plus(self.apply("gate", 1, a, b), self.apply("gate", 1, b, a)))
        return self.as_mask(self.apply("gate", 1, *((a, b) if test is operator.gt else (b, a))))

    def where(self, mask: Any, a: Any, b: Any) -> Array:
        if number(a) is not None and number(a) == number(b):
            return _expand(_expand(a, b), mask)
        other = _expand(b, mask) if number(b) == 0 else self.keep(b, self.negate(mask))
        return self.plus(self.keep(a, mask), other)

    def keep(self, x: Any, mask: Any) -> Array:
        """Return x where the mask is 1, and elsewhere 0."""
        x, mask = addresses(x), addresses(mask)
        if number(x) == 0 or number(mask) == 1:
            return _expand(x, mask)
        if number(x) == 1 or number(mask) == 0:
            return _expand(mask, x)

        def compute(x: Array, mask: Array) -> Array:
            column = _repeated_part(mask.T).T
            if len(np.unique(column)) < column.size or not self.is_batch(x):
                return self.apply("gate", x, mask, 0)
            # The rows that this leaves out are not even computed.
            cols, present = x.size // column.size, self.node(column, 1, True)
            masked = self.node(x, cols), present
            return elements(
                self.add("reduce", column.size, cols, *masked, rows=1, kind="sum"), *x.shape
            )

        if self.is_learned(x) and self.is_batch(mask) and not self.is_learned(mask):
            return loop(compute, x, mask)
        result = self.apply("gate", x, mask, 0)
        if (number(x) or 0) < -HUGE:
            self._remember(self._hidden, result, mask)
        return self.as_mask(result) if self.is_mask(x) else result

    def hidden_by(self, bias: Array) -> Array | None:
        """Return the mask at whose ones a tensor is -inf, if it is known to be 0 elsewhere."""
        return _recall(self._hidden, bias)

    def _remember(self, table: dict[int, Array], result: Array, operand: Array) -> None:
        (node,) = self.sources(result)
        table[node.id] = np.zeros(node.size, np.int64)
        table[node.id][result & POSITION] = operand & ~SAMPLE

    def may_be_infinite(self, a: Array) -> bool:
        """Report whether an infinite constant may have reached a tensor by masking and adding."""
        pending, seen = set(self.sources(a)), set()
        while pending:
            seen.add(node := pending.pop())
            state = node in self.pieces and self.pieces[node].state
            if node in self.unbounded or any(abs(v) > HUGE for v in node.args.get("values", ())):
                return True
            if state and any(x.args["name"] == state.name for x in self.unbounded):
                return True
            if node.op not in ("dense", "conv", "matmul", "exp", "softmax", "attention"):
                pending |= set(node.operands[: 1 if node.op == "gate" else None]) - seen
        return bool((np.abs(constants(a[a <= POSITION])) > HUGE).any())

    def normalize(self, op: str, x: Array, axes: Sequence[int], **args: Any) -> Array:
        """Apply a primitive that maps a row to a row, such as softmax, over some axes."""
        rows, order = _rows(x, axes)

        def compute(x: Array) -> Array:
            node = self.node(x, x.shape[-1])
            return elements(self.add(op, node.rows, node.cols, node, **args), *x.shape)

        result = loop(compute, rows, core=1)[..., np.argsort(order)]
        result = result.reshape(*result.shape[:-1], *(x.shape[axis] for axis in axes))
        return np.moveaxis(result, range(-len(axes), 0), axes)

    def reduce(self, kind: str, x: Array, axes: Sequence[int]) -> Array:
        """Take the sum, max or amax over some axes, which keep a length of 1."""

        def compute(x: Array) -> Array:
            outer, count = x.ndim - 1, x.shape[-1]
            if count == 1:
                return x[..., 0]
            while outer and stride(x, outer - 1) < stride(x, -1):
                outer -= 1
            cols = math.prod(x.shape[outer:-1])
            if kind != "sum" or cols > 1:
                runs = self.node(np.moveaxis(x, -1, outer), cols)
                node = self.add("reduce", runs.rows // count, cols, runs, rows=count, kind=kind)
            elif count >= WIDE_ROW:
                return self.dense(x, np.full((count, 1), addresses(1)))[..., 0]
            else:
                node = self.add("row_sum", x.size // count, 1, self.node(x, count))
            return elements(node, *x.shape[:-1])

        return np.expand_dims(loop(compute, _rows(x, axes)[0], core=1), tuple(axes))

    def mean(self, x: Array, axes: Sequence[int]) -> Array:
        return self.over(self.reduce("sum", x, axes), math.prod(x.shape[axis] for axis in axes))

    def dense(self, x: Array, weights: Array) -> Array:
        """Multiply by a fixed matrix, whose rows are put in the order in which x lies."""
        x, order = _rows(x, [-1])
        inner, cols = weights.shape

        def compute(x: Array) -> Array:
            operands = self.node(x, inner), self.node(weights[order], cols)
            return elements(
                self.add("dense", x.size // inner, cols, *operands), *x.shape[:-1], cols
            )

        return loop(compute, x, core=1)

    def matmul(self, a: Array, b: Array) -> Array:
        """Multiply the matrices on the last two axes. The other axes broadcast."""
        groups = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, groups + x.shape[-2:]) for x in (a, b))
        for turn in np.asarray, _transposed:
            x, weights = (a, b) if turn is np.asarray else (turn(b), turn(a))
            if self.is_batch(weights):
                continue
            if (weights == weights[(0,) * len(groups)]).all():
                return turn(self.dense(x, weights[(0,) * len(groups)]))
            if np.bitwise_or.reduce(x[(0,) * len(groups)], None) & SAMPLE == SAMPLE:
                # Each group has weights of its own for the whole batch, as in an ensemble.
                products = np.stack([self.dense(x[i], weights[i]) for i in np.ndindex(groups)])
                return turn(products.reshape(groups + products.shape[1:]))

        def compute(a: Array, b: Array) -> Array:
            batch, (rows, inner), cols = self.is_batch(a, b), a.shape[-2:], b.shape[-1]
            args: dict[str, Any] = {"rows": rows, "inner": inner, "cols": cols}
            if stride(b, -2) < stride(b, -1):
                b, args["transpose_b"] = _transposed(b), True
            elif stride(a, -2) < stride(a, -1):
                a, args["transpose_a"] = _transposed(a), True
            operands = (self.node(x, x.shape[-1], batch) for x in (a, b))
            node = self.add("matmul", a.size // inner, cols, *operands, **args)
            return elements(node, *a.shape[:-2], rows, cols)

        return loop(compute, a, b, core=2)


_GIVEN = "constants", "input", "state"
_OPPOSITES = {operator.eq: operator.ne, operator.le: operator.gt, operator.ge: operator.lt}


def _transposed(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def _expand(a: Any, other: Any) -> Array:
    a = addresses(a)
    return np.broadcast_to(a, np.broadcast_shapes(a.shape, addresses(other).shape))


def _repeated_part(a: Array) -> Array:
    """Drop the leading axes along which a tensor only repeats."""
    while a.ndim and (a == a[:1]).all():
        a = a[0, ...]
    return a


def _rows(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """Merge some axes into a last one that follows memory. Return the order that this took."""
    x = np.moveaxis(x, axes, range(-len(axes), 0))
    x = x.reshape(*x.shape[: x.ndim - len(axes)], -1)
    order = memory_order(line(x, -1))
    return x[..., order], order


def _recall(table: dict[int, Array], a: Array) -> Array | None:
    node = int(a.flat[0] >> NODE)
    if node not in table or (a >> NODE != node).any():
        return None
    found = table[node][a & POSITION]
    return np.asarray(np.where(found <= POSITION, found, found | a & SAMPLE))
