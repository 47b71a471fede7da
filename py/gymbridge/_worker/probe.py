"""Finds out whether the copies of an env in one process disturb each other, and are one task."""

from __future__ import annotations

import contextlib
import copy
import itertools
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from . import seeding
from .request import Open
from .spaces import Array, Codec, entity_actions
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

    def differs(guard: Callable[[], contextlib.AbstractContextManager[None]]) -> bool:
        other = second(2)

        def step_other() -> None:
            with guard():
                next(other)

        return not _repeats(alone, first(1), step_other)

    try:
        # Sharing a global generator is no disturbance. Ruling that out is slow, so it comes second.
        return differs(contextlib.nullcontext) and differs(seeding.globals_untouched)
    except Exception:  # the copies break each other, or the second would have failed by itself
        return None


def trace(play: Play, own_seed: int) -> list[int]:
    """Return a checksum of each step of a play, which copies of one task have in common."""
    with contextlib.suppress(Exception):
        next(play(own_seed))  # some envs draw their task in their first reset
    encode = Encoder().encode
    return [zlib.crc32(encode("", outcome)) for outcome in _repeatable(play) or ()]


def _repeats(
    outcomes: list[Any], play: Iterator[Any], between: Callable[[], None] = lambda: None
) -> bool:
    for outcome in outcomes:
        if next(play) != outcome:
            return False
        between()
    return True


class RandomActions:
    """The random actions that one seed gives. Sampling costs more than the step of most envs, so
    each action is drawn once, for all the plays."""

    def __init__(
        self, space: Any, action: Codec, observation: Codec, seed: int, request: Open | None = None
    ) -> None:
        self._over = (request.action_over, request.action_options) if request else ("", 1)
        self._space, self._action, self._observation = copy.deepcopy(space), action, observation
        self._space.seed(seed)
        self._seed, self._drawn = seed, list[bytes]()
        self._takes_masks = not isinstance(space, spaces.Tuple | spaces.Dict)
        self._options = action.options()
        self._has_mask_key = "action_mask" in (observation.nodes()[0].get("keys") or ())

    def player(self) -> Callable[[Observation], bytes]:
        """Return a function that gives each action of a play in turn, as its mask allows."""
        steps, generator = itertools.count(), np.random.default_rng(self._seed)

        def act(observation: Observation) -> bytes:
            if (mask := self._without_padding(observation)) is not None:
                parts = np.split(mask, np.cumsum(self._options)[:-1])
                choices = [generator.choice(np.flatnonzero(part)) for part in parts]
                start = getattr(self._space, "start", 0)
                return self._action.encode(np.reshape(choices, self._space.shape) + start)
            if (step := next(steps)) == len(self._drawn):
                self._drawn.append(self._action.encode(self._space.sample()))
            return self._drawn[step]

        return act

    def _without_padding(self, observation: Observation) -> Array | None:
        mask, (key, options) = self._mask(observation), self._over
        if not key or len(self._options) != 1:
            return mask
        allowed = entity_actions(self._observation, observation[0], key, self._options[0], options)
        return mask if allowed is None else allowed if mask is None else allowed & mask

    def _mask(self, observation: Observation) -> Array | None:
        data, given = observation
        if given is not None:
            mask = np.frombuffer(given, np.int8)
        elif self._has_mask_key:
            mask = np.ravel(self._observation.decode(data, 1)[0]["action_mask"]).astype(np.int8)
        else:
            return None
        return mask if self._takes_masks and mask.size == sum(self._options) else None
