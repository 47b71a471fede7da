"""RLtools, which compiles a C++ learner for each env and links it to MKL.

Its Python package shows no counters, so the updates are counted as its loops make them.
"""

import os
from typing import Any

import gymnasium
import numpy as np
import rltools

from bench.ours import Settings

NO_END = 10**8


def compiled(learner: Any, s: Settings, **options: object) -> Any:
    """Returns the state of a new run."""

    def make() -> gymnasium.Env[Any, Any]:
        env = gymnasium.make(s["env"])
        # RLtools wants these bounds. A wrapper that rescaled its actions would only slow it.
        env.action_space = gymnasium.spaces.Box(-1, 1, env.action_space.shape, np.float32)
        return env

    os.environ.update(RL_TOOLS_FORCE_MKL="1", MKL_NUM_THREADS=os.environ["OMP_NUM_THREADS"])
    (width,) = set(s["net_arch"])
    for network in "ACTOR", "CRITIC":
        options[f"{network}_HIDDEN_DIM"] = width
        options[f"{network}_NUM_LAYERS"] = len(s["net_arch"]) + 1
        # FAST_TANH is a coarser and cheaper approximation than ours.
        activation = {"relu": "RELU", "tanh": "FAST_TANH"}[s["activation_fn"]]
        options[f"{network}_ACTIVATION_FUNCTION"] = activation
    name = s["env"].partition("-")[0]
    options |= {"GAMMA": s["gamma"], "OPTIMIZER_ALPHA": s["learning_rate"], "STEP_LIMIT": NO_END}
    return learner(make, interface_name=name, enable_evaluation=False, **options).State(s["seed"])


class SAC:
    def __init__(self, s: Settings) -> None:
        self.steps, warm_up = 0, max(s["learning_starts"], s["batch_size"])  # RLtools' minimum
        self.state = compiled(
            rltools.SAC,
            s,
            ACTOR_BATCH_SIZE=s["batch_size"],
            CRITIC_BATCH_SIZE=s["batch_size"],
            N_WARMUP_STEPS=warm_up,
            REPLAY_BUFFER_CAP=s["buffer_size"],
        )
        self.advance(warm_up)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.state.step()
        self.steps += steps

    def updates(self) -> tuple[int, int]:
        return self.steps, self.steps


class PPO:
    def __init__(self, s: Settings) -> None:
        self.round, self.count = s["envs"] * s["n_steps"], 0
        self.minibatches = s["n_epochs"] * self.round // s["batch_size"]
        self.state = compiled(
            rltools.PPO,
            s,
            N_ENVIRONMENTS=s["envs"],
            ON_POLICY_RUNNER_STEPS_PER_ENV=s["n_steps"],
            N_EPOCHS=s["n_epochs"],
            BATCH_SIZE=s["batch_size"],
        )

    def advance(self, steps: int) -> None:
        for _ in range(steps // self.round):
            self.state.step()
            self.count += self.minibatches

    def updates(self) -> tuple[int, int]:
        return self.count, self.count
