"""Trains d3rlpy's IQL with the paper's settings, and prints its speed and its return as JSON."""

import json
import sys
import time
from typing import Any

import d3rlpy
import gymnasium
import numpy as np


def train(order: dict[str, Any]) -> tuple[Any, float]:
    """Returns the learner and its updates a second, leaving out all up to the first update."""
    log = np.load(order["log"])
    names = "observations", "actions", "rewards", "terminations", "truncations"
    observations, actions, rewards, terminations, truncations = (log[name] for name in names)
    dataset = d3rlpy.dataset.MDPDataset(
        observations, actions, rewards.astype(np.float32), terminations, truncations & ~terminations
    )
    d3rlpy.seed(order["seed"])
    cosine = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=order["updates"])
    learner = d3rlpy.algos.IQLConfig(
        batch_size=order["batch"],
        actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=cosine),
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        reward_scaler=d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),
    ).create()
    times: list[float] = []
    learner.fit(
        dataset,
        n_steps=order["updates"],
        n_steps_per_epoch=order["updates"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=lambda *_: times.append(time.perf_counter()),
    )
    return learner, (len(times) - 1) / (times[-1] - times[0])


def mean_return(learner: Any, env_id: str, episodes: int) -> float:
    env: Any = gymnasium.make(env_id)
    total = 0.0
    for seed in range(episodes):
        (obs, _), ended = env.reset(seed=seed), False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(learner.predict(obs[None])[0])
            total, ended = total + reward, terminated or truncated
    return total / max(episodes, 1)


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    trained, speed = train(given)
    print(json.dumps([speed, mean_return(trained, given["env"], given["episodes"])]))
