"""What servers take only from their own command lines, and how they number their copies."""

import contextlib
import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from bridge_support import serving

import gymbridge
from gymbridge import wrappers
from gymbridge._binary import find_binary

ENV = """
import gymnasium

class Paid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, rank, pay=0):
        self.pay = pay + rank

    def reset(self, *, seed=None, options=None):
        self.tip = options["tip"]
        return 0, {}

    def set_training_step(self, step):
        self.pay = min(self.pay, 1)

    def step(self, action):
        return 0, self.pay + self.tip, True, False, {}

def scaled(env, by):
    return gymnasium.wrappers.TransformReward(env, lambda reward: by * reward)
"""


def train(tmp_path, env, url, *flags):
    command = [find_binary(), "train", "ppo", env, "--remote", url, "--envs=1", "--steps=4"]
    command += ["--set=n_steps=4", "--json", *flags]
    return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)


def test_a_server_has_its_own_wrappers_variant_and_numbers(tmp_path):
    (file := tmp_path / "paid.py").write_text(ENV)
    env, wrapper = f"{file}:Paid", f"{file}:scaled: {{by: 2}}"
    own = "--env-arg", "rank={index}", "--eval-env-arg", "pay=100", "--reset-option", "tip=10"
    serve = sys.executable, "-m", "gymbridge", "serve"
    with serving(*serve, env, *own, "--wrapper", wrapper) as (url, _):
        result = json.loads(train(tmp_path, env, url, *own, "--wrapper", wrapper).stdout)
        assert (result["train_return"], result["eval_return_mean"]) == (2 * 10, 2 * 111)
        for flag, value in {
            "--wrapper": "os:system",
            "--eval-env-arg": "pay=1",
            "--reset-option": "tip=1",
        }.items():
            refused = train(tmp_path, env, url, flag, value)
            assert refused.returncode == 2
            assert "fixed when a server starts" in refused.stderr and flag in refused.stderr
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(gymbridge.make(url=url)) for _ in range(2)]
            pays = [(client.reset(), client.step(0))[1][1] for client in clients]
            assert len(set(pays)) == 2


def test_what_a_worker_does_not_announce_is_refused_by_name(tmp_path):
    with serving(find_binary(), "serve", "Pendulum-v1", "--eval-env-arg", "g=0") as (url, _):
        refused = train(tmp_path, "Pendulum-v1", url, "--reset-option", "x_init=1")
        assert refused.returncode == 2 and "does not take reset_options" in refused.stderr
        assert train(tmp_path, "Pendulum-v1", url, "--eval-env-arg", "g=0").returncode == 0


def test_make_vec_resets_on_the_next_step_as_gymnasium_does():
    normalised = gymnasium.wrappers.vector.NormalizeObservation
    ours = normalised(gymbridge.make_vec("CartPole-v1", 3, autoreset_mode="NextStep"))
    theirs = normalised(gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="sync"))
    np.testing.assert_allclose(ours.reset(seed=1)[0], theirs.reset(seed=1)[0], atol=1e-5)
    ends = 0
    for actions in np.random.default_rng(0).integers(2, size=(100, 3)):
        got, wanted = ours.step(actions), theirs.step(actions)
        ends += got[2].sum()
        for a, b in zip(got[:4], wanted[:4], strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)
    assert ends > 5
    ours.close()
    with pytest.raises(ValueError, match="NextStep"):
        gymbridge.make_vec("CartPole-v1", autoreset_mode="Disabled")


def test_our_wrappers():
    full, hidden = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    shown = wrappers.HideVelocities(hidden).reset(seed=1)[0]
    assert shown.tolist() == full.reset(seed=1)[0][[0, 2]].tolist()

    full.observation_space = gymnasium.spaces.Dict(
        first=gymnasium.spaces.Box(0, 255, (3, 5, 8), np.uint8),
        last=gymnasium.spaces.Box(0, 1, (8, 4, 3)),
    )
    images, shrunk = full.observation_space.sample(), wrappers.ShrinkImages(full, size=4)
    small = shrunk.observation(images)
    assert small in shrunk.observation_space
    assert small["first"][2, 1, 3] == np.rint(images["first"][2, 2:4, 6:8].mean())
    assert small["last"][3, 1, 2] == pytest.approx(images["last"][6:8, 2:4, 2].mean())
