"""gymbridge.estimate, with the real command."""

import dataclasses
import json
import subprocess
from pathlib import Path

import pytest
from train_support import elsewhere  # noqa: F401

import gymbridge
from gymbridge._binary import find_binary


def test_estimate_gives_what_the_command_gives():
    policy = gymbridge.train("ppo", "CartPole-v1", steps=512, env_args={"max_episode_steps": 20})
    gymbridge.evaluate(policy, stochastic=True, episodes=100, record="a log.npz")
    mine = gymbridge.estimate(policy, "a log.npz", stochastic=True, gamma=0.95, seed=3)
    flags = ["--data=a log.npz", "--stochastic", "--gamma=0.95", "--seed=3", "--json"]
    theirs = json.loads(subprocess.check_output([find_binary(), "estimate", policy.run, *flags]))
    assert mine.estimate.low < mine.logged.value < mine.estimate.high
    assert dataclasses.asdict(mine.estimate) == theirs["estimate"]
    assert set(theirs) <= set(vars(mine))

    gymbridge.evaluate(policy, episodes=3, record="few.npz")
    declined = gymbridge.estimate(policy.run, "few.npz")
    assert declined.estimate is None
    assert "3 episodes" in declined.reason


def test_a_policy_from_a_table_keeps_its_columns_and_labels():
    rows = [f"{['eu', 'us'][i % 2]},{'ab'[i // 2 % 2]},{i % 4 in (0, 3)}" for i in range(200)]
    Path("log.csv").write_text("\n".join(["region,server,reward", *rows]))
    columns = {"observation": "region", "action": "server"}
    policy = gymbridge.train("iql", data="log.csv", columns=columns, net_arch=[64, 64])
    assert policy.names == {"region": ["eu", "us"], "action": ["a", "b"]}
    assert policy.predict({"region": "us"})[0] == 1
    assert policy.predict({"region": ["us", "eu"]})[0].tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"'mars'; it must be one of \['eu', 'us'\]"):
        policy.predict({"region": "mars"})
    assert gymbridge.estimate(policy, "log.csv").estimate.value == pytest.approx(1, abs=0.05)
