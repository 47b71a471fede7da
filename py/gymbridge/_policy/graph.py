"""Checks and runs the graph of a policy file."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .arrays import ARRAYS, cost
from .file import Array, Tensors, every
from .primitives import NETWORK, Compute, Feed, PolicyPrimitives, Shape, Step, require
from .spaces import Spaces

# The limits of a network, for one sample.
_MAX_NODES, _MAX_FLOATS, _MAX_MULTIPLY_ADDS, _MAX_SIZE = 4096, 1 << 26, 1 << 34, 1 << 28
_INPUT_BLOCK = 1 << 20  # The limits on the cost are for each started block of inputs.
_TOO_LARGE = "the network is too large: a policy file allows"
_NOT_FINITE = (
    "the network's output is not finite; the observation is far outside what it was trained on"
)
_FEED = -1  # The call's feed follows the values of the nodes.
# These arguments are whole numbers, of at least so much.
_LEAST = dict.fromkeys(("rows", "cols", "height", "width", "stride"), 1)
_LEAST |= {"from": 0, "to": 0, "leaf": 0, "border": -_MAX_SIZE}


class Graph:
    """Checked nodes, which compute some named outputs."""

    def __init__(self, nodes: list[Any], outputs: dict[str, Any], table: dict[str, Any]) -> None:
        self.shapes: list[Shape] = []
        self._steps: list[tuple[Compute, list[int]]] = []
        for i, node in enumerate(nodes):
            try:
                require(node["op"] in table, "the operation is unknown; upgrade gymbridge")
                operands = self._earlier(node.get("in") or [])
                shapes = [self.shapes[operand] for operand in operands]
                shape, compute = _call(table[node["op"]], shapes, node.get("args") or {})
                least = 0 if "network" in table else 1  # a leaf of an action may be empty
                require(least <= shape.rows * shape.cols <= _MAX_SIZE, f"{shape} is not possible")
            except (ValueError, TypeError, LookupError) as error:
                cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
                raise ValueError(f"node {i} ({node.get('op')!s:.20}): {cause!s:.300}") from None
            fed = node["op"] not in (*NETWORK, *ARRAYS, "tensor")
            self._steps.append((compute, [_FEED] * fed + operands))
            self.shapes.append(shape)
        self.outputs = {name: self._earlier(indices) for name, indices in outputs.items()}
        self._programs: dict[str, Compute] = {}
        self.work = 0  # the multiply-adds of a policy's network, for one sample

    def _earlier(self, indices: list[Any]) -> list[int]:
        for i in indices:
            known = type(i) is int and 0 <= i < len(self.shapes)
            require(known, f"there is no earlier node {i!s:.20}")
        return indices

    def run(self, output: str, feed: Feed | Array) -> Sequence[Array]:
        """Return the values of an output's nodes. A network's feed is its input."""
        if output not in self._programs:
            self._programs[output] = self._compile(self.outputs[output])
        results: Sequence[Array] = self._programs[output](feed)
        return results

    def _compile(self, results: list[int]) -> Compute:
        """Return a function of the feed. What does not depend on the feed is computed now."""
        needed = {*results}
        for i in reversed(range(len(self._steps))):
            needed.update(self._steps[i][1] if i in needed else ())
        fixed: list[Any] = [None] * (len(self._steps) + 1)
        program, get_results = [], _getter(results)
        for i in sorted(needed - {_FEED}):
            compute, operands = self._steps[i]
            if all(fixed[operand] is not None for operand in operands):
                fixed[i] = compute(*[fixed[operand] for operand in operands])
            else:
                program.append((i, compute, _getter(operands)))

        def run(feed: Feed | Array) -> Any:
            values = fixed.copy()
            values[_FEED] = feed
            for i, compute, get_operands in program:
                values[i] = compute(*get_operands(values))
            return get_results(values)

        return run


def _getter(indices: list[int]) -> Compute:
    """Return a function that picks a sequence of values from a list."""
    if len(indices) > 1:
        return itemgetter(*indices)
    return itemgetter(slice(indices[0], indices[0] + 1 or None) if indices else slice(0))


def open_graph(manifest: dict[str, Any], tensors: Tensors, spaces: Spaces, limited: bool) -> Graph:
    """Return the graph of a manifest of format 3. Each of its outputs ends in any next state."""
    own, nodes = PolicyPrimitives(spaces), manifest["graph"]["nodes"]
    table = {name: getattr(own, name) for name in dir(own) if name[0] != "_"}
    table |= {name: NETWORK[name] for name in ("columns", "concat", "activation")}
    table["tensor"] = lambda *, name, rows, cols: _fixed(
        tensors.take(name, cols).reshape(rows, cols)
    )
    work: list[int] = []
    table["network"] = lambda x: _network(manifest["network"], tensors, x, limited, work.append)
    require(sum(node["op"] == "network" for node in nodes) <= 1, "it has more than one network")
    outputs = dict(manifest["graph"]["outputs"])
    state = outputs.pop("next_state", [])
    graph = Graph(nodes, {name: indices + state for name, indices in outputs.items()}, table)
    graph.work = sum(work)
    states = [(True, 1, spaces.state_size)] if spaces.state_size else []
    require([graph.shapes[i] for i in state] == states, "its memory does not suit its graph")
    decoded = [("decode", leaf) for leaf in range(len(spaces.action.leaves))]
    for name in {"action", "sample", *outputs}:
        given = [
            (nodes[i]["op"], (nodes[i].get("args") or {}).get("leaf", 0)) for i in outputs[name]
        ]
        wanted = decoded if name in ("action", "sample") else [(name, 0)]
        require(given == wanted, f"the graph's output {name} does not suit the policy")
    return graph


def _network(
    network: dict[str, Any],
    tensors: Tensors,
    x: Shape,
    limited: bool,
    report_work: Callable[[int], None],
) -> Step:
    """The primitive `network`. The mlp and cnn of format 1 were not `limited`."""
    nodes, (inputs, outputs), names = network["graph"]["nodes"], network["widths"], set()
    require(x == (True, 1, inputs), "its network does not suit its spaces")
    operands = sum(len(node.get("in") or ()) for node in nodes)
    stored = sum(node["op"] == "tensor" for node in nodes)
    few = len(nodes) - stored <= _MAX_NODES and max(operands, stored) <= 4 * _MAX_NODES
    require(few, f"{_TOO_LARGE} {_MAX_NODES} operations, with four operands on average")

    def argument(*, cols: int) -> Step:
        require(cols == inputs, f"the network takes {inputs} inputs, not {cols}")
        return x, lambda a: a

    def tensor(*, name: str, rows: int, cols: int) -> Step:
        require(name not in names, f"each tensor needs a name of its own, not {name!r}")
        names.add(name)
        return _fixed(tensors.take(f"network.{name}", rows, cols))

    table = NETWORK | ARRAYS | {"input": argument, "tensor": tensor}
    graph = Graph(nodes, {"": network["graph"]["outputs"]}, table)
    (shape,) = (graph.shapes[i] for i in graph.outputs[""])
    require(shape == (True, 1, outputs), f"its graph gives {shape}, not {outputs} outputs")
    costs = [cost(node, graph.shapes[i], graph.shapes) for i, node in enumerate(nodes)]
    floats, products = map(sum, zip(*costs, strict=True))
    report_work(products)
    blocks = 1 + (inputs - 1) // _INPUT_BLOCK
    for used, most, what in (
        (floats, blocks * _MAX_FLOATS, "numbers in the results"),
        (products, blocks * _MAX_MULTIPLY_ADDS, "multiply-adds"),
    ):
        require(used <= most or not limited, f"{_TOO_LARGE} {most} {what} for one sample")

    def compute(feed: Feed, features: Array) -> Any:
        if feed.estimate and (y := feed.estimate(features)) is not None:
            feed.scale = 1 + float(np.maximum.reduce(np.abs(y), None))
            return y
        (y,) = graph.run("", features)
        require(every(np.isfinite(y)), _NOT_FINITE)
        return y if len(y) == len(features) else np.broadcast_to(y, (len(features), 1, outputs))

    return shape, compute


def _fixed(matrix: Array) -> Step:
    return Shape(False, *matrix.shape), lambda: matrix[None]


def _call(primitive: Callable[..., Step], shapes: list[Shape], args: Any) -> Any:
    """Apply a primitive, whose signature says which operands and arguments it takes."""
    require(type(args) is dict, "its args are no object")
    parameters = inspect.signature(primitive).parameters.values()
    keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    named = {"start" if key == "from" else key: value for key, value in args.items()}
    for (key, value), name in zip(args.items(), named, strict=True):
        require(name in keywords and key != "start", f'it has the unknown field "{key}"')
        if (least := _LEAST.get(key)) is not None:
            whole = type(value) is int and least <= value <= _MAX_SIZE
            require(whole, f"its {key} must be a whole number of at least {least}")
    try:
        inspect.Signature([p for p in parameters if p.name not in keywords]).bind(*shapes)
    except TypeError:
        raise ValueError(f"it cannot take {len(shapes)} inputs") from None
    return primitive(*shapes, **named)
