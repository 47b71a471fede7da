"""Tensors as arrays of addresses, and the copies that put their elements in order.

An address names one element of one node. A tensor is an integer array of addresses in PyTorch's
shape, so to transpose, slice, repeat or join tensors is to do that to their addresses, and adds
nothing to the graph. Only when a primitive needs its operand in some order does `Memory.node`
look at the pattern of the addresses, and add the cheapest nodes that give it: often none.

A parameter has no layout until its first use, and is then stored in the order which that needs.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import numpy.typing as npt

from .graph import Graph, Node

Array = npt.NDArray[Any]

# From the top, an address holds the node, a bit for each of the two samples that are traced,
# and the position in the node. Node 0 stands for constants, whose position is their float32 bits.
SAMPLES = 2
FIRST, SECOND, NODE = 1 << 32, 1 << 33, 34
POSITION, SAMPLE = FIRST - 1, FIRST | SECOND
# A file holds only finite numbers. This one stands for infinity, and all others stay well below.
INFINITY = 1e30
_MAX_INLINE, _MAX_PIECES, _MAX_SELECTION = 4096, 32, 1 << 20


def finite(values: Any) -> Array:
    """Return float32 values, with INFINITY in place of the real one."""
    values = np.asarray(values, np.float64)
    limit = np.where(np.isinf(values), INFINITY, INFINITY / 100)
    return np.asarray(np.clip(values, -limit, limit), np.float32)


def addresses(x: Any) -> Array:
    """Return the addresses of a number or of a real tensor. Addresses stay as they are."""
    if isinstance(x, np.ndarray | np.int64):
        return np.asarray(x)
    values = finite(x.detach().cpu().double().numpy() if hasattr(x, "detach") else x)
    return np.asarray(values + np.float32(0)).view(np.uint32).astype(np.int64)  # -0 becomes 0


def constants(a: Array) -> Array:
    """Return the values that addresses of constants stand for."""
    return np.asarray(a).astype(np.uint32).view(np.float32)


def number(x: Any) -> float | None:
    """Return the value of a tensor whose elements are all the same constant."""
    a = addresses(x)
    same = a.size and a.flat[0] <= POSITION and (a == a.flat[0]).all()
    return float(constants(a.flat[0])) if same else None


def elements(node: Node, *shape: int) -> Array:
    """Return the addresses of a node's elements, in their order."""
    node = node.operands[0] if node.op == "reshape" else node
    return ((node.id << NODE) + np.arange(node.size)).reshape(shape)


@dataclasses.dataclass
class State:
    """A parameter or a buffer of the module, and where each element is stored: 0 if not yet."""

    id: int
    name: str
    trained: bool
    places: Array
    pieces: int = 0


@dataclasses.dataclass
class Piece:
    """A stored tensor. It holds those positions of a state, or else those constant values."""

    state: State | None
    content: Array


class Memory(Graph):
    """A graph whose nodes have addresses."""

    def __init__(self) -> None:
        super().__init__()
        self.add("constants", 0, 0)
        self.pieces: dict[Node, Piece] = {}
        self._states: dict[Node, State] = {}
        self._large_constants: dict[bytes, Node] = {}

    def state(self, name: str, shape: tuple[int, ...], trained: bool) -> Array:
        """Return the addresses of a parameter or a buffer."""
        node = self.add("state", math.prod(shape[:-1]), math.prod(shape[-1:]), name=name)
        self._states.setdefault(node, State(node.id, name, trained, np.zeros(node.size, np.int64)))
        return elements(node, *shape)

    def sources(self, a: Array) -> list[Node]:
        """Return the nodes that a tensor's elements lie in."""
        return [self.nodes[i] for i in np.flatnonzero(np.bincount((a >> NODE).ravel()))]

    def is_batch(self, *tensors: Array) -> bool:
        return any(node.batch for a in tensors for node in self.sources(a))

    def is_learned(self, a: Array) -> bool:
        return any(node.learned for node in self.sources(a))

    def node(self, a: Array, cols: int = 0, batch: bool = False) -> Node:
        """Return a node with the elements of one sample of a tensor, in rows of `cols` if given."""
        a = np.atleast_1d(a)
        node = self._gather(self.place(a, cols))
        cols = cols or node.cols
        return self.reshape(self.to_batch(node) if batch else node, cols)

    def place(self, a: Array, cols: int = 0) -> Array:
        """Replace the addresses of states with those of stored tensors, and store what is new."""
        for source in self.sources(a):
            if state := self._states.get(source):
                own = a >> NODE == source.id
                positions = a[own] & POSITION
                new = _distinct(positions[state.places[positions] == 0], source.size)
                if new.size:
                    name = f"{state.name}.{state.pieces}" if state.pieces else state.name
                    stored = self._store(name, Piece(state, new), cols or source.cols)
                    state.places[new], state.pieces = elements(stored, -1), state.pieces + 1
                a = a.copy()
                a[own] = state.places[positions]
        return a

    def _store(self, name: str, piece: Piece, cols: int) -> Node:
        size = piece.content.size
        rows, cols = (1, size) if size % cols else (size // cols, cols)
        node = self.add("tensor", rows, cols, name=name, rows=rows, cols=cols)
        self.pieces[node] = piece
        return node if piece.state and piece.state.trained else self.add("detach", rows, cols, node)

    def _gather(self, a: Array) -> Node:
        flat = a.ravel()
        if (flat >> NODE != flat[0] >> NODE).any():
            return self._join(a, _cuts_between_nodes(a))
        if flat[0] <= POSITION:
            return self._constant(constants(flat), a.shape[-1])
        axes = _strides(flat)
        return self._join(a, _cuts_between_strides(a)) if axes is None else self._view(flat, axes)

    def _constant(self, values: Array, cols: int) -> Node:
        rows = values.size // cols
        if values.size > 1 and (values == values[0]).all():
            return self.broadcast(self._constant(values[:1], 1), rows, cols, False)
        if values.size <= _MAX_INLINE:
            shortest = [float(str(value)) for value in values]
            return self.add("constant", rows, cols, values=shortest, cols=cols)
        if (key := values.tobytes()) not in self._large_constants:
            name = f"_constant.{len(self._large_constants)}"
            self._large_constants[key] = self._store(name, Piece(None, values), cols)
        return self._large_constants[key]

    def _view(self, flat: Array, axes: list[tuple[int, int]]) -> Node:
        """Return evenly spaced elements of one node. Each axis is a length and a stride."""
        shape, strides = [n for n, _ in axes], [stride for _, stride in axes]
        if 0 in strides:
            axis = strides.index(0)
            times, width = shape[axis], math.prod(shape[axis + 1 :])
            x = self.node(flat.reshape(shape).take([0], axis), width)
            if width == 1 and (x.batch or x.rows > 1):
                return self.broadcast(x, x.rows, times, x.batch)
            if x.rows == 1 and not x.batch:
                return self.broadcast(x, times, width, False)
            return self.add("repeat", x.rows * times, width, x, rows=times)
        x, start = self.nodes[flat[0] >> NODE], int(flat[0] & POSITION)
        *outer, (width, _) = axes if strides[-1:] == [1] else [*axes, (1, 1)]
        rows, cols = outer[0] if outer else (1, x.size)
        if len(outer) <= 1 and rows * cols == x.size and start + width <= cols:
            whole = width == x.size
            return x if whole else self.columns(self.reshape(x, cols), start, start + width)
        args = {"size": x.size, "from": start, "shape": shape, "strides": strides}
        return self.add("strided", flat.size // shape[-1], shape[-1], x, **args)

    def _join(self, a: Array, cuts: tuple[int, list[int]]) -> Node:
        """Return a tensor as its parts between some cuts of an axis, side by side."""
        (axis, ends), batch, sources = cuts, self.is_batch(a), self.sources(a)
        if len(ends) > _MAX_PIECES + len(sources):
            sources = [x for x in sources if x.id]
            if a.size * sum(x.size for x in sources) <= _MAX_SELECTION:
                return self._select(a.ravel(), sources, batch)
        parts = np.split(a, ends, axis)
        return self.concat([self.node(x, math.prod(x.shape[axis:]), batch) for x in parts])

    def _select(self, flat: Array, sources: list[Node], batch: bool) -> Node:
        """Gather elements that follow no pattern, by a product with a matrix of 0s and 1s."""
        rows = [elements(x, -1) for x in sources]
        x = self.concat([self.node(row, row.size, batch) for row in rows])
        matrix = np.where(np.concatenate(rows)[:, None] == flat, addresses(1), 0)
        bias = np.where(flat <= POSITION, flat, 0)
        return self.add(
            "dense", 1, flat.size, x, *(self.node(w, flat.size) for w in (matrix, bias))
        )


def _distinct(positions: Array, size: int) -> Array:
    """Return each position once, in the order in which they first appear."""
    order, first = np.arange(len(positions)), np.full(size, len(positions))
    np.minimum.at(first, positions, order)
    distinct: Array = positions[first[positions] == order]
    return distinct


def _strides(flat: Array) -> list[tuple[int, int]] | None:
    """Return the lengths and strides of the fewest axes that give these addresses, if any do."""
    axes: list[tuple[int, int]] = []
    while len(flat) > 1:
        steps = np.diff(flat)
        length = 1 + int(np.argmax(np.append(steps != steps[0], True)))
        if len(flat) % length or (np.diff(flat.reshape(-1, length)) != steps[0]).any():
            return None
        axes.insert(0, (length, int(steps[0])))
        flat = flat[::length]
    return axes


def _changes(a: Array, axis: int, order: int) -> Array:
    """Return the places along an axis at which a difference of that order is not zero."""
    others = tuple(i for i in range(a.ndim) if i != axis)
    return np.flatnonzero(np.diff(a, order, axis).any(others)) + order


def _cuts_between_nodes(a: Array) -> tuple[int, list[int]]:
    cuts = ((axis, _changes(a >> NODE, axis, 1).tolist()) for axis in range(a.ndim))
    return next(cut for cut in cuts if cut[1])


def _cuts_between_strides(a: Array) -> tuple[int, list[int]]:
    cuts = []
    for axis in range(a.ndim):
        ends = [0]
        for end in _changes(a, axis, 2).tolist():
            if end - ends[-1] >= 2:  # a part's first two elements set its stride
                ends.append(end)
        if ends[1:]:
            cuts.append((axis, ends[1:]))
    longest = int(np.argmax(a.shape))
    return min(cuts, key=lambda cut: len(cut[1]), default=(longest, [a.shape[longest] // 2]))
