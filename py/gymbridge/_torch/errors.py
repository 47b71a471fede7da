"""Refusals, which name the operation and the user's line."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

MIXES_SAMPLES = "mixes the samples of a batch, and a network must treat each sample alone"
_OURS = "gymbridge", "_gymbridge"  # The command embeds this package under the second name.


class Unsupported(ValueError):
    """The module does something that a network of ours cannot."""


def refuse_node(node: Any, problem: str) -> Unsupported:
    """Return the refusal of a node of an exported graph. `problem` continues its name."""
    name = str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")
    called = node.meta.get("torch_fn", ("", name))[1].rpartition(".")[2]
    name = name.lstrip("_")
    if called not in (name, "default") and not called.startswith("_"):
        name = f"{called} (by way of {name})"
    text = f"the operation {name} {problem}"
    path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    if path := re.sub(r"^(module(\.|$))+", "", path):
        text += f"\n  in the layer {path} ({kind.rpartition('.')[2]})"
    return Unsupported(text + node.meta.get("custom", {}).get("line", ""))


def refuse_trace(error: Exception) -> Unsupported:
    """Return the refusal of a module that PyTorch could not run or export."""
    text = str(error).strip()
    if "DataDependent" in type(error).__name__ or "data-dependent" in text:
        cause = "its control flow or a shape depends on a tensor's values; use a mask or where()"
    elif isinstance(error, Unsupported):
        cause = text
    else:
        cause = f"{type(error).__name__}: {text.partition(chr(10))[0]:.400}"
    where = users_line(reversed([*traceback.walk_tb(error.__traceback__)]))
    return Unsupported(f"PyTorch cannot trace the module: {cause}{where}")


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Describe the first of some frames, the innermost first, that is the user's own code."""
    for frame, line in frames:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "forward" and package in _OURS:  # That calls the module.
            break
        if package not in ("torch", "sympy", "", *_OURS, *sys.stdlib_module_names):
            file = frame.f_code.co_filename
            return f"\n  at {file}:{line}: {linecache.getline(file, line).strip()}".rstrip(": ")
    return ""
