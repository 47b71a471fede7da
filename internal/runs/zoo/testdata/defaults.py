"""Print, for each learner, a Zoo entry that spells out Stable-Baselines3's defaults."""

import inspect
import json
from typing import Any

import sb3_contrib
import stable_baselines3 as sb3

# The Zoo passes these itself, or they concern only its logs.
NOT_KEYS = {"action_noise", "stats_window_size", "tensorboard_log", "verbose", "seed", "device"}


def defaults(cls: type) -> dict[str, Any]:
    return {
        name: p.default
        for name, p in inspect.signature(cls).parameters.items()
        if p.default is not p.empty and name not in NOT_KEYS and not name.startswith("_")
    }


def entry(cls: Any, policy: str, env: str) -> dict[str, Any]:
    built = cls(policy, env, device="cpu").policy
    kwargs = defaults(type(built)) | {"net_arch": built.net_arch}
    kwargs.pop("use_sde", None)  # the learner passes it on
    source = ", ".join(f"{k}={getattr(v, '__name__', repr(v))}" for k, v in kwargs.items())
    return defaults(cls) | {"policy": policy, "policy_kwargs": f"dict({source})"}


entries = {
    "ppo": entry(sb3.PPO, "MlpPolicy", "Pendulum-v1"),
    "ppo with an LSTM": entry(sb3_contrib.RecurrentPPO, "MlpLstmPolicy", "Pendulum-v1"),
    "trpo": entry(sb3_contrib.TRPO, "MlpPolicy", "Pendulum-v1"),
    "dqn": entry(sb3.DQN, "MlpPolicy", "CartPole-v1"),
    "td3": entry(sb3.TD3, "MlpPolicy", "Pendulum-v1"),
    "sac": entry(sb3.SAC, "MlpPolicy", "Pendulum-v1"),
    "tqc": entry(sb3_contrib.TQC, "MlpPolicy", "Pendulum-v1"),
    "crossq": entry(sb3_contrib.CrossQ, "MlpPolicy", "Pendulum-v1"),
}
print(json.dumps(entries))
