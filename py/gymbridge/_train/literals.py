"""Writes Python values as the command reads them, and sets aside those that it cannot carry."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._worker.arguments import tagged, with_list_tags
from . import pickling

# The longest argument of a command, less room for its flag.
_LONGEST = (32_767 - 2000) if sys.platform == "win32" else (128 << 10) - 32
_INDEX = "{index}"  # Go replaces it for each copy of the env, so it has to see it
_PLACEHOLDER = re.compile(r"<\w+ [0-9a-f]{12}>")

Path = tuple[Any, ...]


def literal(value: Any, key: str) -> str:
    """Write the value of the setting `key`."""
    return _text(_plain(value, key))


def _plain(value: Any, key: str) -> Any:
    """Return the value in the types of YAML."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(item, key) for name, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return str.__str__(os.fsdecode(value))
    if type(value) in (bool, int, float, type(None)):
        return value
    raise TypeError(f"{key} holds a {type(value).__name__}, which Go cannot take")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_text(k)}: {_text(v)}' for k, v in value.items())}}}"
    return f'"{"".join(map(_escaped, value))}"' if isinstance(value, str) else repr(value)


def _escaped(character: str) -> str:
    """YAML refuses some control characters, and takes others for line breaks."""
    if character.isprintable() and character not in '"\\':
        return character
    return f"\\x{ord(character):02x}" if ord(character) < 256 else f"\\U{ord(character):08x}"


def exact(value: Any, key: str) -> Any:
    """Return a value for the config, from which the env gets an equal one of the same type."""
    try:
        return tagged(value)
    except TypeError as error:
        raise TypeError(
            f"{key} holds {error}, which a config cannot keep; give numbers, text, paths or "
            "NumPy arrays, alone or in lists, tuples and dicts"
        ) from None


def _size(value: Any) -> float:
    """Return the bytes of a value's literal, or infinity if it has none."""
    if isinstance(value, np.ndarray) and value.size > _LONGEST:
        return math.inf
    try:
        return len(_text(with_list_tags(tagged(value))).encode())
    except (TypeError, ValueError, RecursionError):
        return math.inf


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def _has_index(value: Any, depth: int = 16) -> bool:
    if isinstance(value, str | os.PathLike):
        return _INDEX in os.fsdecode(value)
    return depth > 0 and any(_has_index(item, depth - 1) for _, item in _items(value))


def has_placeholder(value: Any) -> bool:
    """Report whether arguments from a config stand for an object that it does not show."""
    return _PLACEHOLDER.search(repr(value)) is not None


def _for_worker(name: str, value: Any) -> Any:
    """Return a NumPy scalar as Python's if it is an argument that the worker itself reads."""
    if not isinstance(value, np.generic):
        return value
    from .._worker import atari  # it imports Gymnasium, which is slow

    return value.item() if name in ("max_episode_steps", *atari.SETTINGS) else value


def _untyped(value: Any) -> Any:
    """Return a value in the types of YAML, unless it is one that travels in a pickle."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if getattr(value, "size", 0) <= _LONGEST and _size(plain := _plain(value, "")) <= _LONGEST:
            return plain
    return value


@dataclasses.dataclass
class Objects:
    """Keyword arguments that travel in a pickle, each with what stands in for it in the config."""

    # Whether the values that YAML can approximate do so, as in a folder that keeps no types.
    untyped: bool = False
    # The path to each among the arguments, and the pickles of its stand-in and of itself.
    entries: list[tuple[Path, bytes, bytes]] = dataclasses.field(default_factory=list)
    fingerprints: list[str] = dataclasses.field(default_factory=list)

    def take(self, args: Mapping[Any, Any]) -> dict[str, Any]:
        """Return the arguments for the config. The largest make way if they are too long."""
        args = {str(name): _for_worker(name, value) for name, value in args.items()}
        if self.untyped:
            args = {name: _untyped(value) for name, value in args.items()}
        sizes = {name: _size({name: value}) for name, value in args.items()}
        room, plain = float(_LONGEST), {}
        for name in sorted(args, key=sizes.__getitem__):
            plain[name] = self._stand_in(args[name], (name,), room)
            room -= _size({name: plain[name]})
        if room < 0 and len(args) > 1:  # the placeholders did not fit beside the rest
            name = max(plain, key=lambda name: _size(plain[name]))
            plain[name] = self._stand_in(args[name], (name,), 0)
        return {name: with_list_tags(exact(plain[name], name)) for name in args}

    def _stand_in(self, value: Any, path: Path, room: float) -> Any:
        if _size({path[0]: value}) <= room:
            return value
        if type(value) in (dict, list, tuple) and _has_index(value):
            share = room / (len(value) + 1)
            parts = {key: self._stand_in(item, (*path, key), share) for key, item in _items(value)}
            return parts if type(value) is dict else type(value)(parts.values())
        if _has_index(value):
            return value
        fingerprint = pickling.fingerprint(value)
        shown = f"<{type(value).__name__} {fingerprint}>"
        self.entries.append((path, pickling.dumps(shown), pickling.dumps(value)))
        self.fingerprints.append(f"{path} {fingerprint}")
        return shown
