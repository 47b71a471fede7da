"""An env whose observation is a set, and which has no simulator, for timing networks of sets."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

SLOTS, FEWEST, STEPS = 20, 5, 100
MOVES = 0.1 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [0, 0]], np.float32)


class Targets(gymnasium.Env[Any, Any]):
    """A point is paid for being near any of 5 to 20 targets. The other rows are zeros."""

    observation_space = Box(-np.inf, np.inf, (SLOTS, 6))
    action_space = Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.count, self.left = int(self.np_random.integers(FEWEST, SLOTS + 1)), STEPS
        self.rows = self.np_random.uniform(-1, 1, (SLOTS, 6)).astype(np.float32)
        self.rows[self.count :] = 0
        return self.rows.copy(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        offsets = self.rows[: self.count, :2]
        offsets -= MOVES[action]
        self.left -= 1
        return self.rows.copy(), -float(np.abs(offsets).sum(1).min()), False, self.left == 0, {}
