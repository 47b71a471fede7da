"""Prints parity_iql.json: IQL, by PyTorch in float64.

python -B make_parity_iql.py > parity_iql.json
"""

import json

import torch
from cases import PRESETS
from make_parity import OBS, Case, Net, follow
from torch import distributions as td
from torch.nn import functional as F

PRESETS["iql"] = dict(learning_rate=3e-4, n_steps=1, tau=0.005, expectile=0.7, beta=3)
PRESETS["iql"] |= dict(max_weight=100, normalize_advantage=False, squash=True)
CASES = [
    ("box", ""),
    ("box", "squash=false expectile=0.9 beta=10 max_weight=5 learning_rate=0.02 tau=0.3"),
    ("masked", "normalize_advantage=true gamma=0.8 learning_rate=0.02"),
    ("multi", "activation_fn=tanh"),
]


def iql(case):
    cfg, box = case.cfg, isinstance(case.action, int)
    size = case.action if box else sum(case.action)
    by_output = not box and len(case.action) == 1
    shape = (OBS, size) if by_output else (OBS + size, 1)
    actor = Net(case, "agent.params", OBS, size, extra=size * (box and not cfg.squash))
    value = Net(case, "expectile.params", OBS, 1)
    critics = [Net(case, f"critic{i}.params", *shape) for i in (1, 2)]
    targets = [Net(case, f"critic{i}.target", *shape) for i in (1, 2)]
    optimizers = {net: case.adam(net.params) for net in (actor, value, *critics)}

    def q(net, b):
        if by_output:
            return net(b.obs).gather(1, b.action)[:, 0]
        parts = [b.action] if box else map(F.one_hot, b.action.T, case.action)
        return net(torch.cat([b.obs, *parts], 1))[:, 0]

    def log_prob(b):
        out = actor(b.obs)
        if box and cfg.squash:  # Each element's density at the mean is left out.
            pi = td.Normal(out.tanh(), 1)
            return (pi.log_prob(b.action) - pi.log_prob(pi.mean)).sum(1)
        if box:
            return td.Normal(out, actor.params[-size:].exp()).log_prob(b.action).sum(1)
        if b.mask is not None:
            out = out.masked_fill(~b.mask, -1e8)
        choices = zip(out.split(case.action, 1), b.action.T, strict=True)
        return sum(td.Categorical(logits=logits).log_prob(a) for logits, a in choices)

    for b in case.batches(2):
        u = torch.min(*(q(net, b) for net in targets)).detach() - value(b.obs)[:, 0]
        value_loss = ((cfg.expectile - (u < 0).double()).abs() * u**2).mean()
        y = (b.reward + b.discount * value(b.next)[:, 0]).detach()
        losses = [F.mse_loss(q(net, b), y) for net in critics]
        scaled = u / u.abs().mean() if cfg.normalize_advantage else u
        weight = (cfg.beta * scaled).exp().clamp(max=cfg.max_weight).detach()
        actor_loss = -(weight * log_prob(b)).mean()
        case.log(value_loss=value_loss, qf_loss=sum(losses) / 2, actor_loss=actor_loss)
        case.log(qf1_values=q(critics[0], b).mean(), actor_weight=weight.mean())
        case.step(optimizers[value], value_loss, "value")
        for i, (net, loss) in enumerate(zip(critics, losses, strict=True), 1):
            case.step(optimizers[net], loss, f"q{i}")
        case.step(optimizers[actor], actor_loss, "actor")
        follow(case, targets, critics)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    lines = []
    for tape, changes in CASES:
        case = Case("iql", tape, changes)
        iql(case)
        lines.append(json.dumps(case.result(), separators=(",", ":")))
    print('{"cases":[', ",\n".join(lines), "]}", sep="\n")
