"""C51 as a JAX loop over one Gymnasium env, with acting and the whole update jitted."""

import itertools
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.flops import WIDTHS
from bench.ours import Settings

# Handing calls this small to another thread costs more than it overlaps.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class C51:
    def __init__(self, s: Settings) -> None:
        self.s, self.rng, self.steps = s, np.random.default_rng(s["seed"]), 0
        self.env: gymnasium.Env[Any, Any] = gymnasium.make(s["env"])
        self.observation, _ = self.env.reset(seed=s["seed"])
        self.inputs, self.choices = WIDTHS[s["env"]]
        self.atoms = np.linspace(s["v_min"], s["v_max"], s["n_atoms"], dtype=np.float32)
        widths = [self.inputs, *s["net_arch"], self.choices * s["n_atoms"]]
        self.params = self.target = [
            [jnp.float32(self.rng.uniform(-1, 1, shape) / a**0.5) for shape in [(a, b), b]]
            for a, b in itertools.pairwise(widths)
        ]
        self.adam = optax.adam(s["learning_rate"], eps=s["adam_eps"])
        self.moments = self.adam.init(self.params)
        # A row is the state, the next state, the action, the reward and the discount.
        self.replay = np.zeros((s["buffer_size"], 2 * self.inputs + 3), np.float32)
        self.act, self.update = jax.jit(self.greedy), jax.jit(self.descend)
        self.advance(s["learning_starts"])

    def updates(self) -> tuple[int, int]:
        return int(self.moments[0].count), 0

    def advance(self, steps: int) -> None:
        s = self.s
        for chance in self.rng.random(steps):
            if chance < s["exploration_final_eps"]:
                action = int(self.rng.integers(self.choices))
            else:
                action = int(np.asarray(self.act(self.params, self.observation)))
            after, reward, terminated, truncated, _ = self.env.step(action)
            outcome = action, float(reward), 0 if terminated else s["gamma"]
            row = self.replay[self.steps % len(self.replay)]
            np.concatenate((self.observation, after, outcome), out=row)
            self.observation = self.env.reset()[0] if terminated or truncated else after
            self.steps += 1
            if self.steps > s["learning_starts"] and self.steps % s["train_freq"] == 0:
                rows = self.rng.integers(min(self.steps, len(self.replay)), size=s["batch_size"])
                batch = self.replay[rows]
                self.params, self.moments = self.update(
                    self.params, self.moments, self.target, batch
                )
            if self.steps % s["target_update_interval"] == 0:
                self.target = self.params

    def logits(self, params: Any, x: Any) -> Any:
        for weights, bias in params[:-1]:
            x = getattr(jax.nn, self.s["activation_fn"])(x @ weights + bias)
        weights, bias = params[-1]
        return (x @ weights + bias).reshape(*x.shape[:-1], self.choices, -1)

    def greedy(self, params: Any, state: Any) -> Any:
        return (jax.nn.softmax(self.logits(params, state)) @ self.atoms).argmax()

    def descend(self, params: Any, moments: Any, target: Any, batch: Any) -> tuple[Any, Any]:
        states, after = jnp.split(batch[:, :-3], 2, axis=1)
        actions, rewards, discounts = batch[:, -3:].T
        rows = jnp.arange(len(batch))
        mass = jax.nn.softmax(self.logits(target, after))
        best = mass[rows, (mass @ self.atoms).argmax(axis=1)]
        targets = jax.vmap(self.project)(best, rewards, discounts)

        def loss(params: Any) -> Any:
            taken = self.logits(params, states)[rows, actions.astype(int)]
            return optax.softmax_cross_entropy(taken, targets).mean()

        step, moments = self.adam.update(jax.grad(loss)(params), moments)
        return optax.apply_updates(params, step), moments

    def project(self, mass: Any, reward: Any, discount: Any) -> Any:
        low, last = self.atoms[0], len(self.atoms) - 1
        position = jnp.clip((reward + discount * self.atoms - low) / (self.atoms[1] - low), 0, last)
        lower = jnp.minimum(position.astype(int), last - 1)
        upper_share = mass * (position - lower)
        return jnp.zeros_like(mass).at[lower].add(mass - upper_share).at[lower + 1].add(upper_share)
