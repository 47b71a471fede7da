"""A convolutional policy acts in a Go child process, and chooses as NumPy does."""

import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bridge_support import environment
from test_policy import folder, rewritten  # noqa: F401

from gymbridge import Policy
from gymbridge._policy import child, graph, primitives

pytestmark = pytest.mark.skipif(
    "GYMBRIDGE_BIN" not in os.environ, reason="needs the command: set GYMBRIDGE_BIN"
)

FRAMES = np.random.default_rng(0).integers(256, size=(40, 2, 24, 24), dtype=np.uint8)
MASKS = np.random.default_rng(1).random((40, 5)) < 0.6
MASKS[:, [0, 4]] = True


@pytest.fixture
def game(folder, monkeypatch):  # noqa: F811
    monkeypatch.setattr(child, "_WARM_UP", 3)
    monkeypatch.setattr(child, "_TRIAL", 1000)  # The child then takes every call of a test.
    monkeypatch.setattr(child, "_LEAST_WORK", 1)
    return folder / "game.safetensors"


def play(policy, agent="logits", **options):
    """Return the actions for single frames, with and without masks, and for batches."""
    rows = [*range(len(FRAMES)), slice(8), slice(8, 9), slice(0)]
    return [
        policy.predict(FRAMES[i], action_masks=masks, agent=agent, **options)[0]
        for i in rows
        for masks in (None, MASKS[i])
    ]


def in_numpy(path):
    policy = Policy.load(path, seed=1)
    for member in policy, *policy._others:
        member._go = None
    return policy


def process_of(policy, agent="logits"):
    started = policy._of(agent)._go._child
    return started and started.close.peek()[2][0]


@pytest.mark.parametrize("agent", ["atoms", "logits"])
@pytest.mark.parametrize("deterministic", [True, False])
def test_chooses_as_numpy_does(game, agent, deterministic, monkeypatch):
    wanted = play(in_numpy(game), agent, deterministic=deterministic)
    assert len({str(action) for action in wanted[:80:2]}) > 1
    passes, run = [], graph.Graph.run
    monkeypatch.setattr(graph.Graph, "run", lambda *call: passes.append(call[1]) or run(*call))
    np.testing.assert_equal(
        play(Policy.load(game, seed=1), agent, deterministic=deterministic), wanted
    )
    assert 3 <= passes.count("") < 10  # of the network in NumPy


@pytest.mark.parametrize("bias", [0, 1e6])
@pytest.mark.parametrize("deterministic", [True, False])
def test_numpy_makes_the_close_choices(game, tmp_path, bias, deterministic):
    content = bytearray(game.read_bytes())
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])

    def tensor(name):
        entry = header[f"others.0.network.dense.1.{name}"]
        return np.ndarray(entry["shape"], "<f4", content, end + entry["data_offsets"][0])

    # The scores now differ by no more than their rounding.
    noise = np.random.default_rng(2).normal(1, 1e-7, tensor("weight").shape)
    tensor("weight")[:], tensor("bias")[:] = tensor("weight")[:, :1] * noise, bias
    (path := tmp_path / "tied.safetensors").write_bytes(content)
    path.write_bytes(rewritten(path, lambda *_: None))
    policy = Policy.load(path, seed=1)
    got = play(policy, deterministic=deterministic)
    np.testing.assert_equal(got, play(in_numpy(path), deterministic=deterministic))
    assert process_of(policy)


@pytest.mark.parametrize(
    ("cost", "margin", "pays"), [(0.5, 0, True), (2, 0, False), (0.5, 1e9, False)]
)
def test_the_faster_takes_the_calls(game, monkeypatch, cost, margin, pays):
    clock, run, receive = [], graph.Graph.run, child._Child.receive
    monkeypatch.setattr(child, "perf_counter", lambda: sum(clock))
    monkeypatch.setattr(graph.Graph, "run", lambda *c: clock.append(c[1] == "") or run(*c))
    monkeypatch.setattr(child._Child, "receive", lambda *c: clock.append(cost) or receive(*c))
    monkeypatch.setattr(child, "_TRIAL", 4)
    monkeypatch.setattr(child, "_PERIOD", 40)
    monkeypatch.setattr(primitives, "_MARGIN", margin)
    policy = Policy.load(game)

    def calls_in_child(frames):
        before = clock.count(cost)
        for frame in frames:
            policy.predict(frame, agent="logits")
        return clock.count(cost) - before

    assert calls_in_child(FRAMES[:3]) == 0
    assert calls_in_child(FRAMES) == (36 if pays else 4)
    cost = 0.25
    monkeypatch.setattr(primitives, "_MARGIN", 0)
    assert calls_in_child(FRAMES) == 36


def test_only_a_network_with_enough_work_gets_a_child(game, monkeypatch):
    work = 7 * 7 * 8 * (2 * 6 * 6 + 32) + 32 * 5
    for least, starts in (work, True), (work + 1, False):
        monkeypatch.setattr(child, "_LEAST_WORK", least)
        assert bool(Policy.load(game)._of("logits")._go) == starts


def test_numbers_come_from_numpy(game):
    policy, plain = Policy.load(game), in_numpy(game)
    play(policy), play(policy, "atoms")
    for frame in FRAMES[:8]:
        for name, agent in ("predict", "means"), ("probabilities", "logits"), ("values", "atoms"):
            np.testing.assert_equal(
                *(getattr(p, name)(frame, agent=agent) for p in (policy, plain))
            )


def test_a_child_starts_late_and_ends_with_its_policy(game, tmp_path):
    (path := tmp_path / "copy.safetensors").write_bytes(game.read_bytes())
    policy = Policy.load(path)
    path.unlink()
    policy.predict(FRAMES[0], agent="logits")
    assert not process_of(policy)
    wanted, process = play(policy), process_of(policy)
    copy = pickle.loads(pickle.dumps(policy))
    np.testing.assert_equal(play(copy), wanted)
    assert process_of(copy).pid != process.pid and process.poll() is None
    del policy
    assert process.returncode is not None and process.stdin.closed and process.stdout.closed


def test_many_policies_have_few_children(game):
    policies = [Policy.load(game) for _ in range(child._MAX_CHILDREN + 2)]
    for policy in policies:
        for frame in FRAMES[:5]:
            policy.predict(frame, agent="logits")
    assert 0 < sum(bool(process_of(policy)) for policy in policies) <= child._MAX_CHILDREN


def test_numpy_takes_over(game, monkeypatch):
    policy, wanted = Policy.load(game), play(in_numpy(game))
    play(policy)
    process_of(policy).kill()
    np.testing.assert_equal(play(policy), wanted)
    monkeypatch.setenv("GYMBRIDGE_BIN", "absent")
    np.testing.assert_equal(play(Policy.load(game)), wanted)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_child_shares_the_session_and_lives_through_ctrl_c(game):
    policy = Policy.load(game)
    wanted, process = play(policy), process_of(policy)
    assert os.getsid(process.pid) == os.getsid(0)
    for _ in range(3):
        process.send_signal(signal.SIGINT)
        np.testing.assert_equal(play(policy), wanted)
    assert process_of(policy) is process
    process.terminate()
    assert process.wait(10) == -signal.SIGTERM


def test_an_interrupted_call_leaves_no_stale_reply(game, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    policy = Policy.load(game)
    wanted = play(policy)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(child._Child, "receive", interrupt)
        policy.predict(FRAMES[5], agent="logits")
    np.testing.assert_equal(play(policy), wanted)
    assert process_of(policy)


def test_threads_share_a_policy(game):
    policy = Policy.load(game)
    wanted = play(policy)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal([*pool.map(play, [policy] * 3)], [wanted] * 3)
    assert process_of(policy)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_copy_has_its_own_child_and_all_end_quietly(game):
    script = f"""
import os, sys
from test_policy_child import Policy, child, np, play, process_of
child._WARM_UP, child._LEAST_WORK = 3, 1
policy = Policy.load({str(game)!r})
wanted, first = play(policy), process_of(policy).pid
copy = os.fork()
if copy:
    assert os.waitpid(copy, 0)[1] == 0
np.testing.assert_equal(play(policy), wanted)
assert (process_of(policy).pid == first) == bool(copy)
print(process_of(policy).pid)
"""
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", script]
    tests = os.path.dirname(__file__)
    done = subprocess.run(command, cwd=tests, env=environment(), capture_output=True)
    assert (done.returncode, done.stderr, len(done.stdout.split())) == (0, b"", 2)
    for pid in done.stdout.split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
