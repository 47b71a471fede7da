"""Converts a module, and holds what Go computes to PyTorch."""

import collections
import json
import subprocess

import numpy as np
import torch
from torch import nn

from gymbridge._torch import convert

TOLERANCE = 1e-5

torch.set_num_threads(1)


class Converted:
    """A module and its network. `inputs` is an Input of torch_modules, or a dict of them."""

    def __init__(self, make, inputs):
        self.parts = inputs if isinstance(inputs, dict) else {"": inputs}
        self.columns, self.flags, self.width = {}, [], 0
        for key, part in self.parts.items():
            self.columns[key] = part.columns(self.width)
            self.flags += [*self.columns[key][:, -1]] if part.kind == "flagged set" else []
            self.width += self.columns[key].size
        torch.manual_seed(0)
        self.make, argument = make, self.columns.get("", self.columns)
        self.network = convert(make(), self.width, argument, flags=self.flags)

    def draw(self, count):
        rng = np.random.default_rng(0)
        return np.hstack([part.draw(rng, count) for part in self.parts.values()])

    def operations(self):
        return collections.Counter(x["op"] for x in self.network.description["acting"]["nodes"])

    def another(self):
        """Return another instance, without dropout, in which no bias is 0 and no gain is 1."""
        module = self.make()
        self.network.values(module)  # lazy layers make their weights
        statistics = [x for name, x in module.named_buffers() if "running" in name]
        with torch.no_grad():
            for tensor in (*module.parameters(), *statistics):
                tensor += 0.05 * torch.randn_like(tensor)
        for layer in module.modules():
            if isinstance(layer, nn.modules.dropout._DropoutNd):
                layer.p = 0.0
            elif isinstance(getattr(layer, "dropout", None), float):
                layer.dropout = 0.0
        return module

    def in_pytorch(self, module, rows):
        tensors = {key: rows[:, columns].contiguous() for key, columns in self.columns.items()}
        return module(tensors.get("", tensors)).reshape(len(rows), -1)

    def compare(self, program):
        """Check the outputs, the gradients and the running statistics, acting and training."""
        module, network, rows = self.another(), self.network, self.draw(7)
        trained = [not p.get("buffer") for p in network.description["parameters"]]
        slopes = np.random.default_rng(1).normal(size=(len(rows), network.description["outputs"]))
        for training in False, True:
            request = {"Network": network.description, "Training": training}
            arrays = {"Weights": flat(network.values(module)), "Inputs": rows, "Slopes": slopes}
            request |= {name: array.ravel().tolist() for name, array in arrays.items()}
            done = subprocess.run(
                program, input=json.dumps(request), text=True, capture_output=True
            )
            assert done.returncode == 0, done.stderr
            found = {name: np.float32(values) for name, values in json.loads(done.stdout).items()}

            module.train(training).zero_grad()
            x = torch.tensor(rows, requires_grad=True)
            y = self.in_pytorch(module, x)
            ((y * torch.tensor(slopes)).sum() + 0 * x.sum()).backward()
            gradients = network.lay_out(lambda name: gradient(module, name))
            x.grad[:, self.flags] = 0  # a mask has no gradient
            found["InputGradient"].reshape(rows.shape)[:, self.flags] = 0
            wanted = {
                "Outputs": y.detach().numpy(),
                "Gradient": flat(
                    {k: g * t for (k, g), t in zip(gradients.items(), trained, strict=True)}
                ),
                "InputGradient": x.grad.numpy(),
                "Weights": flat(network.values(module)),
            }
            for name, values in wanted.items():
                scale = max(1, np.abs(values[np.abs(values) < 1e6]).max(initial=0))
                error = np.abs(found[name] - values.ravel()).max(initial=0) / scale
                print(f"{name} with training={training}: at most {error:.1e} off")
                assert error < TOLERANCE, f"{name} with training={training}"


def flat(tensors):
    return np.concatenate([np.zeros(0), *map(np.ravel, tensors.values())])


def gradient(module, name):
    owner, _, attribute = name.rpartition(".")
    tensor = getattr(module.get_submodule(owner), attribute)
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
