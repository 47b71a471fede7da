"""Runs a module as it acts, and has PyTorch export that as a graph of ATen operations."""

from __future__ import annotations

import contextlib
import inspect
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.nn import functional

from .errors import refuse_trace
from .table import find_rule

_DROPOUTS = "dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout"
_DROPOUTS += ("feature_alpha_dropout",)  # type: ignore[assignment]


class Call(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """Calls a module with the arguments that `arrange` makes of a list of tensors."""

    def __init__(self, module: Any, arrange: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self.module, self._arrange = module, arrange

    def forward(self, tensors: list[Any]) -> Any:
        args, kwargs = self._arrange(tensors)
        return self.module(*args, **kwargs)


class Acting(torch.overrides.TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    """Turns dropout off, whatever the module's mode, and gives attention a form that is fast."""

    dropout = False  # whether there was any

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in _DROPOUTS:
            self.dropout |= bool(args[1] if args[1:] else kwargs.get("p", 0.5))
            return args[0] if args else kwargs["input"]
        if func is functional.multi_head_attention_forward:
            call = inspect.signature(func).bind(*args, **kwargs).arguments
            self.dropout |= call["dropout_p"] > 0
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


@contextlib.contextmanager
def in_mode(module: Any, training: bool) -> Iterator[None]:
    """Call a module's `train`, and afterwards give each layer back the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        module.train(training)
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def run(call: Call, tensors: list[Any]) -> Any:
    """Return what the module gives when it acts. This also makes the weights of lazy layers."""
    with in_mode(call, False), torch.no_grad(), Acting():
        return call(tensors)


def export(call: Call, tensors: list[Any]) -> tuple[Any, bool]:
    """Return the exported program, and whether the module has dropout."""
    batch = [{0: torch.export.Dim.DYNAMIC} for _ in tensors]
    try:
        with in_mode(call, False), _tracing():
            with Acting() as acting:
                program = torch.export.export(
                    call, (tensors,), dynamic_shapes=(batch,), strict=False
                )
            table = torch.export.default_decompositions()
            program = program.run_decompositions({k: table[k] for k in table if not find_rule(k)})
    except Exception as error:
        raise refuse_trace(error) from error
    recurrent = (layer for layer in call.modules() if isinstance(layer, torch.nn.RNNBase))
    return program, acting.dropout or any(layer.dropout for layer in recurrent)


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    """Keep PyTorch quiet, and away from shortcuts that cannot be traced."""
    # A transformer reads its mask's values, only to learn whether a faster kernel would do.
    causal = mock.patch.object(
        torch.nn.modules.transformer,
        "_detect_is_causal_mask",
        lambda mask, is_causal=None, size=None: bool(is_causal),
        create=True,
    )
    level = logging.root.manager.disable
    with contextlib.ExitStack() as stack:
        stack.callback(logging.disable, level)
        logging.disable(logging.CRITICAL)
        for context in causal, warnings.catch_warnings(), contextlib.redirect_stderr(None):
            stack.enter_context(context)
        warnings.simplefilter("ignore")
        yield
