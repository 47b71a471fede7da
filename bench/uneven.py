"""A stand-in for a real simulator. Run it with a number of steps to time a bare loop."""

import sys
import time
from typing import Any

import gymnasium
import numpy as np


class Uneven(gymnasium.Env[Any, Any]):
    """Sleeps 2 ms in a step and 80 ms in a reset. Episodes last 20 to 200 steps."""

    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        time.sleep(0.08)
        self.left = int(self.np_random.integers(20, 201))
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        time.sleep(0.002)
        self.left -= 1
        return np.zeros(4, np.float32), float(action), self.left == 0, False, {}


if __name__ == "__main__":
    env, steps = Uneven(), int(sys.argv[1])
    env.reset()
    start = time.perf_counter()
    for _ in range(steps):
        if env.step(0)[2]:
            env.reset()
    print(steps / (time.perf_counter() - start))
