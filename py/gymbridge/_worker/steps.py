"""The replies to reset and step: a few arrays, each with a row for every env."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from .values import Observation

# Every byte of a mask or an info value that an env does not have.
ABSENT = b"\xff"
NO_VALUE: float = struct.unpack("<d", ABSENT * 8)[0]

# The keys, and a table of float64s with a row for each env.
Infos = tuple[Sequence[str], bytes]


class Steps(NamedTuple):
    """The reply to a step, as docs/protocol.md defines it."""

    observations: Observation
    rewards: bytes
    terminated: bytes | bytearray
    truncated: bytes | bytearray
    skipped: bytes | bytearray | None
    firsts: Observation | None
    infos: Infos | None
    goal_infos: list[bytes | None] | None


def pack_floats(numbers: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(numbers)}d", *numbers)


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


def pack_infos(infos: Sequence[dict[str, float]]) -> Infos | None:
    if not any(infos):
        return None
    keys = list(infos[0])
    if len(infos) == 1:
        return keys, pack_floats([*infos[0].values()])
    if list(chain(*infos)) == keys * len(infos) and all(infos):
        return keys, pack_floats([*chain(*map(dict.values, infos))])
    keys = list(dict.fromkeys(chain(*infos)))
    return keys, pack_floats([info.get(key, NO_VALUE) for info in infos for key in keys])
