"""Reads PyTorch's layers as arrays, and refuses those that a policy cannot hold."""

from __future__ import annotations

import dataclasses
from typing import Any, NoReturn

import numpy as np

from .._policy.file import Array
from .classes import full_name, kind

# Each activation, and the attribute that holds its one setting.
_ACTIVATIONS = {"Tanh": "", "ReLU": "", "LeakyReLU": "negative_slope", "ELU": "alpha", "SiLU": ""}


@dataclasses.dataclass
class Dense:
    """activation(x·weight + bias). `alpha` shapes the negative side of a leakyrelu or an elu."""

    weight: Array
    bias: Array
    activation: str = "none"
    alpha: float = 0


@dataclasses.dataclass
class Conv:
    """A convolution and a ReLU. Its weight is channels × height × width × filters."""

    weight: Array
    bias: Array
    stride: int


@dataclasses.dataclass
class Cell:
    """One layer of an LSTM."""

    from_input: Dense
    from_hidden: Dense


def refuse(where: str, module: Any, wanted: str) -> NoReturn:
    """Refuse a part of the network by its name."""
    raise ValueError(f"{where} is a {full_name(module)}; from_sb3 takes {wanted} there")


def expect(where: str, module: Any, *kinds: str) -> Any:
    """Return a module, which must be of one of those stock classes."""
    if kind(module) not in kinds:
        refuse(where, module, " or ".join(kinds))
    if module._forward_hooks or module._forward_pre_hooks:
        raise ValueError(f"{where} has a forward hook, which a policy cannot run; remove it")
    return module


def array(tensor: Any) -> Array:
    """Return a copy of a tensor."""
    return np.array(tensor.detach().cpu().double().numpy())


def _affine(weight: Any, bias: Any) -> Dense:
    biases = np.zeros(len(weight)) if bias is None else array(bias)
    return Dense(np.moveaxis(array(weight), 0, -1), biases)


def dense(where: str, module: Any) -> Dense:
    """Read a Linear."""
    expect(where, module, "Linear")
    return _affine(module.weight, module.bias)


def mlp(where: str, sequential: Any) -> list[Dense]:
    """Read a Sequential of Linear layers, each with at most one activation."""
    layers: list[Dense] = []
    for i, module in enumerate(expect(where, sequential, "Sequential")):
        may_activate = layers and layers[-1].activation == "none"
        expect(f"{where}[{i}]", module, "Linear", *(_ACTIVATIONS if may_activate else ()))
        if kind(module) == "Linear":
            layers.append(dense(f"{where}[{i}]", module))
        else:
            layers[-1].activation = kind(module).lower()
            layers[-1].alpha = getattr(module, _ACTIVATIONS[kind(module)], 0)
    return layers


def convs(where: str, sequential: Any) -> list[Conv]:
    """Read a Sequential of Conv2d layers, each with a ReLU, and a Flatten."""
    modules, layers = list(expect(where, sequential, "Sequential")), []
    kinds = ["Conv2d", "ReLU"] * max(len(modules) // 2, 1) + ["Flatten"]
    for i, (module, wanted) in enumerate(zip([*modules, None], kinds, strict=False)):
        module = expect(f"{where}[{i}]", module, wanted)
        if wanted == "Conv2d":
            stride = module.stride[0]
            plain = {"padding": (0, 0), "dilation": (1, 1), "groups": 1, "stride": (stride, stride)}
            _require_settings(f"{where}[{i}]", module, plain)
            affine = _affine(module.weight, module.bias)
            layers.append(Conv(affine.weight, affine.bias, stride))
    return layers


def lstm(where: str, module: Any) -> list[Cell]:
    """Read an LSTM. Its dropout acts only in training."""
    expect(where, module, "LSTM")
    _require_settings(where, module, {"bidirectional": False, "proj_size": 0, "batch_first": False})

    def half(name: str) -> Dense:
        return _affine(getattr(module, f"weight_{name}"), getattr(module, f"bias_{name}", None))

    return [Cell(half(f"ih_l{i}"), half(f"hh_l{i}")) for i in range(module.num_layers)]


def _require_settings(where: str, module: Any, wanted: dict[str, Any]) -> None:
    for name, value in wanted.items():
        if (found := getattr(module, name)) != value:
            raise ValueError(f"{where} has {name}={found}; from_sb3 takes {name}={value}")
