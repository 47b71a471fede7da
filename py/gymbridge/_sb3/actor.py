"""Finds the layers with which each stock policy acts, and fits the last to one of our heads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from .._policy.file import Array
from . import layers
from .classes import kind
from .layers import Cell, Dense, array, expect

_NO_BOUND = 1e30


@dataclasses.dataclass
class Noise:
    """gSDE: an action's variance is h²·exp(2·log_std) + `epsilon`, for the last hidden layer h."""

    log_std: Array
    epsilon: Array
    clip_mean: tuple[float, float] | None = None


@dataclasses.dataclass
class Actor:
    """A features extractor, then any LSTM, and then dense layers."""

    where: str  # the extractor is, for messages
    extractor: Any
    dense: list[Dense]
    head: str
    cells: list[Cell] = dataclasses.field(default_factory=list)
    log_std: Array | None = None  # of the gaussian head
    noise: Noise | None = None


def read_actor(policy: Any) -> Actor:
    """Return the part of a model's policy that acts."""
    if kind(policy) not in _READERS:
        layers.refuse("policy", policy, "a stock MLP, CNN or Dict policy")
    return _READERS[kind(policy)](expect("policy", policy, kind(policy)))


def _actor_critic(policy: Any) -> Actor:
    trunk = expect("policy.mlp_extractor", policy.mlp_extractor, "MlpExtractor")
    hidden = layers.mlp("policy.mlp_extractor.policy_net", trunk.policy_net)
    last = layers.dense("policy.action_net", policy.action_net)
    extractor = policy.pi_features_extractor
    actor = Actor("policy.pi_features_extractor", extractor, [*hidden, last], "categorical")
    if kind(policy).startswith("Recurrent"):
        actor.cells = layers.lstm("policy.lstm_actor", policy.lstm_actor)
    match kind(policy.action_dist).removesuffix("Distribution"):
        case "Categorical" | "MultiCategorical":
            pass
        case "MaskableCategorical" | "MaskableMultiCategorical" | "MaskableBernoulli":
            pass
        case "Bernoulli":  # one logit z for a bit is the pair (0, z)
            last.weight, last.bias = _after_zeros(last.weight), _after_zeros(last.bias)
        case "DiagGaussian":
            actor.head = "gaussian"
            actor.log_std = array(policy.log_std) - np.log(_to_unit_box(last, policy.action_space))
        case "StateDependentNoise" if policy.squash_output:
            actor.head, actor.noise = "squashed", _noise(policy)
        case "StateDependentNoise":
            unit = _to_unit_box(last, policy.action_space)
            actor.head, actor.noise = "normal", _noise(policy, unit)
        case _:
            layers.refuse("policy.action_dist", policy.action_dist, "the policy's own distribution")
    return actor


def _after_zeros(values: Array) -> Array:
    return np.stack([np.zeros_like(values), values], axis=-1).reshape(*values.shape[:-1], -1)


def _to_unit_box(mean: Dense, box: spaces.Box) -> Array:
    """Turn means in the env's units into ours, where ±1 are the bounds. Return our unit."""
    low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
    scaled = (low > -_NO_BOUND) & (high < _NO_BOUND) & (low < high)
    low, high = np.where(scaled, low, -1), np.where(scaled, high, 1)
    unit: Array = (high - low) / 2
    mean.weight, mean.bias = mean.weight / unit, (mean.bias - (low + high) / 2) / unit
    return unit


def _noise(owner: Any, unit: Array | float = 1) -> Noise:
    std = array(owner.action_dist.get_std(owner.log_std)) / unit
    epsilon = np.ones(std.shape[1]) * owner.action_dist.epsilon / unit**2
    return Noise(np.log(np.maximum(std, np.finfo(np.float32).tiny)), epsilon)


def _soft_actor(policy: Any) -> Actor:
    source = expect("policy.actor", policy.actor, "Actor")
    hidden = layers.mlp("policy.actor.latent_pi", source.latent_pi)
    mu, noise = source.mu, _noise(source) if source.use_sde else None
    if noise and kind(mu) == "Sequential" and len(mu) == 2:
        clip = expect("policy.actor.mu[1]", mu[1], "Hardtanh")
        mu, noise.clip_mean = mu[0], (clip.min_val, clip.max_val)
    last = layers.dense("policy.actor.mu", mu)
    if not noise:
        log_std = layers.dense("policy.actor.log_std", source.log_std)
        last = Dense(np.hstack([last.weight, log_std.weight]), np.hstack([last.bias, log_std.bias]))
    where = "policy.actor.features_extractor"
    return Actor(where, source.features_extractor, [*hidden, last], "squashed", noise=noise)


def _deterministic_actor(policy: Any) -> Actor:
    source = expect("policy.actor", policy.actor, "Actor")
    dense = layers.mlp("policy.actor.mu", source.mu)
    expect("policy.actor.mu[-1]", source.mu[-1], "Tanh")
    dense[-1].activation = "none"  # the head applies it
    where = "policy.actor.features_extractor"
    return Actor(where, source.features_extractor, dense, "deterministic")


def _q_network(policy: Any) -> Actor:
    source = expect("policy.q_net", policy.q_net, "QNetwork")
    dense = layers.mlp("policy.q_net.q_net", source.q_net)
    return Actor("policy.q_net.features_extractor", source.features_extractor, dense, "q")


def _quantile_network(policy: Any) -> Actor:
    source = expect("policy.quantile_net", policy.quantile_net, "QuantileNetwork")
    *hidden, last = layers.mlp("policy.quantile_net.quantile_net", source.quantile_net)
    expect("policy.quantile_net.quantile_net[-1]", source.quantile_net[-1], "Linear")
    # An action's value is the mean of its quantiles, which are linear in the last hidden layer.
    weight = last.weight.reshape(len(last.weight), source.n_quantiles, -1).mean(axis=1)
    mean = Dense(weight, last.bias.reshape(source.n_quantiles, -1).mean(axis=0))
    where = "policy.quantile_net.features_extractor"
    return Actor(where, source.features_extractor, [*hidden, mean], "q")


def _read_off_policy(policy: Any) -> Actor:
    """These learners all call their policies CnnPolicy and MultiInputPolicy."""
    learner = type(policy).__module__.split(".")[1]
    if learner not in _OFF_POLICY:
        raise ValueError(f"from_sb3 does not take the policies of {learner}")
    return _OFF_POLICY[learner](policy)


_OFF_POLICY = {
    "dqn": _q_network,
    "qrdqn": _quantile_network,
    "sac": _soft_actor,
    "td3": _deterministic_actor,
    "tqc": _soft_actor,
}
_READERS: dict[str, Callable[[Any], Actor]] = {
    **{
        family + name: _actor_critic
        for family in ("", "Maskable", "Recurrent")
        for name in ("ActorCriticPolicy", "ActorCriticCnnPolicy", "MultiInputActorCriticPolicy")
    },
    **{
        f"{name}Policy": _read_off_policy
        for name in ("Cnn", "MultiInput", *map(str.upper, _OFF_POLICY))
    },
}
