"""The worker's dealings with envs. The Go tests of package bridge cover its life as a process."""

import sys
import types

import gymnasium
import numpy as np
import pytest
from bridge_support import ZOO, open_host, refused

from gymbridge._client.child import Child
from gymbridge._client.replies import SingleReader
from gymbridge._client.session import Session
from gymbridge._server import _start_worker
from gymbridge._worker import boot
from gymbridge._worker.wire import Encoder, decode

ZERO = bytes(8)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ZOO.parent)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)


def step_once(expression):
    host, _ = open_host(f"{ZOO}:Scripted", steps=[expression])
    host.reset(None)
    return SingleReader(host._observation).step(
        decode(Encoder().encode("step", host.step(ZERO)))[1]
    )[0]


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1", "Taxi"]
)
def test_same_as_gymnasium_itself(name):
    session = Session(_start_worker(), {"env": name, "args": {"max_episode_steps": 20}, "envs": 1})
    env = gymnasium.make(session.id, max_episode_steps=20)
    assert session.observation_space == env.observation_space
    assert session.action_space == env.action_space
    env.action_space.seed(0)
    reader = SingleReader(session.observation)
    np.testing.assert_array_equal(session.reset([0], reader.start)[0], env.reset(seed=0)[0])
    for _ in range(50):
        action = env.action_space.sample()
        got, first = session.call("step", session.action.encode(action), reader.step)
        observation, *outcome, info = env.step(action)
        np.testing.assert_array_equal(got[0], observation)
        np.testing.assert_array_equal(got[4].get("action_mask"), info.get("action_mask"))
        assert list(got[1:4]) == outcome
        if first:
            np.testing.assert_array_equal(first[0], env.reset()[0])
    session.close()


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("None", "step returned None"),
        ("0, 0, False, {}", "step returned 4 values"),
        ("0, None, False, False, {}", "reward is None"),
        ("0, '1', False, False, {}", "reward is '1'"),
        ("0, 10**400, False, False, {}", "reward is 1000"),
        ("0, np.ones(2), False, False, {}", "reward has the shape (2,)"),
        ("0, 0, None, False, {}", "terminated is None"),
        ("0, 0, np.nan, False, {}", "terminated is nan"),
        ("0, 0, False, {}, {}", "truncated is {}"),
        ("0, 0, False, False, {'action_mask': [1, 1]}", "action_mask has 2 entries"),
        ("0, 0, False, False, {'action_mask': [1, 2, 0]}", "only 0 and 1"),
    ],
)
def test_bad_step(expression, text):
    with refused("contract", text):
        step_once(expression)


@pytest.mark.parametrize("expression", ["0", "None", "0, 1", "0, {}, {}"])
def test_bad_reset(expression):
    host, _ = open_host(f"{ZOO}:Scripted", first=expression)
    with refused("contract", "not (observation, info)"):
        host.reset(None)


@pytest.mark.parametrize(
    "info", ["None", "7", "[1]", "'text'", "type('Lazy', (dict,), {'items': lambda _: 1 / 0})()"]
)
def test_no_info_ends_a_run(info):
    assert step_once(f"0, 1, False, False, {info}")[1:] == (1, False, False, {})


def test_numpy_scalars_can_be_packed():
    info = "{np.str_('a'): np.uint8(3), 'b': np.True_}"
    row = step_once(f"np.int8(1), np.int64(2), np.True_, np.float32(0), {info}")
    assert row[1:] == (2, True, False, {"a": 3, "b": 1})


def test_old_step_under_a_wrapper(tmp_path):
    (tmp_path / "dated.py").write_text(
        "import gymnasium, zoo\n"
        "make = lambda: gymnasium.wrappers.ClipReward(zoo.Scripted(steps=['0, 0, 0, {}']), 0, 1)"
    )
    host, _ = open_host("dated.py:make")
    host.reset(None)
    with pytest.raises(ValueError) as caught:
        host.step(ZERO)
    assert "env 0, step 1" in str(host.explain(caught.value))
    assert "old Gym API" in str(host.explain(caught.value))


@pytest.mark.parametrize(
    ("name", "args", "text"),
    [
        ("cartpol-v1", {}, "did you mean CartPole-v1?"),
        ("Pendulum-v0", {}, "did you mean Pendulum-v1?"),
        ("CartPole-v1", {"sutton_barto": 1}, "did you mean sutton_barto_reward?"),
        ("CartPole-v1", {"max_episode_steps": 0}, "max_episode_steps is 0"),
        ("CartPole-v1", {"max_episode_steps": "9"}, "max_episode_steps is '9'"),
        (f"{ZOO}:needs", {}, "needs the env argument 'size'"),
        (f"{ZOO}:Wolk", {}, "did you mean Walk?"),
        (r"C:\my envs\absent.py:Env", {}, "there is no file"),
        ("zoo.py", {}, "as in zoo.py:MyEnv"),
        ("my/envs:Env", {}, "neither a module nor a .py file"),
        ("needy.py:Env", {}, "needs the module absent_simulator"),
        ("absent:Env-v0", {}, "needs the module absent,"),
        ("builtins:dict", {}, "gave a dict with no observation_space"),
        ("gymnasium:make_vec", {"id": "CartPole-v1"}, "gave a vector env"),
    ],
)
def test_wrong_call(name, args, text, tmp_path):
    (tmp_path / "needy.py").write_text("import absent_simulator")
    with refused("setup", text):
        open_host(name, **args)


def test_atari_package_that_registers_nothing(monkeypatch):
    """So does ale-py 0.12 under Gymnasium 1.0."""
    monkeypatch.setitem(sys.modules, "ale_py", types.ModuleType("ale_py"))
    for name in [name for name in gymnasium.registry if name.startswith("ALE/")]:
        monkeypatch.delitem(gymnasium.registry, name)  # other tests may have loaded the games
    with refused("setup", '"gymnasium" --upgrade'):
        open_host("ALE/Pong-v5")


def test_copies_must_agree(tmp_path):
    (tmp_path / "growing.py").write_text(
        "import zoo\n"
        "sizes = iter([2, 3])\n"
        "make = lambda: zoo.Scripted(action=f'Discrete({next(sizes)})')"
    )
    with refused("contract", "differ from those of the first copy"):
        open_host("growing.py:make", 2)


def test_wrong_requests():
    host, _ = open_host("CartPole-v1", 2)
    with refused("protocol", "before the first reset"):
        host.step(ZERO * 2)
    for seeds in ([1], [1, -1], [1, 2.0], [1, True], 7):
        with refused("protocol", "2 seeds"):
            host.reset(seeds)
    host.reset([0, 2**64 - 1])
    for actions in (ZERO, [0, 0], None):
        with refused("protocol", "16 bytes"):
            host.step(actions)


def test_process_refuses_a_frame_past_the_limit():
    worker = _start_worker()
    worker._input.write(b"\xff\xff\xff\xff")
    worker._input.flush()
    kind, error = decode(worker.receive())
    assert (kind, error["kind"]) == ("error", "protocol")
    assert "limit of 256 MiB" in error["message"]
    with refused("lost", "exit status 0"):
        worker.receive()
    worker.close()


def test_program_that_is_no_worker():
    with refused("setup", "(exit status 1); the last of its output:\nusage"):
        Child([sys.executable, "-c", "raise SystemExit('usage')"])
    with refused("setup", "cannot run ./absent"):
        Child(["./absent"])


def test_the_compiled_worker_is_cached(tmp_path, monkeypatch):
    def run(source):
        scope = {}
        exec(boot.compiled(dict.fromkeys(boot.MODULES, source))["host"], scope)
        return scope["x"]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert run("x = 1") == 1 and not (tmp_path / "cache").exists()  # dont_write_bytecode is set
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    assert run("x = 1") == 1
    [file] = tmp_path.glob("cache/gymbridge/*")
    whole = file.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(boot, "compile", None, raising=False)
        assert run("x = 1") == 1
        patch.setattr(boot.os, "geteuid", lambda: -1)
        with pytest.raises(TypeError):  # It compiles, since the file is another user's.
            run("x = 1")
    for damaged in (b"", whole[:-1], whole[:-9] + bytes(9)):
        file.write_bytes(damaged)
        assert run("x = 1") == 1 and len(file.read_bytes()) == len(whole)
    assert run("x = 2") == 2
    for unusable in (file, tmp_path / "no" / "home"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(unusable))
        assert run("x = 3") == 3
    assert not (tmp_path / "no").exists()
