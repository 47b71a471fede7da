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


def make_room(target: float = 21.0) -> gymnasium.Env[Array, Array]:
    return gymnasium.wrappers.TimeLimit(Room(target), max_episode_steps=30)


# %% Train in Go, until the callback returns False. Other keywords are the learner's settings.
def still_poor(event: gymbridge.Event) -> bool:
    return event.evaluation is None or event.evaluation.eval_return_mean < -30


policy = gymbridge.train("ppo", make_room, steps=40_000, seed=1, gamma=0.8, callback=still_poor)
print(f"stopped at step {policy.results['steps']}, and saved in {policy.run}")

# %% Go on from there.
policy = gymbridge.resume(policy)
print(f"mean return {policy.results['eval_return_mean']:.1f} at step {policy.results['steps']}")

# %% Try it on more episodes, and in a room that it was not trained for.
for target in (21.0, 23.0):
    evaluation = gymbridge.evaluate(policy, episodes=50, env_args={"target": target})
    print(f"{target} °C: {evaluation.eval_return_mean:.1f} ± {evaluation.eval_return_std:.1f}")

# %% Which learner is better at CartPole? Train each on four seeds, and compare them.
runs = gymbridge.sweep(["ppo", "vpg"], "CartPole-v1", seeds=range(4), steps=10_000)
for pair in gymbridge.compare(runs).envs[0].comparisons:
    print(f"{pair.a} against {pair.b}: {pair.verdict}")

# %% Act in Python.
env = make_room()
for seed in range(5):
    observation, info = env.reset(seed=seed)
    truncated = False
    while not truncated:
        action, _ = policy.predict(observation)
        observation, reward, terminated, truncated, info = env.step(action)
    print(f"outside {observation[1]:5.1f}, heater {action[0]:.1f} kW, inside {observation[0]:.1f}")
