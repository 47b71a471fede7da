"""The replies to reset and step: a few arrays, each with a row for every env."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from .values import NUMBERS, Observation, measurements

# Every byte of a mask or an info value that an env does not have.
ABSENT = b"\xff"
NO_VALUE: float = struct.unpack("<d", ABSENT * 8)[0]
_MOST_NEW_KEYS = 64

# The keys, and for each key a float64 from every env.
Infos = tuple[Sequence[str], bytes]


# The reply to a step: observations, rewards, terminated, truncated, skipped, firsts, infos and
# goal_infos. It is a plain tuple because a named one would add 3% to a step of a MuJoCo env.
Steps = tuple[Observation, bytes, bytes, bytes, bytes | None, Observation | None, Infos | None, Any]


def float_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}d").pack


def pack_observations(observations: Sequence[Observation]) -> Observation:
    if len(observations) == 1:
        return observations[0]
    values, masks = zip(*observations, strict=True)
    return b"".join(values), pack_masks(masks)


def pack_masks(masks: Sequence[bytes | None]) -> bytes | None:
    if not any(masks):
        return None
    absent = ABSENT * len(next(filter(None, masks)))
    return b"".join([mask or absent for mask in masks])


class InfoTable:
    """Gathers the numbers in the envs' infos. It keeps its columns for the next step."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._forget()

    def _forget(self) -> None:
        self._starts: dict[str, int] = {}  # where each key's column begins
        self._keys: tuple[str, ...] = ()
        self._blank, self._cells = list[float](), list[float]()

    def add(self, index: int, info: Any) -> None:
        """Add the info of one env. Nothing in it may end a run."""
        starts, cells = self._starts, self._cells
        try:
            for key, value in info.items():
                kind = type(value)
                if (kind in NUMBERS or (kind is int and abs(value) < 1 << 64)) and key in starts:
                    cells[starts[key] + index] = value
                else:
                    self._add_slowly(index, key, value)
        except Exception:  # it is no mapping, or one that computes its values and fails
            pass

    def _add_slowly(self, index: int, key: Any, value: Any) -> None:
        for name, number in measurements({key: value}).items():
            if name not in self._starts:
                self._starts[name] = len(self._cells)
                self._cells += [NO_VALUE] * self._count
            self._cells[self._starts[name] + index] = number

    def take(self) -> Infos | None:
        """Return the table, and empty it."""
        if not (cells := self._cells):
            return None
        if len(cells) != len(self._blank):
            if not self._keys:
                self._most_keys = len(self._starts) + _MOST_NEW_KEYS
            self._keys, self._blank = tuple(self._starts), [NO_VALUE] * len(cells)
            self._pack = float_packer(len(cells))
        infos, self._cells = (self._keys, self._pack(*cells)), self._blank.copy()
        if len(self._keys) > self._most_keys:  # the env may invent keys for ever
            self._forget()
        return infos
