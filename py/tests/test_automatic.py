"""Training without a learner, and on a time budget."""

import datetime

from train_support import Steady, elsewhere  # noqa: F401

import gymbridge


def test_the_learner_is_chosen_for_a_lone_env():
    policy = gymbridge.train(Steady, steps=64, envs=1, isolate="never", eval_episodes=1)
    assert policy.results["eval_return_mean"] == 4 and policy.results["best_step"] > 0


def test_a_timed_automatic_run_returns_the_policy_that_it_scored():
    policy = gymbridge.train(env="CartPole-v1", time=datetime.timedelta(microseconds=1))
    assert (policy.results["algo"], policy.results["stop_reason"]) == ("ppo", "time")
    assert gymbridge.evaluate(policy).eval_return_mean == policy.results["eval_return_mean"]


def test_a_sweep_names_its_best_run():
    done = gymbridge.sweep("ppo", "Pendulum-v1", seeds=[1, 2], steps=8, n_steps=8, envs=1)
    assert done.best == [max(done.runs, key=lambda run: run.result["eval_return_mean"])]
