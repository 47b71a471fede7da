"""Refusals, which name the operation and the user's line."""

from __future__ import annotations

import os
import re
import traceback
from typing import Any

import torch

MIXES_SAMPLES = "mixes the samples of a batch, and a network must treat each sample alone"
_FRAME = re.compile(r'File "(.+)", line (\d+), in .*(?:\n(?!\s*File ")\s*(.*))?')
_OURS = re.compile(r"^<(gymbridge|eval_with_key|frozen)|gymbridge[/\\]_\w+[/\\]|contextlib\.py")


class Unsupported(ValueError):
    """The module does something that a network of ours cannot."""


def refuse_node(node: Any, problem: str) -> Unsupported:
    """Return the refusal of a node of an exported graph. `problem` continues its name."""
    name = str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")
    called = node.meta.get("torch_fn", ("", name))[1].rpartition(".")[2]
    if called.strip("_") != name.strip("_") and called != "default":
        name = f"{called} (by way of {name})"
    text = f"the operation {name} {problem}"
    path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    if path := re.sub(r"^(module(\.|$))+", "", path):
        text += f"\n  in the layer {path} ({kind.rpartition('.')[2]})"
    return Unsupported(text + _users_line(node.meta.get("stack_trace") or ""))


def refuse_trace(error: Exception) -> Unsupported:
    """Return the refusal of a module that PyTorch could not run or export."""
    text = str(error).strip()
    if "DataDependent" in type(error).__name__ or "data-dependent" in text:
        cause = "its control flow or a shape depends on a tensor's values; use a mask or where()"
    elif isinstance(error, Unsupported):
        cause = text
    else:
        cause = f"{type(error).__name__}: {text.partition(chr(10))[0]:.400}"
    where = _users_line("".join(traceback.format_tb(error.__traceback__))) or _users_line(text)
    return Unsupported(f"PyTorch cannot trace the module: {cause}{where}")


def _users_line(stack: str) -> str:
    """Describe the innermost frame that belongs neither to PyTorch nor to gymbridge."""
    library = os.path.dirname(torch.__file__) + os.sep
    for file, line, code in reversed(_FRAME.findall(stack)):
        if not file.startswith(library) and not _OURS.search(file):
            return f"\n  at {file}:{line}" + (f": {code.strip()}" if code.strip() else "")
    return ""
