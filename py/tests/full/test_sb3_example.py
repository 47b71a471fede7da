"""gymbridge with the real Stable-Baselines3, in both directions."""

import re
import runpy
from pathlib import Path

import gymnasium
import pytest
import torch
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import gymbridge

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


def test_its_ppo_learns_a_go_env(capsys):
    torch.set_num_threads(1)
    runpy.run_path(str(EXAMPLES / "sb3_on_go_env.py"))
    mean = float(re.search(r"mean return (\S+)", capsys.readouterr().out)[1])
    assert mean > 150  # random actions give 22


def test_its_evaluation_takes_a_policy(tmp_path):
    policy = gymbridge.train("ppo", "CartPole-v1", steps=50_000, out=tmp_path)
    for deterministic in (True, False):
        env = make_vec_env("CartPole-v1", 3, seed=0)
        assert evaluate_policy(policy, env, deterministic=deterministic)[0] > 150


def test_its_masked_evaluation_takes_a_policy(tmp_path):
    def make():
        taxi = gymnasium.make(taxi_id)
        return ActionMasker(taxi, lambda _: taxi.unwrapped.action_mask(taxi.unwrapped.s))

    taxi_id = max(id for id in gymnasium.registry if id.startswith("Taxi-"))
    policy = gymbridge.train("ppo", taxi_id, steps=1, eval_episodes=0, out=tmp_path)
    env = make_vec_env(make, 2, seed=0)
    mean, _ = evaluate_with_masks(policy, env, 4, deterministic=False)
    assert mean >= -200  # each of 200 steps costs 1, and a forbidden action 10
    with pytest.raises(ValueError, match="trained with action masks"):
        evaluate_with_masks(policy, env, 4, use_masking=False)
