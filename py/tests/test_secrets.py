"""A secret that is planted in each way that an env or a wrapper can get one stays in the config.

bridge/redact_test.go covers the Go server, and cli/testdata/sharing/secrets.txtar the trackers.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bridge_support import ROOT, serving
from train_support import CELL, QUICK, elsewhere, run_cell  # noqa: F401
from websockets.sync.client import connect

import gymbridge
from gymbridge import _redact
from gymbridge._binary import find_binary
from gymbridge._worker.wire import Encoder, decode

MARKER, PIN = "marmot", "73519046"
ARGS = {
    "api_key": MARKER,
    "pin": int(PIN),
    "conn": f"Server=db;Pwd={MARKER}",
    "argv": [f"--token={MARKER}"],
    "options": ["password", MARKER],
    "body": json.dumps({"k": MARKER}),
    "feed": f"wss://me:{MARKER}@example.com/{{index}}",
    "nested": {"size": 3, "more": [{"hfToken": MARKER}]},
    "table": f"/home/{MARKER}/prices.csv",
    "word": f"sk-{MARKER}9Zq81",
}
FILE = f"{MARKER}/locked.py"
# Each part fails unless it gets its secret.
ENV = f"""{CELL}
class Locked(Steady):
    def __init__(self, api_key, conn="", fail=False, **others):
        assert api_key.startswith("mar" + "mot"), api_key
        if fail:
            raise OSError(f"{{api_key}} and {{conn.rpartition('=')[2]!r}} do not open {{others}}")
        super().__init__(others.get("pay", 1.0))

    def reset(self, *, seed=None, options=None):
        assert options is None or options["cookie"] == "mar" + "mot"
        return super().reset()

def signed(env, secret, by=1):
    assert secret.startswith("mar" + "mot")
    return env
"""
ENV_FLAGS = [
    *(f"--env-arg={name}={json.dumps(value)}" for name, value in ARGS.items()),
    "--env-arg=pay=2.0",
    f"--eval-env-arg=login={MARKER}",
    f"--reset-option=cookie={MARKER}",
    f"--wrapper={FILE}:signed: {{secret: {MARKER}, by: 2}}",
]
SMALL = [f"--set={key}={value}" for key, value in (QUICK | {"eval_episodes": 1}).items()]


@pytest.fixture(autouse=True)
def env_file(elsewhere):  # noqa: F811
    Path(MARKER).mkdir()
    Path(FILE).write_text(ENV)


def command(*args, status=0):
    environment = os.environ | {"GYMBRIDGE_PYTHON": sys.executable}
    done = subprocess.run([find_binary(), *args], capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def assert_clean(*things):
    """Search texts, and the names and contents of files."""
    assert things
    for thing in things:
        data = thing if isinstance(thing, bytes) else str(thing).encode()
        if isinstance(thing, Path) and not thing.is_dir():
            data += thing.read_bytes()
        assert MARKER.encode() not in data and PIN.encode() not in data, thing


def assert_publishes_nothing(run):
    command("export", run, "--onnx=model.onnx")
    report = command("card", run, "--out=card", "--episodes=1", "--video=none", "--force", "--json")
    assert_clean(Path("model.onnx"), *Path("card").iterdir(), report)


def test_python_applies_the_rule_as_go_does():
    cases = json.loads((ROOT / "internal/settings/redact/testdata/cases.json").read_text())
    for verdict, groups in cases.items():
        for name, value in (item for args in groups for item in args.items()):
            assert _redact.allows(name, value) == (verdict == "allowed"), (name, value)


def test_a_run_keeps_its_secrets_and_still_works():
    Path("more.yaml").write_text(f"env_args.from_file: user/{MARKER}\n")
    more = "--config=more.yaml", f"--set=env_args.from_set={MARKER}:1"
    command("train", "ppo", f"{FILE}:Locked", "--out=run", *ENV_FLAGS, *SMALL, *more)
    command("resume", "run", "--steps=128")
    assert json.loads(command("eval", "run", "--json"))["returns"] == [8]
    assert MARKER in Path("run/config.yaml").read_text()
    assert_clean(Path("run/policy.safetensors"), Path("run/best.safetensors"))
    assert_publishes_nothing("run")
    assert gymbridge.Policy.load("run").env_args["pay"] == 2

    # A policy asks for what it lacks, unless its run lies beside it.
    confirmed = f"--env={FILE}:Locked", f"--wrapper={FILE}:signed"
    command("eval", "run/policy.safetensors", *confirmed)
    shutil.copy("run/policy.safetensors", "sent.safetensors")
    assert "--env-arg api_key=VALUE" in command("eval", "sent.safetensors", *confirmed, status=2)


def test_a_policy_of_an_earlier_release_is_published_without_its_secrets():
    command("train", "ppo", f"{FILE}:Locked", "--out=run", *ENV_FLAGS, *SMALL)
    old = shutil.copy(ROOT / "cli/testdata/unredacted.safetensors", "run/policy.safetensors")
    assert MARKER.encode() in Path(old).read_bytes()
    assert_publishes_nothing("run")


def test_secrets_in_python_objects_stay_in_a_run_that_can_be_moved():
    cell = run_cell(ENV)
    closed_over = MARKER
    args = {"keys": {0: MARKER}, "pair": ("token", MARKER), "raw": np.array([MARKER])}
    run = gymbridge.train(
        "ppo",
        lambda **args: cell["Locked"](closed_over, **args),
        env_args=args | {"file": Path(MARKER, "a.txt")},
        wrappers=[
            lambda env: cell["signed"](env, closed_over),
            {cell["signed"]: {"secret": MARKER}},
        ],
        **QUICK,
    ).run
    shutil.move(run, "moved")
    shutil.rmtree("runs")
    assert gymbridge.resume("moved", steps=128).results["steps"] == 128
    Path("moved").rename("renamed")
    assert gymbridge.evaluate("renamed", episodes=1, env_args={"raw": b"x"}).returns == [4]
    assert gymbridge.train(config="renamed/config.yaml").results["train_return"] == 4
    policy = gymbridge.Policy.load("renamed/policy.safetensors")
    assert gymbridge.evaluate(policy, policy.env_id, episodes=1, wrappers=[]).returns == [4]
    assert_clean(policy.path)
    assert_publishes_nothing("renamed")


def reports_in(folder):
    """Return the names of all that is in a folder, and its files but for the runs' own."""
    paths = list(Path(folder).rglob("*"))
    shown = [p for p in paths if p.suffix in (".md", ".csv", ".png") or p.name.startswith("policy")]
    return [*map(str, paths), *shown]


def test_a_sweep_and_its_comparison_tell_secrets_apart_without_showing_them():
    flags = [flag for flag in ENV_FLAGS if not flag.startswith(("--env-arg=api_key", "--wrapper"))]
    flags += [f"--grid=env_args.api_key={MARKER}a,{MARKER}b", "--seeds=1", "--out=sweep", *SMALL]
    flags += [f"--grid=wrappers=[{{{FILE}:signed: {{secret: {MARKER}}}}}]"]
    shutil.copy(FILE, "locked.py")
    sweep = ["sweep", "--algos=ppo", "--env-ids=locked.py:Locked", *flags]
    table, report = command(*sweep), json.loads(command(*sweep, "--json"))
    comparison = json.loads(command("compare", "sweep", "--out=report", "--json"))
    assert len(report["runs"]) == len(comparison["envs"]) == 2
    assert_clean(table, report, comparison, command("compare", "sweep"))
    assert_clean(*reports_in("sweep"), *reports_in("report"))


def test_a_study_reports_no_secret():
    shutil.copy(FILE, "locked.py")
    tune = ["tune", "ppo", "locked.py:Locked", *ENV_FLAGS, *SMALL, "--out=study", "--trials=1"]
    tune += [
        f"--search=env_args.token={MARKER}",
        "--search=gamma=choice(0.9,0.99)",
        "--search-only",
    ]
    tune += ["--seeds=1", "--finalists=0", "--jobs=1"]
    assert_clean(command(*tune), command(*tune, "--json"), *reports_in("study"))


@contextlib.contextmanager
def reply_to(url, **request):
    with connect(url, proxy=None) as client:
        client.send(Encoder().encode("open", {"protocol": 2, "envs": 1, **request}))
        yield client.recv()


def test_the_python_server_reveals_no_secret():
    serve = sys.executable, "-m", "gymbridge", "serve", f"{FILE}:Locked"
    with serving(*serve, *ENV_FLAGS) as (url, _):
        for request, kind in ({}, "open"), ({"evaluation": True}, "open"), ({"env": "x"}, "error"):
            with reply_to(url, **request) as reply:
                assert decode(reply)[0] == kind
                assert_clean(reply)
        command("train", "ppo", "locked.py:Locked", f"--remote={url}", "--out=run", *SMALL)
        assert_clean(*Path("run").iterdir())
        assert gymbridge.Policy.load("run").env_args["pay"] == 2
        shutil.copy("run/policy.safetensors", "sent.safetensors")
        confirmed = "--env=locked.py:Locked", "--wrapper=locked.py:signed"
        command("eval", "sent.safetensors", f"--remote={url}", *confirmed)


def test_the_python_server_does_not_pass_on_a_secret_in_an_error():
    breaks = "if fail and os.path.exists('break'):"
    Path(FILE).write_text(ENV.replace("if fail:", breaks))
    serve = sys.executable, "-m", "gymbridge", "serve", f"{FILE}:Locked", "--env-arg=fail=true"
    with serving(*serve, *ENV_FLAGS) as (url, server):
        Path("break").touch()
        with reply_to(url) as reply:
            assert "REDACTED and 'REDACTED' do not open" in decode(reply)[1]["message"]
            assert_clean(reply)
        assert f"{MARKER} and '{MARKER}' do not open" in server.stderr.readline()
