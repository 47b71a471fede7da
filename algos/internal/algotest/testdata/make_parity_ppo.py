"""Prints parity_ppo.json: PPO with memory, use_sde and critic_only, by PyTorch in float64.

python -B make_parity_ppo.py > parity_ppo.json

The update is that of make_parity.py. The cells are torch.nn's, and the noise of use_sde has the
variance that Stable-Baselines3 gives it.
"""

import json
from unittest import mock

import make_parity as base
import torch
from make_parity import ENVS, HIDDEN, OBS, ROWS, STEPS, Net
from torch import distributions as td

LSTM, GRU = (f"recurrent={cell} lstm_hidden_size=3 n_steps={STEPS} " for cell in ("lstm", "gru"))
FAST = "learning_rate=0.03 n_epochs=3 ent_coef=0.1 "
# The Go test shows each of the three observed numbers under a key: a, b and c.
SEEN, CRITIC_ONLY = [0, 2], 'critic_only=["b"] '
CASES = [
    ("box", LSTM + "n_epochs=2"),
    ("masked", LSTM + FAST + "sequence_length=3 batch_size=9 clip_range_vf=0.1"),
    ("multi", GRU + FAST + "batch_size=4 normalize_obs=true"),
    ("box", GRU + FAST + "sequence_length=2 batch_size=8"),
    ("box", "use_sde=true"),
    ("box", FAST + "use_sde=true batch_size=5"),
    ("masked", FAST + CRITIC_ONLY + "batch_size=5 normalize_obs=true"),
    ("box", LSTM + FAST + CRITIC_ONLY + "sequence_length=3 batch_size=6"),
]


class Case(base.Case):
    def __init__(self, tape, changes):
        super().__init__("ppo", tape, changes)
        self.cell, self.length = getattr(self.cfg, "recurrent", None), 1
        if self.cell:
            fitting = [n for n in range(1, self.cfg.batch_size + 1) if STEPS % n == 0]
            self.length = getattr(self.cfg, "sequence_length", max(fitting))
        self.seen = SEEN if CRITIC_ONLY in changes else list(range(OBS))
        self.out["algo"] = "ppo on a Dict" if CRITIC_ONLY in changes else "ppo"

    def minibatches(self):
        """Shuffles sequences, which are numbered env by env."""
        if not self.cell:
            return super().minibatches()
        sequences = torch.arange(ROWS).view(STEPS, ENVS).T.reshape(-1, self.length)
        order = self.rng.sample(range(len(sequences)), len(sequences))
        self.out["orders"].append(order)
        batches = sequences[order].split(self.cfg.batch_size // self.length)
        return [batch.flatten() for batch in batches]


class Recurrent:
    """A cell and then an MLP. Calling it replays the rollout in sequences of `length` steps."""

    def __init__(self, case, key, data, columns, outputs, extra=0):
        self.data, self.columns, self.length = data, columns, case.length
        units = case.cfg.lstm_hidden_size
        self.cell = getattr(torch.nn, f"{case.cell.upper()}Cell")(len(columns), units)
        self.zero = torch.zeros(1 + (case.cell == "lstm"), units)
        self.mlp = Net(case, key, units, outputs, extra)
        self.sizes = [p.numel() for p in self.cell.parameters()]
        start = base.uniform(case.rng, sum(self.sizes), 0.8) + case.out["start"][key]
        self.params = torch.tensor(start, requires_grad=True)
        case.out["start"][key], case.weights[key] = start, self.params
        with torch.no_grad():  # the states while the steps were collected
            _, self.before, self.after = self.unroll(STEPS, [self.zero] * ROWS)

    def step(self, obs, state):
        *flat, self.mlp.params = self.params.split(
            [*self.sizes, len(self.params) - sum(self.sizes)]
        )
        named = zip(self.cell.named_parameters(), flat, strict=True)
        weights = {name: w.view(p.shape[::-1]).t() for (name, p), w in named}
        arguments = obs[self.columns], tuple(state) if len(state) == 2 else state[0]
        state = torch.func.functional_call(self.cell, weights, arguments)
        state = torch.stack(state) if isinstance(state, tuple) else state[None]
        return self.mlp(state[0]), state

    def unroll(self, length, stored):
        outputs, before, after = [], [], []
        for row, obs in enumerate(self.data.obs):
            state = after[row - ENVS] if row // ENVS % length else stored[row]
            before.append(state if self.data.time[row] else self.zero)
            output, state = self.step(obs, before[row])
            outputs.append(output)
            after.append(state)
        return torch.stack(outputs), before, after

    def __call__(self, _):
        return self.unroll(self.length, self.before)[0]

    def of_next(self):
        return torch.stack(
            [self.step(*at)[0] for at in zip(self.data.next, self.after, strict=True)]
        )


class Policy(base.Policy):
    def __init__(self, case, data):
        self.data, self.action, self.box = data, case.action, isinstance(case.action, int)
        self.sde = getattr(case.cfg, "use_sde", False)
        outputs = self.action if self.box else sum(self.action)
        extra = outputs * (HIDDEN[-1] if self.sde else self.box)
        if case.cell:
            self.net = self.layers = Recurrent(
                case, "agent.params", data, case.seen, outputs, extra
            )
        else:
            self.layers = Net(case, "agent.params", len(case.seen), outputs, extra)
            self.net = lambda obs: self.layers(obs[:, case.seen])
        self.params = self.layers.params
        with torch.no_grad():
            self.old = self()
            self.old_log_prob = self.log_prob()

    def __call__(self):
        if not self.sde:
            return super().__call__()
        latent = self.layers(self.data.obs, layers=len(HIDDEN)).tanh().detach()
        std = self.params[-HIDDEN[-1] * self.action :].view(-1, self.action).exp()
        scales = (latent**2 @ std**2 + 1e-6).sqrt()
        return list(map(td.Normal, self.net(self.data.obs).T, scales.T))

    def diagnose(self, case, before, after):
        if case.cell:  # the log scores each step from the state that it had when it was taken
            self.net.length, limit = 1, case.cfg.clip_range
            ratio, advantages = self.ratio(), base.standardize(case, self.advantages)
            clipped = ratio.clamp(1 - limit, 1 + limit)
            after = -torch.min(ratio * advantages, clipped * advantages).mean()
        super().diagnose(case, before, after)
        if self.sde:
            case.metrics["std"] = [
                torch.stack([d.scale for d in self.old]).log().mean().exp().item()
            ]


class Rollout(base.Rollout):
    def __init__(self, case):
        self.case, self.cfg = case, case.cfg
        self.data = base.stack([step for steps in zip(*case.tape, strict=True) for step in steps])
        base.normalize(case, self.data)
        self.policy = Policy(case, self.data)
        if case.cell:
            self.net = Recurrent(case, "value.params", self.data, list(range(OBS)), 1)
        else:
            self.net = Net(case, "value.params", OBS, 1)
        with torch.no_grad():
            following = self.net.of_next() if case.cell else self.net(self.data.next)
            self.values, self.next_values = self.predict(), following[:, 0]
        self.policy.advantages = self.gae(self.cfg.gae_lambda)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    lines = []
    for tape, changes in CASES:
        case = Case(tape, changes)
        with mock.patch.object(base, "Rollout", Rollout):
            base.ppo(case)
        lines.append(json.dumps(case.result(), separators=(",", ":")))
    print('{"cases":[', ",\n".join(lines), "]}", sep="\n")
