"""Checks that a trace has kept the gradients of its module."""

from __future__ import annotations

from typing import Any

import torch

from .errors import Unsupported
from .export import Call, agree, find_tensor, run


def check_gradients(call: Call, program: Any, tensors: list[Any]) -> None:
    """Refuse a module that PyTorch differentiates in one way, and its exported program in another.

    A trace records only values, so it loses a hook on a parameter, or a change that autograd
    does not see.
    """
    inputs = [x.requires_grad_() for x in tensors]
    trained = {name: x for name, x in call.module.named_parameters() if x.requires_grad}
    names, leaves = [*trained, *["its input"] * len(inputs)], [*trained.values(), *inputs]
    copies = {id(x): x.detach().requires_grad_() for x in leaves}  # These have no hooks.
    arguments, given = [], iter(inputs)
    for spec in program.graph_signature.input_specs:
        x = next(given) if spec.kind.name == "USER_INPUT" else find_tensor(call, spec.target)
        x = program.constants[spec.target] if x is None else x
        arguments.append(copies.get(id(x), x))
    kinds = [spec.kind.name for spec in program.graph_signature.output_specs]
    try:
        with torch.enable_grad():
            traced = program.graph_module(*arguments)[kinds.index("USER_OUTPUT")]
            found = _gradients(traced, [*copies.values()])
            wanted = _gradients(output := run(call, inputs), leaves)
    except RuntimeError:  # PyTorch has no gradient to compare with.
        return
    if not agree(traced, output):  # The check of the outputs explains that better.
        return
    largest = max(float(x.nan_to_num(0, 0, 0).norm()) for x in wanted)
    for name, ours, theirs in zip(names, found, wanted, strict=True):
        if (ours - theirs).nan_to_num(0, 0, 0).norm() > 1e-3 * largest + 1e-5:
            raise Unsupported(
                f"a trace would change the gradient of {name}: it loses hooks, and what is "
                "changed in place under no_grad or through .data; write h + (g - h).detach() for "
                "the value of g with the gradient of h"
            )


def _gradients(output: Any, leaves: list[Any]) -> list[Any]:
    if not output.requires_grad:
        return [torch.zeros_like(x) for x in leaves]
    slopes = torch.arange(output.numel()).cos().reshape(output.shape).to(output.dtype)
    return list(torch.autograd.grad(output, leaves, slopes, materialize_grads=True))
