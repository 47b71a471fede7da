"""The Python envs of the stored runs. Never change what they do."""

import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Task(gymnasium.Env):
    """Pays more, the nearer each action is to a goal that the observation shows.

    A copy raises at its step number $BREAK_AT, which is how the runs were broken off.
    """

    steps = 0

    def observe(self) -> Any:
        raise NotImplementedError

    def info(self) -> dict[str, Any]:
        return {}

    def draw(self) -> Any:
        self.goal = int(self.np_random.integers(3))
        self.noise = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.observe()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.steps, self.time = self.steps + 1, self.time + 1
        if self.steps == int(os.environ.get("BREAK_AT", 0)):
            raise RuntimeError("broken off")
        reward = -np.abs(np.ravel(action) - self.goal).mean() * (1 + self.time / 100)
        return self.draw(), float(reward), self.time == 10, False, self.info()

    def picture(self) -> np.ndarray:
        pixels = np.zeros((5, 5, 3), np.uint8)
        pixels[:, :, self.goal] = 200 + 50 * self.noise[0]
        return pixels


class Masks(Task):
    observation_space = spaces.Box(-1, 2, (3,))
    action_space = spaces.Discrete(3)

    def observe(self) -> np.ndarray:
        return np.append(self.noise, np.float32(self.goal))

    def info(self) -> dict[str, Any]:
        self.banned = int(self.np_random.integers(3))
        return {"action_mask": np.arange(3) != self.banned}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        assert action != self.banned, "the mask was not honoured"
        return super().step(action)


class Images(Task):
    observation_space = spaces.Box(0, 255, (5, 5, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def observe(self) -> np.ndarray:
        return self.picture()


class Parts(Task):
    observation_space = spaces.Dict(
        {"goal": spaces.Discrete(3), "noise": spaces.Box(-1, 1, (2,))},
    )

    def __init__(self, action: str = "box") -> None:
        self.action_space = {
            "box": spaces.Box(0, 2, (2,)),
            "choices": spaces.MultiDiscrete([3, 4]),
            "bits": spaces.MultiBinary(3),
        }[action]

    def observe(self) -> dict[str, Any]:
        return {"goal": self.goal, "noise": self.noise}


class Camera(Parts):
    observation_space = spaces.Dict(
        {"camera": Images.observation_space, "noise": spaces.Box(-1, 1, (2,))},
    )

    def observe(self) -> dict[str, Any]:
        return {"camera": self.picture(), "noise": self.noise}


class States(Task):
    observation_space = spaces.Discrete(5, start=-1)
    action_space = spaces.Discrete(3)

    def observe(self) -> int:
        return self.goal


class Goals(Task):
    """A goal env whose discrete goals lie on both sides of an image."""

    observation_space = spaces.Dict(
        {
            "achieved_goal": spaces.MultiDiscrete([3, 4]),
            "camera": Images.observation_space,
            "desired_goal": spaces.MultiDiscrete([3, 4]),
            "noise": spaces.Box(-1, 1, (2,)),
        }
    )
    action_space = spaces.Box(0, 2, (2,))
    achieved = np.zeros(2, np.int64)

    def __init__(self, scale: float, mode: str) -> None:
        assert mode == "easy"
        self.scale = scale

    def observe(self) -> dict[str, Any]:
        self.desired = np.array([self.goal, 1])
        goals = {"achieved_goal": self.achieved, "desired_goal": self.desired}
        return {"camera": self.picture(), "noise": self.noise, **goals}

    def compute_reward(self, achieved: Any, desired: Any, info: Any) -> Any:
        return -self.scale * np.abs(achieved - desired).sum(axis=-1)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.achieved = np.round(action).astype(np.int64)
        reward = float(self.compute_reward(self.achieved, self.desired, {}))
        observation, _, *rest = super().step(action)
        return observation, reward, *rest
