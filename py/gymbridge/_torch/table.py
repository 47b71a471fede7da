"""The table of the ATen operations that can be converted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

# A rule takes the lowering and then the operation's own arguments, with addresses for tensors.
Rule = Callable[..., Any]
AnyRule = TypeVar("AnyRule", bound=Rule)

# By the name of an operation, with or without its overload. PyTorch decomposes all the others.
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    """Register a function as the rule of those operations."""

    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def find_rule(operation: Any) -> Rule | None:
    name = str(operation).removeprefix("aten.")
    return RULES.get(name) or RULES.get(name.partition(".")[0])
