"""The conversion, from end to end."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .batchnorm import Running, Training
from .errors import Unsupported
from .export import Call, changes_state, export, find_tensor, in_mode, run, training_notes
from .gradients import check_gradients
from .graph import Node, ancestors, describe
from .lower import lower, sample_of
from .memory import FIRST, SAMPLES, SECOND, Array, Piece, elements, finite


def convert(
    module: Any,
    width: int,
    /,
    *args: Any,
    flags: Iterable[int] = (),
    trains: bool = True,
    **kwargs: Any,
) -> Network:
    """Trace a module whose inputs come from a flat row of that width.

    The other arguments are those of the module's call. In place of each tensor stands an integer
    array in the shape of one sample, which gives each element its column in the row. Without any,
    the module takes the row. `flags` are columns that hold only 0 and 1, such as a set's mask.
    Unless the network `trains`, it may have other gradients than the module.
    """
    if not isinstance(module, torch.nn.Module):
        raise Unsupported(f"a network must be a torch.nn.Module, not {type(module).__name__}")
    call = args or (() if kwargs else (np.arange(width),)), kwargs
    return Network(module, width, call, flags, trains)


class Network:
    """A module as a network of ours, which gives the module's output as one row for each sample.

    `description` is the JSON of docs/formats.md, and `tensors` has the values of its parameters.
    `shape` is that of one sample of the output. `notes` are for the log.
    """

    def __init__(
        self, module: Any, width: int, call: Any, flags: Iterable[int], trains: bool
    ) -> None:
        columns, structure = pytree.tree_flatten(call)
        self._columns = [np.asarray(x) for x in columns]
        self._arrange = functools.partial(pytree.tree_unflatten, treespec=structure)
        self._width, self._trains = width, trains
        self._call = self._prepare(module)
        program = export(self._call, self._draw, SAMPLES)

        t = Training()
        row = t.add("input", 1, width, cols=width)
        t.flags = elements(row, -1)[list(flags)]
        inputs = [elements(row, -1)[x] for x in self._columns]
        values = self._placeholders(t, program, [np.stack([x | FIRST, x | SECOND]) for x in inputs])
        output = _output(program)

        def roots() -> list[Node]:
            sample = sample_of(lower(t, output, values))
            self.shape: tuple[int, ...] = sample.shape
            return t.fuse([t.node(sample, sample.size, batch=True), *t.assignments()])

        acting = training = roots()
        t.running = _running_statistics(t, module)
        if t.running:
            training = roots()
        stored = [(x, t.pieces[x]) for x in ancestors(acting + training) if x in t.pieces]
        # The parameters keep PyTorch's order, and constants come last.
        self._pieces = dict(sorted(stored, key=lambda x: x[1].state.id if x[1].state else x[0].id))
        self.description: dict[str, Any] = {
            "inputs": width,
            "outputs": acting[0].cols,
            "parameters": [x.args | _buffer(piece) for x, piece in self._pieces.items()],
            "acting": describe([*self._pieces, row], acting),
        }
        if training != acting:
            self.description["training"] = describe([*self._pieces, row], training)
        self.tensors = self.values(module)
        self.notes = training_notes(self._call, self._draw(SAMPLES))
        if trains:
            check_gradients(self._call, program, self._draw(SAMPLES))

    def values(self, module: Any) -> dict[str, Array]:
        """Return the `tensors` of another instance of the same module, without tracing it."""
        self._prepare(module)
        return self.lay_out(lambda name: find_tensor(module, name))

    def lay_out(self, find: Any) -> dict[str, Array]:
        """Return our tensors, given a function that finds a tensor of the module by its name."""
        tensors = {}
        for node, piece in self._pieces.items():
            content = piece.content
            if state := piece.state:
                tensor = find(state.name)
                if tensor is None or tensor.numel() != state.places.size:
                    raise Unsupported(
                        f"the module must be the same each time, but {state.name} is not"
                    )
                content = tensor.detach().cpu().float().numpy().ravel()[content]
                content = content if state.trained else finite(content)
            tensors[node.args["name"]] = content.reshape(node.rows, node.cols)
        return tensors

    def reference(self, rows: Array) -> Array:
        """Return what PyTorch computes for some rows when the module acts."""
        output: Array = run(self._call, self._inputs(rows)).detach().float().numpy()
        return output.reshape(len(rows), -1)

    def _draw(self, samples: int) -> list[Any]:
        """Return inputs from 0 up to 1, which also do as indices."""
        return self._inputs(np.random.default_rng(0).random((samples, self._width)))

    def _inputs(self, rows: Array) -> list[Any]:
        return [torch.tensor(np.array(rows[:, x], np.float32, order="C")) for x in self._columns]

    def _prepare(self, module: Any) -> Call:
        """Wrap a module, and have its lazy layers make their weights."""
        call = Call(module, self._arrange, self._trains)
        if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
            run(call, self._draw(SAMPLES))
        return call

    def _placeholders(self, t: Training, program: Any, inputs: list[Array]) -> dict[Any, Any]:
        """Return the value of each input of the exported graph. Tensors of floats are stored."""
        nodes = {node.name: node for node in program.graph.nodes}
        values, names = {}, dict[int, str]()
        for spec in program.graph_signature.input_specs:
            node = nodes[spec.arg.name]
            if spec.kind.name == "USER_INPUT":
                values[node] = inputs.pop(0)
                continue
            tensor = find_tensor(self._call, spec.target)
            if tensor is None or not tensor.is_floating_point():
                values[node] = program.constants[spec.target] if tensor is None else tensor
                continue
            name = names.setdefault(
                id(tensor), spec.target.removeprefix("module.")
            )  # it may be shared
            trained = spec.kind.name == "PARAMETER" and tensor.requires_grad
            values[node] = t.state(name, tuple(tensor.shape), trained)
            if tensor.isinf().any():
                t.unbounded.update(t.sources(values[node]))
        return values


def _buffer(piece: Piece) -> dict[str, bool]:
    return {} if piece.state and piece.state.trained else {"buffer": True}


def _output(program: Any) -> Any:
    """Return the node of the module's result."""
    results = program.graph.output_node().args[0]
    outputs = []
    for spec, node in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind.name == "USER_OUTPUT":
            outputs.append(node)
        elif spec.kind.name != "USER_INPUT_MUTATION":
            raise changes_state(spec.target)
    if len(outputs) != 1 or not isinstance(outputs[0], torch.fx.Node):
        raise Unsupported("the module must return one tensor; join several with torch.cat")
    return outputs[0]


def _running_statistics(t: Training, module: Any) -> dict[int, Running]:
    """Find the batch norms that learn. One that the module keeps in eval() does not."""
    running = {}
    with in_mode(module, True):
        for name, layer in module.named_modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and layer.training:
                mean = t.state(f"{name}.running_mean".lstrip("."), (layer.num_features,), False)
                running[int(mean[0])] = Running(layer.momentum)
    return running
