"""Hosts a user's function as the opponent in a match.

It is an env whose action describes a turn, and whose observation is the function's answer.
experiment/internal/players/python.go has the other side.
"""

from __future__ import annotations

import inspect
import json
import math
import re
import reprlib
from typing import Any

import gymnasium
import numpy as np

from . import finder, seeding
from .protocol import refuse
from .spaces import Array, as_numbers, violation

_PICKLED = re.compile(r"env_[0-9a-f]{12}\.py$")
_KEYWORDS = "agent", "action_mask"


class Opponent(gymnasium.Env[Array, Array]):
    """Calls `function(observation)`, with those of the keywords that it takes."""

    def __init__(self, function: str, agents: str, size: int) -> None:
        where, _, what = function.rpartition(":")
        found: Any = getattr(finder.import_source(where)[0], what, None)
        if not callable(found):
            raise refuse(f"{where} has no function named {what!r}")
        # The file's own function would unpickle the user's on every call.
        self._function = vars(found)["__wrapped__"] if _PICKLED.search(where) else found
        self._keywords = _keywords_of(self._function, function)
        self._agents = json.loads(agents)
        longest = max(_size(agent["action"]) for agent in self._agents)
        self.action_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (longest,), np.float64)
        self._answer = np.zeros(longest)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        return self._answer, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Any]:
        role, seed, choices = map(int, action[:3])
        agent, mask = self._agents[role], action[3 : 3 + choices].astype(np.int8)
        observation, _ = _take(agent["observation"], action[3 + choices :])
        known = {"agent": agent["name"], "action_mask": mask if choices else None}
        seeding.seed_globals(seed)
        chosen = self._function(observation, **{key: known[key] for key in self._keywords})
        flat = _flatten(agent["action"], chosen)
        self._answer[: len(flat)] = flat
        return self._answer, 0.0, False, False, {}


def _keywords_of(function: Any, name: str) -> list[str]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in function
        return []
    keywords = [key for key in _KEYWORDS if key in signature.parameters]
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        wanted = "the observation, and may then take agent and action_mask"
        raise refuse(f"{name} must take {wanted} ({error})") from None
    return keywords


def _size(space: Any) -> int:
    if space["kind"] in ("Dict", "Tuple"):
        return sum(map(_size, space.get("parts", ())))
    return math.prod(space.get("shape", ()))


def _take(space: Any, numbers: Array) -> tuple[Any, Array]:
    """Return the value of a space that the numbers begin with, and the rest of them."""
    if space["kind"] not in ("Dict", "Tuple"):
        array = numbers[: _size(space)].astype(space["dtype"]).reshape(space.get("shape", ()))
        return array[()], numbers[array.size :]
    items = []
    for part in space.get("parts", ()):
        item, numbers = _take(part, numbers)
        items.append(item)
    if space["kind"] == "Tuple":
        return tuple(items), numbers
    return dict(zip(space.get("keys", ()), items, strict=True)), numbers


def _flatten(space: Any, value: Any) -> list[float]:
    if space["kind"] not in ("Dict", "Tuple"):
        array = as_numbers(value, "the opponent's action")
        if array.size != _size(space):
            shown = reprlib.repr(value)
            raise violation(f"the opponent's action is {shown}; it needs {_size(space)} numbers")
        return [float(x) for x in array.flat]
    parts = space.get("parts", ())
    keys = space.get("keys", range(len(parts)))
    return [x for key, part in zip(keys, parts, strict=True) for x in _flatten(part, value[key])]
