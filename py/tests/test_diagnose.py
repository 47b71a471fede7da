"""gymbridge.diagnose, with the real command."""

import json
import subprocess

from train_support import elsewhere  # noqa: F401

import gymbridge
from gymbridge._binary import find_binary


def test_diagnose_gives_what_the_command_gives():
    policy = gymbridge.train("dqn", "CartPole-v1", steps=2000, learning_starts=5000)
    mine = gymbridge.diagnose(policy, out="a figure.pdf")
    theirs = json.loads(subprocess.check_output([find_binary(), "diagnose", policy.run, "--json"]))
    assert set(theirs) == set(vars(mine))
    assert mine.problems == theirs["problems"]
    assert any(problem.startswith("learning_starts=5000") for problem in mine.problems)
    assert mine.versus_random == "no better"
    assert mine.figure.read_bytes().startswith(b"%PDF")
