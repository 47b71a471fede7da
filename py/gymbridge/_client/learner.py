"""An online learner, in a child process or on a server."""

from __future__ import annotations

import json
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import gymnasium
import numpy as np

from .._binary import find_binary
from .._train import arguments
from .._worker.protocol import PROTOCOL, BridgeError, check_version, refuse
from .._worker.spaces import build_space, codec
from .child import Child
from .session import Connection, Link

T = TypeVar("T")
_SAVE_SECONDS = 300  # A large replay takes a while to save.


class Decision(NamedTuple):
    """What to do, the id for its reward, and the chance or the density that the action had."""

    id: int
    action: Any
    probability: float


class Learner:
    """Decides, and learns from the rewards that follow. Threads may share it.

    Learner("dqn", observation_space, action_space, out="runs/shop") starts a learner of its own,
    which resumes if `out` holds a run. Other keywords are its settings. `spaces` may name a file in
    place of the two spaces. Learner(url=...) connects to `gymbridge learn`, and takes nothing else.
    """

    def __init__(
        self,
        algo: str | None = None,
        observation_space: gymnasium.Space[Any] | None = None,
        action_space: gymnasium.Space[Any] | None = None,
        *,
        url: str | None = None,
        spaces: str | os.PathLike[str] | None = None,
        out: str | os.PathLike[str] | None = None,
        reward_timeout: float | None = None,
        missing_reward: float | None = None,
        stream_timeout: float | None = None,
        max_pending: int | None = None,
        max_log_bytes: int | None = None,
        **settings: Any,
    ) -> None:
        flags = arguments.flags(
            out=arguments.path(out),
            reward_timeout=None if reward_timeout is None else f"{reward_timeout:f}s",
            missing_reward=missing_reward,
            stream_timeout=None if stream_timeout is None else f"{stream_timeout:f}s",
            max_pending=arguments.whole(max_pending, "max_pending"),
            max_log_bytes=arguments.whole(max_log_bytes, "max_log_bytes"),
        ) + arguments.set_flags(settings)
        given = [space for space in (observation_space, action_space) if space is not None]
        link: Link
        if url:
            if algo or given or spaces or flags:
                raise ValueError(
                    "the server at url has its own learner and settings; give url alone"
                )
            from .remote import Remote  # only this needs websockets

            link = Remote(url)
        elif not algo or algo.startswith("-") or len(given) != (0 if spaces else 2):
            raise ValueError("give a learner with either both spaces or a spaces file, or give url")
        else:
            with tempfile.TemporaryDirectory() as folder:
                file = arguments.path(spaces) or _write_spaces(Path(folder), *given)
                command = [find_binary(), "learn", algo, "--stdio", f"--spaces={file}", *flags]
                link = Child([os.fspath(part) for part in command])
        self._link, self._connection = link, Connection(link, "learner")
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._connection.call("open", {"protocol": PROTOCOL, "learner": True}, self._adopt)

    def _adopt(self, reply: dict[str, Any]) -> None:
        check_version(reply["protocol"])
        if "learner" not in reply.get("features", ()):
            raise refuse("that server has envs, and no learner; start one with gymbridge learn")
        self.observation_space = build_space(reply["observation"])
        self.action_space = build_space(reply["action"])
        self._observation = codec(self.observation_space, "observation", sort_keys=False)
        self._action = codec(self.action_space, "action", sort_keys=False)

    def _call(self, kind: str, body: object, read: Callable[[Any], T]) -> T:
        if os.getpid() != self._owner:  # the processes would read each other's decisions
            raise RuntimeError(
                "a Learner cannot be used after a fork; run gymbridge learn, and "
                "make a Learner(url=...) in each process"
            )
        with self._lock:
            return self._connection.call(kind, body, read)

    def _encode(self, observation: Any, mask: Any) -> list[bytes | None]:
        try:
            data = self._observation.encode(observation)
        except BridgeError as error:
            raise ValueError(error.message) from None
        return [data, None if mask is None else np.asarray(mask, bool).tobytes()]

    def _tell(self, kind: str, body: object) -> bool:
        try:
            return self._call(kind, body, lambda _: True)
        except BridgeError as error:
            if error.kind != "not_pending":
                raise
        return False

    def decide(self, stream: str | int | None, observation: Any, mask: Any = None) -> Decision:
        """Choose an action, among those that `mask` allows.

        `stream` names the episode. None makes the decision a whole episode, which needs no end.
        """

        def read(reply: list[Any]) -> Decision:
            id, action, probability = reply
            return Decision(id, self._action.decode(action, 1)[0], probability)

        return self._call("decide", [_name(stream), self._encode(observation, mask)], read)

    def reward(self, id: int, reward: float) -> bool:
        """Give a decision its reward. Return False if that came twice or too late to count."""
        return self._tell("reward", [float(id), float(reward)])

    def end(
        self, stream: str | int, observation: Any = None, terminated: bool = True, mask: Any = None
    ) -> bool:
        """End a stream's episode. One that has not terminated needs its final observation.

        Return False if the stream was not open.
        """
        if observation is None and not terminated:
            raise ValueError("an episode that has not terminated needs its final observation")
        final = None if terminated else self._encode(observation, mask)
        return self._tell("end", [_name(stream), final, bool(terminated)])

    def wait(self) -> None:
        """Return once the learner has caught up with all the complete steps."""
        self._call("wait", None, bool)

    def stats(self) -> dict[str, Any]:
        """Return the counters. Under "error" is None, or what is wrong in the background."""
        return self._call("stats", None, dict)

    def close(self) -> None:
        """Disconnect. A learner of its own saves its run first. Calling it again does nothing."""
        if os.getpid() != self._owner:  # a forked copy must leave the learner alone
            return
        with self._lock:
            if self._connection.is_open and isinstance(self._link, Child):
                self._connection.call("close", None, bool)
                try:
                    self._link.finish(_SAVE_SECONDS)
                finally:
                    self._connection.abandon()
            self._connection.close()

    def __enter__(self) -> Learner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _name(stream: str | int | None) -> str:
    return "" if stream is None else str(stream)


def _write_spaces(folder: Path, observation: Any, action: Any) -> Path:
    def described(nodes: Iterator[dict[str, Any]]) -> dict[str, Any]:
        node = dict(next(nodes))
        for name in {"low", "high"} & node.keys():
            node[name] = [repr(x) for x in np.frombuffer(node[name], "<f8").tolist()]
        return node | {"parts": [described(nodes) for _ in range(node.get("parts", 0))]}

    spec = {"observation": observation, "action": action}
    spec = {key: described(iter(codec(space, key).nodes())) for key, space in spec.items()}
    (file := folder / "spaces.json").write_text(json.dumps(spec))
    return file
