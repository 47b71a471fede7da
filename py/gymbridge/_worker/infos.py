"""Packs a step's info for a replay, and unpacks it for a compute_reward that reads it."""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Callable
from typing import Any, NoReturn

import msgpack
import numpy as np

from .wire import malformed

_MAX_VALUE, _MAX_INFO = 1 << 10, 1 << 12  # bytes
# These entries describe the step's own goal, so they are wrong for any other goal.
_OF_OWN_GOAL = re.compile("success|reached", re.IGNORECASE)
_NUMBERS = "biuf"


class LacksError(BaseException):
    """The env cannot judge goals. It is no Exception, so that envs do not swallow it."""


class NeedsInfoError(LacksError):
    """A method has read an info that the request did not hold."""


class NoInfo(dict[Any, Any]):
    """Stands in for a step's info. A default in place of a real entry would give wrong rewards."""

    def __missing__(self, key: Any) -> NoReturn:
        raise NeedsInfoError(f"reads info[{key!r}], which the replay does not keep")

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or self[key]

    def __bool__(self) -> bool:
        return True

    def _read_all(self) -> NoReturn:
        raise NeedsInfoError("reads info, which the replay does not keep")

    __iter__ = __len__ = keys = values = items = copy = _read_all


class _PartialInfo(dict[Any, Any]):
    """An info that refuses to be asked for the entries that were left out of it."""

    def __init__(self, kept: dict[Any, Any], dropped: list[str]) -> None:
        super().__init__(kept)
        self._dropped = dropped

    def __contains__(self, key: Any) -> bool:
        if ascii(key) not in self._dropped:
            return super().__contains__(key)
        if _OF_OWN_GOAL.search(str(key)):
            why = "which is true only of the step's own goal; compute that from the two goals"
        else:
            why = f"but a replay keeps only numbers, text and arrays of up to {_MAX_VALUE} bytes"
        raise LacksError(f"reads info[{key!r}], {why}")

    def __missing__(self, key: Any) -> NoReturn:
        self.__contains__(key)
        raise KeyError(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def may_read_info(method: Callable[..., Any]) -> bool:
    """Tell whether a method may use its third argument. It does not call the method."""
    code = getattr(method, "__code__", None)
    position = 2 + inspect.ismethod(method)
    if code is None or code.co_argcount <= position or {"eval", "locals"} & set(code.co_names):
        return True
    name = code.co_varnames[position]
    return any(
        name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
        for step in dis.get_instructions(code)
    )


def pack(info: Any) -> bytes:
    """Return the entries that a replay can keep, and the names of the others."""
    kept: list[bytes] = []
    dropped: list[str] = []
    packer, room = msgpack.Packer(default=_pack_array), _MAX_INFO
    for key, value in (info or {}).items():
        try:
            entry = b"" if _OF_OWN_GOAL.search(key) else packer.pack(key) + packer.pack(value)
        except (TypeError, ValueError, OverflowError):
            entry = b""
        if 0 < len(entry) <= min(room, _MAX_VALUE):
            kept.append(entry)
            room -= len(entry)
        else:
            dropped.append(ascii(key))
    header = packer.pack_array_header(2), packer.pack(dropped), packer.pack_map_header(len(kept))
    return b"".join((*header, *kept))


def unpack(data: bytes) -> dict[Any, Any]:
    try:
        dropped, kept = msgpack.unpackb(data, ext_hook=_unpack_array, strict_map_key=False)
        return _PartialInfo(kept, list(dropped))
    except (TypeError, ValueError):
        raise malformed("an info is not as a worker packed it") from None


def _pack_array(value: Any) -> msgpack.ExtType:
    is_array = isinstance(value, np.ndarray | np.generic)
    if not is_array or value.dtype.kind not in _NUMBERS or value.nbytes > _MAX_VALUE:
        raise TypeError
    return msgpack.ExtType(0, msgpack.packb((value.dtype.str, value.shape, value.tobytes())))


def _unpack_array(_code: int, data: bytes) -> Any:
    dtype, shape, raw = msgpack.unpackb(data)
    if np.dtype(dtype).kind not in _NUMBERS:
        raise TypeError
    return np.frombuffer(raw, dtype).reshape(shape).copy()[()]
