"""Builds the graph of docs/formats.md, with the layers and the tensor names of package nn."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import numpy as np

from .._policy.file import Array
from .layers import Cell, Conv, Dense


class Value(NamedTuple):
    """A node, and the width of its result."""

    node: int
    cols: int


class Graph:
    """The nodes and tensors so far."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.tensors: dict[str, Array] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, op: str, width: int, /, *operands: Value, **args: Any) -> Value:
        """Add a node whose result has that width."""
        node = {"op": op, "in": [x.node for x in operands], "args": args}
        self.nodes.append({key: value for key, value in node.items() if value})
        return Value(len(self.nodes) - 1, width)

    def tensor(self, name: str, values: Array) -> Value:
        """Store a matrix, with a column for each element of the last axis."""
        matrix = self.tensors[f"network.{name}"] = values.reshape(-1, values.shape[-1])
        rows, cols = matrix.shape
        return self.add("tensor", cols, name=name, rows=rows, cols=cols)

    def constant(self, values: Array | float) -> Value:
        """Add a fixed row."""
        row = np.ravel(values).astype(float).tolist()
        return self.add("constant", len(row), values=row, cols=len(row))

    def repeat(self, row: Value, cols: int) -> Value:
        """Turn a fixed row or number into a batch."""
        return self.add("broadcast", cols, row, batch=True, rows=1, cols=cols)

    def apply(self, op: str, *operands: Value | float) -> Value:
        """Apply an elementwise primitive to batches and numbers."""
        cols = next(x.cols for x in operands if isinstance(x, Value))
        like = [
            x if isinstance(x, Value) else self.repeat(self.constant(x), cols) for x in operands
        ]
        return self.add(op, cols, *like)

    def columns(self, x: Value, start: int, end: int) -> Value:
        if (start, end) == (0, x.cols):
            return x
        return self.add("columns", end - start, x, **{"from": start, "to": end})

    def concat(self, *parts: Value) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.add("concat", sum(x.cols for x in parts), *parts)

    def tanh(self, x: Value) -> Value:
        return self.add("activation", x.cols, x, activation="tanh")

    def sigmoid(self, x: Value) -> Value:
        negated = self.apply("mul", self.apply("max", x, -80), -1)  # or e⁻ˣ would overflow
        return self.apply("div", 1, self.apply("add", self.apply("exp", negated), 1))

    def dense(self, x: Value, layer: Dense) -> Value:
        operands = x, *self._weights("dense", layer)
        if layer.activation in ("none", "relu", "tanh"):
            return self.add("dense", len(layer.bias), *operands, activation=layer.activation)
        x = self.add("dense", len(layer.bias), *operands)
        if layer.activation == "silu":
            return self.apply("mul", x, self.sigmoid(x))
        below = self.apply("min", x, 0)
        if layer.activation == "elu":
            below = self.apply("sub", self.apply("exp", below), 1)
        return self.apply("add", self.apply("max", x, 0), self.apply("mul", below, layer.alpha))

    def conv(self, x: Value, image: dict[str, int], layer: Conv) -> Value:
        _, height, width, _, filters = layer.weight.shape
        down = (image["height"] - height) // layer.stride + 1
        across = (image["width"] - width) // layer.stride + 1
        window = {"height": height, "width": width, "stride": layer.stride, "activation": "relu"}
        weights = self._weights("conv", layer)
        return self.add("conv", down * across * filters, x, *weights, image=image, **window)

    def lstm(self, x: Value, h: Value, c: Value, cell: Cell) -> tuple[Value, Value]:
        """Return the next h and c."""
        name, size = self._name("lstm"), h.cols
        halves = {"ih": cell.from_input, "hh": cell.from_hidden}
        weights = [self.tensor(f"{name}.weight_{k}", half.weight) for k, half in halves.items()]
        biases = [self.tensor(f"{name}.bias_{k}", half.bias) for k, half in halves.items()]
        sums = [self.add("dense", 4 * size, *o) for o in zip((x, h), weights, biases, strict=True)]
        gates = self.apply("add", *sums)
        i, f, g, o = (self.columns(gates, k * size, (k + 1) * size) for k in range(4))
        kept = self.apply("mul", self.sigmoid(f), c)
        c = self.apply("add", kept, self.apply("mul", self.sigmoid(i), self.tanh(g)))
        return self.apply("mul", self.sigmoid(o), self.tanh(c)), c

    def _name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}.{self._counts[kind] - 1}"

    def _weights(self, kind: str, layer: Dense | Conv) -> tuple[Value, Value]:
        name = self._name(kind)
        return self.tensor(f"{name}.weight", layer.weight), self.tensor(f"{name}.bias", layer.bias)
