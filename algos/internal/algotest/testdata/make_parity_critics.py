"""Prints parity_critics.json: TQC, CrossQ, TD7, XQC, and SAC with use_sde, by PyTorch in float64.

python -B make_parity_critics.py > parity_critics.json

The quantile loss is sb3-contrib's own, and the state-dependent noise Stable-Baselines3's.
"""

import json
import math

import torch
from cases import PRESETS
from make_parity import HIDDEN, OBS, Case, Net, Twins, follow, uniform
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from torch import distributions as td
from torch.nn import functional as F

PRESETS["sac"] |= dict(use_sde=False)
PRESETS["tqc"] = PRESETS["sac"] | dict(n_critics=2, n_quantiles=25, top_quantiles_to_drop_per_net=2)
PRESETS["crossq"] = PRESETS["sac"] | dict(learning_rate=1e-3, policy_delay=3, adam_beta1=0.5)
PRESETS["crossq"] |= dict(batch_norm_momentum=0.01, batch_norm_eps=1e-3, critic_width=4)
PRESETS["crossq"] |= dict(renorm_warmup_steps=100_000)
PRESETS["td7"] = PRESETS["td3"] | dict(tau=1, target_update_interval=250)
PRESETS["td7"] |= dict(prioritized_replay_alpha=0.4, min_priority=1)
PRESETS["xqc"] = PRESETS["sac"] | dict(ent_coef_init=0.002, policy_delay=3, pessimism=1)
PRESETS["xqc"] |= dict(layer_norm=False)
# Before a batch norm, the bias of a unit that is always on has a gradient of 0. With Adam's
# usual ε, float32's rounding of that 0 would become a whole step.
CROSSQ = "adam_eps=0.01 "
CASES = [
    ("sac", "use_sde=true learning_rate=0.005"),
    ("sac", "use_sde=true ent_coef=0.2 n_steps=2 activation_fn=tanh"),
    ("tqc", ""),
    ("tqc", "n_critics=3 n_quantiles=4 top_quantiles_to_drop_per_net=1 learning_rate=0.02 tau=0.3"),
    ("tqc", "use_sde=true n_quantiles=5 n_steps=3 gamma=0.8 ent_coef=0.2 learning_rate=0.005"),
    ("crossq", CROSSQ),
    ("crossq", CROSSQ + "critic_width=1 policy_delay=1 renorm_warmup_steps=1 learning_rate=0.02"),
    ("crossq", CROSSQ + "critic_width=1 use_sde=true batch_norm_momentum=0.3 n_steps=2"),
    ("td7", "embedding_size=3"),
    ("td7", "embedding_size=4 target_update_interval=2 learning_rate=0.005 n_steps=2"),
    ("td7", "embedding_size=3 target_update_interval=1 tau=0.5 policy_delay=1 min_priority=0.5"),
    ("xqc", CROSSQ + "n_atoms=5"),
    ("xqc", CROSSQ + "n_atoms=4 policy_delay=1 learning_rate=0.02 tau=0.3 ent_coef=0.2"),
    ("xqc", "n_atoms=6 layer_norm=true pessimism=0.5 policy_delay=2 learning_rate=0.005 n_steps=2"),
]


class Flat:
    """Layers whose parameters lie in one vector, in the order in which define makes them."""

    def __init__(self, case, key, inputs, define):
        self.case, self.define, self.start, self.params = case, define, [], None
        self(torch.zeros(2, inputs))
        self.params = torch.tensor(self.start, requires_grad=True)
        case.out["start"][key], case.weights[key] = self.start, self.params

    def __call__(self, *inputs, training=False):
        self.at, self.training, self.unit_weights = 0, training, []
        return self.define(self, torch.cat(inputs, 1))

    def take(self, n, centre=0, spread=0.8):
        self.at += n
        if self.params is None:
            self.start += [round(centre + x, 2) for x in uniform(self.case.rng, n, spread)]
            return torch.ones(n)
        return self.params[self.at - n : self.at].clone()

    def dense(self, x, outputs):
        weight = self.take(x.shape[1] * outputs).view(-1, outputs)
        return F.linear(x, weight.T, self.take(outputs))

    def mlp(self, x, widths, activation, after=lambda x: x):
        for width in widths:
            x = after(activation(self.dense(x, width)))
        return x

    def renorm(self, x):
        """Algorithm 1 of Ioffe (2017)."""
        cfg, n, at = self.case.cfg, x.shape[1], self.at
        batches, mean, var = (
            t.detach() for t in (self.take(1, 0, 0), self.take(n), self.take(n, 1))
        )
        gain, bias, eps = self.take(n, 1, 0.5), self.take(n), cfg.batch_norm_eps
        r, d, known = 1, 0, (var + eps).sqrt()
        if self.training and batches >= cfg.renorm_warmup_steps:
            r = ((x.var(0, correction=0) + eps).sqrt() / known).clamp(1 / 3, 3).detach()
            d = ((x.mean(0) - mean) / known).clamp(-5, 5).detach()
        x = F.batch_norm(x, mean, var, None, None, self.training, cfg.batch_norm_momentum, eps)
        if self.training:
            self.params.data[at : at + 1 + 2 * n] = torch.cat([batches + 1, mean, var])
        return (x * r + d) * gain + bias

    def batch_norm(self, x):
        n, at = x.shape[1], self.at
        mean, var = self.take(n).detach(), self.take(n, 1).detach()
        gain, bias = self.take(n, 1, 0.5), self.take(n)
        x = F.batch_norm(x, mean, var, gain, bias, self.training, momentum=0.01, eps=1e-3)
        if self.training:
            self.params.data[at : at + 2 * n] = torch.cat([mean, var])
        return x

    def layer_norm(self, x):
        n = x.shape[1]
        return F.layer_norm(x + self.take(n), [n], self.take(n, 1, 0.5), self.take(n))

    def unit_trunk(self, x):
        layer_norm = self.case.cfg.layer_norm
        x = x if layer_norm else self.batch_norm(x)
        for width in HIDDEN:
            self.unit_weights.append((self.at, x.shape[1], width))
            x = x @ self.take(x.shape[1] * width).view(-1, width)
            x = (self.layer_norm if layer_norm else self.batch_norm)(x).relu()
        return x

    def restore_unit_weights(self):
        for at, inputs, outputs in self.unit_weights:
            weight = self.params.data[at : at + inputs * outputs].view(inputs, outputs)
            weight.copy_(F.normalize(weight, dim=0))

    def trunk(self, x, width=1):
        if self.case.out["algo"] == "xqc":
            return self.unit_trunk(x)
        norm = self.renorm if self.case.out["algo"] == "crossq" else lambda x: x
        activation = getattr(torch, self.case.cfg.activation_fn)
        return self.mlp(norm(x), [width * n for n in HIDDEN], activation, norm)


def adam(case, *nets):
    optimizer = case.adam(*(net.params for net in nets))
    optimizer.param_groups[0]["betas"] = getattr(case.cfg, "adam_beta1", 0.9), 0.999
    return optimizer


class Soft:
    """A squashed Gaussian actor, and α."""

    def __init__(self, case):
        self.case, self.actor = case, Flat(case, "agent.params", OBS, self.define(case))
        self.log_alpha = torch.tensor(math.log(case.cfg.ent_coef_init), requires_grad=True)
        case.weights["alpha.log"] = self.log_alpha
        self.optimizer, self.alpha_optimizer = adam(case, self.actor), case.adam(self.log_alpha)

    @staticmethod
    def define(case):
        def plain(net, obs):
            return net.dense(net.trunk(obs), 2 * case.action).chunk(2, 1)

        def sde(net, obs):
            h = net.trunk(obs)
            mean = F.hardtanh(net.dense(h, case.action), -2, 2)
            return mean, net.take(h.shape[1] * case.action, -1).view(-1, case.action), h

        return sde if case.cfg.use_sde else plain

    def sample(self, b, training):
        """Samples in s for the actor's loss, and else in s'."""
        obs, noise = (b.obs, b.noise) if training else (b.next, b.next_noise)
        mean, log_std, *hidden = self.actor(obs, training=training)
        if hidden:  # one matrix for s and s', whose draws are the first of the batch's noise
            sde = StateDependentNoiseDistribution(self.case.action, learn_features=True)
            sde.exploration_mat = sde.get_std(log_std) * b.noise[: len(log_std)]
            sde.exploration_matrices = []
            u, normal = sde.proba_distribution(mean, log_std, *hidden).sample(), sde.distribution
        else:
            normal = td.Normal(mean, log_std.clamp(-20, 2).exp())
            u = mean + normal.scale * noise
        tanh = td.TanhTransform(cache_size=1)
        action = tanh(u)
        return action, td.TransformedDistribution(normal, tanh).log_prob(action).sum(1)

    def alpha(self):
        return self.case.cfg.ent_coef or self.log_alpha.exp().item()

    def improve(self, b, value, entropy=-1):
        """Steps α, and the actor on what value says of its actions."""
        case, alpha, (action, log_prob) = self.case, self.alpha(), self.sample(b, True)
        if case.cfg.ent_coef is None:
            alpha_loss = -(self.log_alpha * (log_prob + entropy * case.action).detach()).mean()
            case.log(alpha_loss=alpha_loss)
            case.step(self.alpha_optimizer, alpha_loss, "alpha")
        loss = (alpha * log_prob - value(action)).mean()
        case.log(actor_loss=loss, alpha=alpha, entropy=-log_prob.mean())
        case.step(self.optimizer, loss, "actor")


def sac(case):
    soft, twins = Soft(case), Twins(case)
    for b in case.batches(2):
        next_action, next_log_prob = soft.sample(b, False)
        twins.fit(b, next_action, -soft.alpha() * next_log_prob, 0.5)
        soft.improve(b, lambda action, b=b: torch.min(*twins(b.obs, action)))
        follow(case, twins.targets, twins.online)


def tqc(case):
    cfg, soft = case.cfg, Soft(case)
    names = [f"q{i + 1}" for i in range(cfg.n_critics)]
    online, targets = (
        [Net(case, f"{name}.{kind}", OBS + case.action, cfg.n_quantiles) for name in names]
        for kind in ("params", "target")
    )
    optimizer = adam(case, *online)

    def quantiles(nets, obs, action):
        return torch.stack([net(torch.cat([obs, action], 1)) for net in nets], 1)

    for b in case.batches(2):
        next_action, next_log_prob = soft.sample(b, False)
        pool = quantiles(targets, b.next, next_action).flatten(1).sort().values
        pool = pool[:, : -cfg.top_quantiles_to_drop_per_net * cfg.n_critics]
        y = b.reward[:, None] + b.discount[:, None] * (pool - soft.alpha() * next_log_prob[:, None])
        z = quantiles(online, b.obs, b.action)
        loss = quantile_huber_loss(z, y.detach()[:, None], sum_over_quantiles=False)
        case.log(qf_loss=loss, q_values=z.mean())
        case.step(optimizer, loss, *names)
        soft.improve(b, lambda action, b=b: quantiles(online, b.obs, action).mean((1, 2)))
        follow(case, targets, online)


def crossq(case):
    def critic(net, x):
        return net.dense(net.trunk(x, case.cfg.critic_width), 1)[:, 0]

    soft = Soft(case)
    critics = [Flat(case, f"q{i}.params", OBS + case.action, critic) for i in (1, 2)]
    optimizer = adam(case, *critics)
    for update, b in enumerate(case.batches(4), 1):
        with torch.no_grad():
            next_action, next_log_prob = soft.sample(b, False)
        joint = torch.cat([b.obs, b.next]), torch.cat([b.action, next_action])
        q, next_q = torch.stack([net(*joint, training=True) for net in critics]).chunk(2, 1)
        y = b.reward + b.discount * (next_q.amin(0).detach() - soft.alpha() * next_log_prob)
        loss = sum(F.mse_loss(each, y) for each in q) / 2
        case.log(qf_loss=loss, qf1_values=q[0].mean(), qf2_values=q[1].mean())
        case.step(optimizer, loss, "q1", "q2")
        if update % case.cfg.policy_delay == 0:
            soft.improve(b, lambda action, b=b: torch.min(*(net(b.obs, action) for net in critics)))


def xqc(case):
    cfg, atoms = case.cfg, torch.linspace(-1, 1, case.cfg.n_atoms)

    def critic(net, x):
        return net.dense(net.trunk(x), cfg.n_atoms).log_softmax(1)

    def value(obs, action):
        return torch.min(*(net(obs, action).exp() @ atoms for net in critics))

    soft, inputs = Soft(case), OBS + case.action
    critics = [Flat(case, f"q{i}.params", inputs, critic) for i in (1, 2)]
    targets = [Flat(case, f"q{i}.target", inputs, critic) for i in (1, 2)]
    optimizer = adam(case, *critics)
    for update, b in enumerate(case.batches(4), 1):
        with torch.no_grad():
            next_action, next_log_prob = soft.sample(b, False)
            joint = torch.cat([b.obs, b.next]), torch.cat([b.action, next_action])
            both = torch.stack([net(*joint, training=True).exp().chunk(2)[1] for net in targets])
            lower = both[(both @ atoms).argmin(0), range(len(b.obs))]
            next_p = both.mean(0).lerp(lower, cfg.pessimism)
            z = atoms - soft.alpha() * next_log_prob[:, None]
            z = (b.reward[:, None] + b.discount[:, None] * z).clamp(-1, 1)
            shares = (1 - (z[:, :, None] - atoms).abs() / (atoms[1] - atoms[0])).relu()
            y = (next_p[:, :, None] * shares).sum(1)
        losses = [F.cross_entropy(net(*joint, training=True).chunk(2)[0], y) for net in critics]
        case.log(qf_loss=sum(losses) / 2, q_values=(y @ atoms).mean())
        case.step(optimizer, sum(losses), "q1", "q2")
        for net, target in zip(critics, targets, strict=True):
            net.restore_unit_weights()
            target.params.data.lerp_(net.params.data, cfg.tau)
        if update % cfg.policy_delay == 0:
            soft.improve(b, lambda action, b=b: value(b.obs, action), entropy=-0.5)
            soft.actor.restore_unit_weights()


def td7(case):
    cfg, z, raw = case.cfg, case.cfg.embedding_size, OBS + case.action

    def norm(x):
        return F.normalize(x, p=1) * x.shape[1]

    def embed(net, x):
        return net.dense(net.mlp(x, HIDDEN, F.elu), z)

    def policy(net, obs):
        zs = norm(embed(net, obs)).detach()
        x = torch.cat([norm(net.dense(obs, HIDDEN[0])), zs], 1)
        return net.dense(net.mlp(x, HIDDEN, F.relu), case.action).tanh(), zs

    def critic(net, x):
        x = torch.cat([norm(net.dense(x[:, :raw], HIDDEN[0])), x[:, raw:]], 1)
        return net.dense(net.mlp(x, HIDDEN, F.elu), 1)[:, 0]

    encoder = Flat(case, "encoder.params", OBS, embed)
    predictor, frozen, older = (
        Flat(case, f"predictor.{kind}", z + case.action, embed)
        for kind in ("params", "frozen", "target")
    )
    actor, target_actor = (Flat(case, key, OBS, policy) for key in ("agent.params", "actor.target"))
    critics, targets = (
        [Flat(case, f"q{i}.{kind}", raw + 2 * z, critic) for i in (1, 2)]
        for kind in ("params", "target")
    )
    optimizers = adam(case, encoder, predictor), adam(case, *critics), adam(case, actor)

    def values(nets, zsa, obs, action, zs):
        return torch.stack([net(obs, action, zsa(zs, action), zs) for net in nets])

    seen, clip = [], (0, 0)
    for update, b in enumerate(case.batches(5), 1):
        loss = F.mse_loss(predictor(norm(encoder(b.obs)), b.action), norm(encoder(b.next)).detach())
        case.log(encoder_loss=loss)
        case.step(optimizers[0], loss, "encoder", "predictor")

        (next_action, next_zs), limit = target_actor(b.next), cfg.target_noise_clip
        next_action = next_action + (b.next_noise * cfg.target_policy_noise).clamp(-limit, limit)
        next_q = values(targets, older, b.next, next_action.clamp(-1, 1), next_zs).amin(0)
        y = b.reward + b.discount * next_q.clamp(*clip).detach()
        seen += y.tolist()
        action, zs = actor(b.obs)
        q = values(critics, frozen, b.obs, b.action, zs)
        loss = sum(F.huber_loss(each, y, delta=cfg.min_priority) for each in q)
        case.log(qf_loss=loss / 2, qf1_values=q[0].mean(), qf2_values=q[1].mean())
        case.step(optimizers[1], loss, "q1", "q2")
        errors = (q - y).abs().amax(0).clamp(min=cfg.min_priority)
        case.gradients["priorities"] = (errors / cfg.min_priority) ** cfg.prioritized_replay_alpha

        if update % cfg.policy_delay == 0:
            loss = -values(critics, frozen, b.obs, action, zs).mean()
            case.log(actor_loss=loss)
            case.step(optimizers[2], loss, "actor")
        if update % cfg.target_update_interval == 0:
            follow(case, [*targets, target_actor, older], [*critics, actor, frozen])
            follow(case, [frozen], [predictor])
            actor.params.data[: len(encoder.params)].lerp_(encoder.params.data, cfg.tau)
            clip = min(seen), max(seen)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    lines = []
    for algo, changes in CASES:
        case = Case(algo, "box", changes)
        globals()[algo](case)
        lines.append(json.dumps(case.result(), separators=(",", ":")))
    print('{"cases":[', ",\n".join(lines), "]}", sep="\n")
