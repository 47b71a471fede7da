"""Go envs as Gymnasium envs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import utils as batches

from .._binary import find_binary
from .._worker import stacks
from .._worker.spaces import Array
from .child import Child
from .replies import SingleReader, Start, VectorReader
from .session import Link, Session

Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_INTEGERS = frozenset((int, np.int64, np.int32))


def make(
    id: str = "",
    *,
    url: str | None = None,
    command: Command | None = None,
    render_mode: str | None = None,
    **args: Any,
) -> gymnasium.Env[Any, Any]:
    """Return a Go env as a Gymnasium env.

    The env lives in the gymbridge command, or in `command`, a program of yours that calls
    bridge.ServeStdio, or on the server at `url`. Other keywords are the env's arguments, among
    them max_episode_steps. `id` may be left out where only one env is served.
    """
    return _Env(_open(id, 1, url, command, render_mode, args), render_mode, url, command, args)


def make_vec(
    id: str = "",
    num_envs: int = 1,
    *,
    url: str | None = None,
    command: Command | None = None,
    render_mode: str | None = None,
    autoreset_mode: Any = "SameStep",
    **args: Any,
) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
    """Return copies of a Go env, as `make` does, that all step with one message.

    An env resets on the step that ends its episode, with the last observation and info in
    info["final_obs"] and info["final_info"]: Gymnasium's AutoresetMode.SAME_STEP. With
    AutoresetMode.NEXT_STEP or "NextStep", which most vector wrappers need, it spends the next step
    on that.
    """
    mode = getattr(autoreset_mode, "value", autoreset_mode)
    if mode not in ("SameStep", "NextStep"):
        raise ValueError(f'autoreset_mode is {mode!r}; use "SameStep" or "NextStep"')
    if num_envs < 1:
        raise ValueError(f"num_envs is {num_envs}; give 1 or more")
    session = _open(id, int(num_envs), url, command, render_mode, args, mode == "NextStep")
    return _VectorEnv(session, int(num_envs), render_mode, mode)


def _open(
    name: str,
    count: int,
    url: str | None,
    command: Command | None,
    render_mode: str | None,
    args: dict[str, Any],
    next_step_reset: bool = False,
) -> Session:
    if render_mode not in (None, "rgb_array"):
        raise ValueError(
            f'render_mode is {render_mode!r}; use "rgb_array", and '
            "gymnasium.wrappers.HumanRendering for a window"
        )
    if url and command:
        raise ValueError("give url or command, not both")
    plain = {key: _plain(value, key) for key, value in args.items()}
    link: Link
    if url:
        from .remote import Remote  # only this needs websockets

        link = Remote(url)
    else:
        if isinstance(command, str | os.PathLike):
            command = [command]
        if not command and (not name or name.startswith("-")):
            raise ValueError("name a Go env; `gymbridge list` shows them")
        link = Child([os.fspath(a) for a in command or (find_binary(), "serve", name, "--stdio")])
        if (os.cpu_count() or 1) > 1:
            link.pipe.enable_polling()
    request = {"env": name, "args": plain, "envs": count, "render": render_mode is not None}
    return Session(link, request | ({"next_step_reset": True} if next_step_reset else {}))


def _plain(value: Any, name: str) -> Any:
    """Return an env argument in the few types that can travel."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item, name) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(f"env argument {name} is a {type(value).__name__}, which Go cannot take")


def _refuse_options(options: dict[str, Any] | None) -> None:
    if options:
        raise ValueError("a Go env takes no reset options; give env arguments to make instead")


def _random_seed(generator: np.random.Generator) -> int:
    """Gymnasium starts an unseeded env from entropy, which a Go env need not do."""
    return int(generator.integers(1 << 32))


def _encode_choices(session: Session) -> dict[int, bytes]:
    """Return the bytes of the first choices of a Discrete action, since a lookup costs least."""
    space = session.action_space
    if not isinstance(space, gymnasium.spaces.Discrete):
        return {}
    choices = range(int(space.start), int(space.start) + min(int(space.n), 256))
    return {choice: session.action.encode(choice) for choice in choices}


class _Env(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        session: Session,
        render_mode: str | None,
        url: str | None,
        command: Command | None,
        args: dict[str, Any],
    ) -> None:
        self._session, self.render_mode = session, render_mode
        self.metadata = {**_Env.metadata, "render_fps": session.render_fps}
        self.observation_space, self.action_space = session.observation_space, session.action_space
        self._reader = SingleReader(session.observation)
        self._choices = _encode_choices(session)
        self._seeded = self._running = False
        self._next: Start | None = None  # the worker has already begun this episode
        try:
            self.spec = EnvSpec(
                session.id,
                entry_point="gymbridge:make",
                reward_threshold=session.reward_threshold,
                max_episode_steps=session.max_steps,
                kwargs={"id": session.id, "url": url, "command": command, **args},
            )
        except gymnasium.error.Error:  # the id does not follow Gymnasium's pattern
            self.spec = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        _refuse_options(options)
        super().reset(seed=seed)
        if seed is None and not self._seeded:
            seed = _random_seed(self.np_random)
        if seed is None and self._next:
            start = self._next
        else:
            start = self._session.reset(None if seed is None else [seed], self._reader.start)
        self._seeded, self._running, self._next = True, True, None
        return start

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("call reset before step, and after an episode ends")
        session = self._session
        if not (data := type(action) in _INTEGERS and self._choices.get(action)):
            data = session.action.encode(action)
            session.action.check(data, 1)  # a worker's refusal would end the session
        step, self._next = session.call("step", data, self._reader.step)
        self._running = self._next is None
        return step

    def render(self) -> Any:
        return self._session.render() if self.render_mode else None

    def close(self) -> None:
        self._session.close()


class _VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    def __init__(self, session: Session, count: int, render_mode: str | None, mode: str) -> None:
        self._session, self.num_envs, self.render_mode = session, count, render_mode
        self.single_observation_space = session.observation_space
        self.single_action_space = session.action_space
        self.observation_space = batches.batch_space(session.observation_space, count)
        self.action_space = batches.batch_space(session.action_space, count)
        self.metadata = {**_Env.metadata, "render_fps": session.render_fps}
        if hasattr(gymnasium.vector, "AutoresetMode"):  # from Gymnasium 1.1
            self.metadata["autoreset_mode"] = gymnasium.vector.AutoresetMode(mode)
        self._reader = VectorReader(session.observation, count, same_step=mode == "SameStep")
        self._seeded = False

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        _refuse_options(options)
        if seed is None and not self._seeded:
            seed = _random_seed(np.random.default_rng())
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)  # as Gymnasium's own vector envs do
        start = self._session.reset(seed, self._reader.start)
        self._seeded = True
        return start

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        if not self._seeded:
            raise gymnasium.error.ResetNeeded("call reset before step")
        session = self._session
        data = stacks.encode(session.action, actions, self.num_envs)
        session.action.check(data, self.num_envs)  # a worker's refusal would end the session
        return session.call("step", data, self._reader.step)

    def render(self) -> Any:
        """Return the picture of the first env alone, in a tuple."""
        return (self._session.render(),) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._session.close()
