"""Trains a Go learner on an env defined right here. Run it whole, or paste it cell by cell."""

# %% An env: hold a room at 21 °C with a heater of 0 to 4 kW.
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

import gymbridge

Array = NDArray[np.float32]


class Room(gymnasium.Env[Array, Array]):
    def __init__(self, target: float = 21.0) -> None:
        self.target = target
        self.observation_space = gymnasium.spaces.Box(-20, 60, (2,))  # inside, outside
        self.action_space = gymnasium.spaces.Box(0, 4, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        super().reset(seed=seed)
        self.inside, self.outside = self.np_random.uniform(16, 26), self.np_random.uniform(-5, 15)
        return np.array([self.inside, self.outside], np.float32), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Any]:
        self.inside += float(action[0]) - 0.1 * (self.inside - self.outside)
        reward = -abs(self.inside - self.target)
        return np.array([self.inside, self.outside], np.float32), reward, False, False, {}


def make_room() -> gymnasium.Env[Array, Array]:
    return gymnasium.wrappers.TimeLimit(Room(), max_episode_steps=30)


# %% Train in Go. Other keywords are the learner's settings.
policy = gymbridge.train("ppo", make_room, steps=40_000, seed=1, gamma=0.8)
print(f"mean return {policy.results['eval_return_mean']:.1f}, saved in {policy.run}")

# %% Act in Python.
env = make_room()
for seed in range(5):
    observation, info = env.reset(seed=seed)
    truncated = False
    while not truncated:
        action, _ = policy.predict(observation)
        observation, reward, terminated, truncated, info = env.step(action)
    print(f"outside {observation[1]:5.1f}, heater {action[0]:.1f} kW, inside {observation[0]:.1f}")
