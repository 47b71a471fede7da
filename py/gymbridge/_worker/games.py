"""Plays one copy of a PettingZoo env. Both of its APIs give results of one form."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import io
import itertools
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import probe, seeding, zoo
from .protocol import BridgeError, refuse
from .request import Open
from .roster import Role, Roster
from .spaces import violation
from .values import FLOATS, flag, measurements, scalar
from .wire import malformed

# Resets the env with a seed or None, and returns what its reset does.
Reset = Callable[[int | None], Any]

_SURVEY_STEPS = 500


@dataclasses.dataclass(slots=True)
class _Seat:
    """An agent that is in the episode."""

    number: int
    role: Role
    guest: tuple[int, str] | None  # the role and the name of an agent that is not listed
    value: bytes  # its latest observation
    first: bool = True


class Game:
    """One copy of a game. Its results are those of docs/protocol.md."""

    def __init__(self, env: Any, roster: Roster, reset: Reset, cutoff: int) -> None:
        self._env, self._roster, self._reset, self._cutoff = env, roster, reset, cutoff
        self._seats: dict[Any, _Seat] = {}
        self._acting: dict[Any, Any] = {}  # the report of each agent that is to act
        self._ended: list[Any] = []
        self._state: bytes | None = None
        self._frame: Any = None  # the latest that `render` has drawn
        self._shows_end = False
        self.elapsed = 0

    def _begin(self, result: Any) -> None:
        """Report the agents and the state after a reset that returned `result`."""
        raise NotImplementedError

    def _advance(self, actions: dict[Any, Any], time_up: bool) -> None:
        """Step the env, and report the agents and the state."""
        raise NotImplementedError

    def reset(self, seed: int | None) -> tuple[Any, ...]:
        self._shows_end = False
        self._start(seed, self._reset(seed))
        return (), None, False, list(self._acting.values()), self._state

    def _start(self, seed: int | None, result: Any) -> None:
        self._seats, self._acting, self._ended, self.elapsed = {}, {}, [], 0
        if seed is not None:
            for offset, agent in enumerate(self._env.agents):  # An env may draw from its spaces.
                self._env.action_space(agent).seed(seeding.derive(seed, offset, "action"))
                self._env.observation_space(agent).seed(seeding.derive(seed, offset))
        self._begin(result)
        if self._ended or not self._acting:
            raise violation("after reset, agents must list at least one agent, and none that ended")

    def step(self, read: Callable[[int], bytes]) -> tuple[Any, ...]:
        """Play the action of each agent that is to act, and reset if that ends the episode."""
        actions = {}
        for agent in self._acting:
            action = self._seats[agent].role.action
            if len(data := read(action.size)) != action.size:
                raise malformed("a step lacks the action of an agent that is to act")
            [actions[agent]] = action.decode(data, 1)
        self._acting, self._ended = {}, []
        self.elapsed += 1
        self._advance(actions, self.elapsed == self._cutoff)
        ended, end_state, over = self._ended, self._state if self._ended else None, not self._acting
        self._shows_end = False
        if over and self._frame is not None:
            with contextlib.suppress(Exception):  # Some envs cannot draw without their agents.
                self.render()
            self._shows_end = True
        if over:
            self._start(None, self._reset(None))
        return ended, end_state, over, list(self._acting.values()), self._state

    def render(self) -> Any:
        """Draw the game, or the final position if the latest step has ended an episode."""
        if not self._shows_end:
            if (frame := self._env.render()) is None:
                return None
            self._frame = copy.copy(frame)  # A reset may draw on the same array.
        return self._frame

    def _report(
        self, agent: Any, value: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> bool:
        """Add an agent to those that act or to those that have ended. Return whether it ended."""
        try:
            seat = self._seats.get(agent) or self._join(agent)
            if type(reward) not in FLOATS:
                reward = scalar(reward, "reward")
            if terminated is not False:
                terminated = flag(terminated, "terminated")
            if truncated is not False:
                truncated = flag(truncated, "truncated")
            if value is not None or not terminated:  # Nothing is learned from a terminal one.
                seat.value = seat.role.observation.encode(value)
            done: bool = terminated or truncated
            mask = seat.role.masks.read(info, None, done)
        except BridgeError as error:
            error.message = f"agent {agent}: {error.message}"
            raise
        step = (seat.value, mask), reward, terminated, truncated, measurements(info)
        report, seat.first = (seat.number, seat.guest, seat.first, *step), False
        if done:
            self._ended.append(report)
            del self._seats[agent]
        else:
            self._acting[agent] = report
        return done

    def _join(self, agent: Any) -> _Seat:
        roster, guest = self._roster, None
        if (number := roster.numbers.get(agent)) is None:
            guest = roster.role_of_guest(self._env, agent), str(agent)
            taken = {seat.number for seat in self._seats.values()}
            number = next(n for n in itertools.count(len(roster.roles)) if n not in taken)
        role = roster.roles[guest[0] if guest else number]
        seat = self._seats[agent] = _Seat(number, role, guest, bytes(role.observation.size))
        return seat

    def _read_state(self, ending: bool) -> None:
        state = self._roster.state
        try:
            self._state = state.encode(self._env.state()) if state else None
        except Exception:
            if not ending:  # Many envs have no state once their agents have gone.
                raise

    def play(self, seed: int, request: Open) -> Iterator[Any]:
        """Yield the results of random legal actions, less their infos."""
        players: dict[Role, Callable[[Any], bytes]] = {}
        result = self.reset(seed)
        while True:
            ended, end_state, _, acting, state = result
            yield [report[:-1] for report in (*ended, *acting)], end_state, state
            actions = []
            for agent, report in self._acting.items():
                if (role := self._seats[agent].role) not in players:
                    spaces = role.action_space, role.action, role.observation
                    players[role] = probe.RandomActions(
                        *spaces, seed + len(players), request
                    ).player()
                actions.append(players[role](report[3]))
            result = self.step(io.BytesIO(b"".join(actions)).read)


class _Parallel(Game):
    def _begin(self, result: Any) -> None:
        observations, infos = _dicts(result, "reset", "observations", "infos")
        for agent in self._env.agents:
            self._report(agent, observations.get(agent), 0.0, False, False, infos.get(agent))
        self._read_state(ending=False)

    def _advance(self, actions: dict[Any, Any], time_up: bool) -> None:
        agents = dict.fromkeys(actions)  # The env may change the dict that it gets.
        result = self._env.step(actions)
        names = "observations", "rewards", "terminations", "truncations", "infos"
        observations, rewards, terminations, truncations, infos = _dicts(result, "step", *names)
        present = dict.fromkeys(self._env.agents)
        for agent in agents | present:
            terminated, truncated = terminations.get(agent, False), truncations.get(agent, False)
            if agent not in agents and (terminated or truncated):
                continue  # It ended in an earlier step, and the env still lists it.
            outcome = rewards.get(agent, 0.0), terminated, time_up or truncated
            done = self._report(agent, observations.get(agent), *outcome, infos.get(agent))
            if not done and agent not in present:
                raise violation(f"{agent} has left agents, but is neither terminated nor truncated")
        self._read_state(ending=not self._acting)


class _TurnBased(Game):
    def _begin(self, result: Any) -> None:
        self._read_state(ending=False)
        self._next_turn(time_up=False)

    def _advance(self, actions: dict[Any, Any], time_up: bool) -> None:
        env = self._env
        env.step(*actions.values())
        # The state is read now, since the last turns remove the agents.
        self._read_state(any(env.terminations.values()) or any(env.truncations.values()))
        self._next_turn(time_up)
        if lost := self._seats.keys() - env.agents:
            raise violation(
                f"{min(map(str, lost))} has left agents without a last turn; "
                "set its termination or truncation, and leave it for _was_dead_step to remove"
            )

    def _next_turn(self, time_up: bool) -> None:
        """Give each agent that has ended its last turn, until it is the turn of one that acts."""
        env = self._env
        while env.agents:
            agent = env.agent_selection
            if time_up and not (env.terminations[agent] or env.truncations[agent]):
                for agent in env.agents:
                    outcome = env._cumulative_rewards[agent], env.terminations[agent], True
                    self._report(agent, env.observe(agent), *outcome, env.infos[agent])
                return
            if not self._report(agent, *env.last()):
                return
            env.step(None)
            if agent in env.agents and (env.terminations[agent] or env.truncations[agent]):
                raise violation(
                    f"{agent} is still in agents after its last turn; "
                    "for an agent that has ended, step must call self._was_dead_step(action)"
                )


def _dicts(result: Any, method: str, *names: str) -> Any:
    """Check what a method of a parallel env has returned."""
    if isinstance(result, tuple | list) and len(result) == len(names):
        for part in result:
            if not isinstance(part, dict | Mapping):
                break
        else:
            return result
    wanted = f"({', '.join(names)}), each a dict by agent"
    raise violation(f"{method} returned {reprlib.repr(result)}, not {wanted}")


def host(env: Any, roster: Roster, reset: Reset, cutoff: int) -> Game:
    return (_TurnBased if zoo.is_turn_based(env) else _Parallel)(env, roster, reset, cutoff)


def survey(env: Any, roster: Roster, reset: Reset, request: Open) -> None:
    """Complete a roster with what only a reset or a play shows. The env is then a used one."""
    reset(0)
    if roster.open_ended:
        roster.list_possible_agents(env)  # Some envs set them in reset.
    if roster.open_ended:
        for agent in env.agents:
            roster.add(env, agent)
    if not roster.roles:
        raise refuse("the game has no possible_agents, and no agents after a reset")
    if roster.open_ended:
        roster.surveying = True
        with contextlib.suppress(Exception):  # Training will report it.
            for _ in itertools.islice(host(env, roster, reset, 0).play(0, request), _SURVEY_STEPS):
                pass
        roster.surveying = False
        reset(0)
    if roster.may_have_state(env):
        roster.find_state(env)
