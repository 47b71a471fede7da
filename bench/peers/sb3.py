"""Stable-Baselines3 and sb3-contrib."""

import math
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecFrameStack

from bench import modules
from bench.flops import REACH, TARGETS, WIDTHS
from bench.ours import Settings
from bench.peers.pytorch import ACTIVATIONS, adam_steps
from bench.reach import Reach
from bench.targets import Targets

# Our settings that have the same name and meaning there.
REPLAY = "buffer_size batch_size learning_starts train_freq gradient_steps n_steps tau"
ROLLOUT = "n_steps batch_size gae_lambda normalize_advantage"
CLIPPED = "n_epochs clip_range clip_range_vf ent_coef vf_coef max_grad_norm"


def pick(s: Settings, keys: str) -> dict[str, Any]:
    return {key: None if s[key] == "none" else s[key] for key in keys.split()}


class Model:
    def __init__(self, s: Settings, algo: Any, policy: dict[str, Any], **arguments: Any) -> None:
        if s["env"] in WIDTHS:
            policy = {"net_arch": s["net_arch"], **policy}
        if module := str(s.get("network")).partition("modules.py:")[2]:
            policy["features_extractor_class"] = getattr(modules, module)
        if s["env"] == TARGETS:
            env, kind = make_vec_env(Targets, s["envs"]), "MlpPolicy"
        elif s["env"] == REACH:
            env, kind = make_vec_env(Reach, s["envs"]), "MultiInputPolicy"
        elif s["env"] in WIDTHS:
            env = make_vec_env(s["env"], s["envs"], env_kwargs={"render_mode": None})
            kind = "MlpLstmPolicy" if s.get("recurrent") == "lstm" else "MlpPolicy"
        else:
            games = make_atari_env(
                f"ale_py:{s['env']}", s["envs"], env_kwargs={"render_mode": None}
            )
            env, kind = VecFrameStack(games, 4), "CnnPolicy"
        self.model = algo(
            kind,
            env,
            policy_kwargs=policy,
            device=s.get("device", "cpu"),
            **pick(s, "gamma learning_rate seed"),
            **arguments,
        )
        self.model.set_logger(Logger(None, []))
        self.advance(s.get("learning_starts", 0))

    def advance(self, steps: int) -> None:
        self.model.learn(steps, reset_num_timesteps=False, log_interval=None)


def torch_policy(s: Settings) -> dict[str, Any]:
    return {
        "activation_fn": ACTIVATIONS[s["activation_fn"]],
        "optimizer_kwargs": {"eps": s["adam_eps"]},
    }


class TwinCritics(Model):
    def updates(self) -> tuple[int, int]:
        critic, actor = self.model.critic, self.model.actor
        return adam_steps(critic.optimizer, critic), adam_steps(actor.optimizer, actor)


class SAC(TwinCritics):
    def __init__(self, s: Settings) -> None:
        arguments = pick(s, f"{REPLAY} ent_coef target_entropy")
        if s["her"] is True:
            arguments["replay_buffer_class"] = stable_baselines3.HerReplayBuffer
            arguments["replay_buffer_kwargs"] = pick(s, "n_sampled_goal goal_selection_strategy")
        super().__init__(s, stable_baselines3.SAC, torch_policy(s), **arguments)


class TQC(TwinCritics):
    def __init__(self, s: Settings) -> None:
        arguments = pick(s, f"{REPLAY} ent_coef target_entropy top_quantiles_to_drop_per_net")
        policy = torch_policy(s) | pick(s, "n_critics n_quantiles")
        super().__init__(s, sb3_contrib.TQC, policy, **arguments)


class CrossQ(TwinCritics):
    def __init__(self, s: Settings) -> None:
        arguments = pick(s, f"{REPLAY} ent_coef target_entropy policy_delay")
        del arguments["tau"]
        policy = torch_policy(s) | pick(s, "batch_norm_momentum batch_norm_eps renorm_warmup_steps")
        wide = [width * s["critic_width"] for width in s["net_arch"]]
        policy["net_arch"] = {"pi": s["net_arch"], "qf": wide}
        policy["optimizer_kwargs"]["betas"] = s["adam_beta1"], 0.999
        super().__init__(s, sb3_contrib.CrossQ, policy, **arguments)


class TD3(TwinCritics):
    def __init__(self, s: Settings) -> None:
        arguments = pick(s, f"{REPLAY} policy_delay target_policy_noise target_noise_clip")
        zeros = np.zeros(WIDTHS[s["env"]][1])
        arguments["action_noise"] = NormalActionNoise(zeros, zeros + s["exploration_noise"])
        super().__init__(s, stable_baselines3.TD3, torch_policy(s), **arguments)


class DQN(Model):
    """Its loss is always Huber's, and it takes the gradient's norm even with no limit."""

    def __init__(self, s: Settings) -> None:
        exploration = "exploration_initial_eps exploration_final_eps exploration_fraction"
        arguments = pick(s, f"{REPLAY} {exploration} target_update_interval")
        arguments["max_grad_norm"] = s["max_grad_norm"] or math.inf
        super().__init__(s, stable_baselines3.DQN, torch_policy(s), **arguments)

    def updates(self) -> tuple[int, int]:
        return adam_steps(self.model.policy.optimizer, self.model.q_net), 0


class OnPolicy(Model):
    def __init__(self, s: Settings, algo: Any, keys: str, policy_keys: str = "") -> None:
        policy = torch_policy(s) | pick(s, f"log_std_init {policy_keys}")
        policy["ortho_init"] = s["init"] == "orthogonal"
        super().__init__(s, algo, policy, **pick(s, f"{ROLLOUT} target_kl {keys}"))

    def updates(self) -> tuple[int, int]:
        p = self.model.policy
        return adam_steps(p.optimizer, p.value_net), adam_steps(p.optimizer, p.action_net)


class PPO(OnPolicy):
    def __init__(self, s: Settings) -> None:
        super().__init__(s, stable_baselines3.PPO, CLIPPED)


class RecurrentPPO(OnPolicy):
    def __init__(self, s: Settings) -> None:
        super().__init__(s, sb3_contrib.RecurrentPPO, CLIPPED, "lstm_hidden_size")


class TRPO(OnPolicy):
    def __init__(self, s: Settings) -> None:
        search = "line_search_max_iter line_search_shrinking_factor"
        super().__init__(s, sb3_contrib.TRPO, f"n_critic_updates cg_max_steps cg_damping {search}")
