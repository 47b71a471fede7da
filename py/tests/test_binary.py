"""Finding the gymbridge command."""

import signal
import subprocess
import sys

import pytest
from bridge_support import environment, refused

from gymbridge import _binary
from gymbridge._binary import find_binary


@pytest.fixture(autouse=True)
def empty_path(monkeypatch, tmp_path):
    monkeypatch.delenv("GYMBRIDGE_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(_binary, "_BUNDLED", str(tmp_path / "bundled"))


def program(path, output='{"version": "v1", "protocol": 2}'):
    path.write_text(f"#!/bin/sh\n[ \"$*\" = 'version --json' ] && echo '{output}'\n")
    path.chmod(0o755)
    return str(path)


def test_the_variable_then_the_bundled_binary_then_path(tmp_path, monkeypatch):
    on_path, named = program(tmp_path / "gymbridge"), program(tmp_path / "my build")
    assert find_binary() == on_path
    bundled = program(tmp_path / "bundled")
    assert find_binary() == bundled
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for spelling in (named, "./my build", "~/my build"):
        monkeypatch.setenv("GYMBRIDGE_BIN", spelling)
        assert find_binary() == named
    monkeypatch.setenv("GYMBRIDGE_BIN", "./absent")
    with refused("setup", "$GYMBRIDGE_BIN is ./absent"):
        find_binary()


def test_absent():
    with refused("setup", "(not on PATH); install the package from a wheel"):
        find_binary()


def test_a_bundled_binary_that_cannot_run(tmp_path):
    (tmp_path / "bundled").touch()
    with refused("setup", "bundled (Permission denied)"):
        find_binary()


def launch(binary, *args, **variables):
    code = f"from gymbridge import _binary as b; b._BUNDLED = {str(binary)!r}; exit(b.main())"
    command, env = [sys.executable, "-c", code, *args], {**environment(), **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("given", "used"), [("", sys.executable), ("mine", "mine")])
def test_the_command_hosts_envs_in_its_own_interpreter_unless_told(given, used):
    script = 'echo "$GYMBRIDGE_PYTHON"; echo "$0"; exit 7'
    done = launch("/bin/sh", "-c", script, "a $b", GYMBRIDGE_PYTHON=given)
    assert (done.returncode, done.stdout.splitlines()) == (7, [used, "a $b"])


@pytest.mark.parametrize("name", ["TERM", "PIPE", "XFSZ"])
def test_the_command_becomes_the_binary_and_ignores_no_signal(name):
    done = launch("/bin/sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert done.returncode == -signal.Signals[f"SIG{name}"]


def test_the_command_without_its_binary(tmp_path):
    done = launch(tmp_path / "absent")
    assert done.returncode == 1
    assert done.stderr.endswith("(No such file or directory); install the package again\n")


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ('{"protocol":1}', "speaks protocol 1, but this package speaks 2"),
        ("usage", "is not the gymbridge command"),
        ("[]", "is not the gymbridge command"),
    ],
)
def test_another_program(output, text, tmp_path):
    program(tmp_path / "gymbridge", output)
    with refused("setup", text):
        find_binary()


def test_importing_the_package_needs_nothing_else():
    code = "import gymbridge._binary; gymbridge.BridgeError; assert 'make' in dir(gymbridge)"
    subprocess.run([sys.executable, "-S", "-c", code], env=environment(), check=True)
