"""Finds out whether the copies of an env in one process disturb each other."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from . import seeding
from .protocol import refuse
from .spaces import Codec
from .values import Observation

# Plays one copy from a seed, with the same random actions for the same seed.
Play = Callable[[int], Iterator[Any]]

_STEPS, _SECONDS = 1000, 0.3
_TWO_TASKS = (
    "two copies of the env play differently from the same seed, so they are different tasks. "
    "Its constructor draws from a source that cannot be seeded, such as the clock or os.urandom; "
    "draw from self.np_random, NumPy, random or PyTorch. If the copies are meant to differ, "
    "add --set task_seed=none"
)


def disturbed(first: Play, second: Play, one_task: bool) -> bool | None:
    """Tell whether one copy goes otherwise while another plays. None means no telling.

    With `one_task`, refuse copies that are different tasks.
    """
    alone = []
    deadline = time.monotonic() + _SECONDS
    try:
        for outcome in first(1):
            alone.append(outcome)
            if len(alone) == _STEPS or (len(alone) > 3 and time.monotonic() > deadline):
                break
        if not _repeats(alone, first(1)):
            return None
    except Exception:  # training will report it
        return None
    other = second(2)

    def step_other() -> None:
        with seeding.globals_untouched():  # sharing a generator is no disturbance
            next(other)

    try:
        if not _repeats(alone, first(1), step_other):
            return True
        if not one_task or (theirs := list(itertools.islice(second(1), len(alone)))) == alone:
            return False
        if not _repeats(theirs, second(1)):
            return None
    except Exception:  # the copies break each other, or the second would have failed by itself
        return None
    raise refuse(_TWO_TASKS)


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
