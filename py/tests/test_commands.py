"""gymbridge.evaluate, sweep and compare, with the real command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from train_support import CELL, QUICK, Steady, elsewhere  # noqa: F401

import gymbridge
from gymbridge._binary import find_binary


def command(*args):
    return json.loads(subprocess.check_output([find_binary(), *map(str, args), "--json"]))


def test_evaluate_gives_what_the_command_gives():
    policy = gymbridge.train("ppo", "CartPole-v1", steps=2000, eval_every=500, n_steps=32)
    left_out = {"policy_returns": [], "other_matches": [], "info": {}, "info_mean": {}}
    for mine, flags in [
        (gymbridge.evaluate(policy), []),
        (gymbridge.evaluate(policy.run, best=True, episodes=3), ["--best", "--episodes=3"]),
        (gymbridge.evaluate(policy, stochastic=True, seed=5), ["--stochastic", "--seed=5"]),
        (gymbridge.evaluate(gymbridge.Policy.load(policy.path), seed=0), []),
    ]:
        theirs = left_out | command("eval", policy.run, *flags)
        assert all(theirs[name] == value for name, value in vars(mine).items() if value is not None)
    short = gymbridge.evaluate(policy, env_args={"max_episode_steps": 3}, video=Path("a b.gif"))
    assert short.lengths == [3]
    assert Path("a b.gif").read_bytes().startswith(b"GIF")
    with pytest.raises(gymbridge.BridgeError, match="episodes") as failure:
        gymbridge.evaluate(policy, episodes=0)
    assert failure.value.kind == "setup"


def test_evaluate_takes_a_factory_and_runs_no_code_unasked():
    policy = gymbridge.train("ppo", Steady, out="run", **QUICK)
    before = set(Path().rglob("*.py"))
    assert gymbridge.evaluate(policy, lambda: Steady(pay=2), episodes=2).returns == [8, 8]
    assert set(Path().rglob("*.py")) == before
    for args in ({}, {"others": {1}}):
        with pytest.raises(gymbridge.BridgeError, match="if you trust it"):
            gymbridge.evaluate(policy.path, env_args=args)


def test_a_config_may_name_the_learner_and_the_env():
    first = gymbridge.train("ppo", "CartPole-v1", **QUICK)
    again = gymbridge.train(config=first.run / "config.yaml")
    assert again.run != first.run and again.path.read_bytes() == first.path.read_bytes()
    with pytest.raises(gymbridge.BridgeError, match="name a learner and an env"):
        gymbridge.train("ppo")


def test_sweep_and_compare():
    grid = {"net_arch": [[4], (4, 4)], "env_args.max_episode_steps": 30}
    call = {"seeds": range(4), "grid": grid, "out": "s", "jobs": 2, **QUICK, "eval_episodes": 2}
    done = gymbridge.sweep("ppo", ["CartPole-v1"], **call)
    assert done.out == Path("s").absolute()
    assert sorted((run.seed, run.settings["net_arch"], run.status) for run in done.runs) == [
        (seed, width, "finished") for seed in range(4) for width in ("[4, 4]", "[4]")
    ]
    assert gymbridge.evaluate(done.runs[0].run).eval_return_mean == pytest.approx(
        done.runs[0].result["eval_return_mean"]
    )
    assert {run.status for run in gymbridge.sweep("ppo", "CartPole-v1", **call).runs} == {"skipped"}

    comparison = gymbridge.compare(done, out="report")
    (env,), (theirs,) = comparison.envs, command("compare", "s")["envs"]
    assert [(g.label, g.n, vars(g.iqm)) for g in env.groups] == [
        (g["label"], 4, g["iqm"]) for g in theirs["groups"]
    ]
    assert env.comparisons[0].p_value == theirs["comparisons"][0]["p_value"]
    assert sorted(run.seed for run in env.groups[0].runs) == [0, 1, 2, 3]
    assert Path("report/report.md").absolute() in comparison.files
    policy = gymbridge.Policy.load(done.runs[0].run)
    groups = gymbridge.compare(policy, [run.run for run in done.runs[1:3]]).envs[0].groups
    assert sum(group.n for group in groups) == 3


def test_a_sweep_tells_of_its_failures():
    with pytest.warns(RuntimeWarning, match="sac does not fit"):
        done = gymbridge.sweep(["ppo", "sac"], "CartPole-v1", seeds=1, steps=64)
    assert [(run.status, run.error is None) for run in done.runs] == [
        ("finished", True),
        ("failed", False),
    ]
    with pytest.raises(gymbridge.BridgeError, match="1 of 1 run failed"):
        gymbridge.sweep("ppo", "CartPole-v1", seeds=1, steps=64, gamma=0.5)
    for wrong in ({"seeds": []}, {"grid": {"gamma": []}}):
        with pytest.raises(gymbridge.BridgeError, match=r"empty|lacks") as failure:
            gymbridge.sweep("ppo", "CartPole-v1", **wrong)
        assert failure.value.kind == "setup"


def test_a_new_kernel_continues_the_sweep_of_a_notebook():
    script = f"""{CELL}
import fractions, gymbridge
class Mine(Steady):
    def __init__(self, pay):
        super().__init__(float(pay))
done = gymbridge.sweep("ppo", Mine, seeds=SEEDS, **{QUICK},
                       grid={{"env_args.pay": ["2", fractions.Fraction(1, 4)]}})
print(*(f"{{run.status}}:{{run.result['train_return']}}" for run in done.runs))
"""

    def kernel(seeds, name):
        code = f"exec(compile({name.count('a') * chr(10) + script!r}, {name!r}, 'exec'))"
        return subprocess.check_output([sys.executable, "-c", f"SEEDS = {seeds}; {code}"]).split()

    assert kernel([1], "a.py") == [b"finished:8", b"finished:1"]
    assert kernel([1], "b.py") == [b"skipped:8", b"skipped:1"]
    assert len([name for name in os.listdir("runs/sweep") if name.endswith(".py")]) == 1
