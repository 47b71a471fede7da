"""An env that needs the module beside it, and breaks on request."""

import gymnasium
import numpy as np
from corridor_rules import LENGTH


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, LENGTH, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, breaks=False):
        self.breaks = breaks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.breaks:
            raise RuntimeError("the floor gave way")
        self.steps += 1
        return np.full(1, self.steps, np.float32), float(action), self.steps == LENGTH, False, {}
