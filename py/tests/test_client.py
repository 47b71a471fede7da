"""gymbridge.make and make_vec, against the real command."""

import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from bridge_support import environment, refused, serving
from gymnasium.utils.env_checker import check_env

import gymbridge
from gymbridge._binary import find_binary

pytestmark = pytest.mark.skipif(
    "GYMBRIDGE_BIN" not in os.environ, reason="needs the command: set GYMBRIDGE_BIN"
)

NATIVE = ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", NATIVE)
def test_passes_gymnasiums_check(name):
    with gymbridge.make(name, render_mode="rgb_array") as env:
        check_env(env)
        twin = gymnasium.make(name)
        assert env.observation_space == twin.observation_space
        assert env.action_space == twin.action_space
        assert env.spec.max_episode_steps == twin.spec.max_episode_steps
        assert env.metadata["render_fps"] == twin.metadata["render_fps"]


def test_episodes_follow_gymnasiums():
    args = {"sutton_barto_reward": True, "max_episode_steps": np.int64(12)}
    with gymbridge.make("CartPole-v1", **args) as env:
        twin = gymnasium.make("CartPole-v1", sutton_barto_reward=True, max_episode_steps=12)
        twin.action_space.seed(0)
        endings = set()
        for seed in (0, None, None, 5, *[None] * 16):
            np.testing.assert_allclose(env.reset(seed=seed)[0], twin.reset(seed=seed)[0])
            got = None, 0, False, False
            while not any(got[2:4]):
                action = twin.action_space.sample()
                got, want = env.step(action), twin.step(action)
                np.testing.assert_allclose(got[0], want[0], atol=1e-6)
                assert got[1:] == want[1:]
            endings.add(got[2])
        assert endings == {True, False}


def test_unseeded_envs_differ():
    with gymbridge.make("CartPole-v1") as one, gymbridge.make("CartPole-v1") as other:
        assert (one.reset()[0] != other.reset()[0]).any()


def test_vector_follows_single_envs():
    vector = gymbridge.make_vec("Pendulum-v1", 3, max_episode_steps=4)
    twins = [gymnasium.make("Pendulum-v1", max_episode_steps=4) for _ in range(3)]
    starts = [twin.reset(seed=7 + i)[0] for i, twin in enumerate(twins)]
    np.testing.assert_allclose(vector.reset(seed=7)[0], starts, atol=1e-6)
    vector.action_space.seed(0)
    for step in range(1, 10):
        actions = vector.action_space.sample()
        observations, rewards, terminated, truncated, info = vector.step(actions)
        assert observations in vector.observation_space and not terminated.any()
        assert truncated.tolist() == [step % 4 == 0] * 3
        for i, twin in enumerate(twins):
            observation, reward, *_ = twin.step(actions[i])
            if truncated[i]:
                np.testing.assert_allclose(info["final_obs"][i], observation, atol=1e-5)
                observation, _ = twin.reset()
            np.testing.assert_allclose(observations[i], observation, atol=1e-5)
            assert rewards[i] == pytest.approx(reward, rel=1e-5)
    for wrong, rows in (actions[:2], 2), ([[0.0]] * 4, 4), (0.0, 0):
        with pytest.raises(ValueError, match=f"has {rows} rows; give one for each of 3"):
            vector.step(wrong)
    vector.step(actions)
    vector.close()


def test_wrong_calls():
    with refused("setup", "CartPole-v1"):
        gymbridge.make("CartPol-v1")
    with refused("setup", "colour"):
        gymbridge.make("CartPole-v1", colour="red")
    for name, args in (("", {}), ("--help", {}), ("CartPole-v1", {"render_mode": "human"})):
        with pytest.raises(ValueError):
            gymbridge.make(name, **args)
    with pytest.raises(TypeError, match="env argument g is a set"):
        gymbridge.make("Pendulum-v1", g={1})


def test_a_wrong_call_leaves_the_env_usable():
    with gymbridge.make("CartPole-v1") as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0)
        with pytest.raises(ValueError, match="no reset options"):
            env.reset(options={"low": 0})
        env.reset()
        for action in ([0, 1], None, 0.5, 2, -1):
            with refused("contract", "action"):
                env.step(action)
        assert env.step(1)[1] == 1


def test_a_forgotten_env_leaves_nothing():
    threads = set(threading.enumerate())
    env = gymbridge.make("CartPole-v1")
    process = env._session._link._process
    del env
    gc.collect()
    assert process.returncode is not None
    assert set(threading.enumerate()) <= threads


def test_a_script_that_never_closes_exits_quietly():
    code = "import gymbridge; env = gymbridge.make('CartPole-v1'); env.reset()"
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_an_idle_env_sleeps_and_then_stops_when_told():
    env = gymbridge.make("CartPole-v1")
    env.reset()
    for _ in range(5):
        env.step(0)
    process = env._session._link._process
    if sys.platform == "linux":
        threads, deadline = Path(f"/proc/{process.pid}/task"), time.monotonic() + 60
        asleep = 0  # so many looks in a row found no thread running
        while asleep < 20:
            assert time.monotonic() < deadline
            states = [stat.read_text().split()[2] for stat in threads.glob("*/stat")]
            asleep = 0 if "R" in states else asleep + 1
            time.sleep(0.002)
    process.terminate()
    process.wait()
    with refused("stopped", "the server was stopped"):
        env.step(0)


def test_the_commands_server():
    with (
        serving(find_binary(), "serve", "Pendulum-v1", "--env-arg", "g=1.5") as (url, _),
        gymbridge.make(url=url) as remote,
        gymbridge.make("Pendulum-v1", g=1.5) as local,
    ):
        remote.reset(seed=1)
        local.reset(seed=1)
        np.testing.assert_equal(remote.step([1.0]), local.step([1.0]))
