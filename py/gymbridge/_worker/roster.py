"""The agents of a game, their spaces, and the space of its global state."""

from __future__ import annotations

import string
from typing import Any

import numpy as np
from gymnasium import spaces

from . import layers
from .masks import Masks
from .protocol import refuse
from .request import Open
from .spaces import Codec, as_numbers, codec, violation, without_text


class Role:
    """The spaces of an agent that the reply to `open` lists."""

    def __init__(self, env: Any, agent: Any, request: Open) -> None:
        self.name, self.action_space = str(agent), env.action_space(agent)
        path = f"observation_space({agent!r})"
        shown, self.texts = without_text(env.observation_space(agent), path)
        self.observation = codec(shown, "observation")
        self.action = codec(self.action_space, "action")
        self.masks = Masks(self.action, request.mask_source, request.multi_masks, has_method=False)
        self.spaces = {"observation": self.observation.nodes(), "action": self.action.nodes()}
        self.family = self.name.rstrip(string.digits)


class Roster:
    """What all the copies of a game have in common.

    Without possible_agents, it lists the agents that a survey sees. Any other agent is a guest,
    which takes the role of a listed one.
    """

    def __init__(self, env: Any, request: Open) -> None:
        if request.mask_source == "method":
            raise refuse("mask_source=method is not for games; put masks in observations or infos")
        self._request = request
        self.roles: list[Role] = []
        self.numbers: dict[Any, int] = {}  # of the listed agents
        self.state: Codec | None = None
        self.warnings: list[str] = []
        self.surveying = False
        self.list_possible_agents(env)

    def list_possible_agents(self, env: Any) -> None:
        possible = list(getattr(env, "possible_agents", ()))
        self.open_ended = not possible
        for agent in possible:
            self.add(env, agent)

    def add(self, env: Any, agent: Any) -> None:
        if agent not in self.numbers:
            self.numbers[agent] = len(self.roles)
            self.roles.append(Role(env, agent, self._request))

    def role_of_guest(self, env: Any, agent: Any) -> int:
        """Return the listed agent that has this one's spaces, and if possible a name like its."""
        if not self.open_ended:
            raise violation("it is in agents, but not in possible_agents")
        own = Role(env, agent, self._request)
        alike = [i for i, role in enumerate(self.roles) if role.spaces == own.spaces]
        family = [i for i in alike if self.roles[i].family == own.family]
        if self.surveying and not family:
            self.add(env, agent)
            return self.numbers[agent]
        if not alike:
            raise violation(
                "no agent with its spaces appeared while the game was being opened; "
                "list all the agents in possible_agents"
            )
        return (family or alike)[0]

    def may_have_state(self, env: Any) -> bool:
        """Tell whether some layer of the env may supply a state."""
        # Some games keep a board under that name, and PettingZoo's utilities only pass the call on.
        methods = (getattr(layer, "state", None) for layer in [*layers.layers(env), env.unwrapped])
        own = (m for m in methods if callable(m))
        modules = (str(getattr(method, "__module__", "")) for method in own)
        passes_on = "pettingzoo.utils.", "supersuit."
        return any(not m.startswith(passes_on) for m in modules)

    def find_state(self, env: Any) -> None:
        """Take the state of an env that has been reset, if it has one."""
        try:
            value, space = env.state(), getattr(env, "state_space", None)
            if not isinstance(space, spaces.Space):
                space = spaces.Box(-np.inf, np.inf, as_numbers(value, "state()").shape)
            state = codec(space, "state()")
            state.encode(value)
            self.state = state
        except NotImplementedError:
            pass
        except Exception as error:
            self.warnings.append(f"state() is not used, since it fails: {error}")

    def describe(self) -> dict[str, Any]:
        """Return the keys that the reply to `open` has for a game."""
        return {
            "agents": [{"name": role.name, **role.spaces} for role in self.roles],
            "open_ended": self.open_ended,
            "state": self.state and self.state.nodes(),
        }
