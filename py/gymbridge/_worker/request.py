"""The open request of docs/protocol.md. Needs only the standard library and msgpack."""

from __future__ import annotations

import dataclasses
from typing import Any

from .protocol import check_version
from .wire import malformed

# The optional keys that this worker honours.
FEATURES = (
    *("wrappers", "reset_options", "first_index", "seeds", "mask_source", "multi_masks"),
    *("batch", "evaluation", "next_step_reset", "task_seed", "seed_range", "games"),
)
_MASK_SOURCES = "auto", "info", "method", "observation"


def is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def are_seeds(value: Any, count: int) -> bool:
    return type(value) is list and len(value) == count and all(map(is_count, value))


@dataclasses.dataclass
class Open:
    """A well-formed open request."""

    env: str
    args: dict[str, Any]
    envs: int
    wrappers: list[dict[str, Any]]
    reset_options: dict[str, Any] | None
    first_index: int | None
    seeds: list[int] | None
    task_seed: int | None
    seed_range: int
    action_over: str
    action_options: int
    mask_source: str
    render: bool
    multi_masks: bool
    batch: bool
    evaluation: bool
    next_step_reset: bool
    goal_info: bool
    games: bool

    @classmethod
    def parse(cls, body: Any) -> Open:
        if type(body) is not dict:
            raise malformed("an open request is a map")
        check_version(body.get("protocol"))
        flags = "render", "multi_masks", "batch", "evaluation", "next_step_reset", "goal_info"
        request = cls(
            body.get("env", ""),
            body.get("args") or {},
            body.get("envs", 0),
            body.get("wrappers") or [],
            body.get("reset_options") or None,
            body.get("first_index"),
            body.get("seeds"),
            body.get("task_seed"),
            body.get("seed_range") or 0,
            body.get("action_over") or "",
            body.get("action_options") or 1,
            body.get("mask_source") or "info",
            *(bool(body.get(flag)) for flag in (*flags, "games")),
        )
        request._check()
        return request

    def _check(self) -> None:
        named = type(self.env) is str and type(self.args) is dict
        if not named or not is_count(self.envs) or self.envs == 0:
            raise malformed("an open request needs a name, a map of arguments and 1 or more envs")
        for key, valid in {
            "wrappers": type(self.wrappers) is list and all(map(_is_wrapper, self.wrappers)),
            "reset_options": isinstance(self.reset_options, dict | None),
            "first_index": self.first_index is None or is_count(self.first_index),
            "seeds": self.seeds is None or are_seeds(self.seeds, self.envs),
            "task_seed": self.task_seed is None or is_count(self.task_seed),
            "seed_range": is_count(self.seed_range),
            "action_over": type(self.action_over) is str,
            "action_options": is_count(self.action_options),
            "mask_source": self.mask_source in _MASK_SOURCES,
        }.items():
            if not valid:
                raise malformed(f"the {key} of an open request is of the wrong form")


def _is_wrapper(item: Any) -> bool:
    named = type(item) is dict and type(item.get("name")) is str
    return named and isinstance(item.get("args"), dict | None)
