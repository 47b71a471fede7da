"""The network of a policy file: convolutional towers, if any, and then dense layers."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ._policy_file import Array, Tensors


def _relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0))


_ACTIVATIONS: dict[str, Any] = {"tanh": np.tanh, "relu": _relu}


def _sizes(name: str, description: dict[str, Any], *keys: str, least: int = 1) -> list[int]:
    for key in keys:
        if type(description[key]) is not int or description[key] < least:
            raise ValueError(f"the {key} of {name} must be a whole number of at least {least}")
    return [description[key] for key in keys]


class _Conv:
    """An unpadded convolution and its ReLU, on images of [planes, height, width, depth]."""

    def __init__(
        self, name: str, description: dict[str, Any], image: list[int], tensors: Tensors
    ) -> None:
        planes, height, width, depth = image
        filters, self._stride = _sizes(name, description, "filters", "stride")
        self._window = rows, columns = _sizes(name, description, "height", "width")
        if rows > height or columns > width:
            raise ValueError(f"{name} is {rows}×{columns}, but its input is {height}×{width}")
        self._weight = tensors.take(f"{name}.weight", planes, rows, columns, depth, filters)
        self._bias = tensors.take(f"{name}.bias", filters)
        down, across = (height - rows) // self._stride, (width - columns) // self._stride
        self.output = [1, down + 1, across + 1, filters]

    def __call__(self, images: Array) -> Array:
        windows = sliding_window_view(images, self._window, axis=(2, 3))
        # The axes are now: image, plane, y, x, depth, y in the window, x in the window.
        windows = windows[:, :, :: self._stride, :: self._stride]
        sums = np.tensordot(windows, self._weight, axes=((1, 5, 6, 4), (0, 1, 2, 3)))
        return _relu(sums + self._bias)[:, None]


class _Tower:
    """Convolutions over the features from `start` to `end`, which give `width` numbers."""

    def __init__(self, name: str, description: dict[str, Any], tensors: Tensors) -> None:
        self._image = image = _sizes(name, description, "planes", "height", "width", "depth")
        (self.start,) = _sizes(name, description, "offset", least=0)
        self.end = self.start + math.prod(image)
        self._convs = []
        for i, conv in enumerate(description["convs"]):
            self._convs.append(_Conv(f"{name}.convs.{i}", conv, image, tensors))
            image = self._convs[-1].output
        if not self._convs:
            raise ValueError(f"{name} has no convolution")
        self.width = math.prod(image)

    def __call__(self, features: Array) -> Array:
        x = features[:, self.start : self.end].reshape(len(features), *self._image)
        for conv in self._convs:
            x = conv(x)
        return x.reshape(len(x), self.width)


class Network:
    """A function from rows of features to rows of outputs."""

    def __init__(self, description: dict[str, Any], tensors: Tensors) -> None:
        kind, towers = description["kind"], description.get("towers") or []
        if kind not in ("mlp", "cnn") or description["activation"] not in _ACTIVATIONS:
            raise ValueError("its network is of an unknown kind")
        if (kind == "cnn") != bool(towers):
            raise ValueError("a cnn must have towers, and an mlp none")
        self._activation = _ACTIVATIONS[description["activation"]]
        self._towers = [_Tower(f"towers.{i}", tower, tensors) for i, tower in enumerate(towers)]
        inputs, *widths = description["widths"]
        # The features before, between and after the towers go straight to the dense layers.
        edges = [0, *(edge for tower in self._towers for edge in (tower.start, tower.end)), inputs]
        if edges != sorted(edges):
            raise ValueError(f"its towers overlap, or reach past its {inputs} inputs")
        self._gaps = list(zip(edges[::2], edges[1::2], strict=True))
        joined = inputs + sum(tower.width - (tower.end - tower.start) for tower in self._towers)
        self._layers = [
            (tensors.take(f"layers.{i}.weight", *shape), tensors.take(f"layers.{i}.bias", shape[1]))
            for i, shape in enumerate(itertools.pairwise([joined, *widths]))
        ]

    def __call__(self, x: Array) -> Array:
        if self._towers:
            plain = [x[:, start:end] for start, end in self._gaps]
            x = np.concatenate([tower(x) for tower in self._towers] + plain, axis=1)
        for i, (weight, bias) in enumerate(self._layers):
            x = (self._activation(x) if i else x) @ weight + bias
        return x
