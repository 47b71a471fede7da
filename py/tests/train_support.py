"""What the tests of the training API share."""

from pathlib import Path

import pytest

from gymbridge._binary import find_binary

QUICK = {"steps": 64, "n_steps": 32, "envs": 2, "workers": 1, "eval_episodes": 0}
# Trying whether copies disturb each other would double the time of tests that are not about that.
QUICK |= {"isolate": "never"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("GYMBRIDGE_BIN", find_binary())
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("GYMBRIDGE_PYTHON", "not-the-callers-python")
    monkeypatch.chdir(tmp_path)


CELL = """
import os, gymnasium

class Steady(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1.0, **others):
        self.pay, self.count = pay, 0

    def reset(self, *, seed=None, options=None):
        print("pids", os.getpid(), os.getppid())
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, self.pay + 0, self.count == 4, False, {}
"""


def run_cell(source):
    """Return the names that a notebook's cell defines."""
    cell = {"__name__": "__main__"}
    exec(compile(source, "ipykernel/cell.py", "exec"), cell)
    return cell


# An env with no file behind it, whose episodes return four times its pay.
Steady = run_cell(CELL)["Steady"]
