"""Builds the wheel and the sdist, and installs them as a user would."""

import json
import os
import signal
import subprocess
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TRAIN = "import gymbridge; gymbridge.train('ppo', 'FrozenLake-v1', steps=64, out='run')"
NO_GO = {"PATH": "/nonexistent"}
# Where a user has set none of our variables, and has not activated the venv.
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("GYMBRIDGE_", "PYTHON"))}


def run(*command, cwd, status=0, **variables):
    done = subprocess.run(command, cwd=cwd, env=CLEAN | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def build(kind, into, source=ROOT / "py", **options):
    python = os.environ["GYMBRIDGE_TEST_PYTHON"]
    return run(python, "-m", "hatchling", "build", "-t", kind, "-d", into, cwd=source, **options)


class Venv:
    """A new venv, used with no Go on the PATH. It borrows our packages, to spare the downloads."""

    def __init__(self, folder):
        self.folder = folder
        self.python, self.command = folder / "v env/bin/python", folder / "v env/bin/gymbridge"
        venv.create(folder / "v env", symlinks=True)
        site = next(folder.glob("v env/lib/python3.*/site-packages"))
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, **NO_GO | options)

    def install(self, *what, **options):
        return self.run(self.python, "-m", "pip", "install", "--no-deps", *what, **options)

    def version(self):
        return json.loads(self.run(self.command, "version", "--json").stdout)["version"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build("wheel", folder, GOOS="plan9")  # a Go programmer's variable must not reach the binary
    return next(folder.iterdir())


@pytest.fixture
def user(wheel, tmp_path):
    user = Venv(tmp_path)
    user.install(wheel)
    return user


def test_the_wheel_carries_the_licences(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name.partition(".dist-info/")[2]: name for name in archive.namelist()}
        assert archive.read(files["licenses/LICENSE"]) == (ROOT / "LICENSE").read_bytes()
    assert "extra_metadata/licenses/gonum.org/v1/plot/LICENSE" in files


def test_the_wheel_is_the_whole_setup(wheel, user):
    assert user.version().partition("+")[0] == "v" + wheel.name.split("-")[1]
    user.run(user.python, "-c", TRAIN)
    user.run(user.command, "eval", "run", "--episodes", "1")
    grid = ["--algos", "ppo", "--env-ids", "FrozenLake-v1", "--seeds", "1-2", "--steps", "64"]
    user.run(user.command, "sweep", *grid, "--out", "sweep")
    assert len(list(user.folder.glob("sweep/*/policy.safetensors"))) == 2
    check = [user.command, "check", "FrozenLake-v1"]
    assert "nopython" in user.run(*check, status=2, GYMBRIDGE_PYTHON="nopython").stderr
    assert "nopython" in user.run(*check, "--python", "nopython", status=2).stderr


def test_a_signal_saves_the_run(user):
    command = [user.command, "train", "ppo", "FrozenLake-v1", "--steps", "1e9", "--out", "run"]
    with subprocess.Popen(
        command, cwd=user.folder, env=CLEAN | NO_GO, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        log = process.stderr.read()
    assert process.returncode == 130, log
    assert list(user.folder.glob("run/checkpoint*")), log


def test_the_sdist_builds_alone_and_installs_as_editable(tmp_path):
    build("sdist", tmp_path)
    (sdist,) = tmp_path.iterdir()
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    source = tmp_path / sdist.name.removesuffix(".tar.gz")
    user = Venv(tmp_path)
    user.install("--editable", source, PATH=os.environ["PATH"])
    assert user.version() == "v" + source.name.split("-")[1]
    user.run(user.python, "-c", TRAIN)

    # The binary that this leaves among the sources gets into no other build.
    build("wheel", tmp_path / "pure", source, GYMBRIDGE_PURE_PYTHON="1")
    with zipfile.ZipFile(next(tmp_path.glob("pure/*-py3-none-any.whl"))) as archive:
        assert not [name for name in archive.namelist() if "/_bin/" in name]


def test_without_go_the_message_names_an_install_that_works(tmp_path):
    user = Venv(tmp_path)
    refusal = user.install(ROOT / "py", status=1).stderr
    assert "needs Go 1." in refusal and "GYMBRIDGE_PURE_PYTHON=1" in refusal
    assert "Traceback" not in refusal
    user.install(ROOT / "py", GYMBRIDGE_PURE_PYTHON="1")
    assert not user.command.exists()
    assert "needs the gymbridge command" in user.run(user.python, "-c", TRAIN, status=1).stderr
    user.run(user.python, "-c", TRAIN, PATH=os.path.dirname(os.environ["GYMBRIDGE_BIN"]))


def test_an_unknown_target(tmp_path):
    done = build("wheel", tmp_path, status=1, GYMBRIDGE_TARGET="linux")
    assert "choose from linux/amd64" in done.stderr
