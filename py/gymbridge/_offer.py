"""What a server lets its clients open. Names can import code, and arguments can name files."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from . import _redact
from ._worker.arguments import plain
from ._worker.protocol import PROTOCOL, refuse
from ._worker.request import Open


@dataclasses.dataclass
class Offer:
    """The envs, arguments and wrappers of a server's command line."""

    names: list[str]
    args: dict[str, Any]
    eval_args: dict[str, Any]
    wrappers: list[dict[str, Any]]
    reset_options: dict[str, Any]
    max_envs: int
    _ids: dict[str, str] = dataclasses.field(default_factory=dict)
    _numbers: list[range] = dataclasses.field(default_factory=list)  # of the copies that are open

    def _own(self, name: str, evaluation: bool) -> dict[str, Any]:
        return {
            "protocol": PROTOCOL,
            "env": name,
            "args": self.args | self.eval_args if evaluation else self.args,
            "wrappers": self.wrappers,
            "reset_options": self.reset_options,
        }

    def trials(self) -> Iterator[dict[str, Any]]:
        """Yield a request for one copy of each env and variant."""
        for name in self.names:
            for evaluation in {False, bool(self.eval_args)}:
                takes = {"envs": 1, "first_index": 0, "batch": True, "games": True}
                yield self._own(name, evaluation) | takes

    def resolve(self, name: str, full_name: str) -> None:
        """Let clients ask for an env by either name, or by the one that replies show."""
        self._ids[name] = self._ids[full_name] = full_name
        self._ids.setdefault(_redact.name(full_name), full_name)

    def redact(self, message: str) -> str:
        """Return a message for a client, without folders or the private values that it quotes."""
        of_wrappers = (wrapper["args"] for wrapper in self.wrappers)
        for source in (*self._ids.values(), *(wrapper["name"] for wrapper in self.wrappers)):
            if _redact.name(source) != source:  # a traceback names the files
                file = os.path.abspath(os.path.expanduser(source.rpartition(":")[0]))
                message = message.replace(file, os.path.basename(file))
        return _redact.text(message, self.args, self.eval_args, self.reset_options, *of_wrappers)

    @contextlib.contextmanager
    def grant(self, asked: Open) -> Iterator[dict[str, Any]]:
        """Yield the request for a worker. The client chooses no text in it."""
        name = asked.env or (self.names[0] if len(self.names) == 1 else "")
        if name not in self._ids:
            names = ", ".join(map(_redact.name, self.names))
            raise refuse(f"{name!r:.100} is not served here; there are: {names}")
        if asked.envs > self.max_envs:
            raise refuse(
                f"{asked.envs} envs were asked for, "
                f"but a connection may have 1 to {self.max_envs} (--max-envs)"
            )
        own = self._own(self._ids[name], asked.evaluation)
        flag = "--env-arg or --eval-env-arg" if asked.evaluation else "--env-arg"
        _check_same("env arguments", asked.args, own["args"], flag)
        _check_same("reset options", asked.reset_options, self.reset_options, "--reset-option")
        if asked.wrappers and not _same_wrappers(asked.wrappers, self.wrappers):
            raise refuse(
                "wrappers are fixed when a server starts, and its own differ; "
                "give them to the server with --wrapper"
            )
        numbers = self._free_numbers(asked.first_index or 0, asked.envs)
        self._numbers.append(numbers)
        try:
            yield dataclasses.asdict(asked) | own | {"first_index": numbers.start}
        finally:
            self._numbers.remove(numbers)

    def _free_numbers(self, first: int, count: int) -> range:
        """Return the numbers asked for, or later ones if another client has any of those."""
        first = min(first, 1 << 32)
        for taken in sorted(self._numbers, key=lambda numbers: numbers.start):
            if taken.start < first + count and first < taken.stop:
                first = taken.stop
        return range(first, first + count)


def _check_same(what: str, asked: dict[str, Any] | None, own: dict[str, Any], flag: str) -> None:
    for key, value in (asked or {}).items():
        if key not in own or not _agrees(value, own[key]):
            raise refuse(
                f"{what} are fixed when a server starts, and its {key!r:.100} differs; "
                f"give it to the server with {flag}"
            )


def _agrees(asked: Any, own: Any) -> bool:
    """A client that has its arguments from a policy file leaves the withheld ones to the server."""
    try:
        return bool(asked == _redact.MARK or plain(asked) == plain(own))
    except (TypeError, ValueError, RecursionError):  # its tags are malformed
        return False


def _same_wrappers(asked: list[dict[str, Any]], own: list[dict[str, Any]]) -> bool:
    def outline(wrappers: list[dict[str, Any]]) -> list[Any]:
        """Leave out the folders of files, which differ between machines."""
        return [
            (_redact.name(w["name"]).replace(":", "."), {*(w.get("args") or ())}) for w in wrappers
        ]

    return outline(asked) == outline(own) and all(
        _agrees(theirs["args"][key], value)
        for theirs, ours in zip(asked, own, strict=True)
        for key, value in ours["args"].items()
    )
