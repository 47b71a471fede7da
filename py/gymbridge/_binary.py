"""Finds and starts the gymbridge binary. Needs only the standard library."""

from __future__ import annotations

import functools
import json
import os
import shutil
import signal
import subprocess
import sys

from ._worker.protocol import PROTOCOL, BridgeError

# A pure-Python install has no such file.
_BUNDLED = os.path.join(
    os.path.dirname(__file__), "_bin", "gymbridge.exe" if sys.platform == "win32" else "gymbridge"
)
_INSTALL = (
    "install the package from a wheel, or with Go and without $GYMBRIDGE_PURE_PYTHON; or run "
    "`CGO_ENABLED=0 go install github.com/gymbridge/gymbridge/cmd/gymbridge@latest`, "
    "then put it on PATH or name it in $GYMBRIDGE_BIN"
)


def main() -> int:
    """Be the command that pip installs: the bundled binary, hosting envs in this interpreter."""
    os.environ["GYMBRIDGE_PYTHON"] = os.environ.get("GYMBRIDGE_PYTHON") or sys.executable
    command = [_BUNDLED, *sys.argv[1:]]
    try:
        if sys.platform == "win32":
            # Windows has no exec. Its console signals the binary too, which then saves the run.
            for number in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(number, lambda *_: None)
            return subprocess.call(command)
        # Python ignores these, and the binary would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(_BUNDLED, command)
    except OSError as error:
        message = f"cannot run {_BUNDLED} ({error.strerror}); install the package again"
        print(f"gymbridge: {message}", file=sys.stderr)
        return 1


def find_binary() -> str:
    """Return the path of $GYMBRIDGE_BIN, else of the bundled binary, else of gymbridge on PATH."""
    chosen = os.environ.get("GYMBRIDGE_BIN")
    if chosen:
        path = shutil.which(os.path.expanduser(chosen))
    else:
        path = _BUNDLED if os.path.exists(_BUNDLED) else shutil.which("gymbridge")
    if path is None:
        problem = f"$GYMBRIDGE_BIN is {chosen}, which is no program" if chosen else "not on PATH"
        raise BridgeError("setup", f"this needs the gymbridge command ({problem}); {_INSTALL}")
    path = os.path.abspath(path)
    _check(path, os.stat(path).st_mtime_ns)
    return path


@functools.cache
def _check(path: str, _modified: int) -> None:
    try:
        command = [path, "version", "--json"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        protocol = json.loads(done.stdout)["protocol"]
    except OSError as error:
        raise BridgeError("setup", f"cannot run {path} ({error.strerror}); {_INSTALL}") from None
    except (subprocess.SubprocessError, ValueError, LookupError, TypeError):
        raise BridgeError("setup", f"{path} is not the gymbridge command; {_INSTALL}") from None
    if protocol != PROTOCOL:
        raise BridgeError(
            "setup",
            f"{path} speaks protocol {protocol}, but this package speaks {PROTOCOL}; "
            f"both must be of one release: {_INSTALL}",
        )
