"""What only the calling Python has, on its way to the workers: ids, and objects in env_args."""

import functools
import json
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from train_support import CELL, QUICK, Steady, elsewhere, run_cell  # noqa: F401

import gymbridge
from gymbridge._binary import find_binary
from gymbridge._train.arguments import Settings
from gymbridge._train.factory import Files
from gymbridge._train.literals import Objects, literal
from gymbridge._train.registry import made_by
from gymbridge._worker.arguments import typed

# Its episodes return four times the sum of its data.
SUMS = f"""{CELL}
import numpy, sys

class Sums(Steady):
    def __init__(self, data, kind, **others):
        assert type(data).__name__ == kind, type(data)
        assert not any(name.startswith("gymbridge._train") for name in sys.modules)
        super().__init__(float(numpy.asarray(data).sum()))
"""


@pytest.fixture(autouse=True)
def own_registry():
    before = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(before)


def returned(env, **more):
    return gymbridge.train("ppo", env, **QUICK, **more).results["train_return"]


def test_a_factory_can_make_an_id_that_a_package_registered(tmp_path, monkeypatch, capfd):
    package = tmp_path / "site" / "paying_envs"
    package.mkdir(parents=True)
    (package / "steady.py").write_text(CELL)
    (package / "__init__.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('paying-Five-v0', 'paying_envs.steady:Steady', kwargs={'pay': 5})\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    __import__("paying_envs")
    policy = gymbridge.train("ppo", lambda: gymnasium.make("paying-Five-v0"), **QUICK)
    assert policy.results["train_return"] == 20
    assert "Overriding" not in capfd.readouterr().err
    later = subprocess.check_output([find_binary(), "eval", policy.run, "--json"])
    assert json.loads(later)["eval_return_mean"] == 20


def test_a_factory_can_make_an_id_that_the_notebook_registered():
    gymnasium.register("Mine-v3", Steady, kwargs={"pay": 3}, max_episode_steps=2)
    lock = threading.Lock()
    gymnasium.register("Locked-v0", lambda: Steady(lock))  # in the way of no other
    version = 3
    assert returned(lambda: gymnasium.Wrapper(gymnasium.make(f"Mine-v{version}"))) == 6
    with pytest.raises(TypeError, match="cannot be sent to the workers"):
        returned(lambda: gymnasium.make("Locked-v0"))


def test_a_factory_that_only_makes_an_id_is_named_after_it():
    make, id = gymnasium.make, "Pendulum-v1"
    for plain in (
        lambda: gymnasium.make("Pendulum-v1", g=3.0, render_mode="rgb_array"),
        lambda **args: make(id, **args),
        functools.partial(gymnasium.make, id, g=3.0),
    ):
        assert made_by(plain) == id
    for other in (
        lambda: gymnasium.wrappers.ClipAction(gymnasium.make("Pendulum-v1")),
        lambda: Steady("Pendulum-v1"),
        lambda: make(id if id else "CartPole-v1"),
        Steady,
    ):
        assert made_by(other) is None
    policy = gymbridge.train("ppo", lambda: make("CartPole-v1", max_episode_steps=3), **QUICK)
    assert policy.run.name == "ppo-CartPole-v1-seed0"
    assert policy.results["train_return"] == 3


def test_many_floats_train_resume_and_evaluate():
    args = {"data": [0.123456789] * 20_000, "kind": "list", "port": "80{index}"}
    policy = gymbridge.train("ppo", run_cell(SUMS)["Sums"], env_args=args, **QUICK)
    total = pytest.approx(4 * 20_000 * 0.123456789)
    assert policy.results["train_return"] == total
    config = (policy.run / "config.yaml").read_text()
    assert "kind: list" in config and "80{index}" in config and "<list " in config
    for call, field in (["resume", "--steps=128"], "train_return"), (["eval"], "eval_return_mean"):
        output = subprocess.check_output([find_binary(), *call, policy.run, "--json"])
        assert json.loads(output)[field] == total


def test_a_data_frame_reaches_an_env_in_a_file():
    pandas = pytest.importorskip("pandas")
    Path("sums.py").write_text(SUMS)
    args = {"data": pandas.DataFrame({"price": [1.0, 2.0]}), "kind": "DataFrame"}
    policy = gymbridge.train("ppo", "sums.py:Sums", env_args=args, **QUICK)
    assert policy.results["train_return"] == 12
    held_out = {"data": pandas.DataFrame({"price": [5.0]})}
    assert gymbridge.evaluate(policy, env_args=held_out, episodes=1).returns == [20]

    # Another env of that name still gets the run's objects, but not those of a mere policy file.
    mended = run_cell(SUMS.replace(".sum()", ".max()"))["Sums"]
    assert gymbridge.evaluate(policy, mended, episodes=1).returns == [8]
    with pytest.raises(ValueError, match="'data' was an object"):
        gymbridge.evaluate(policy.path, mended)
    assert 8 <= gymbridge.resume(policy, env=mended, steps=128).results["train_return"] < 12


def test_objects_reach_one_of_gymnasiums_own_envs():
    lake = {"desc": np.array([list("SG"), list("GG")], "c"), "is_slippery": False}
    assert returned("FrozenLake-v1", env_args=lake) == 1


def test_objects_keep_their_class_beside_an_index():
    cell = run_cell(f"""{CELL}
import dataclasses
@dataclasses.dataclass
class Job:
    pay: float

class Paid(Steady):
    def __init__(self, settings, table):
        assert isinstance(settings["job"], Job) and settings["log"].startswith("log")
        super().__init__(settings["job"].pay + table[1])
""")
    args = {"settings": {"job": cell["Job"](2.0), "log": "log{index}"}, "table": {1: 0.5}}
    policy = gymbridge.train("ppo", cell["Paid"], env_args=args, **QUICK)
    assert policy.results["train_return"] == 10
    assert "log{index}" in (policy.run / "config.yaml").read_text()


def test_only_what_the_command_cannot_carry_is_pickled():
    objects = Objects()
    plain = {"a": (1, [np.float32(2)]), "b": Path("x"), "c": [0.123456789] * 9000, "d": -np.inf}
    assert typed(objects.take(plain)) == plain and not objects.entries

    others = {"more": plain["c"] + [1], "nan": np.nan, "huge": 1 << 70, "b": b"x"}
    shown = objects.take({**plain, **others})
    assert {path for path, _, _ in objects.entries} == {(name,) for name in others}
    assert shown["c"] == {"$list": plain["c"]}
    subprocess.run([sys.executable, "-c", "", f"--set=env_args={literal(shown, '')}"], check=True)


def test_wrappers_become_names_in_files(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    scale = run_cell(
        "import gymnasium\n"
        "def scale(env, by): return gymnasium.wrappers.TransformReward(env, lambda r: r * by)"
    )["scale"]
    given = [
        functools.partial(scale, by=2),
        {scale: {"by": 3}},
        {"gymnasium.wrappers.TransformReward": {"func": lambda r: r + 1}},
        {gymnasium.wrappers.ClipReward: {"max_reward": 9}},
        "mine:Untouched",
    ]
    call = Settings(Files("run"), {"wrappers": given})
    *pickled, stock, named = call.values["wrappers"]
    assert (stock, named) == ({"gymnasium.wrappers:ClipReward": {"max_reward": 9}}, given[-1])
    env = Steady()
    with call.files.written():
        for item in pickled:
            ((name, kwargs),) = item.items() if isinstance(item, dict) else [(item, {})]
            file, _, what = name.rpartition(":")
            env = runpy.run_path(file)[what](env, **kwargs)
    assert env.step(0)[1] == 7
    with pytest.raises(TypeError, match="wrappers holds 3"):
        Settings(Files("run"), {"wrappers": [3]})


def test_an_id_in_a_file_keeps_its_preset():
    def settings(env):
        run = gymbridge.train("sac", env, steps=1, workers=1, eval_episodes=0).run
        return [
            line for line in (run / "config.yaml").read_text().splitlines() if line[:4] != "env:"
        ]

    tuned = settings("Pendulum-v1")
    assert settings(lambda: gymnasium.make("Pendulum-v1")) == tuned
    assert settings(lambda: gymnasium.Wrapper(gymnasium.make("Pendulum-v1"))) != tuned
    gymnasium.register("Pendulum-v2", gymnasium.spec("Pendulum-v1").entry_point)
    assert settings("Pendulum-v2") == tuned
