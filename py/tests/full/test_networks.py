"""PyTorch modules as the networks of a run. PyTorch is slow to start, so each test checks much."""

import csv
import functools
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces

import gymbridge
from gymbridge._binary import find_binary
from gymbridge._network import serve

CELL = """
import os, gymnasium, numpy as np
from gymnasium import spaces

class Mixed(gymnasium.Env):
    action_space = spaces.Discrete(5)
    observation_space = spaces.Dict(
        screen=spaces.Box(0, 255, (6, 7, 3), np.uint8),
        gear=spaces.Discrete(4, start=1),
        pair=spaces.Tuple([spaces.Box(-1, 1, (2, 2)), spaces.MultiDiscrete([2, 3])]),
    )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}

def whole(space, outputs):
    import torch
    from torch import nn

    class Whole(nn.Module):
        def __init__(self):
            super().__init__()
            assert space["screen"].shape == (3, 6, 7) and space["gear"].n == 4
            self.conv, self.drop = nn.Conv2d(3, 2, 3), nn.Dropout()
            self.out = nn.Linear(2 * 4 * 5 + 4 + 4 + 5, outputs)

        def forward(self, obs):
            parts = self.conv(obs["screen"]), obs["gear"], *obs["pair"]
            return self.out(self.drop(torch.cat([part.flatten(1) for part in parts], 1)))

    return Whole()
"""

NETS = """
import os, torch
from torch import nn

def features(space, width=6):
    with open(os.path.join(os.path.dirname(__file__), "pids"), "a") as file:
        print(os.getpid(), file=file)
    return nn.Sequential(nn.Linear(space.shape[0], width), nn.Tanh())

class Inverse(nn.Module):
    def __init__(self, features_dim, action_dim):
        super().__init__()
        self.guess = nn.Linear(2 * features_dim, action_dim)

    def forward(self, action, features, next_features):
        return (self.guess(torch.cat([features, next_features], 1)) - action).square().sum(1)

class Tired(nn.Module):
    calls = 0

    def forward(self, x):
        Tired.calls += 1
        return x * Tired.calls

def tired(space):
    return Tired()

def raises(space):
    return nn.Linear(space.shape[1], 3)

class Sorts(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, x):
        return torch.linalg.svdvals(x[:, None])

class WantsObs(Inverse):
    def forward(self, features, obs):
        return features.sum(1)

made = nn.Tanh()
number = lambda space: 3

class MaxOfNothing(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, x):
        return x.masked_fill(x < 100, -torch.inf).amax(1, keepdim=True)
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("GYMBRIDGE_BIN", find_binary())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(NETS)


def initial_weights(run):
    return list(safetensors.numpy.load_file(Path(run, "modules.safetensors")).values())


def test_an_untrained_policy_is_the_module_under_the_seed(capfd):
    cell = {"__name__": "__main__"}
    exec(compile(CELL, "ipykernel/cell.py", "exec"), cell)
    untrained = {"steps": 8, "preset": "reference", "eval_episodes": 0, "isolate": "never"}
    network = functools.partial(cell["whole"])
    policy = gymbridge.train(
        "dqn", cell["Mixed"], seed=7, network=network, network_head=False, **untrained
    )
    log = capfd.readouterr().err
    assert "ropout" in log
    assert re.search(r"matches PyTorch to \S+ on \d+ observations", log)

    space, onehot = cell["Mixed"].observation_space, torch.nn.functional.one_hot
    seen = spaces.Dict({**space, "screen": spaces.Box(0, 255, (3, 6, 7), np.uint8)})
    torch.manual_seed(7)
    module = cell["whole"](seen, 5).eval()
    space.seed(0)
    actions = set()
    for obs in (space.sample() for _ in range(200)):
        first, second = torch.tensor(obs["pair"][1])
        batch = {
            "screen": torch.tensor(obs["screen"]).permute(2, 0, 1)[None] / 255,
            "gear": onehot(torch.tensor([obs["gear"] - 1]), 4).float(),
            "pair": (
                torch.tensor(obs["pair"][0])[None],
                torch.cat([onehot(first, 2), onehot(second, 3)])[None].float(),
            ),
        }
        actions.add(action := int(policy.predict(obs, deterministic=True)[0]))
        assert action == module(batch).argmax()
    assert len(actions) > 1


def test_a_sweep_traces_once_and_goes_on_without_pytorch():
    def sweep(**more):
        modules = {"network": "nets.py:features", "aux_loss": "nets.py:Inverse"}
        small = {"steps": 300, "preset": "reference", "net_arch": [8], "batch_size": 8}
        small |= {"network_args": {"width": 5}, "eval_episodes": 0, "log_every": 100}
        done = gymbridge.sweep("sac", "Pendulum-v1", seeds=[1, 2], **modules, **small, **more)
        return [Path(run.run) for run in done.runs]

    runs = sweep()
    assert len(set(Path("pids").read_text().split())) == 1
    drawn = [weights for run in runs for weights in initial_weights(run)]
    assert len({weights.tobytes() for weights in drawn}) == 2 * 4  # actor, two critics and loss
    policies = [(run / "policy.safetensors").read_bytes() for run in runs]
    rows = list(csv.DictReader((runs[0] / "metrics.csv").read_text().splitlines()))
    assert float(rows[-1]["losses/aux_loss"]) > 0

    def forget(run, *kept):
        for path in run.iterdir():
            if path.name not in ("modules.safetensors", *kept):
                path.unlink()

    os.remove("nets.py")
    shutil.rmtree("__pycache__", ignore_errors=True)
    forget(runs[1])  # It had yet to begin.
    assert sweep(python="no-python") == runs
    forget(runs[0], "config.yaml")  # It was killed before its first checkpoint.
    gymbridge.resume(runs[0], python="no-python")
    assert [(run / "policy.safetensors").read_bytes() for run in runs] == policies
    assert gymbridge.resume(runs[0], steps=400, python="no-python").results["steps"] == 400


def test_a_warm_start_takes_the_network_of_a_clone():
    observations = np.random.default_rng(0).uniform(-0.2, 0.2, (64, 4))
    np.savez("data.npz", observations=observations, actions=(observations[:, 0] > 0).astype(int))
    short = {"steps": 64, "eval_episodes": 0}
    gymbridge.train(
        "bc", "CartPole-v1", demos="data.npz", network="nets.py:features", out="clone", **short
    )
    policy = gymbridge.train("ppo", "CartPole-v1", init_from="clone", out="tuned", **short)
    assert "/nets.py:features" in Path(policy.run, "config.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "message"), [("tired", "differ from PyTorch's"), ("MaxOfNothing", "for an empty set")]
)
def test_a_module_whose_outputs_are_of_no_use_is_refused(name, message):
    with pytest.raises(gymbridge.BridgeError, match=message):
        gymbridge.train("ppo", "CartPole-v1", network=f"nets.py:{name}", out="run")
    assert not os.path.exists("run")


@pytest.mark.parametrize(
    ("factory", "more", "message"),
    [
        ("gone.py:f", {}, "there is no file"),
        ("nets.py:feature", {}, "did you mean features"),
        ("nets.py:raises", {}, r'IndexError(.|\n)*nets.py", line 29'),
        ("nets.py:Sorts", {}, r"(?s)svd.*nets.py:36"),
        ("nets.py:made", {}, "a module already"),
        ("nets.py:number", {}, "returned a int"),
        ("nets.py:features", {"args": {"depth": 2}}, r"\(observation_space, depth=...\)"),
        ("nets.py:Inverse", {}, "network_args"),
        ("nets.py:WantsObs", {"space": None, "sizes": [3, 2]}, "takes 'obs'"),
    ],
)
def test_a_mistake_is_explained(factory, more, message):
    box = {"kind": "Box", "dtype": "float32", "shape": [4], "low": ["-Inf"], "high": ["+Inf"]}
    call = {"factory": factory, "space": box, "depths": [1]} | more
    with pytest.raises(Exception) as caught:
        serve.Traced({key: value for key, value in call.items() if value})
    assert re.search(message, serve.explain(caught.value))


def test_a_module_that_is_made_already_is_refused():
    with pytest.raises(TypeError, match="a module of its own"):
        gymbridge.train("ppo", "CartPole-v1", network=torch.nn.Tanh())
