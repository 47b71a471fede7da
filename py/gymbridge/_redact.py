"""Applies the rule of _redact.json, for what may leave a run's own config.

The file is a copy of internal/settings/redact/rule.json. The Go package describes its entries.
"""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

MARK = "REDACTED"

_RULE = json.loads(resources.files(__package__).joinpath("_redact.json").read_text("utf-8"))


class _Exposure(enum.IntEnum):
    """How much a value's name lets it show."""

    DESCRIPTIVE = 0
    HARMLESS = 1
    PRIVATE = 2
    SECRET = 3


def _matches(pattern: str, text: str) -> bool:
    return re.search(_RULE[pattern], text) is not None


def _words(name: str) -> str:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", re.sub(r"[A-Z][a-z]", r" \g<0>", name))
    return f" {' '.join(words).lower()} "


def _within(outer: _Exposure, name: str) -> _Exposure:
    words = _words(name)
    if outer is _Exposure.SECRET or _matches("secret_name", words):
        return _Exposure.SECRET
    if outer is _Exposure.PRIVATE:
        return outer
    if _matches("descriptive_name", words):
        return _Exposure.DESCRIPTIVE
    return _Exposure.PRIVATE if _matches("private_name", words) else _Exposure.HARMLESS


def allows(name: str, value: Any) -> bool:
    """Report whether the value of the argument called `name` may be published."""
    return _allows(_within(_Exposure.HARMLESS, name), value)


def _allows(exposure: _Exposure, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return True
    if isinstance(value, int | float):
        if exposure >= _Exposure.PRIVATE:
            return exposure is _Exposure.PRIVATE and abs(value) <= _RULE["largest_private_integer"]
        unlimited = exposure is _Exposure.DESCRIPTIVE or isinstance(value, float)
        return unlimited or abs(value) <= _RULE["largest_integer"]
    if isinstance(value, str):
        return not value or (exposure < _Exposure.PRIVATE and _is_plain(value))
    if isinstance(value, list | tuple):
        following = exposure
        for item in value:
            if not _allows(following, item):
                return False
            if isinstance(item, str):  # as in [user, alice]
                following = _within(exposure, item)
        return True
    if isinstance(value, dict) and list(value) in (["$list"], ["$tuple"]):
        return _allows(exposure, *value.values())
    return isinstance(value, dict) and all(
        exposure < _Exposure.PRIVATE
        and _matches("plain_key", str(key))
        and not _matches("secret_text", str(key))
        and _allows(_within(exposure, str(key)), item)
        for key, item in value.items()
    )


def _is_plain(text: str) -> bool:
    if _matches("secret_text", text):
        return False
    is_words = len(text) <= _RULE["longest_text"] and _matches("plain_text", text)
    return _matches("placeholder", text) or (is_words and not _matches("secret_name", _words(text)))


def args(own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments with MARK in place of each value that the rule does not allow."""
    public = {}
    for key, value in own.items():
        if _matches("identifier", key):
            public[key] = value if allows(key, value) else MARK
        else:
            public[MARK] = MARK
    return public


def name(source: str) -> str:
    """Drop the folder from an env or a wrapper such as /home/me/maze.py:Maze."""
    file, colon, what = source.rpartition(":")
    return re.split(r"[/\\]", file)[-1] + colon + what if file.lower().endswith(".py") else source


def env(described: Mapping[str, Any]) -> dict[str, Any]:
    """Return the env of a policy file, or a server's reply to open, as it may be published."""
    public = dict(described)
    for key in public.keys() & {"id", "env", "name"}:
        public[key] = name(public[key])
    for key in public.keys() & {"args", "reset_options"}:
        public[key] = args(public[key] or {})
    if public.get("wrappers"):
        public["wrappers"] = [env(wrapper) for wrapper in public["wrappers"]]
    return public


def text(message: str, *own: Mapping[str, Any]) -> str:
    """Put MARK wherever a message quotes a value that the rule withholds, or a part of one."""
    withheld = [value for each in own for key, value in each.items() if not allows(key, value)]
    quotes = {q for leaf in _leaves(withheld) for q in [leaf, *re.findall(r"[^\W_]{4,}", leaf)]}
    longest_first = sorted((q for q in quotes if len(q) >= 3), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)) or "(?!)", MARK, message)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key in map(str, value) if not _matches("plain_key", key))
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif not isinstance(value, bool | None):
        yield str(value)
