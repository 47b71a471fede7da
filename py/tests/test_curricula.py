"""Evaluations are at the last level of a curriculum, unless their arguments choose another."""

import sys
from pathlib import Path

import pytest
from bridge_support import serving
from train_support import QUICK, elsewhere  # noqa: F401

import gymbridge

ENV = """
import gymnasium

class Gap(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, level=0, bonus=0):
        self.world = {"gap": 10 * level, "bonus": bonus}

    def set_training_step(self, step):
        self.world["gap"] = 10 * (step // 8)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, sum(self.world.values()), True, False, {}

class Lazy(Gap):
    told = None

    def set_training_step(self, step):
        self.told = step

    def reset(self, *, seed=None, options=None):
        if self.told is not None:
            super().set_training_step(self.told)
        return 0, {}
"""
SETTINGS = {**QUICK, "envs": 1, "eval_episodes": 1}


@pytest.fixture
def env(elsewhere):  # noqa: F811
    (file := Path("gap.py").absolute()).write_text(ENV)
    return f"{file}:Gap"


def test_only_an_argument_that_the_step_would_erase_chooses_the_level(env):
    policy = gymbridge.train("ppo", env, eval_env_args={"bonus": 1}, **SETTINGS)
    assert policy.results["eval_return_mean"] == 71
    assert gymbridge.evaluate(policy, env_args={"bonus": 2, "max_episode_steps": 5}).returns == [72]
    assert gymbridge.evaluate(policy, env_args={"level": 3}).returns == [31]
    lazy = env.replace(":Gap", ":Lazy")  # it works out its level at a reset
    assert gymbridge.evaluate(policy, lazy, env_args={"level": 3}).returns == [30]


def test_a_servers_unrelated_argument_leaves_the_last_level(env):
    serve = sys.executable, "-m", "gymbridge", "serve", env, "--eval-env-arg", "bonus=1"
    with serving(*serve) as (url, _):
        policy = gymbridge.train("ppo", env, remote=[url], **SETTINGS)
    assert policy.results["eval_return_mean"] == 71
