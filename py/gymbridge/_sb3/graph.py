"""Builds the graph of docs/formats.md, with the layers and the tensor names of package nn."""

from __future__ import annotations

import numpy as np

from .._policy.convert import Builder, Value
from .._policy.file import Array
from .layers import Cell, Dense


class Graph(Builder):
    """A network in the making."""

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

    def tanh(self, x: Value) -> Value:
        return self.add("activation", x.cols, x, activation="tanh")

    def sigmoid(self, x: Value) -> Value:
        negated = self.apply("mul", self.apply("max", x, -80), -1)  # or e⁻ˣ would overflow
        return self.apply("div", 1, self.apply("add", self.apply("exp", negated), 1))

    def dense(self, x: Value, layer: Dense) -> Value:
        operands = x, *self.weights("dense", layer.weight, layer.bias)
        if layer.activation in ("none", "relu", "tanh"):
            return self.add("dense", len(layer.bias), *operands, activation=layer.activation)
        x = self.add("dense", len(layer.bias), *operands)
        if layer.activation == "silu":
            return self.apply("mul", x, self.sigmoid(x))
        below = self.apply("min", x, 0)
        if layer.activation == "elu":
            below = self.apply("sub", self.apply("exp", below), 1)
        return self.apply("add", self.apply("max", x, 0), self.apply("mul", below, layer.alpha))

    def lstm(self, x: Value, h: Value, c: Value, cell: Cell) -> tuple[Value, Value]:
        """Return the next h and c."""
        name, size = self.name("lstm"), h.cols
        halves = {"ih": cell.from_input, "hh": cell.from_hidden}
        weights = [self.tensor(f"{name}.weight_{k}", half.weight) for k, half in halves.items()]
        biases = [self.tensor(f"{name}.bias_{k}", half.bias) for k, half in halves.items()]
        sums = [self.add("dense", 4 * size, *o) for o in zip((x, h), weights, biases, strict=True)]
        gates = self.apply("add", *sums)
        i, f, g, o = (self.columns(gates, k * size, (k + 1) * size) for k in range(4))
        kept = self.apply("mul", self.sigmoid(f), c)
        c = self.apply("add", kept, self.apply("mul", self.sigmoid(i), self.tanh(g)))
        return self.apply("mul", self.sigmoid(o), self.tanh(c)), c
