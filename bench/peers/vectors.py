"""Gymnasium's vector envs under random actions, with no learner."""

from typing import Any

import gymnasium
import numpy as np

from bench.ours import Settings


class Vector:
    def __init__(self, s: Settings) -> None:
        options: dict[str, Any] = {"copy": False}
        if s["mode"] == "async":
            options["context"] = "fork"
        self.env = gymnasium.make_vec(s["env"], s["envs"], s["mode"], vector_kwargs=options)
        self.env.reset(seed=1)
        self.rng = np.random.default_rng(1)

    def updates(self) -> tuple[int, int]:
        return 0, 0

    def advance(self, steps: int) -> None:
        shape = (steps // self.env.num_envs, *(self.env.action_space.shape or ()))
        for actions in self.rng.uniform(-1, 1, shape).astype(np.float32):
            self.env.step(actions)
