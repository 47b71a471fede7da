"""Reads a features extractor, and lays out the weights that follow it as our networks have them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .._policy.file import Array
from . import layers
from .actor import Actor
from .classes import kind
from .inputs import Input, Inputs
from .layers import Conv, Dense, expect


@dataclasses.dataclass
class Tower:
    """A NatureCNN. Each weight of its `convs` is planes × height × width × depth × filters."""

    start: int
    images: list[dict[str, int]]  # that the convolutions read
    convs: list[Conv]
    dense: list[Dense]


@dataclasses.dataclass
class Extractor:
    """It gives the outputs of its towers, and then the `plain` ranges of the features."""

    towers: list[Tower]
    plain: list[tuple[int, int]]


def read_extractor(actor: Actor, inputs: Inputs) -> Extractor:
    """Return the actor's extractor, and fit the actor's first layer to it."""
    modules = _modules(actor, inputs)
    extractor, places, width = Extractor([], []), {}, 0
    for key in sorted(inputs.parts, key=lambda key: kind(modules[key][1]) != "NatureCNN"):
        part, (where, module) = inputs.parts[key], modules[key]
        if kind(module) == "NatureCNN":
            extractor.towers.append(tower := _tower(where, module, part))
            order, gain = np.arange(len(tower.dense[-1].bias)), 1.0
        else:
            extractor.plain.append((part.start, part.start + part.order.size))
            order, gain = part.order.ravel(), part.gain
        places[key] = width + order, np.full(len(order), gain)
        width += len(order)
    order, gains = map(np.concatenate, zip(*(places[key] for key in modules), strict=True))
    first = actor.cells[0].from_input if actor.cells else actor.dense[0]
    first.weight = _moved(first.weight * gains[:, None], order)
    if actor.noise and not actor.cells and len(actor.dense) == 1:  # the noise reads the features
        actor.noise.log_std = _moved(actor.noise.log_std + np.log(gains[:, None]), order)
    return extractor


def _modules(actor: Actor, inputs: Inputs) -> dict[str, tuple[str, Any]]:
    """Return the name and the module of what reads each input, in the model's order."""
    where, module = actor.where, actor.extractor
    if "" in inputs.parts:
        return {"": (where, expect(where, module, "FlattenExtractor", "NatureCNN"))}
    modules = {}
    for key, part in expect(where, module, "CombinedExtractor").extractors.items():
        name = f"{where}.extractors[{key!r}]"
        modules[key] = name, expect(name, part, "Flatten", "NatureCNN")
    return modules


def _moved(rows: Array, order: Array) -> Array:
    """Return the rows, with row i in the place order[i]."""
    return rows[np.argsort(order.ravel())]


def _tower(where: str, module: Any, part: Input) -> Tower:
    convs = layers.convs(f"{where}.cnn", module.cnn)
    dense = layers.mlp(f"{where}.linear", module.linear)
    convs[0].weight *= part.gain
    images, order = [], part.order
    for conv in convs:
        channels, height, width = order.shape
        depth = int(order[0, 0, 1] - order[0, 0, 0]) if width > 1 else channels
        pixels = np.arange(height * width).reshape(height, width) * depth
        if np.any(order != order[:, :1, :1] + pixels):
            raise ValueError(
                f"{where} reads frames that are stacked side by side; from_sb3 takes them as "
                "channels, so give VecFrameStack the channels_order of the image"
            )
        planes, (_, rows, cols, filters) = channels // depth, conv.weight.shape
        images.append({"planes": planes, "height": height, "width": width, "depth": depth})
        weight = _moved(conv.weight, order[:, 0, 0]).reshape(planes, depth, rows, cols, filters)
        conv.weight = weight.transpose(0, 2, 3, 1, 4)
        # Our convolutions give channels last, and PyTorch's first.
        shape = (height - rows) // conv.stride + 1, (width - cols) // conv.stride + 1, filters
        order = np.arange(np.prod(shape)).reshape(shape).transpose(2, 0, 1)
    dense[0].weight = _moved(dense[0].weight, order)
    return Tower(part.start, images, convs, dense)
