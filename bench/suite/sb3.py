"""Stable-Baselines3 at its defaults, with the wrappers that its documentation advises."""

import copy
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from bench.suite.clock import Clock

VERSION = stable_baselines3.__version__


def make(env_id: str) -> Any:
    """The env with flat observations, and with Box actions from -1 to 1."""
    env: Any = gymnasium.wrappers.FlattenObservation(gymnasium.make(env_id))
    if isinstance(env.action_space, gymnasium.spaces.Box):
        one = np.ones(env.action_space.shape, env.action_space.dtype)
        env = gymnasium.wrappers.RescaleAction(env, -one, one)
    return env


@dataclasses.dataclass(frozen=True)
class Snapshot:
    times: tuple[float, float]
    steps: int
    weights: Any
    statistics: Any


class Peer:
    def __init__(self, algo: str, env_id: str, seed: int) -> None:
        torch.set_num_threads(1)
        env: Any = DummyVecEnv([lambda: make(env_id)])
        if algo == "ppo":
            env = VecNormalize(env)
        learner = getattr(stable_baselines3, algo.upper())
        self.model = learner("MlpPolicy", env, seed=seed, device="cpu")
        self.normalizer = self.model.get_vec_normalize_env()

    def train(self, clock: Clock, marks: Sequence[float]) -> list[Snapshot]:
        """Keep the policy of the first step after each mark, in seconds on the clock."""
        model = self.model
        snapshots: list[Snapshot] = []

        def on_step(*_: Any) -> bool:
            seconds = clock.seconds()
            # DQN's exploration decays over a share of the run, whose steps only the clock tells.
            model._total_timesteps = model.num_timesteps * marks[-1] / seconds
            if seconds >= marks[len(snapshots)]:
                state = model.policy.state_dict(), self.normalizer and self.normalizer.obs_rms
                snapshots.append(Snapshot(clock.read(), model.num_timesteps, *copy.deepcopy(state)))
            return len(snapshots) < len(marks)

        model.learn(sys.maxsize, callback=on_step)
        return snapshots

    def restore(self, snapshot: Snapshot) -> None:
        self.model.policy.load_state_dict(snapshot.weights)
        if self.normalizer:
            self.normalizer.obs_rms = snapshot.statistics

    def predict(self, observation: Any, state: Any, *, deterministic: bool) -> Any:
        if self.normalizer:
            observation = self.normalizer.normalize_obs(observation)
        return self.model.predict(observation, state, deterministic=deterministic)
