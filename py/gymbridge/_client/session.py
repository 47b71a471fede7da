"""The client's side of the protocol: a batch of envs behind a link."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import msgpack
import numpy as np

from .._worker.protocol import PROTOCOL, BridgeError, check_version, refuse
from .._worker.spaces import Array, build_space, codec
from .._worker.wire import Encoder, decode, malformed

T = TypeVar("T")
_STEP = Encoder().encode("step", None)[:-1]  # how a step message begins
_MOST_GUESTS = 1024  # A server leaves room for this many agents in a game that does not list them.


class Link(Protocol):
    """Carries messages to one worker."""

    def send(self, message: bytes) -> None: ...
    def receive(self) -> bytes: ...
    def wait(self) -> None: ...
    def close(self) -> None: ...


def _decode(message: bytes) -> Any:
    """Is `decode`, but faster for a step, whose reader tests the form of every element."""
    if message.startswith(_STEP):
        try:  # With arrays this short, no declared length can claim much memory.
            return msgpack.unpackb(message, max_array_len=64, max_map_len=0, max_ext_len=0)
        except (ValueError, TypeError):
            pass
    return decode(message)


def _abandon(link: Link, owner: int) -> None:
    if os.getpid() == owner:  # a forked copy must leave the worker alone
        link.close()


class Connection:
    """Requests and their replies. It owns the link, and closes it after any error but a refusal."""

    def __init__(self, link: Link, what: str) -> None:
        self._link, self._what, self._encode = link, what, Encoder().encode
        self.abandon = weakref.finalize(self, _abandon, link, os.getpid())

    @property
    def is_open(self) -> bool:
        return self.abandon.alive

    def call(self, kind: str, body: object, read: Callable[[Any], T]) -> T:
        if not self.is_open:
            raise BridgeError(
                "lost", f"the {self._what} is closed, or failed earlier; make a new one"
            )
        try:
            self._link.send(self._encode(kind, body))
            got, reply = _decode(self._link.receive())
            try:
                if got == kind:
                    return read(reply)
                if got not in ("error", "refused"):
                    raise malformed(f"a {got!r:.20} reply to a {kind} request")
                failure = BridgeError.from_body(reply)
            except (LookupError, TypeError, ValueError, AttributeError, StopIteration) as error:
                raise malformed(f"a {kind} reply of the wrong form ({error!r})") from None
            if got == "error":
                self._link.wait()
                raise failure
        except BaseException:  # also Ctrl-C, after which requests and replies are out of step
            self.abandon()
            raise
        raise ValueError(failure.message) if failure.kind == "invalid" else failure

    def close(self) -> None:
        """Say goodbye. Calling it again does nothing."""
        if self.is_open:
            self.call("close", None, bool)
            self._link.wait()
            self.abandon()


class Session(Connection):
    """Open envs."""

    def __init__(self, link: Link, request: dict[str, Any]) -> None:
        super().__init__(link, "env")
        self.count: int = request["envs"]
        self._skips = bool(request.get("next_step_reset"))
        self.call("open", {"protocol": PROTOCOL, **request, "poll": False}, self._adopt)

    def _adopt(self, reply: dict[str, Any]) -> None:
        check_version(reply["protocol"])
        if self._skips and "next_step_reset" not in reply.get("features", ()):
            raise refuse("that worker has no next-step autoreset; upgrade its gymbridge")
        self.count = reply.get("batch") or self.count
        self.id: str = reply["env"]
        self.max_steps: int | None = reply.get("max_steps") or None
        self.reward_threshold: float | None = reply.get("reward_threshold")
        self.render_fps: float = reply.get("render_fps") or 30
        self.observation_space = build_space(reply["observation"])
        self.action_space = build_space(reply["action"])
        self.observation = codec(self.observation_space, "observation", sort_keys=False)
        self.action = codec(self.action_space, "action", sort_keys=False)
        # These are the most bytes that the actions of one env can take.
        self.action_size = self.action.size
        if agents := reply.get("agents"):
            sizes = [codec(build_space(agent["action"]), "action").size for agent in agents]
            self.action_size = max(sizes) * _MOST_GUESTS if reply.get("open_ended") else sum(sizes)

    def reset(self, seeds: Sequence[int] | None, read: Callable[[Any], T]) -> T:
        """Reset the envs, and return what `read` makes of the reply."""
        if seeds is not None:
            if len(seeds) != self.count or not all(0 <= seed < 1 << 64 for seed in seeds):
                raise ValueError(f"give {self.count} seeds from 0 to 2**64 - 1, not {seeds}")
            seeds = [int(seed) for seed in seeds]
        return self.call("reset", seeds, read)

    def render(self) -> Array:
        def read(picture: dict[str, Any]) -> Array:
            shape = picture["height"], picture["width"], 3
            return np.frombuffer(picture["rgb"], np.uint8).reshape(shape).copy()

        return self.call("render", None, read)
