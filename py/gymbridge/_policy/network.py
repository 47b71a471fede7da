"""Checks and runs the network of a policy file."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import layers
from .file import Array, Tensors
from .primitives import MAX_SIZE, PRIMITIVES, Compute, Shape, Step, require, whole

# The limits of a stored graph, for one sample. Format 1 is older, and has none.
_MAX_NODES, _MAX_FLOATS, _MAX_MULTIPLY_ADDS = 4096, 1 << 26, 1 << 34
_TOO_LARGE = "the network is too large: a policy file allows"
_NO_RESULT_OF_THEIR_OWN = "input", "tensor", "reshape", "detach"


class Network:
    """A function from rows of features to rows of outputs."""

    def __init__(self, description: dict[str, Any], tensors: Tensors) -> None:
        self._source = description, tensors
        self._inputs, *_, outputs = description["widths"]
        self._shapes: list[Shape] = []
        self._tensors: set[str] = set()
        self._steps: list[tuple[Compute | None, list[int]]] = []
        if description["kind"] == "graph":
            graph = description["graph"]
            one_output = len(description["widths"]) == 2 and len(graph["outputs"]) == 1
            require(one_output, "a graph must have one output, and two widths")
            self._adopt_within_limits(graph["nodes"], tensors)
        else:
            graph, tensors = layers.as_graph(description, tensors)
            self._adopt(graph["nodes"], tensors)
        (self._output,) = self._earlier(graph["outputs"])
        shape = self._shapes[self._output]
        require(shape == (True, 1, outputs), f"its graph gives {shape}, not {outputs} outputs")

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, self._source  # its steps are closures, which do not pickle

    def _adopt_within_limits(self, nodes: list[Any], tensors: Tensors) -> None:
        require(all(type(node) is dict for node in nodes), "a node of its graph is no object")
        operands = sum(len(node.get("in") or ()) for node in nodes[: _MAX_NODES + 1])
        require(
            len(nodes) <= _MAX_NODES and operands <= 4 * _MAX_NODES,
            f"{_TOO_LARGE} {_MAX_NODES} operations, with four operands on average",
        )
        self._adopt(nodes, tensors)
        floats = products = 0
        for node, (_, rows, cols) in zip(nodes, self._shapes, strict=True):
            if node["op"] not in _NO_RESULT_OF_THEIR_OWN:
                floats += rows * cols
            if node["op"] in ("dense", "conv"):
                products += rows * cols * self._shapes[node["in"][1]].rows
        for got, most, what in (
            (floats, _MAX_FLOATS, "numbers in the results"),
            (products, _MAX_MULTIPLY_ADDS, "multiply-adds"),
        ):
            require(got <= most, f"{_TOO_LARGE} {most} {what} for one sample")

    def _adopt(self, nodes: list[Any], tensors: Tensors) -> None:
        for i, node in enumerate(nodes):
            try:
                operands = self._earlier(node.get("in") or [])
                shape, compute = self._step(node["op"], node.get("args") or {}, operands, tensors)
                require(0 < shape.rows * shape.cols <= MAX_SIZE, f"{shape} is not possible")
            except (ValueError, TypeError, KeyError) as error:
                cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
                raise ValueError(f"node {i} ({node.get('op')!s:.20}): {cause!s:.200}") from None
            self._shapes.append(shape)
            self._steps.append((compute, operands))

    def _earlier(self, indices: list[Any]) -> list[int]:
        for i in indices:
            known = type(i) is int and 0 <= i < len(self._shapes)
            require(known, f"there is no earlier node {i!s:.20}")
        return indices

    def _step(
        self, op: str, args: dict[str, Any], operands: list[int], tensors: Tensors
    ) -> Step | tuple[Shape, None]:
        require(op in PRIMITIVES, "the operation is unknown; upgrade gymbridge")
        primitive = PRIMITIVES[op]
        require(len(operands) in primitive.operands, f"it cannot take {len(operands)} inputs")
        require(type(args) is dict, "its args are no object")
        for key in args:
            require(key in primitive.args.split(), f'it has the unknown field "{key}"')
        if primitive.step:
            return primitive.step(args, *(self._shapes[i] for i in operands))
        cols = whole(args, "cols")
        if op == "input":
            require(cols == self._inputs, f"the network takes {self._inputs} inputs, not {cols}")
            return Shape(True, 1, cols), None
        name = args["name"]
        require(name not in self._tensors, f"each tensor needs a name of its own, not {name!r}")
        self._tensors.add(name)
        tensor = tensors.take(f"network.{name}", whole(args, "rows"), cols)[None]
        return Shape(False, *tensor.shape[1:]), lambda: tensor

    def __call__(self, features: Array) -> Array:
        values: list[Array] = []
        for compute, operands in self._steps:
            values.append(compute(*(values[i] for i in operands)) if compute else features[:, None])
        outputs = values[self._output][:, 0]
        return np.broadcast_to(outputs, (len(features), outputs.shape[1]))
