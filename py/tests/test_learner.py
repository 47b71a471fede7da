"""gymbridge.Learner, against the real command."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

import gymbridge
from gymbridge._binary import find_binary

pytestmark = pytest.mark.skipif(
    "GYMBRIDGE_BIN" not in os.environ, reason="needs the command: set GYMBRIDGE_BIN"
)


def test_it_learns_saves_and_resumes(tmp_path):
    def learner():
        both = spaces.Dict(kind=spaces.Discrete(3, start=1)), spaces.Discrete(3, start=1)
        return gymbridge.Learner("dqn", *both, out=tmp_path, schedule_steps=2000, net_arch=[16])

    def play(i):
        d = first.decide(None, {"kind": 1 + i % 3})
        assert first.reward(d.id, d.action == 1 + i % 3)

    with learner() as first, ThreadPoolExecutor(4) as pool:
        list(pool.map(play, range(3000)))
        first.wait()
        pending = first.decide("user", {"kind": 1}, mask=[False, True, False])
        assert (pending.action, pending.probability) == (2, 1)
        assert first.end("user")
        assert not first.end("user")
        steps = first.stats()["steps"]
    policy = gymbridge.Policy.load(tmp_path)
    assert all(policy.predict({"kind": k}, action_masks=[True] * 3)[0] == k for k in (1, 2, 3))
    evaluation = subprocess.run([find_binary(), "eval", tmp_path], capture_output=True, check=False)
    assert b"online run, which has no env; name one with --env" in evaluation.stderr
    with learner() as second:
        assert second.stats()["steps"] == steps
        assert second.reward(pending.id, 0)
        assert not second.reward(pending.id, 0)


def test_a_refusal_leaves_it_open(tmp_path):
    item = spaces.Box(-np.inf, np.inf, (2,))
    both = spaces.Sequence(item, stack=True), spaces.Box(-2, 2, (2,))
    with pytest.raises(gymbridge.BridgeError, match="gama") as refusal:
        gymbridge.Learner("sac", *both, out=tmp_path, max_entities=3, gama=1)
    assert "stdio" not in str(refusal.value)
    with pytest.raises(gymbridge.BridgeError, match="cannot be 0"):
        gymbridge.Learner("sac", *both, out=tmp_path, max_entities=3, reward_timeout=0)
    with gymbridge.Learner("sac", *both, out=tmp_path, max_entities=3) as learner:
        for bad in (np.full((1, 2), np.nan), np.zeros((4, 2)), "text"):
            with pytest.raises(ValueError, match="observation"):
                learner.decide(7, bad)
        d = learner.decide(7, np.ones((2, 2)))
        assert d.action in both[1]
        assert d.probability == pytest.approx(1 / 16)
        with pytest.raises(ValueError, match="finite"):
            learner.reward(d.id, np.nan)
        assert learner.end(7, np.ones((0, 2)), terminated=False)
        assert learner.reward(d.id, 1)
        learner.wait()
        assert {"steps": 1, "invalid_rewards": 1, "error": None}.items() <= learner.stats().items()


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_copy_is_refused_and_leaves_the_learner_alone(tmp_path):
    with gymbridge.Learner("dqn", spaces.Discrete(2), spaces.Discrete(2), out=tmp_path) as learner:
        if (child := os.fork()) == 0:
            status = 1
            try:
                with learner, pytest.raises(RuntimeError, match="in each process"):
                    learner.decide(None, 0)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert learner.stats()["decisions"] == 0


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_a_server_wants_its_token_and_shares_its_decisions(tmp_path, monkeypatch):
    file = tmp_path / "spaces.yaml"
    file.write_text("observation: {kind: Box, shape: [2]}\naction: {kind: Discrete, n: 3}\n")
    command = [find_binary(), "learn", "ppo", f"--spaces={file}", f"--out={tmp_path / 'run'}"]
    monkeypatch.setenv("GYMBRIDGE_TOKEN", "secret")
    flags = ["--listen=127.0.0.1:0", "--max-connections=2"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            with pytest.raises(gymbridge.BridgeError, match="no env"):
                gymbridge.make(url=url)
            with gymbridge.Learner(url=url) as one, gymbridge.Learner(url=url) as other:
                assert other.reward(one.decide(None, [0, 0]).id, 1)
                with pytest.raises(gymbridge.BridgeError, match="connections"):
                    gymbridge.Learner(url=url)
                one.wait()
            monkeypatch.setenv("GYMBRIDGE_TOKEN", "wrong")
            with pytest.raises(gymbridge.BridgeError, match="token"):
                gymbridge.Learner(url=url)
        finally:
            server.send_signal(signal.SIGINT)
        assert "saved at step 1" in server.stderr.read()
