"""Counts the arithmetic that a learner needs for each env step.

Only the multiplies of the layers count, at 2 FLOP a multiply-add. For one row of a
network with W weights, of which W₁ are in the first layer, and where a filter's
count once for each of its places:

    forward               2W
    weight gradients      2W
    hidden gradients      2(W - W₁), since nobody reads the gradient of an observation

A recurrent cell is two layers, from its input and from its state to its gates.
Activations, norms, losses, Adam, the env and passes made only for the log count as nothing,
so the share of the peak is a lower bound. SAC on HalfCheetah comes to 0.58 GFLOP a step.
"""

import itertools
from collections.abc import Sequence

from bench.ours import ROOT, Settings

REACH = f"{ROOT}/bench/reach.py:Reach"
TARGETS = f"{ROOT}/bench/targets.py:Targets"
# The widths of an observation and of an action, or the number of actions.
WIDTHS = {"CartPole-v1": (4, 2), "Pendulum-v1": (3, 1), "HalfCheetah-v5": (17, 6), REACH: (16, 4)}
WIDTHS[TARGETS] = 120, 5
# The Nature network's convolutions on 4 × 84 × 84, as places × window × filters, and its widths.
NATURE_CONVS = [400 * 256 * 32, 81 * 512 * 64, 49 * 576 * 64]
NATURE_FEATURES, NATURE_HIDDEN, PONG_ACTIONS = 3136, [512], 6


class Net:
    """The FLOPs of each pass over one row."""

    def __init__(
        self, inputs: int, hidden: list[int], outputs: int, before: Sequence[int] = ()
    ) -> None:
        """`before` has the multiply-adds of any convolutions or cell before the dense layers."""
        dense = [a * b for a, b in itertools.pairwise([inputs, *hidden, outputs])]
        layers = [2 * multiply_adds for multiply_adds in [*before, *dense]]
        self.forward = sum(layers)
        self.hidden_gradients = sum(layers[1:])
        self.backward = self.forward + self.hidden_gradients
        self.train = self.forward + self.backward


def per_step(s: Settings) -> float:
    if s["algo"] in ("sac", "td3", "tqc", "crossq"):
        return actor_critic(s)
    return q_learning(s) if s["algo"] in ("dqn", "c51") else on_policy(s)


def replayed_rows(s: Settings) -> float:
    return float(s["batch_size"] * s["gradient_steps"] / s["train_freq"])


def actor_critic(s: Settings) -> float:
    (inputs, actions), hidden = WIDTHS[s["env"]], s["net_arch"]
    actor = Net(inputs, hidden, actions if s["algo"] == "td3" else 2 * actions)
    wide = [width * s.get("critic_width", 1) for width in hidden]
    critic, critics = Net(inputs + actions, wide, s.get("n_quantiles", 1)), s.get("n_critics", 2)
    # CrossQ has no target. Its next rows share the batch's statistics, and so get gradients too.
    next_value = critic.train if s["algo"] == "crossq" else critic.forward
    fit_critics = actor.forward + critics * (next_value + critic.train)
    action_gradient = critic.forward + critic.hidden_gradients + 2 * actions * wide[0]
    judges = 1 if s["algo"] == "td3" else critics
    fit_actor = (actor.train + judges * action_gradient) / s.get("policy_delay", 1)
    return float(actor.forward + replayed_rows(s) * (fit_critics + fit_actor))


def q_learning(s: Settings) -> float:
    atoms = s.get("n_atoms", 1)
    if s["env"] in WIDTHS:
        inputs, actions = WIDTHS[s["env"]]
        q = Net(inputs, s["net_arch"], actions * atoms)
    else:
        q = Net(NATURE_FEATURES, NATURE_HIDDEN, PONG_ACTIONS * atoms, NATURE_CONVS)
    acting = (1 - s["exploration_final_eps"]) * q.forward
    return float(acting + replayed_rows(s) * (q.forward + q.train))


def on_policy(s: Settings) -> float:
    if s["env"] not in WIDTHS:  # PPO on Pong, whose value is one more output of the same network
        shared = Net(NATURE_FEATURES, NATURE_HIDDEN, PONG_ACTIONS + 1, NATURE_CONVS)
        return float(shared.forward + s["n_epochs"] * shared.train)
    inputs, actions = WIDTHS[s["env"]]
    cell = []
    if gates := {"lstm": 4, "gru": 3}.get(s.get("recurrent", "none")):
        units = s["lstm_hidden_size"]
        inputs, cell = units, [inputs * gates * units, units * gates * units]
    policy, value = (Net(inputs, s["net_arch"], outputs, cell) for outputs in (actions, 1))
    total = policy.forward + value.forward
    if s["algo"] == "ppo":
        return float(total + s["n_epochs"] * (policy.train + value.train))
    total += policy.train + s["n_critic_updates"] * value.train
    if s["algo"] == "trpo":
        # A Fisher product is a tangent pass, as dear as a backward pass, and a backward pass.
        # One more gives the step size, and the line search tries at least one step.
        total += (s["cg_max_steps"] + 1) * 2 * policy.backward + policy.forward
    return float(total)
