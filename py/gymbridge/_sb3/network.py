"""Writes an actor as a policy's network."""

from __future__ import annotations

import math
from typing import Any

from .._policy.convert import Value
from .._policy.file import Array
from .actor import Actor, Noise
from .extractor import Extractor, Tower
from .graph import Graph
from .inputs import Inputs
from .layers import Cell

Network = tuple[dict[str, Any], dict[str, Array]]


def hidden_units(cells: list[Cell]) -> int:
    """Return the width of h. The state of several layers is all their h, and then all their c."""
    return sum(len(cell.from_hidden.weight) for cell in cells)


def write_network(inputs: Inputs, extractor: Extractor, actor: Actor) -> Network:
    """Return the manifest's `network`, and its tensors."""
    g, width = Graph(), inputs.width + 2 * hidden_units(actor.cells)
    everything = g.add("input", width, cols=width)
    x = g.columns(everything, 0, inputs.width)
    if inputs.own_normalizer:
        x = _normalize(g, x, *inputs.own_normalizer)
    towers = [_tower(g, x, tower) for tower in extractor.towers]
    x = g.concat(*towers, *(g.columns(x, *span) for span in extractor.plain))
    state: list[Value] = []
    if actor.cells:
        x, state = _remember(g, x, g.columns(everything, inputs.width, width), actor.cells)
    for layer in actor.dense[:-1]:
        x = g.dense(x, layer)
    y = g.dense(x, actor.dense[-1])
    y = g.concat(*(_with_noise(g, x, y, actor.noise) if actor.noise else [y]), *state)
    return g.network(width, y), g.tensors


def _normalize(g: Graph, x: Value, mean: Array, scale: Array, limit: Array) -> Value:
    rows = {"mean": mean, "scale": scale, "low": -limit, "high": limit}
    for op, (name, row) in zip(("sub", "mul", "max", "min"), rows.items(), strict=True):
        x = g.apply(op, x, g.repeat(g.tensor(f"normalize.{name}", row), x.cols))
    return x


def _tower(g: Graph, x: Value, tower: Tower) -> Value:
    x = g.columns(x, tower.start, tower.start + math.prod(tower.images[0].values()))
    for image, conv in zip(tower.images, tower.convs, strict=True):
        x = g.conv(x, image, conv.weight, conv.bias, conv.stride)
    for layer in tower.dense:
        x = g.dense(x, layer)
    return x


def _remember(g: Graph, x: Value, state: Value, cells: list[Cell]) -> tuple[Value, list[Value]]:
    """Return the last layer's output, and the parts of the next state."""
    size = hidden_units(cells[:1])
    parts = [g.columns(state, start, start + size) for start in range(0, state.cols, size)]
    for i, cell in enumerate(cells):
        x, c = g.lstm(x, parts[i], parts[len(cells) + i], cell)
        parts[i], parts[len(cells) + i] = x, c
    return x, parts


def _with_noise(g: Graph, h: Value, mean: Value, noise: Noise) -> list[Value]:
    """Return the means and their log σ."""
    if noise.clip_mean:
        mean = g.apply("min", g.apply("max", mean, noise.clip_mean[0]), noise.clip_mean[1])
    std = g.apply("exp", g.tensor("sde.log_std", noise.log_std))
    operands = g.apply("mul", h, h), g.apply("mul", std, std), g.constant(noise.epsilon)
    variance = g.add("dense", mean.cols, *operands)
    return [mean, g.apply("mul", g.apply("log", variance), 0.5)]
