"""Turns the arguments in a config into those that an env or a wrapper takes.

A config keeps the Python types that YAML and JSON lack with a tag, which is a map with one key:
{"$tuple": [1, 2]}, {"$dict": [[0, 5.0]]}, {"$path": "a.txt"}, or a NumPy array or scalar such as
{"$float32": [1.0, 2.0]}. {"$list": [1, 2]} is a list that `fitted` must not make a tuple.
envs/args.go has the Go side.
"""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Parameters = Mapping[str, inspect.Parameter]

_INDEX = "{index}"
_TYPES: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "list": list, "dict": dict, "path": Path}
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")
_DEEPEST = 13  # Go reads 16 levels, a wrapper's arguments begin at the third, and $list adds one
_LONGEST_KEY = 100  # YAML limits the length of a map's key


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
    """Return a deep copy of args, with the types that their tags name.

    A list becomes a tuple where the parameters or `defaults` have one, since YAML has no tuples.
    """
    result = {}
    for name, value in args.items():
        parameter = parameters.get(name)
        usual = defaults.get(name, parameter and parameter.default)
        result[name] = _like(value, usual, str(parameter and parameter.annotation))
    return result


def _like(value: Any, usual: Any, annotation: str) -> Any:
    if tag_of(value):
        return typed(value)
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


def tag_of(value: Any) -> str | None:
    """Return the tag of a value from a config, without its $, or None if it has none."""
    if type(value) is not dict or len(value) != 1:
        return None
    sign, tag = str(*value)[:1], str(*value)[1:]
    known = tag in _TYPES or _DTYPE.fullmatch(tag)
    return tag if sign == "$" and known else None


def tagged(value: Any) -> Any:
    """Return a value as a config holds it. Raise TypeError if `typed` would not restore it."""
    result = _tagged(value)
    _check(result, 1)
    return result


def with_list_tags(value: Any) -> Any:
    """Return a value from `tagged` with a tag on each list that `fitted` could make a tuple."""
    if isinstance(value, dict) and not tag_of(value):
        return {key: with_list_tags(item) for key, item in value.items()}
    return {"$list": value} if isinstance(value, list) else value


def _tagged(value: Any) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        items = [_tagged(item) for item in value]
        return items if kind is list else {"$tuple": items}
    if kind is dict:
        # Go sorts the keys of a map, and an env may depend on their order.
        keys = list(value)
        is_text = all(type(key) is str and len(key) <= _LONGEST_KEY for key in keys)
        if is_text and keys == sorted(keys) and not tag_of(value):
            return {key: _tagged(item) for key, item in value.items()}
        return {"$dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if kind is type(Path()):
        return {"$path": str(value)}
    is_array = kind is np.ndarray and value.ndim > 0 and value.size > 0 and value.dtype.isnative
    if (is_array or isinstance(value, np.generic)) and _DTYPE.fullmatch(value.dtype.name):
        return {f"${value.dtype.name}": value.tolist()}
    return value


def _check(value: Any, depth: int) -> None:
    kind = type(value)
    if depth > _DEEPEST:
        raise TypeError("a value that is nested too deeply")
    if kind in (list, dict):
        for item in value if kind is list else [*value, *value.values()]:
            _check(item, depth + 1)
    elif kind not in (bool, int, float, str, type(None)):
        raise TypeError(f"a {kind.__name__}")
    elif (kind is int and abs(value) >= 1 << 63) or value != value:
        raise TypeError(f"the number {value}")
    elif kind is str and re.search("[\ud800-\udfff]", value):
        raise TypeError("text that is not valid Unicode")


def typed(value: Any) -> Any:
    """Return a deep copy of a value from a config, with the types that its tags name."""
    if tag := tag_of(value):
        content = typed(value[f"${tag}"])
        return _TYPES[tag](content) if tag in _TYPES else np.array(content, tag)[()]
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else copy.deepcopy(value)


def plain(value: Any) -> Any:
    """Return a value from a config without its tags, as a Go env gets it."""
    if tag := tag_of(value):
        content = plain(value[f"${tag}"])
        return {str(key): item for key, item in content} if tag == "dict" else content
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value
