"""An env, a wrapper and a reset get values that equal the caller's and have the same types."""

import collections
from pathlib import Path

import numpy as np
import pytest
from train_support import CELL, QUICK, elsewhere, run_cell  # noqa: F401

import gymbridge
from gymbridge._train.factory import Files
from gymbridge._train.literals import Objects

Point = run_cell("import collections; P = collections.namedtuple('Point', 'x y')")["P"]
Colour = run_cell("import enum\nclass Colour(str, enum.Enum): RED = 'red'")["Colour"]

# These travel in the config.
VALUES = {
    "goal": (1, 1),
    "nested": [(), ([1], {"a": (2.0,)})],
    "pay": {0: 5.0, (1, 2): None, True: "yes", "0": -0.0},
    "order": {"b": 1, "a": 2},
    "lookalike": {"$tuple": [1]},
    "weights": np.array([[0.1, 1e-7], [2, np.inf]], np.float32),
    "mask": np.array([True, False]),
    "scalar": np.int16(3),
    "file": Path("maps/a.txt"),
    "texts": ["a\x85b", "\x7f\x00\t\n", "\u2028\ufeff\xa0é😀", 'it\'s (a), "b" \\', "3", "None"],
}
# The env and the wrapper fail unless the repr of their arguments is the text in `shown`.
ENV = f"""{CELL}
class Strict(Steady):
    def __init__(self, shown, options="None", **given):
        assert repr(sorted(given.items())) == shown, given
        self.options = options
        super().__init__()

    def reset(self, *, seed=None, options=None):
        assert repr(options) == self.options, options
        return super().reset()

def strict(env, **given):
    Strict(**given)
    return env
"""


def checked(values):
    return {**values, "shown": repr(sorted(values.items()))}


@pytest.fixture(autouse=True)
def env_file(elsewhere):  # noqa: F811
    Path("strict.py").write_text(ENV)


def test_values_survive_training_resuming_and_evaluation():
    options = {"all": list(VALUES.values())}
    policy = gymbridge.train(
        "ppo",
        "strict.py:Strict",
        env_args={**checked(VALUES), "options": repr(options), "max_episode_steps": np.int64(3)},
        wrappers=[{"strict.py:strict": checked(VALUES)}],
        reset_options=options,
        **QUICK,
    )
    assert policy.env_id == "strict.py:Strict"  # nothing was pickled
    for name in ("goal", "pay", "weights"):
        assert repr(policy.env_args[name]) == repr(VALUES[name])
    assert gymbridge.resume(policy, steps=128).results["train_return"] == 3
    assert gymbridge.evaluate(policy, episodes=1, env_args=VALUES).returns == [3]


def test_values_survive_a_sweep():
    values = {**VALUES, "point": Point(1, 2), "colour": Colour.RED, "empty": np.zeros((0, 2))}
    values |= {"counts": collections.OrderedDict(a=1), "broken": "\ud800"}
    grid = {f"env_args.{name}": [value] for name, value in checked(values).items()}
    done = gymbridge.sweep("ppo", "strict.py:Strict", grid=grid, seeds=1, **QUICK)
    assert [run.status for run in done.runs] == ["finished"]


def test_a_value_that_cannot_keep_its_type_is_refused():
    for settings in (
        {"reset_options": {"at": Point(1, 2)}},
        {"env_args": {"at": Point("{index}", 2)}},
    ):
        with pytest.raises(TypeError, match="holds a Point"):
            gymbridge.train("ppo", "strict.py:Strict", **settings)


def test_a_list_stays_one_where_the_default_is_a_tuple():
    Path("goal.py").write_text(f"""{CELL}
class Goal(Steady):
    def __init__(self, goal=(0, 0), walls: dict[str, tuple] = None):
        super().__init__(pay=(type(goal) is list) + 10 * (type(walls["a"]) is list))
""")
    given = {"goal": [1, 1], "walls": {"a": [2]}}
    policy = gymbridge.train("ppo", "goal.py:Goal", env_args=given, **QUICK)
    assert policy.results["train_return"] == 4 * 11 and policy.env_args == given
    typed = gymbridge.train("ppo", "goal.py:Goal", env_args="{goal: [1], walls: {a: [2]}}", **QUICK)
    assert typed.results["train_return"] == 0
    assert gymbridge.resume(typed, steps=128, env_args={"goal": (1,)}).results["train_return"] == 0


@pytest.mark.parametrize("command", ["sweep", "tune"])
def test_a_folder_without_types_continues_with_the_call_that_began_it(command):
    def call(args, goals):
        settings = {"env_args": args, "out": "s", "seeds": 1, **QUICK}
        if command == "sweep":
            return gymbridge.sweep("ppo", env, grid={"env_args.goal": goals}, **settings)
        search = {"search": {"env_args.goal": goals}, "search_only": True}
        return gymbridge.tune("ppo", env, trials=1, finalists=0, **search, **settings)

    env = run_cell(f"{CELL}\nmake = lambda **args: Steady(**args)")["make"]
    Path("s").mkdir()
    Path("s/.presets.yaml").write_text("{}")  # and no .typed_args
    call({"at": [1, 2], "file": "a", "w": [0.5], "d": {"True": 1, "a": 2}}, [[1], [2]])
    configs = {path: path.read_text() for path in Path("s").rglob("config.yaml")}
    assert configs and all(":Env" in text and "$" not in text for text in configs.values())
    typed = {"at": Point(1, 2), "file": Path("a"), "w": np.array([0.5]), "d": {"a": 2, True: 1}}
    call(typed, [(1,), (2,)])
    assert {path: path.read_text() for path in Path("s").rglob("config.yaml")} == configs


def test_a_lambda_or_a_partial_is_named_for_the_class_that_it_makes():
    cell = run_cell(f"""{CELL}
import functools
from gymnasium.envs import classic_control
from gymnasium.wrappers import TimeLimit
wrapped = lambda: TimeLimit(Steady(), 3)
partial = functools.partial(Steady, pay=2)
dotted = lambda: classic_control.CartPoleEnv()
either = lambda: Steady() if os.sep else classic_control.CartPoleEnv()
""")
    for key, name in {"wrapped": "Steady", "partial": "Steady", "dotted": "CartPoleEnv"}.items():
        assert Files("").env(cell[key], Objects(), False).endswith(f".py:{name}")
    assert Files("").env(cell["either"], Objects(), False).endswith(":Env")
    assert Files("").env(cell["partial"], Objects(), False, "env_1.py:Env").endswith(":Env")
