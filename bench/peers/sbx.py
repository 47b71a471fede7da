"""SBX, which is Stable-Baselines3 with the networks in JAX."""

import jax
import sbx

from bench.ours import Settings
from bench.peers.sb3 import REPLAY, Model, pick


class SAC(Model):
    def __init__(self, s: Settings) -> None:
        policy = {
            "activation_fn": getattr(jax.nn, s["activation_fn"]),
            "optimizer_kwargs": {"eps": s["adam_eps"]},
        }
        super().__init__(s, sbx.SAC, policy, **pick(s, f"{REPLAY} ent_coef target_entropy"))

    def updates(self) -> tuple[int, int]:
        return int(self.model.policy.qf_state.step), int(self.model.policy.actor_state.step)
