"""Finds out whether the copies of an env in one process disturb each other."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import seeding

# Plays one copy from a seed, with the same random actions for the same seed.
Play = Callable[[int], Iterator[Any]]

_STEPS, _SECONDS = 100, 0.3


def disturbed(first: Play, second: Play) -> bool | None:
    """Tell whether one copy goes otherwise while another plays. None means no telling."""
    alone = []
    deadline = time.monotonic() + _SECONDS
    try:
        for outcome in first(1):
            alone.append(outcome)
            if len(alone) == _STEPS or (len(alone) > 3 and time.monotonic() > deadline):
                break
        if not _repeats(alone, first(1), lambda: None):
            return None
    except Exception:  # training will report it
        return None
    other = second(2)

    def step_other() -> None:
        with seeding.globals_untouched():  # sharing a generator is no disturbance
            next(other)

    with contextlib.suppress(Exception):
        return not _repeats(alone, first(1), step_other)
    # Either the copies break each other, or the second would have failed by itself.
    try:
        for _ in zip(alone, second(2), strict=False):
            pass
    except Exception:
        return None
    return True


def _repeats(outcomes: list[Any], play: Iterator[Any], between: Callable[[], None]) -> bool:
    for outcome in outcomes:
        if next(play) != outcome:
            return False
        between()
    return True
