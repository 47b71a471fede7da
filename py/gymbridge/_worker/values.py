"""Checks what an env returns beside its observations."""

from __future__ import annotations

import contextlib
import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .spaces import as_numbers, codec, violation

FLOATS = frozenset((float, np.float64))
# Testing for these first spares most values a slow isinstance and a trip through an array.
_SMALL_NUMBERS = frozenset((np.float32, np.int64, bool, np.bool_))
NUMBERS = FLOATS | _SMALL_NUMBERS
MAPPINGS = dict, Mapping  # Likewise, most infos pass the first test, which is much the faster.
OLD_API = (
    "this is the old Gym API, which has to be ported: reset(*, seed=None, options=None) returns "
    "(observation, info), and step returns (observation, reward, terminated, truncated, info). "
    "Or wrap the env with shimmy's GymV21CompatibilityV0"
)

# A value as bytes, and its mask.
Observation = tuple[bytes, bytes | None]


def is_info(value: Any) -> bool:
    return value is None or isinstance(value, MAPPINGS)


def check_step(result: Any) -> None:
    listed = isinstance(result, tuple | list)
    if not listed or len(result) != 5:
        got = f"{len(result)} values" if listed else reprlib.repr(result)
        hint = f"; {OLD_API}" if listed and len(result) == 4 else ""
        raise violation(
            f"step returned {got}, not (observation, reward, terminated, truncated, info){hint}"
        )


def scalar(value: Any, name: str) -> float:
    if type(value) in _SMALL_NUMBERS or (type(value) is int and abs(value) < 1 << 64):
        return float(value)
    array = as_numbers(value, name)
    if array.size != 1:
        raise violation(f"{name} has the shape {array.shape}; it must be a single value")
    return float(array.item())


def flag(value: Any, name: str) -> bool:
    if type(value) is np.bool_ or value is True:
        return bool(value)
    number = scalar(value, name)
    if not math.isfinite(number):
        raise violation(f"{name} is {number}; it must be true or false")
    return number != 0


def picture(frame: Any) -> dict[str, Any]:
    """Return what an env rendered as the body of a reply."""
    array = as_numbers(frame, "the picture")
    if array.ndim == 2:
        array = np.stack([array] * 3, axis=-1)
    if array.ndim != 3 or array.shape[2] not in (3, 4):
        raise violation(f"the picture has the shape {array.shape}, not (height, width, 3)")
    height, width, _ = array.shape
    pixels = codec(spaces.Box(0, 255, (height, width, 3), np.uint8), "the picture")
    return {"height": height, "width": width, "rgb": pixels.encode(array[..., :3])}


def measurements(info: Any) -> dict[str, float]:
    """Return the numeric scalars of an info dict. Nothing in it may end a run."""
    found = {}
    try:
        for key, value in info.items():
            if not isinstance(key, str):
                continue
            if type(value) in NUMBERS:
                found[key] = float(value)
            elif isinstance(value, numbers.Real) or (
                type(value) is np.ndarray and value.ndim == 0 and value.dtype.kind in "biuf"
            ):
                with contextlib.suppress(Exception):
                    found[key] = float(value)
    except Exception:  # it is no mapping, or one that computes its values and fails
        pass
    return found
