"""Fits keyword arguments to the class or function that takes them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

Parameters = Mapping[str, inspect.Parameter]

_INDEX = "{index}"


def parameters_of(function: Callable[..., Any]) -> Parameters:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def named(parameters: Parameters) -> list[str]:
    """Return the names of the parameters, less *args and **kwargs."""
    return [n for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def fitted(
    args: Mapping[str, Any], parameters: Parameters, defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a deep copy of args, with tuples where the parameters or `defaults` have them."""
    result = {}
    for name, value in args.items():
        parameter = parameters.get(name)
        usual = defaults.get(name, parameter and parameter.default)
        result[name] = _like(value, usual, str(parameter and parameter.annotation))
    return result


def _like(value: Any, usual: Any, annotation: str) -> Any:
    if isinstance(value, dict):
        known = usual if isinstance(usual, dict) else {}
        inner = annotation.partition("[")[2]
        return {key: _like(item, known.get(key), inner) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    kind = re.search(r"\b(tuple|list)\b(.*)", annotation, re.IGNORECASE)
    example = usual[0] if isinstance(usual, tuple | list) and usual else None
    items = [_like(item, example, kind[2] if kind else "") for item in value]
    if isinstance(usual, tuple) or (kind and kind[1].lower() == "tuple"):
        return tuple(items)
    return items


def for_copy(value: Any, index: int) -> Any:
    """Put a copy's number in place of "{index}": as an int where that is all of a text."""
    if isinstance(value, dict):
        return {key: for_copy(item, index) for key, item in value.items()}
    if isinstance(value, list):
        return [for_copy(item, index) for item in value]
    if isinstance(value, str):
        return index if value == _INDEX else value.replace(_INDEX, str(index))
    return value
