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

    HARMLESS = 0
    QUANTITY = 1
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
    is_private = _matches("private_name", words) and not _matches("ordinary_name", words)
    if outer is not _Exposure.HARMLESS or not is_private:
        return outer
    return _Exposure.QUANTITY if _matches("quantity_name", words) else _Exposure.PRIVATE


def allows(name: str, value: Any) -> bool:
    """Report whether the value of the argument called `name` may be published."""
    return _allows(_within(_Exposure.HARMLESS, name), value)


def _allows(exposure: _Exposure, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return True
    if isinstance(value, int | float):
        return _allows_number(exposure, value)
    if isinstance(value, str):
        return not value or (exposure is _Exposure.HARMLESS and _is_plain(value))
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
        exposure is _Exposure.HARMLESS
        and _matches("plain_key", str(key))
        and not _looks_secret(str(key))
        and _allows(_within(exposure, str(key)), item)
        for key, item in value.items()
    )


def _allows_number(exposure: _Exposure, number: float) -> bool:
    if exposure is _Exposure.HARMLESS:
        return isinstance(number, float) or abs(number) <= _RULE["largest_integer"]
    limit = (
        "largest_private_quantity" if exposure is _Exposure.QUANTITY else "largest_private_number"
    )
    return exposure is not _Exposure.SECRET and abs(number) <= _RULE[limit]


def _looks_secret(text: str) -> bool:
    sounds = re.sub(_RULE["digraph"], "t", text)
    return _matches("secret_text", text) or _matches("consonants", sounds)


def _is_plain(text: str) -> bool:
    if _looks_secret(text):
        return False
    if _matches("placeholder", text) or _matches("plain_text", text):
        return True
    return _is_words(text) and not _matches("secret_name", _words(text))


def _is_words(text: str) -> bool:
    stem = re.sub(_RULE["file_extension"], "", text)
    parts, is_file = re.split("[_ -]", stem), stem != text
    is_short = len(parts) <= _RULE["most_words"] and len(text) <= _RULE["longest_text"]
    is_phrase = len(text) <= _RULE["longest_phrase"] and (
        is_file or _matches("common_word", _words(text))
    )
    others = [part for part in parts if not _matches("plain_word", part)]
    if len(others) > 1 or not (is_short or is_phrase):
        return False
    return all(_matches("code_word", w) or (is_file and _matches("file_word", w)) for w in others)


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
