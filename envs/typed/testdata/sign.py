"""An env whose Dict keys are neither sorted nor in Go's style."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sign(gym.Env[Any, Any]):
    """Pays for the sign of the target, whatever the decoy says."""

    observation_space = spaces.Dict(
        [
            ("targetValue", spaces.Box(-1, 1, ())),
            ("decoy/0", spaces.Box(-1, 1, (1,))),
        ]
    )
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.target, decoy = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return {"targetValue": np.array(self.target), "decoy/0": np.array([decoy])}, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = float(action == np.sign(self.target))
        return self.reset()[0], reward, True, False, {}
