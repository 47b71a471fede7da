"""Finds the modules with which each kind of policy acts, and fits the last to one of our heads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from .._policy.file import Array
from .classes import ancestors, full_name, kind, stock_name

_NO_BOUND = 1e30
# A subclass may build other layers, but the policy takes the place of these methods.
_ACTING = (
    *("predict", "_predict", "forward", "obs_to_tensor", "extract_features", "get_distribution"),
    *("_get_action_dist_from_latent", "get_action_dist_params", "_process_sequence"),
)


@dataclasses.dataclass
class Dense:
    """x·weight + bias."""

    weight: Array
    bias: Array


@dataclasses.dataclass
class Noise:
    """gSDE: an action's variance is h²·exp(2·log_std) + `epsilon`, for the last hidden layer h."""

    log_std: Array
    epsilon: Array
    clip_mean: tuple[float, float] | None = None


@dataclasses.dataclass
class Actor:
    """A features extractor, then any LSTM, the hidden layers, and the last layer."""

    extractor: Any
    hidden: Any  # a module, which is called by its forward_actor if it has one
    last: Dense
    head: str
    lstm: Any = None
    log_std: Array | None = None  # of the gaussian head
    noise: Noise | None = None


def read_actor(policy: Any) -> Actor:
    """Return the part of a model's policy that acts."""
    stock = next(cls for cls in type(policy).__mro__ if stock_name(cls))
    if stock.__name__.endswith(("ActorCriticPolicy", "ActorCriticCnnPolicy")):
        return _actor_critic(_acts_as_stock("policy", policy))
    # The other learners all call their policies CnnPolicy and MultiInputPolicy.
    if (learner := stock.__module__.split(".")[1]) not in _OFF_POLICY:
        raise ValueError(
            f"policy is a {full_name(policy)}; from_sb3 takes a stock policy or a subclass of one"
        )
    return _OFF_POLICY[learner](_acts_as_stock("policy", policy))


def _acts_as_stock(where: str, module: Any) -> Any:
    """Return a module whose parts are read one by one, so that it is never called itself."""
    own = [cls for cls in type(module).__mro__ if not stock_name(cls)]
    for name in _ACTING:
        if any(name in vars(cls) for cls in own):
            raise ValueError(
                f"{where} is a {full_name(module)} with its own {name}; from_sb3 takes other "
                "layers and extractors, but acts as the stock class does"
            )
    if module._forward_hooks or module._forward_pre_hooks:
        raise ValueError(f"{where} has a forward hook, which a policy cannot run; remove it")
    return module


def _expect(where: str, module: Any, wanted: str) -> Any:
    if wanted not in ancestors(module):
        raise ValueError(f"{where} is a {full_name(module)}; from_sb3 takes a {wanted} there")
    return _acts_as_stock(where, module)


def _array(tensor: Any) -> Array:
    return np.array(tensor.detach().cpu().double().numpy())


def _dense(where: str, module: Any) -> Dense:
    weight = _array(_expect(where, module, "Linear").weight).T
    return Dense(weight, np.zeros(weight.shape[1]) if module.bias is None else _array(module.bias))


def _actor_critic(policy: Any) -> Actor:
    last = _dense("policy.action_net", policy.action_net)
    actor = Actor(policy.pi_features_extractor, policy.mlp_extractor, last, "categorical")
    if "RecurrentActorCriticPolicy" in ancestors(policy):
        actor.lstm = _expect("policy.lstm_actor", policy.lstm_actor, "LSTM")
        for name in "bidirectional", "proj_size", "batch_first":
            if value := getattr(actor.lstm, name):
                raise ValueError(f"policy.lstm_actor has {name}={value}, which a policy cannot")
    match kind(policy.action_dist).removesuffix("Distribution"):
        case "Categorical" | "MultiCategorical":
            pass
        case "MaskableCategorical" | "MaskableMultiCategorical" | "MaskableBernoulli":
            pass
        case "Bernoulli":  # one logit z for a bit is the pair (0, z)
            last.weight, last.bias = _after_zeros(last.weight), _after_zeros(last.bias)
        case "DiagGaussian":
            actor.head = "gaussian"
            actor.log_std = _array(policy.log_std) - np.log(_to_unit_box(last, policy.action_space))
        case "StateDependentNoise" if policy.squash_output:
            actor.head, actor.noise = "squashed", _noise(policy)
        case "StateDependentNoise":
            unit = _to_unit_box(last, policy.action_space)
            actor.head, actor.noise = "normal", _noise(policy, unit)
        case _:
            found = full_name(policy.action_dist)
            raise ValueError(f"policy.action_dist is a {found}; from_sb3 takes the stock ones")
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
    std = _array(owner.action_dist.get_std(owner.log_std)) / unit
    epsilon = np.ones(std.shape[1]) * owner.action_dist.epsilon / unit**2
    return Noise(np.log(np.maximum(std, np.finfo(np.float32).tiny)), epsilon)


def _soft_actor(policy: Any) -> Actor:
    source = _expect("policy.actor", policy.actor, "Actor")
    mu, noise = source.mu, _noise(source) if source.use_sde else None
    if noise and kind(mu) == "Sequential" and len(mu) == 2:
        clip = _expect("policy.actor.mu[1]", mu[1], "Hardtanh")
        mu, noise.clip_mean = mu[0], (clip.min_val, clip.max_val)
    last = _dense("policy.actor.mu", mu)
    if not noise:
        log_std = _dense("policy.actor.log_std", source.log_std)
        last = Dense(np.hstack([last.weight, log_std.weight]), np.hstack([last.bias, log_std.bias]))
    return Actor(source.features_extractor, source.latent_pi, last, "squashed", noise=noise)


def _ending_in_dense(where: str, owner: Any, layers: Any, head: str) -> Actor:
    last = _dense(f"the last layer of {where}", _expect(where, layers, "Sequential")[-1])
    return Actor(owner.features_extractor, layers[:-1], last, head)


def _deterministic_actor(policy: Any) -> Actor:
    source = _expect("policy.actor", policy.actor, "Actor")
    layers = _expect("policy.actor.mu", source.mu, "Sequential")
    _expect("policy.actor.mu[-1]", layers[-1], "Tanh")  # which the head applies
    return _ending_in_dense("policy.actor.mu", source, layers[:-1], "deterministic")


def _q_network(policy: Any) -> Actor:
    source = _expect("policy.q_net", policy.q_net, "QNetwork")
    return _ending_in_dense("policy.q_net.q_net", source, source.q_net, "q")


def _quantile_network(policy: Any) -> Actor:
    source = _expect("policy.quantile_net", policy.quantile_net, "QuantileNetwork")
    actor = _ending_in_dense("policy.quantile_net.quantile_net", source, source.quantile_net, "q")
    # An action's value is the mean of its quantiles, which are linear in the last hidden layer.
    weight = actor.last.weight.reshape(len(actor.last.weight), source.n_quantiles, -1).mean(axis=1)
    actor.last = Dense(weight, actor.last.bias.reshape(source.n_quantiles, -1).mean(axis=0))
    return actor


_OFF_POLICY: dict[str, Callable[[Any], Actor]] = {
    "dqn": _q_network,
    "qrdqn": _quantile_network,
    "sac": _soft_actor,
    "td3": _deterministic_actor,
    "tqc": _soft_actor,
}
