"""Rejax, which compiles its learners together with gymnax's ports of the envs."""

from typing import Any

import jax
import rejax

from bench.ours import Settings

SHARED = "learning_rate", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm"


class PPO:
    def __init__(self, s: Settings) -> None:
        self.round = s["envs"] * s["n_steps"]
        algo = rejax.PPO.create(
            env=s["env"],
            agent_kwargs={"activation": s["activation_fn"], "hidden_layer_sizes": s["net_arch"]},
            num_envs=s["envs"],
            num_steps=s["n_steps"],
            num_epochs=s["n_epochs"],
            num_minibatches=self.round // s["batch_size"],
            clip_eps=s["clip_range"],
            **{key: s[key] for key in SHARED},
        )
        self.iterate = jax.jit(algo.train_iteration)
        self.state: Any = algo.init_state(jax.random.PRNGKey(s["seed"]))
        # The first iteration changes the types in the state, so the second compiles again.
        self.advance(self.round)

    def advance(self, steps: int) -> None:
        for _ in range(steps // self.round):
            self.state = jax.block_until_ready(self.iterate(self.state))

    def updates(self) -> tuple[int, int]:
        return int(self.state.critic_ts.step), int(self.state.actor_ts.step)
