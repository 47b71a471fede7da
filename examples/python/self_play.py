"""Learns a game of your own by self-play. It needs PettingZoo: pip install pettingzoo."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

import gymbridge


class Nim(AECEnv):  # type: ignore[misc]
    """Two players take turns to remove 1 to 3 stones. Whoever takes the last one wins."""

    def __init__(self, most: int = 12) -> None:
        self.most, self.metadata = most, {"name": "nim"}
        self.possible_agents = ["first", "second"]

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        stones, mask = spaces.Discrete(self.most + 1), spaces.MultiBinary(3)
        return spaces.Dict({"stones": stones, "action_mask": mask})

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return spaces.Discrete(3, start=1)

    def observe(self, agent: str) -> dict[str, Any]:
        return {"stones": self.stones, "action_mask": np.arange(1, 4) <= self.stones}

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.stones = int(self.rng.integers(1, self.most + 1))
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)  # Each player gets a last turn, to see how the game ended.
            return
        self.agent_selection = other = "second" if mover == "first" else "first"
        self.stones -= int(action)
        if self.stones == 0:
            self.rewards = {mover: 1.0, other: -1.0}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


# The players' returns cancel, so the run trains by self-play, and is scored against random play.
# A game this small learns sooner with short rollouts.
policy = gymbridge.train("ppo", Nim, steps=40_000, envs=32, n_steps=8, batch_size=128, seed=1)

# Perfect play leaves a multiple of four stones, whenever it can.
game = Nim()
for game.stones in (1, 2, 3, 5, 6, 7, 9, 10, 11):
    action, _ = policy.predict(game.observe("first"), agent="first")
    print(f"of {game.stones} stones it takes {action}")
