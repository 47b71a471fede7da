"""Watching, stopping and resuming a run from Python, with the real command."""

import csv
import dataclasses
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from train_support import QUICK, Steady, elsewhere  # noqa: F401

import gymbridge
from gymbridge._train.results import decode

SMALL = {"steps": 640, "envs": 2, "n_steps": 32, "log_every": 64, "eval_every": 256, "net_arch": 8}


def train(**more):
    return gymbridge.train("ppo", "CartPole-v1", **{"progress": False, **SMALL, **more})


def rows(run):
    with open(Path(run) / "metrics.csv") as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def test_the_callback_gets_each_row_while_training_waits():
    events = []

    def callback(event):
        assert threading.current_thread() is threading.main_thread()
        assert len(rows(event.run)) == len(events)
        events.append(event)

    policy = train(callback=callback)
    assert [{"step": e.step, **e.metrics} for e in events] == [
        pytest.approx(row) for row in rows(policy.run)
    ]
    assert {e.run for e in events} == {policy.run}
    assert [e.step for e in events if e.evaluation] == [256, 512, 640]
    assert events[-1].evaluation == gymbridge.evaluate(policy)
    assert events[-1].evaluation.eval_return_mean == policy.results["eval_return_mean"]
    assert policy.results["stopped"] is False and "event" not in policy.results
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].step = 0


def test_the_callback_sets_and_logs():
    events = []

    def callback(event):
        events.append(event)
        event.set(learning_rate=1 / event.step, lr_schedule="constant", target_kl=None)
        event.set(ent_coef=np.float32(0.5))
        event.log("custom/half", np.float32(event.step / 2))
        for settings in {"learning_rate": -1}, {"net_arch": [4]}, {"learnig_rate": 1}:
            with pytest.raises(ValueError, match=next(iter(settings))):
                event.set(**settings)
        for name, value in ("=A1", 1), ("charts/SPS", 1), ("x", np.nan):
            with pytest.raises(ValueError):
                event.log(name, value)
        with pytest.raises(TypeError):
            event.log("x", "1")

    policy = train(callback=callback, steps=256)
    logged = rows(policy.run)
    assert [row["custom/half"] for row in logged] == [32, 64, 96, 128]
    rates = [row["charts/learning_rate"] for row in logged[1:]]
    assert rates == pytest.approx([1 / 64, 1 / 128, 1 / 192])
    assert "ent_coef: 0.5\n" in (policy.run / "config.yaml").read_text()
    with pytest.raises(RuntimeError, match="until its callback returns"):
        events[0].log("late", 1)


@pytest.mark.parametrize("goes_on", [lambda step: step < 192, lambda step: np.int64(step) < 192])
def test_false_stops_and_resume_ends_as_if_it_had_not(goes_on):
    policy = train(callback=lambda event: goes_on(event.step))
    assert (policy.results["steps"], policy.results["stopped"]) == (192, True)
    steps = []
    policy = gymbridge.resume(policy, callback=lambda event: steps.append(event.step))
    assert steps == list(range(256, 641, 64))
    assert policy.path.read_bytes() == train().path.read_bytes()
    assert gymbridge.resume(policy.run, steps=1e3, eval_episodes=1).results["steps"] == 1024


def test_true_and_none_continue():
    answers = iter([True, np.True_, *[None] * 8])
    assert train(callback=lambda _: next(answers)).results["steps"] == 640


@pytest.mark.parametrize("answer", [{"learning_rate": 0.1}, 0, "stop", np.zeros(2)])
def test_an_answer_that_would_be_ignored_is_refused_and_the_run_is_saved(answer):
    with pytest.raises(TypeError, match=f"returned a {type(answer).__name__}"):
        train(callback=lambda _: answer, out="run")
    assert gymbridge.resume("run").results["steps"] == 640


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), SystemExit(3)])
def test_an_exception_saves_the_run_and_is_raised_again(error, capfd):
    def callback(event):
        if event.step == 128:
            raise error

    with pytest.raises(type(error)) as raised:
        train(callback=callback, out="run")
    assert raised.value is error
    assert ("gymbridge resume run" in capfd.readouterr().err) != isinstance(error, Exception)
    policy = gymbridge.resume("run")
    assert "Resuming at step 128" in capfd.readouterr().err
    assert policy.path.read_bytes() == train().path.read_bytes()


def test_an_exception_does_not_hide_a_failed_save(capfd):
    def callback(event):
        (event.run / "checkpoint.safetensors" / "in the way").mkdir(parents=True)
        raise KeyError

    with pytest.raises(KeyError):
        train(callback=callback)
    assert "checkpoint.safetensors" in capfd.readouterr().err


def test_a_command_that_dies_during_the_callback_is_an_error(capfd):
    def callback(_):
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)

    def env():
        Path("pid").write_text(str(os.getppid()))
        return Steady()

    with pytest.raises(gymbridge.BridgeError, match="died") as failure:
        gymbridge.train("ppo", env, callback=callback, **{**QUICK, "steps": 1e9})
    assert failure.value.kind == "lost"


def test_wrong_calls_begin_no_run():
    with pytest.raises(TypeError, match="callback is a list"):
        train(callback=[print])
    with pytest.raises(gymbridge.BridgeError, match="nowhere") as failure:
        gymbridge.resume("nowhere")
    assert failure.value.kind == "setup"
    for track in ("diary", ["diary", "wandb"]):
        with pytest.raises(gymbridge.BridgeError, match=r'"diary".*wandb'):
            train(track=track)
    assert not os.listdir()


def test_results_take_fields_that_a_later_command_adds():
    evaluation = {"env": "E", "episodes": 1, "eval_return_mean": 3, "eval_return_std": 0}
    evaluation |= {"returns": [3], "lengths": [3], "cut_off": 0, "later": [1]}
    line = {"run": "r", "step": 1, "metrics": {"x": 2}, "evaluation": evaluation, "later": {}}
    event = decode(gymbridge.Event, line)
    assert repr((event.metrics, event.evaluation.returns)) == "({'x': 2.0}, [3.0])"


def test_a_script_gets_plain_lines(capfd):
    train(progress=True)
    log = capfd.readouterr().err
    assert "step 640 of 640: return" in log and "\r" not in log


def test_a_notebook_gets_a_bar():
    pytest.importorskip("ipywidgets")
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell = f"import gymbridge; gymbridge.train('ppo', 'CartPole-v1', **{SMALL})\n"
        cell += f"gymbridge.sweep('ppo', 'CartPole-v1', seeds=[1, 2], **{SMALL})"
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    contents = [message["content"] for message in messages]
    data = [content.get("data", {}) for content in contents]
    assert sum("application/vnd.jupyter.widget-view+json" in item for item in data) == 2
    assert 640 in [item.get("state", {}).get("value") for item in data]
    log = "".join(content.get("text", "") for content in contents)
    assert "evaluation return" in log and "of 640:" not in log and "of 1280:" not in log
