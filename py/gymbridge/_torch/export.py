"""Runs a module as it acts, and has PyTorch export that as a graph of ATen operations."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn
from unittest import mock

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from .errors import Unsupported, refuse_trace, users_line
from .table import find_rule


class Call(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """Calls a module with the arguments that `arrange` makes of a list of tensors."""

    def __init__(self, module: Any, arrange: Callable[[list[Any]], Any], trains: bool) -> None:
        super().__init__()
        self.module, self._arrange, self.mode = module, arrange, Acting
        self.trains = trains  # whether its gradients matter

    def forward(self, tensors: list[Any]) -> Any:
        args, kwargs = self._arrange(tensors)
        with self.mode():
            return self.module(*args, **kwargs)


class Acting(torch.overrides.TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    """Turns dropout off, whatever the module's mode, and gives attention a form that is fast."""

    dropout = False  # whether there was any

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "dropout" in getattr(func, "__name__", "") and hasattr(functional, func.__name__):
            self.dropout |= bool(args[1] if args[1:] else kwargs.get("p", 0.5))
            return args[0] if args else kwargs["input"]
        if func is functional.multi_head_attention_forward:
            call = inspect.signature(func).bind(*args, **kwargs).arguments
            self.dropout |= call["dropout_p"] > 0
            call["dropout_p"] = 0.0
            # Few callers read the weights, which they get by default, at the price of a slow path.
            output, _ = func(**call | {"need_weights": False})
            return output, func(**call)[1] if call.get("need_weights", True) else None
        if func is functional.scaled_dot_product_attention:
            names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal"
            call = dict(zip(names, args, strict=False)) | kwargs
            self.dropout |= call.pop("dropout_p", 0) > 0
            if (mask := call.get("attn_mask")) is not None and mask.dtype == torch.bool:
                call["attn_mask"] = torch.where(mask, 0.0, -torch.inf)
            return func(**call)
        return func(*args, **kwargs)


class Tracing(Acting):
    """Also adds to a trace what PyTorch leaves out of it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A trace has only the lines of methods that are called forward.
        line = users_line(traceback.walk_stack(sys._getframe(1)))
        with getattr(torch.fx.traceback, "annotate", contextlib.nullcontext)({"line": line}):
            result = super().__torch_function__(func, types, args, kwargs)
        # It forgets no_grad and .data, but keeps detach.
        if getattr(func, "__self__", None) is torch.Tensor.data and not args[1:]:
            return args[0].detach()
        if torch.is_grad_enabled():
            return result
        return tree_map_only(torch.Tensor, torch.Tensor.detach, result)


@contextlib.contextmanager
def in_mode(module: Any, training: bool) -> Iterator[None]:
    """Call a module's `train`, and afterwards give each layer back the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        module.train(training)
        for layer, mode in modes:
            layer.training &= mode  # a layer that the user has put in eval() stays so
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def run(call: Call, tensors: list[Any]) -> Any:
    """Return what the module gives when it acts. This also makes the weights of lazy layers."""
    try:
        with in_mode(call, False), torch.enable_grad():
            return call([x.clone() for x in tensors])
    except Exception as error:
        raise refuse_trace(error) from error


def training_notes(call: Call, tensors: list[Any]) -> list[str]:
    """Report what the module does only in training, batch norm aside. Refuse what must happen."""
    wanted, buffers = run(call, tensors), {k: x.clone() for k, x in call.named_buffers()}
    writes = {k: x._version for k, x in call.named_buffers()}  # A write may repeat the old values.
    acting = Acting()
    watched = mock.patch.object(call, "mode", lambda: acting)
    with in_mode(call, True), torch.random.fork_rng([]), torch.enable_grad(), watched:
        for layer in call.modules():
            if isinstance(layer, torch.nn.RNNBase):
                acting.dropout |= layer.training and layer.dropout > 0
            if isinstance(layer, torch.nn.RNNBase | torch.nn.modules.batchnorm._BatchNorm):
                layer.training = False
        try:
            found = call([x.clone() for x in tensors])
        except Exception as error:
            raise refuse_trace(error) from error
    for name, buffer in call.named_buffers():
        same = torch.equal(buffer.nan_to_num(), buffers.get(name, buffer).nan_to_num())
        if not same or buffer._version > writes.get(name, buffer._version):
            raise changes_state(name)
    notes = {
        "the network's dropout is off, as in eval(), in training too": acting.dropout,
        "the network computes something else in train(); it is traced as in eval()": (
            not agree(found, wanted)
        ),
    }
    return [note for note, applies in notes.items() if applies]


def find_tensor(module: Any, name: str) -> Any:
    """Return the tensor that a dotted name leads to, or None."""
    found = functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), module
    )
    return found if isinstance(found, torch.Tensor) else None


def changes_state(name: str) -> Unsupported:
    return Unsupported(
        f"the module changes {name.removeprefix('module.')} when it is called, "
        "and a network can keep no state but that of batch norm"
    )


def agree(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(torch.allclose(a, b, 1e-3, 1e-4, equal_nan=True))


def export(call: Call, draw: Callable[[int], list[Any]], samples: int) -> Any:
    """Return the exported program. `draw` returns the same first samples for any length."""
    if not hasattr(torch.export, "default_decompositions"):
        raise Unsupported(
            f"PyTorch {torch.__version__} cannot trace the module; install 2.6 or later"
        )
    tensors = draw(samples)
    try:
        return _export(call, tensors, ([{0: torch.export.Dim.DYNAMIC} for _ in tensors],))
    except Unsupported as error:
        if "specialized" not in str(error.__cause__):
            raise
    # len(x) makes a plain number of the batch's size. That will do if no result depends on it.
    if not agree(run(call, draw(samples + 5))[:samples], run(call, tensors)):
        raise Unsupported("the module's result for a sample depends on the rest of its batch")
    return _export(call, draw(samples), None)  # The others are marked as dynamic.


def _export(call: Call, tensors: list[Any], dynamic: Any) -> Any:
    try:
        with _quietly(), torch.fx.traceback.preserve_node_meta():
            with _traceable(call), in_mode(call, False):
                program = torch.export.export(
                    call, (tensors,), dynamic_shapes=dynamic, strict=False
                )
            table = torch.export.default_decompositions()
            return program.run_decompositions({k: table[k] for k in table if not find_rule(k)})
    except Exception as error:
        raise refuse_trace(error) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _own_gradient(*_: Any, **__: Any) -> NoReturn:
    raise Unsupported("it defines a gradient of its own, which a trace loses; use detach() instead")


@contextlib.contextmanager
def _traceable(call: Call) -> Iterator[None]:
    """Turn off the checks of values that cannot be traced, and refuse what a trace would lose."""
    changes = [
        (call, "mode", Tracing),
        # A transformer reads its mask, only to learn whether a faster kernel would do.
        (torch.nn.modules.transformer, "_detect_is_causal_mask", lambda _, c=None, n=0: bool(c)),
        (torch.distributions.Distribution, "_validate_args", False),
    ]
    if call.trains:
        changes += [
            (torch.autograd.Function, "apply", _own_gradient),
            (torch.Tensor, "register_hook", _own_gradient),
        ]
    with contextlib.ExitStack() as stack, torch.enable_grad():
        for change in changes:
            stack.enter_context(mock.patch.object(*change, create=True))
        yield
