"""Wrappers and the settings of evaluation, as keywords."""

import fractions
import functools

import gymnasium
from train_support import CELL, QUICK, elsewhere, run_cell  # noqa: F401

import gymbridge

WRAPPED = f"""{CELL}
class Priced(Steady):
    def __init__(self, pay=1):
        super().__init__(float(pay))

    def reset(self, *, seed=None, options=None):
        self.bonus = (options or {{}}).get("bonus", 0)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.bonus, *rest

class Scale(gymnasium.RewardWrapper):
    def __init__(self, env, by=2):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return reward * self.by
"""


def test_wrappers_of_a_notebook_train_resume_and_evaluate():
    cell = run_cell(WRAPPED)
    scale = cell["Scale"]
    wrappers = [
        scale,
        functools.partial(scale, by=3),
        {scale: {"by": 5}},
        lambda env: scale(env, 7),
        {gymnasium.wrappers.ClipReward: {"max_reward": 200}},
    ]
    policy = gymbridge.train("ppo", cell["Priced"], wrappers=wrappers, **QUICK)
    assert policy.results["train_return"] == 800
    assert gymbridge.resume(policy, steps=128).results["train_return"] == 800
    assert gymbridge.evaluate(policy, episodes=1).returns == [800]


def test_evaluation_takes_objects_and_options():
    held_out = {"pay": fractions.Fraction(1, 2)}
    settings = {
        **QUICK,
        "eval_episodes": 1,
        "eval_env_args": held_out,
        "reset_options": {"bonus": 1},
    }
    policy = gymbridge.train("ppo", run_cell(WRAPPED)["Priced"], **settings)
    assert (policy.results["train_return"], policy.results["eval_return_mean"]) == (8, 6)
    assert gymbridge.evaluate(
        policy, eval_env_args={"pay": 2}, reset_options={"bonus": 3}
    ).returns == [20]
