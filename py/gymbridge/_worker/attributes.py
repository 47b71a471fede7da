"""Digests an env's attributes, so that a client can tell which of them a curriculum overwrites."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import pickle
from typing import Any

from .layers import layers

# The search stops at this depth, and takes a longer list or dict as one value.
_DEEPEST, _LONGEST = 5, 64


def digests(env: Any) -> dict[str, str]:
    """Return a digest of each attribute of an env and of its wrappers, by its path."""
    found: dict[str, str] = {}
    own = list(layers(env))
    # The paths begin at each layer, since an argument may add or remove a wrapper.
    seen = {id(layer): layer for layer in own}

    def add(path: str, value: Any, depth: int) -> None:
        parts = _parts(value) if depth < _DEEPEST else None
        if parts is None:
            with contextlib.suppress(Exception):  # such as a socket
                found[path] = hashlib.sha256(pickle.dumps(value)).hexdigest()[:16]
        elif depth == 0 or id(value) not in seen:
            seen[id(value)] = value
            for name, part in parts:
                add(f"{path}.{name}", part, depth + 1)

    for layer in own:
        add(type(layer).__name__, layer, 0)
    return found


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the named parts of a value, or None if it counts as a whole."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return list(items) if len(value) <= _LONGEST else None
    if inspect.ismodule(value) or inspect.isclass(value):
        return None
    with contextlib.suppress(Exception):  # a proxy may raise anything
        return list(vars(value).items()) or None
    return None
