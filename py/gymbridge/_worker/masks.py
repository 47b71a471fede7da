"""Action masks, from wherever an env keeps them."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .protocol import refuse
from .spaces import Array, Codec, as_numbers, violation
from .values import MAPPINGS

METHOD = "action_masks"


class Masks:
    """Reads masks in sb3-contrib's layout: an entry for each choice of each discrete element."""

    def __init__(self, action: Codec, source: str, multi: bool, has_method: bool) -> None:
        """`source` is auto, info, method or observation. `multi` allows any discrete action."""
        self._discrete = action.kind == "Discrete"
        self.options = action.options() if self._discrete or multi else []
        self.size = sum(self.options) if source != "observation" else 0  # the client reads those
        if source == "method" and not (has_method and self.size):
            lacks = "a discrete action to mask" if has_method else f"a method {METHOD}()"
            raise refuse(f"mask_source is method, but the env lacks {lacks}")
        self.by_method = bool(self.size) and has_method and source in ("auto", "method")

    def read(self, info: Any, method: Callable[[], Any] | None, ended: bool) -> bytes | None:
        if not self.by_method or method is None:
            mask = info.get("action_mask") if isinstance(info, MAPPINGS) else None
            return None if mask is None else self.encode(mask)
        if not ended:
            return self.encode(method())
        with contextlib.suppress(Exception):  # sb3-contrib never asks there, so envs may fail
            return self.encode(method())
        return None

    def encode(self, mask: Any) -> bytes | None:
        if mask is None or not self.size:
            return None
        name = f"{METHOD}()" if self.by_method else "action_mask"
        array = _flat(mask, name)
        if array.size != self.size:
            raise violation(f"{name} has {array.size} entries, but {self._wanted()}")
        allowed = array.astype(bool)
        if (allowed != array).any():
            raise violation(f"{name} is {reprlib.repr(mask)}; it must hold only 0 and 1")
        return allowed.tobytes()

    def _wanted(self) -> str:
        wanted = f"there are {self.size} actions"
        if not self._discrete:
            wanted = f"it needs {self.size}: one for each choice of each element, two for a bit"
        if self.by_method:
            return f"{wanted}; to leave it unused, train anew with action_mask=false"
        if self._discrete:
            return wanted
        return f"{wanted}; to leave it unused, train anew with multi_masks=false"


def _flat(mask: Any, name: str) -> Array:
    """Lay end to end the parts of a mask, which Gymnasium gives for each element or key."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask, key=str)]
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        parts = [_flat(part, name) for part in mask if part is not None]
        return np.concatenate([np.empty(0), *parts])
    return as_numbers(mask, name).ravel()
