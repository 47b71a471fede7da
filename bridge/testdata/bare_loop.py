"""Prints the steps a second of HalfCheetah-v5 in a plain loop, with no bridge."""

import sys
import time

import gymnasium
import numpy as np

env = gymnasium.make("HalfCheetah-v5")
env.reset(seed=1)
actions = np.random.default_rng(1).uniform(-1, 1, (int(sys.argv[1]), 6)).astype(np.float32)
start = time.perf_counter()
for action in actions:
    _, _, terminated, truncated, _ = env.step(action)
    if terminated or truncated:
        env.reset()
print(len(actions) / (time.perf_counter() - start))
