"""Each example is run as its reader would run it, and must learn."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gymbridge._binary import find_binary

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "python"


def run(command, cwd):
    environ = {**os.environ, "PYTHONPATH": str(ROOT / "py"), "GYMBRIDGE_PYTHON": sys.executable}
    done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_own_env(tmp_path):
    lines = re.findall(r"^ *gymbridge (.*)", (EXAMPLES / "own_env.py").read_text(), re.MULTILINE)
    check, train = ([find_binary(), *shlex.split(line)] for line in lines)
    run(check, ROOT)
    results = json.loads(run([*train, "--json", "--out", tmp_path], ROOT))
    # The shortest walks give 0.93 on average, and one lost episode in ten takes 0.13 off.
    assert results["eval_return_mean"] > 0.85


def test_notebook(tmp_path):
    # Given as text, its class has no file, as in a notebook.
    source = (EXAMPLES / "notebook.py").read_text(encoding="utf-8")
    output = run([sys.executable, "-c", source], tmp_path)
    stopped, ended = (int(step) for step in re.findall(r"at step (\d+)", output))
    assert stopped < 40_000 <= ended
    inside = re.findall(r"inside (.*)", output)
    assert list(map(float, inside)) == pytest.approx([21] * 5, abs=1)


def test_optuna_study(tmp_path):
    pytest.importorskip("optuna")
    output = run([sys.executable, EXAMPLES / "optuna_study.py"], tmp_path)
    trials = re.findall(r"trial (\d+): (\w+) at step (\d+)", output)
    pruned = {number: int(step) for number, state, step in trials if state == "pruned"}
    assert 0 < len(pruned) < len(trials)
    assert min(pruned.values()) < 20_000
    for number, step in pruned.items():  # each trained no further than where it was pruned
        rows = (tmp_path / "runs" / f"ppo-CartPole-v1-seed{number}" / "metrics.csv").read_text()
        assert int(rows.splitlines()[-1].partition(",")[0]) == step
    assert float(re.search(r"best return (\S+)", output)[1]) > 100  # random actions give 22


def test_self_play(tmp_path):
    pytest.importorskip("pettingzoo")
    output = run([sys.executable, EXAMPLES / "self_play.py"], tmp_path)
    moves = re.findall(r"of (\d+) stones it takes (\d)", output)
    assert [(int(stones) - int(taken)) % 4 for stones, taken in moves] == [0] * 9
