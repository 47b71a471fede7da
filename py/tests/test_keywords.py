"""No keyword is dropped, no wrong one costs a run, and no warning goes unheard."""

import functools
from pathlib import Path

import pytest
from train_support import elsewhere  # noqa: F401

import gymbridge

TINY = {"steps": 8, "envs": 1, "n_steps": 8, "threads": 1, "eval_episodes": 1, "progress": False}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"deterministic": False}, "use stochastic"),
        ({"n_eval_episodes": 3}, "use episodes"),
        ({"render": None}, "no keyword 'render'"),
        ({"help": True}, "no keyword 'help'"),
        ({"wrappers": False}, "wrappers cannot be False"),
    ],
)
def test_evaluate_refuses_what_it_does_not_take(keywords, message):
    with pytest.raises(TypeError, match=message):
        gymbridge.evaluate("run", **keywords)


@pytest.mark.parametrize("value", [False, None])
def test_the_others_drop_no_keyword(value):
    for call in (gymbridge.train, gymbridge.sweep):
        with pytest.raises(gymbridge.BridgeError, match="deterministic"):
            call("ppo", "CartPole-v1", deterministic=value, **TINY)


def test_a_keyword_of_stable_baselines3_reaches_the_command_even_with_an_object():
    with pytest.raises(gymbridge.BridgeError, match="policy_kwargs"):
        gymbridge.train("ppo", "CartPole-v1", policy_kwargs={"activation_fn": object})


def test_a_seed_is_converted_or_refused_before_training():
    for seed in ("3", 3.5, float("nan"), True):
        with pytest.raises(TypeError, match="give a whole number"):
            gymbridge.train("ppo", "CartPole-v1", seed=seed, **TINY)
    assert not Path("runs").exists()
    assert gymbridge.train("ppo", "CartPole-v1", seed=3.0, **TINY).run.name.endswith("seed3")


def test_a_callback_that_would_never_run_is_refused():
    async def watch(event): ...

    class Watcher:
        async def __call__(self, event): ...

    for callback in (watch, functools.partial(watch), Watcher()):
        with pytest.raises(TypeError, match="async"):
            gymbridge.train("ppo", "CartPole-v1", callback=callback, **TINY)
    with pytest.raises(TypeError, match="a sweep has no callback"):
        gymbridge.sweep("ppo", "CartPole-v1", callback=print, **TINY)


def test_a_quiet_run_warns_at_the_callers_line():
    with pytest.warns(RuntimeWarning, match="^--track wandb has stopped") as caught:
        gymbridge.train("ppo", "CartPole-v1", track="wandb", python="no-such-python", **TINY)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_sweep_is_tracked_and_its_runs_are_paths():
    with pytest.warns(RuntimeWarning, match="in its train.log"):
        done = gymbridge.sweep(
            "ppo", "CartPole-v1", seeds=3, track="wandb", python="no-such-python", **TINY
        )
    (run,) = done.runs
    assert run.seed == 3
    assert "--track wandb" in run.log.read_text()
    assert gymbridge.evaluate(run).eval_return_mean == run.result["eval_return_mean"]
    assert gymbridge.compare(done.runs).envs[0].groups[0].runs[0].dir == run.run


def test_a_run_starts_from_a_policy_and_from_its_recording():
    first = gymbridge.train("ppo", "CartPole-v1", net_arch=[3], **TINY)
    gymbridge.evaluate(first, record=Path("seen.npz"), episodes=2, progress=False)
    clone = gymbridge.train("bc", "CartPole-v1", demos=Path("seen.npz"), steps=8, progress=False)
    assert clone.results["held_out_loss"] > 0
    for source in (first, first.run, first.path):
        onward = gymbridge.train("ppo", "CartPole-v1", init_from=source, **TINY)
        assert "[3]" in (onward.run / "config.yaml").read_text(encoding="utf-8")
