"""Scores every policy on the same episodes."""

import random
from typing import Any

import numpy as np

FIRST_SEED = 2_000_000_000


def score(env: Any, predict: Any, episodes: int) -> float:
    """The mean return of a function with the signature of Stable-Baselines3's predict."""
    total = 0.0
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        random.seed(seed)  # for envs that use the global generators
        np.random.seed(seed)
        observation, _ = env.reset(seed=seed)
        state, ended = None, False
        while not ended:
            action, state = predict(observation, state)
            # An env may use a Discrete action as a key, which a 0-d array cannot be.
            observation, reward, terminated, truncated, _ = env.step(np.asarray(action)[()])
            total += float(reward)
            ended = terminated or truncated
    return round(total / episodes, 4)
