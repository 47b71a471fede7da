"""Walks an exported graph, and applies the rule of each operation."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
import torch

from . import elementwise, indexing, layers  # noqa: F401 (each registers its rules)
from .batchnorm import Training
from .errors import MIXES_SAMPLES, Unsupported, refuse_node
from .memory import FIRST, SAMPLE, SAMPLES, SECOND, Array, addresses
from .table import find_rule

aten = torch.ops.aten
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
# These may take the size of the batch as a number. In any other it would change a sample's result.
_TAKE_BATCH_SIZE = aten.arange, aten.slice, aten.slice_scatter, aten.split
_CASTS = aten._to_copy, aten.copy
_NOT_SUPPORTED = "is not supported; docs/networks.md lists what is"


def lower(t: Training, output: Any, values: dict[Any, Any]) -> Array:
    """Return the addresses of a node of an exported graph, given the values of its placeholders.

    A value is an array of addresses if it depends on an input or on a stored tensor.
    All else is real, and PyTorch computes it here and now.
    """
    needed, values = {output}, dict(values)
    for node in reversed(output.graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    for node in output.graph.nodes:
        if node in needed and node not in values:
            try:
                values[node] = _evaluate(t, node, values)
            except Unsupported as error:
                raise refuse_node(node, str(error)) from None
    return addresses(values[output])


def _evaluate(t: Training, node: Any, values: dict[Any, Any]) -> Any:
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    if node.op != "call_function" or isinstance(node.target, torch._ops.HigherOrderOperator):
        raise Unsupported(_NOT_SUPPORTED)
    if node.target is operator.getitem and args[1] >= len(args[0]):
        raise Unsupported(f"reads a result of {node.args[0].target} that is not supported")
    if node.target is aten.sym_size.int:
        return args[0].shape[args[1]]
    if node.target is aten.sym_numel.default:
        return math.prod(args[0].shape)
    if not isinstance(node.target, torch._ops.OpOverload):  # arithmetic on sizes, or getitem
        return node.target(*args, **kwargs)
    _check_batch(node)
    if not any(isinstance(values[x], np.ndarray) for x in node.all_input_nodes):
        return _fold(node.target, args, kwargs)
    if node.target in (aten.index.Tensor, aten.index_put.default):
        if _is_masked_assignment(node, args):
            mask = addresses(args[1][-1])
            after = args[0].ndim - (len(args[1]) - 1) - mask.ndim
            return t.where(mask.reshape(mask.shape + (1,) * after), args[2], args[0])
        args = args[0], _without_masks(node, args[1]), *args[2:]
    if (rule := find_rule(node.target)) is None:
        raise Unsupported(_NOT_SUPPORTED)
    result = rule(t, *map(_traced, args), **{key: _traced(x) for key, x in kwargs.items()})
    if isinstance(result, list | tuple):
        return [_finish(t, node, *pair) for pair in zip(result, node.meta["val"], strict=False)]
    return _finish(t, node, result, node.meta["val"])


def _traced(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [*map(_traced, x)]
    return addresses(x) if isinstance(x, torch.Tensor) else x


def _fold(operation: Any, args: Any, kwargs: Any) -> Any:
    if torch.Tag.nondeterministic_seeded in operation.tags and not find_rule(operation):
        raise Unsupported("draws random numbers, which a network cannot")
    result = operation(*args, **kwargs)
    return result.zero_() if "empty" in str(operation) else result


def _fakes(node: Any) -> list[Any]:
    value = node.meta.get("val")
    return [x for x in (value if isinstance(value, list | tuple) else [value]) if x is not None]


def _has_batch(node: Any) -> bool:
    sizes = (size for x in _fakes(node) for size in getattr(x, "shape", ()))
    return any(isinstance(size, torch.SymInt) and size.node.expr.free_symbols for size in sizes)


def _check_batch(node: Any) -> None:
    if any(map(_has_batch, node.all_input_nodes)) and not _has_batch(node):
        raise Unsupported(MIXES_SAMPLES)
    for x in (*node.args, *node.kwargs.values()):
        symbolic = isinstance(x, torch.fx.Node) and isinstance(x.meta.get("val"), _SYMBOLS)
        if symbolic and node.target.overloadpacket not in _TAKE_BATCH_SIZE:
            raise Unsupported("computes with the size of the batch, which varies")


def _is_masked_assignment(node: Any, args: Any) -> bool:
    """Report whether a node is x[mask] = number."""
    *before, last = node.args[1]
    alone = not any(before) and last is not None and _fakes(last)[0].dtype == torch.bool
    return bool(alone and len(args) == 3 and math.prod(args[2].shape) == 1)


def _without_masks(node: Any, indices: Any) -> list[Any]:
    """Replace each constant mask among some indices with the places that it selects."""
    plain = []
    for given, index in zip(node.args[1], indices, strict=True):
        if given is None or _fakes(given)[0].dtype != torch.bool:
            plain.append(index)
        elif isinstance(index, torch.Tensor):
            plain += index.nonzero(as_tuple=True)
        else:
            raise Unsupported("selects by a mask, so that its size varies; use masked_fill")
    return plain


def _finish(t: Training, node: Any, result: Any, fake: Any) -> Array:
    """Give a result the type and the axes that PyTorch would, and check that it has two samples."""
    a = addresses(result)
    if fake.dtype.is_complex or fake.dtype in (torch.float16, torch.bfloat16):
        raise Unsupported(f"gives {fake.dtype}, and a network computes in float32")
    if a.size and fake.dtype == torch.bool:
        a = elementwise.truth(t, a)
    elif not fake.dtype.is_floating_point and node.target.overloadpacket in _CASTS:
        source = node.all_input_nodes[-1].meta["val"]
        a = elementwise.trunc(t, a) if source.dtype.is_floating_point else a
    # A reduction leaves its axes in. The size of the batch is the one that was traced.
    sizes = [n if isinstance(n, int) else n.node.hint for n in fake.shape]
    a = a.reshape([a.shape[i] if n is None else int(n) for i, n in enumerate(sizes)])
    samples = (a & SAMPLE).ravel()
    first, second = (a.ravel()[samples == sample] & ~SAMPLE for sample in (FIRST, SECOND))
    swapped = first.size and np.argmax(samples == SECOND) < np.argmax(samples == FIRST)
    if swapped or first.size != second.size or first.sum() != second.sum():
        raise Unsupported(MIXES_SAMPLES)
    return a


def sample_of(output: Array) -> Array:
    """Return the addresses of one sample of the module's output, which must be the same for all."""
    flags = np.array([SECOND, FIRST]).reshape(-1, *[1] * (output.ndim - 1))
    if output.shape[:1] != (SAMPLES,) or (output & flags).any():
        raise Unsupported(
            "the module must return a tensor with the batch on its first axis, and a result for "
            f"each sample; for a batch of {SAMPLES} it gave the shape {output.shape}"
        )
    first, second = output & ~SAMPLE
    if (first != second).any():
        raise Unsupported(f"the module {MIXES_SAMPLES}")
    return np.asarray(first)
