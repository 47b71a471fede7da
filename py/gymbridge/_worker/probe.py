"""Finds out whether the copies of an env in one process disturb each other, and are one task."""

from __future__ import annotations

import contextlib
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from . import seeding
from .spaces import Codec
from .values import Observation
from .wire import Encoder

# Plays one copy from a seed, with the same random actions for the same seed.
Play = Callable[[int], Iterator[Any]]

_STEPS, _SECONDS = 1000, 0.3


def _repeatable(play: Play) -> list[Any] | None:
    """Return what a copy gives for the seed 1, if it gives that twice."""
    outcomes = []
    deadline = time.monotonic() + _SECONDS
    with contextlib.suppress(Exception):  # training will report it
        for outcome in play(1):
            outcomes.append(outcome)
            if len(outcomes) == _STEPS or (len(outcomes) > 3 and time.monotonic() > deadline):
                break
        if _repeats(outcomes, play(1)):
            return outcomes
    return None


def disturbed(first: Play, second: Play) -> bool | None:
    """Tell whether one copy goes otherwise while another plays. None means no telling."""
    if (alone := _repeatable(first)) is None:
        return None
    other = second(2)

    def step_other() -> None:
        with seeding.globals_untouched():  # sharing a generator is no disturbance
            next(other)

    try:
        return not _repeats(alone, first(1), step_other)
    except Exception:  # the copies break each other, or the second would have failed by itself
        return None


def trace(play: Play, own_seed: int) -> list[int]:
    """Return a checksum of each step of a play, which copies of one task have in common."""
    with contextlib.suppress(Exception):
        next(play(own_seed))  # some envs draw their task in their first reset
    return [zlib.crc32(Encoder().encode("", outcome)) for outcome in _repeatable(play) or ()]


def _repeats(
    outcomes: list[Any], play: Iterator[Any], between: Callable[[], None] = lambda: None
) -> bool:
    for outcome in outcomes:
        if next(play) != outcome:
            return False
        between()
    return True


def sample(space: Any, action: Codec, shown: Codec, observation: Observation) -> bytes:
    """Return a random action that the observation's mask allows."""
    data, given = observation
    mask = None if given is None else np.frombuffer(given, np.int8)
    [value] = shown.decode(data, 1)
    if mask is None and isinstance(value, Mapping) and "action_mask" in value:
        mask = np.ravel(value["action_mask"]).astype(np.int8)
    options = action.options()
    is_leaf = not isinstance(space, spaces.Tuple | spaces.Dict)
    if mask is None or mask.size != sum(options) or not is_leaf:
        return action.encode(space.sample())
    parts = np.split(mask, np.cumsum(options)[:-1])
    choices = [space.np_random.choice(np.flatnonzero(part)) for part in parts]
    return action.encode(np.reshape(choices, space.shape) + getattr(space, "start", 0))
