"""gymbridge.train, with the real command."""

import contextlib
import functools
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from train_support import CELL, QUICK, Steady, elsewhere  # noqa: F401

import gymbridge
from gymbridge._binary import find_binary


def test_learns_and_reports(tmp_path, capfd):
    with contextlib.redirect_stderr(io.StringIO()) as notebook:
        policy = gymbridge.train("PPO", "CartPole-v1", steps=3e4, seed=np.int64(3))
    assert "evaluation return" in notebook.getvalue()
    assert capfd.readouterr() == ("", "")
    assert policy.run == tmp_path / "runs" / "ppo-CartPole-v1-seed3"
    assert policy.results["backend"] == "native"
    assert policy.results["eval_return_mean"] > 100  # random actions give 22

    env = gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, _, fallen, _, _ = env.step(policy.predict(observation)[0])
        assert not fallen


def test_gives_the_policy_that_the_command_gives(capfd):
    Path("config.yaml").write_text("gamma: 0.9\nn_steps: 32\n")
    settings = {"net_arch": (8, np.int64(4)), "learning_rate": 1e-5, "normalize_obs": False}
    policy = gymbridge.train(
        "ppo",
        "Pendulum-v1",
        steps=1,
        seed=7,
        out=Path("-my run"),
        config="config.yaml",
        progress=False,
        env_args={"g": 3.0},
        **settings,
    )
    assert capfd.readouterr() == ("", "")
    flags = "--steps 1 --seed 7 --out theirs --config config.yaml --env-arg g=3.0"
    flags += " --set net_arch=8,4 --set learning_rate=0.00001 --set normalize_obs=false"
    subprocess.run([find_binary(), "train", "ppo", "Pendulum-v1", *flags.split()], check=True)
    assert policy.path.read_bytes() == Path("theirs/policy.safetensors").read_bytes()


def test_env_args_keep_their_types():
    args = {"pay": 2, "a": [1e-7, 2.0, None, True, -np.inf], "b": {"010": 'None, "é": #\n😀'}}
    policy = gymbridge.train("ppo", Steady, env_args=args, **QUICK)
    assert policy.results["train_return"] == 8
    assert repr(sorted(policy.env_args.items())) == repr(sorted((args | {"b": "REDACTED"}).items()))


def test_each_copy_has_its_own_closure():
    env = Steady(pay=3)
    assert gymbridge.train("ppo", lambda: env, **QUICK).results["train_return"] == 12


def test_takes_an_id_registered_here(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("mine/Steady-v0", Steady, max_episode_steps=2)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert gymbridge.train("ppo", spec.id, **QUICK).results["train_return"] == 2


def test_the_command_can_open_the_run_later(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "only_on_my_path.py").write_text(CELL)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    factory = functools.partial(__import__("only_on_my_path").Steady, pay=5)
    policy = gymbridge.train("ppo", factory, out="run", **QUICK)
    command = [find_binary(), "eval", policy.run, "--json"]
    assert json.loads(subprocess.check_output(command, cwd="lib"))["eval_return_mean"] == 20

    (module,) = policy.run.glob("env_*.py")
    module.write_text(module.read_text().replace(f"3.{sys.version_info.minor}.", "3.9."))
    assert b"pickled by Python 3.9.x" in subprocess.run(command, capture_output=True).stderr


def test_says_why_it_failed():
    with pytest.raises(gymbridge.BridgeError, match=r"^[^\n]*learning_rate") as failure:
        gymbridge.train("ppo", "CartPole-v1", learning_rat=1, progress=False)
    assert failure.value.kind == "setup"
    with pytest.raises(gymbridge.BridgeError, match=r"(?s)cell\.py.*in step.*saved") as failure:
        gymbridge.train("ppo", lambda: Steady("text"), progress=False, **QUICK)
    assert failure.value.kind == "stopped"


def test_a_refused_call_leaves_the_folder_as_it_was():
    gymbridge.train("ppo", Steady, out="run", **QUICK)
    before = {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}
    for env in (Steady, lambda: Steady(2)):
        with pytest.raises(gymbridge.BridgeError, match="already holds a run"):
            gymbridge.train("ppo", env, out="run", **QUICK)
    assert before == {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}


def test_refuses_what_cannot_reach_go():
    lock = threading.Lock()
    for env, settings, message in [
        (Steady(), {}, "give an id, the env's class, or a function"),
        (lambda: Steady(lock), {}, "cannot be sent to the workers.*lock"),
        (Steady, {"learning_rate": lambda left: left}, "learning_rate holds a function"),
        (Steady, {"env_args": {"pay": lock}}, "cannot be sent to the workers.*lock"),
    ]:
        with pytest.raises(TypeError, match=message):
            gymbridge.train("ppo", env, **settings)
    assert not os.listdir()


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


@contextlib.contextmanager
def training_forever():
    """Yield a Python in mid-training, and the pids of its worker and its gymbridge."""
    train = "gymbridge.train('ppo', Steady, steps=1e12, out='run', envs=1, eval_every=0)"
    # A shell's background jobs, such as these tests may be, start with SIGINT ignored.
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{CELL}\nimport gymbridge, signal\n{listen}\n{train}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as caller:
        try:
            line = next(line for line in caller.stderr if line.startswith("pids"))
            yield caller, line.split()[1:]
        finally:
            caller.kill()


def test_an_interrupt_saves_and_leaves_no_process():
    with training_forever() as (caller, pids):
        assert all(map(running, pids))
        caller.send_signal(signal.SIGINT)
        log = caller.stderr.read()
    assert "gymbridge resume run" in log
    assert log.endswith("KeyboardInterrupt\n")
    assert not any(map(running, pids))
    assert gymbridge.Policy.load("run").predict(0)[0] in (0, 1)


def test_training_ends_when_its_caller_is_killed():
    with training_forever() as (caller, pids):
        caller.kill()
    deadline = time.monotonic() + 60
    while any(map(running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    left = list(filter(running, pids))
    for pid in left:
        os.kill(int(pid), signal.SIGKILL)
    assert not left
