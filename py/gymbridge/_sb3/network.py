"""Joins the parts of an actor into one module, and converts that to a policy's network."""

from __future__ import annotations

import collections
import re
from typing import Any

import torch
from torch import nn

from .._policy.file import Array
from .._torch.convert import convert
from .._torch.export import find_tensor, in_mode
from .actor import Actor
from .classes import kind
from .inputs import Inputs

# Our learners' names for their layers, from which init_from works out the settings.
_NAMES = {"Linear": "dense", "Conv2d": "conv", "LayerNorm": "layer_norm"}


def hidden_units(actor: Actor) -> int:
    """Return the width of h. The state of several layers is all their h, and then all their c."""
    return 0 if actor.lstm is None else int(actor.lstm.num_layers * actor.lstm.hidden_size)


def write_network(inputs: Inputs, actor: Actor) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the manifest's `network`, and its tensors."""
    module, width = _Acting(inputs, actor), inputs.width + 2 * hidden_units(actor)
    scaled = module.fold_gains()
    with in_mode(module, False):
        network = convert(module, width, trains=False)
    values = network.lay_out(lambda name: scaled.get(name, find_tensor(module, name)))
    graph, names = network.description["acting"], _our_names(module, list(values))
    for node in graph["nodes"][: len(values)]:
        node["args"] = node["args"] | {"name": names[node["args"]["name"]]}
    manifest = {"kind": "graph", "widths": [width, network.description["outputs"]], "graph": graph}
    return manifest, {f"network.{names[name]}": matrix for name, matrix in values.items()}


def _floats(values: Any) -> Any:
    return torch.tensor(values, dtype=torch.float32)


class _Acting(nn.Module):  # type: ignore[misc,unused-ignore]
    """Maps our features and any state to the head's inputs and any next state."""

    def __init__(self, inputs: Inputs, actor: Actor) -> None:
        super().__init__()
        self.inputs, self.noise = inputs, actor.noise
        self.gains = {key: part.gain for key, part in inputs.parts.items()}
        self.features_extractor, self.lstm, self.hidden = actor.extractor, actor.lstm, actor.hidden
        self.last = nn.Linear(*actor.last.weight.shape, device="meta")
        self.last.weight = nn.Parameter(_floats(actor.last.weight.T))
        self.last.bias = nn.Parameter(_floats(actor.last.bias))
        if actor.noise:
            self.sde = nn.Module()
            self.sde.log_std = nn.Parameter(_floats(actor.noise.log_std))

    def forward(self, row: Any) -> Any:
        x, state = row[:, : self.inputs.width], []
        if self.inputs.own_normalizer:
            mean, scale, limit = map(_floats, self.inputs.own_normalizer)
            x = ((x - mean) * scale).clamp(-limit, limit)
        observation = {
            key: x[:, torch.tensor(part.start + part.order)] * self.gains[key]
            for key, part in self.inputs.parts.items()
        }
        h = self.features_extractor(observation.get("", observation))
        if self.lstm is not None:
            last = row[:, self.inputs.width :].unflatten(1, (2, self.lstm.num_layers, -1))
            h, following = self.lstm(h[None], last.permute(1, 2, 0, 3).unbind())
            h, state = h[0], [part.transpose(0, 1).flatten(1) for part in following]
        h = getattr(self.hidden, "forward_actor", self.hidden)(h)
        outputs = [self.last(h)]
        if self.noise:
            variance = h**2 @ self.sde.log_std.exp() ** 2 + _floats(self.noise.epsilon)
            clip = self.noise.clip_mean
            outputs = [outputs[0].clamp(*clip) if clip else outputs[0], 0.5 * variance.log()]
        return torch.cat(outputs + state, dim=1)

    def fold_gains(self) -> dict[str, Any]:
        """Drop the inputs' gains if the first weights can take them, and return those weights.

        A stock network then has the very layers of our own, so that a run can start from it.
        """
        extractor = self.features_extractor
        parts = extractor.extractors if kind(extractor) == "CombinedExtractor" else {"": extractor}
        hidden = self.hidden.policy_net if kind(self.hidden) == "MlpExtractor" else self.hidden
        if kind(hidden) != "Sequential" or {*parts} != {*self.gains}:
            return {}
        first = next(x for x in (self.lstm, *hidden, self.last) if x is not None)
        if kind(first) not in ("LSTM", "Linear") or (self.noise and first is self.last):
            return {}
        gains, factors = [], {}
        for key, part in parts.items():
            if kind(part) == "NatureCNN" and kind(part.cnn[0]) == "Conv2d":
                factors[part.cnn[0].weight] = self.gains[key]
                gains += [1.0] * part.features_dim
            elif kind(part) in ("Flatten", "FlattenExtractor"):
                gains += [self.gains[key]] * self.inputs.parts[key].order.size
            else:
                return {}
        factors[first.weight_ih_l0 if first is self.lstm else first.weight] = _floats(gains)
        scaled = {name: x * factors[x] for name, x in self.named_parameters() if x in factors}
        if len(scaled) < len(factors):  # a hook computes some of those weights
            return {}
        self.gains = dict.fromkeys(self.gains, 1)
        return scaled


def _our_names(module: Any, names: list[str]) -> dict[str, str]:
    """Map each tensor's name in PyTorch to the one that our learners would give it."""
    ours, layers = {}, collections.defaultdict[str, dict[str, int]](dict)
    kinds = {path: kind(layer) for path, layer in module.named_modules(remove_duplicate=False)}
    for name in names:
        path, _, attribute = name.rpartition(".")
        ours[name] = re.sub(r"^lstm\.(\w+)_l(\d+)$", r"lstm.\2.\1", name)
        if layer := _NAMES.get(kinds.get(path, "")):
            ours[name] = f"{layer}.{layers[layer].setdefault(path, len(layers[layer]))}.{attribute}"
    return ours
