"""gymbridge.tune, with the real command."""

from fractions import Fraction
from pathlib import Path

import pytest
from train_support import QUICK, Steady, elsewhere  # noqa: F401

import gymbridge


def test_a_real_gain_is_told_and_compare_agrees():
    # No pole falls within five steps, so each return is the episode's limit.
    study = gymbridge.tune(
        "ppo",
        "CartPole-v1",
        search={"env_args.max_episode_steps": [2, 5]},
        search_only=True,
        finalists=1,
        final_seeds=range(11, 15),
        env_args={"max_episode_steps": 2},
        steps=1,
        envs=1,
        eval_episodes=1,
        progress=False,
    )
    assert [(trial.status, trial.score) for trial in study.trials] == [
        ("finished", 2),
        ("finished", 5),
    ]
    assert [(each.label, each.scores) for each in study.final] == [
        ("trial-2", [5] * 4),
        ("tuned", [2] * 4),
    ]
    (gain,) = study.final[0].gains
    assert (gain.over, gain.gain.value, gain.verdict) == ("tuned", 3, "better")
    assert study.best.gained
    assert "beats the tuned preset by 3.0 (3.0 to 3.0)" in study.best.conclusion
    assert "differ in env_args.max_episode_steps" in study.notes[0]

    short, long = gymbridge.compare(study.out / "final", by="steps", target=4).envs
    assert (short.by, short.target) == ("steps", 4)
    assert [env.groups[0].runs[0].missed_target for env in (short, long)] == [True, False]


def test_best_yaml_trains_an_env_of_the_notebook():
    search = {"env_args.pay": [Fraction(1, 2)], "gamma": "uniform(0.5,0.6)"}
    study = gymbridge.tune(
        "ppo", Steady, trials=1, search=search, finalists=0, prune=False, gamma=0.25, **QUICK
    )
    assert study.best.config == Path("runs/tune/best.yaml").absolute()
    assert (study.best.settings["gamma"], study.best.gained) == ("0.25", False)
    assert gymbridge.train(config=study.best.config).results["train_return"] == 2
    assert study.trials[0].score == 2


def test_a_search_is_a_dict():
    with pytest.raises(TypeError, match="give a dict"):
        gymbridge.tune("ppo", "CartPole-v1", search=["gamma=0.9,0.99"])


def test_a_study_without_a_finished_trial_raises():
    with pytest.raises(gymbridge.BridgeError, match="no trial finished"):
        gymbridge.tune("ppo", "CartPole-v1", trials=1, learning_rate=1e38, **QUICK)
