"""The vanilla policy gradient as a plain PyTorch loop, for one env with discrete actions."""

import itertools
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from bench.flops import WIDTHS
from bench.ours import Settings

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def adam_steps(optimizer: Any, network: Any) -> int:
    return int(optimizer.state.get(next(network.parameters()), {}).get("step", 0))


def mlp(s: Settings, inputs: int, outputs: int) -> Any:
    layers = []
    for a, b in itertools.pairwise([inputs, *s["net_arch"], outputs]):
        layers += [nn.Linear(a, b), ACTIVATIONS[s["activation_fn"]]()]
    return nn.Sequential(*layers[:-1])


class VPG:
    def __init__(self, s: Settings) -> None:
        torch.manual_seed(s["seed"])
        self.s, self.rng = s, np.random.default_rng(s["seed"])
        self.env: gymnasium.Env[Any, Any] = gymnasium.make(s["env"])
        self.observation, _ = self.env.reset(seed=s["seed"])
        inputs, self.choices = WIDTHS[s["env"]]
        self.policy, self.value = mlp(s, inputs, self.choices), mlp(s, inputs, 1)
        self.policy_adam, self.value_adam = (
            torch.optim.Adam(net.parameters(), s[rate], eps=s["adam_eps"], fused=True)
            for net, rate in [(self.policy, "learning_rate"), (self.value, "vf_learning_rate")]
        )

    def updates(self) -> tuple[int, int]:
        return adam_steps(self.value_adam, self.value), adam_steps(self.policy_adam, self.policy)

    def advance(self, steps: int) -> None:
        for _ in range(steps // self.s["n_steps"]):
            self.learn(*self.collect())

    def collect(self) -> list[Any]:
        rows = []
        with torch.inference_mode():
            # The Gumbel-max trick samples far faster than torch.distributions does.
            for noise in self.rng.gumbel(size=(self.s["n_steps"], self.choices)):
                logits = self.policy(torch.from_numpy(self.observation)).numpy()
                action = int((logits + noise).argmax())
                after, reward, terminated, truncated, _ = self.env.step(action)
                ended = terminated or truncated
                rows.append((self.observation, action, reward, after, terminated, ended))
                self.observation = self.env.reset()[0] if ended else after
        return [torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)]

    def learn(
        self, states: Any, actions: Any, rewards: Any, after: Any, terminated: Any, ended: Any
    ) -> None:
        gamma = self.s["gamma"]
        with torch.no_grad():
            values = self.value(states)[:, 0]
            errors = rewards + gamma * ~terminated * self.value(after)[:, 0] - values
        advantages = discounted_sums(errors, ended, gamma * self.s["gae_lambda"])
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        returns = values + discounted_sums(errors, ended, gamma)

        surprise = nn.functional.cross_entropy(self.policy(states), actions, reduction="none")
        descend(self.policy_adam, (surprise * advantages).mean())
        for _ in range(self.s["n_critic_updates"]):
            descend(self.value_adam, nn.functional.mse_loss(self.value(states)[:, 0], returns))


def discounted_sums(terms: Any, ended: Any, discount: float) -> Any:
    sums, total = [], 0.0
    for term, last in zip(terms.tolist()[::-1], ended.tolist()[::-1], strict=True):
        total = term if last else term + discount * total
        sums.append(total)
    return torch.tensor(sums[::-1])


def descend(optimizer: Any, loss: Any) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
