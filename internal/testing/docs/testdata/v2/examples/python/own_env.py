"""Your own env. It is plain Gymnasium, and needs no registering:

gymbridge check examples/python/own_env.py:GridWorld
gymbridge train ppo examples/python/own_env.py:GridWorld --steps 30_000 --env-arg size=5
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class GridWorld(gymnasium.Env[Any, Any]):
    """Walk to a goal. Each step costs 0.02, and arriving pays 1."""

    def __init__(self, size: int = 5) -> None:
        self.size = size
        cell = spaces.Box(0, size - 1, (2,), np.int64)
        self.observation_space = spaces.Dict({"agent": cell, "goal": cell})
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)  # seeds self.np_random
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.agent, self.goal = np.column_stack(np.divmod(cells, self.size))
        self.steps = 0
        return {"agent": self.agent, "goal": self.goal}, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.agent = np.clip(self.agent + MOVES[action], 0, self.size - 1)
        self.steps += 1
        arrived = bool((self.agent == self.goal).all())
        out_of_time = self.steps >= 4 * self.size
        info = {"success": arrived}  # numbers in info are logged for each episode
        return {"agent": self.agent, "goal": self.goal}, arrived - 0.02, arrived, out_of_time, info
