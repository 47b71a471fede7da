"""Writes the graph of format 3 for a policy that has only a description.

Files of formats 1 and 2 are such descriptions, and from_sb3 makes one. Go has the same converter
in internal/format/policyfile. Only that one needs to learn what later formats add.
"""

from __future__ import annotations

import collections
import math
from typing import Any, NamedTuple

import numpy as np

from .file import Array, Tensors
from .primitives import require
from .spaces import Leaf, Spaces


class Value(NamedTuple):
    """A node, and the width of its result."""

    node: int
    cols: int


class Builder:
    """The nodes and tensors of a graph so far. Layers get the names that package nn gives them."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.tensors = Tensors()
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, op: str, width: int, /, *operands: Value, **args: Any) -> Value:
        """Add a node whose result has that width."""
        node = {"op": op, "in": [x.node for x in operands], "args": args}
        self.nodes.append({key: value for key, value in node.items() if value})
        return Value(len(self.nodes) - 1, width)

    def columns(self, x: Value, start: int, end: int) -> Value:
        whole = (start, end) == (0, x.cols)
        return x if whole else self.add("columns", end - start, x, **{"from": start, "to": end})

    def concat(self, *parts: Value) -> Value:
        return self.add("concat", sum(x.cols for x in parts), *parts) if parts[1:] else parts[0]

    def tensor(self, name: str, values: Array) -> Value:
        """Store a matrix of the network, with a column for each element of the last axis."""
        matrix = self.tensors[f"network.{name}"] = values.reshape(-1, values.shape[-1])
        return self.add(
            "tensor", matrix.shape[1], name=name, rows=len(matrix), cols=matrix.shape[1]
        )

    def name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}.{self._counts[kind] - 1}"

    def weights(self, kind: str, weight: Array, bias: Array) -> tuple[Value, Value]:
        name = self.name(kind)
        return self.tensor(f"{name}.weight", weight), self.tensor(f"{name}.bias", bias)

    def conv(
        self, x: Value, image: dict[str, int], weight: Array, bias: Array, stride: int
    ) -> Value:
        """Add a convolution and a ReLU. The weight is planes × height × width × depth × filters."""
        _, height, width, _, filters = weight.shape
        down, across = (
            (image["height"] - height) // stride + 1,
            (image["width"] - width) // stride + 1,
        )
        window = {"height": height, "width": width, "stride": stride, "activation": "relu"}
        weights = self.weights("conv", weight, bias)
        return self.add("conv", down * across * filters, x, *weights, image=image, **window)

    def network(self, inputs: int, y: Value) -> dict[str, Any]:
        """Return the manifest's `network`."""
        graph = {"nodes": self.nodes, "outputs": [y.node]}
        return {"kind": "graph", "widths": [inputs, y.cols], "graph": graph}


def convert(manifest: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Return the manifest with its graph, and the tensors under the names that this reads."""
    if manifest["network"]["kind"] != "graph":
        network, weights = _from_layers(manifest["network"], tensors)
        manifest, tensors = manifest | {"network": network}, Tensors(tensors | weights)
    g, spaces, head = Builder(), Spaces(manifest), manifest["head"]
    outputs: dict[str, list[Value]] = {}

    def vector(name: str, cols: int) -> Value:
        return g.add("tensor", cols, name=name, rows=1, cols=cols)

    leaves = enumerate(spaces.observation.leaves)
    x = g.concat(*(g.add(leaf.encoding, leaf.width, leaf=i) for i, leaf in leaves if leaf.width))
    if manifest["normalize"]:
        names = ["mean", "scale"] + ["zoom_center", "zoom_scale"] * bool(manifest.get("robust"))
        x = g.add("normalize", x.cols, x, *(vector(f"obs_{name}", x.cols) for name in names))
    if state := spaces.state_size:
        x = g.concat(x, g.add("state", state))
    y = g.add("network", manifest["network"]["widths"][-1], x)
    if state:
        outputs["next_state"] = [g.columns(y, y.cols - state, y.cols)]

    choices, elements = spaces.choices, len(spaces.elements)
    n = sum(leaf.size for leaf in spaces.action.leaves if leaf.kind == "Box")
    grid = manifest["support"] if head == "atoms" else {"atoms": 1}
    scores, numbers = choices * grid["atoms"], n * (1 + (head in ("normal", "squashed")))
    heads = ["mixed"] if choices and n else ["categorical", "q", "atoms"] if choices else _BOX_HEADS
    fits = head in heads and y.cols == scores + numbers + state <= 1 << 25
    require(fits, "its network does not suit its spaces")
    best, drawn = [], []
    if choices:
        x = g.columns(y, 0, scores)
        if head == "atoms":
            atoms = np.linspace(float(grid["min"]), float(grid["max"]), grid["atoms"])
            x = g.add("expectation", choices, x, values=atoms.tolist())
        allowed = x if manifest["mask"] == "ignored" else g.add("mask", choices, x)
        best.append(g.add("best", elements, allowed))
        if head in ("q", "atoms"):
            unit, offset = manifest.get("reward_unit") or 1, manifest.get("value_offset") or 0
            outputs["values"] = [g.add("values", choices, x, unit=unit, offset=offset)]
        else:
            outputs["probabilities"] = [g.add("probabilities", choices, allowed)]
        drawn.append(best[0] if "values" in outputs else g.add("draw", elements, allowed))
    if n:
        mean = noisy = g.columns(y, choices, choices + n)
        if head != "deterministic":
            log_std = g.columns(y, n, 2 * n) if numbers > n else vector("log_std", n)
            if head == "squashed":
                log_std = g.add("clip", n, log_std, low=-20, high=2)
            noisy = g.add("gaussian", n, mean, log_std)
        for choice, x in (best, mean), (drawn, noisy):
            squashes = head in ("squashed", "deterministic")
            choice.append(g.add("activation", n, x, activation="tanh") if squashes else x)
    for name, choice in ("action", best), ("sample", drawn):
        limit = float(manifest.get("action_limit") or 0)
        outputs[name] = _decode(g, g.concat(*choice), spaces.action.leaves, limit)
    indices = {name: [value.node for value in values] for name, values in outputs.items()}
    return manifest | {"graph": {"nodes": g.nodes, "outputs": indices}}, tensors


_BOX_HEADS = ["gaussian", "normal", "squashed", "deterministic"]


def _decode(g: Builder, choice: Value, leaves: list[Leaf], limit: float) -> list[Value]:
    """Add a node for each leaf. A choice has the discrete leaves first."""
    nodes, column = {}, 0
    for i, leaf in sorted(enumerate(leaves), key=lambda item: item[1].kind == "Box"):
        center, radius = leaf.low, np.ones(leaf.size)
        if leaf.kind == "Box":
            bounded = (leaf.low > -1e30) & (leaf.high < 1e30)  # the largest float32 means none
            low, high = np.where(bounded, leaf.low, -1), np.where(bounded, leaf.high, 1)
            if limit and leaf.dtype.kind == "f":
                wide = (low <= 0) & (high >= 0) & (np.maximum(-low, high) > 10)
                low, high = np.where(wide, np.clip([low, high], -limit, limit), [low, high])
            center, radius = (low + high) / 2, (high - low) / 2
        x, column = g.columns(choice, column, column + leaf.size), column + leaf.size
        nodes[i] = g.add(
            "decode", x.cols, x, leaf=i, center=center.tolist(), radius=radius.tolist()
        )
    return [nodes[i] for i in range(len(leaves))]


def _from_layers(network: dict[str, Any], stored: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Write a network of the kind mlp or cnn as a graph."""
    towers, (inputs, *widths) = network.get("towers") or [], network["widths"]
    known = network["kind"] == ("cnn" if towers else "mlp")
    require(
        known and network["activation"] in ("tanh", "relu"), "its network is of an unknown kind"
    )

    def take(layer: str, *shape: int) -> tuple[Array, Array]:
        return stored.take(f"{layer}.weight", *shape), stored.take(f"{layer}.bias", shape[-1])

    g, parts, edges = Builder(), [], [0]
    features = g.add("input", inputs, cols=inputs)
    for i, tower in enumerate(towers):
        image = {side: tower[side] for side in ("planes", "height", "width", "depth")}
        edges += tower["offset"], tower["offset"] + math.prod(map(int, image.values()))
        x = g.columns(features, *edges[-2:])
        for j, conv in enumerate(tower["convs"]):
            rows, cols, stride, filters = (
                conv[k] for k in ("height", "width", "stride", "filters")
            )
            require(stride > 0, "a convolution has no stride")
            shape = image["planes"], rows, cols, image["depth"], filters
            x = g.conv(x, image, *take(f"towers.{i}.convs.{j}", *shape), stride)
            down, across = (image["height"] - rows) // stride, (image["width"] - cols) // stride
            image = {"planes": 1, "height": down + 1, "width": across + 1, "depth": filters}
        parts.append(x)
    # The features before, between and after the towers go straight to the dense layers.
    plain = zip(edges[::2], [*edges[1::2], inputs], strict=True)
    x = g.concat(*parts, *(g.columns(features, start, end) for start, end in plain if start != end))
    for i, width in enumerate(widths):
        weights = g.weights("dense", *take(f"layers.{i}", x.cols, width))
        activation = network["activation"] if i < len(widths) - 1 else "none"
        x = g.add("dense", width, x, *weights, activation=activation)
    return g.network(inputs, x), g.tensors
