"""What the tests of the worker, the server and the client share."""

import contextlib
import os
import re
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from gymbridge import BridgeError
from gymbridge._worker.host import Host

ROOT = Path(__file__).resolve().parents[2]
ZOO = ROOT / "bridge" / "testdata" / "zoo.py"


def open_host(name, count=1, render=False, **args):
    """Return envs hosted in this process, and the reply to their open request."""
    host = Host()
    request = {"protocol": 2, "env": name, "args": args, "envs": count, "render": render}
    return host, host.open(request)


@contextlib.contextmanager
def refused(kind, text):
    with pytest.raises(BridgeError, match=re.escape(text)) as caught:
        yield
    assert caught.value.kind == kind


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


def environment():
    """Return an environment in which Python finds this checkout's package."""
    return {**os.environ, "PYTHONPATH": str(ROOT / "py"), "PYTHONDONTWRITEBYTECODE": "1"}


@contextlib.contextmanager
def serving(*command):
    """Run a server on a free loopback port, and give its URL and process."""
    command = [*command, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as server:
        try:
            line = server.stderr.readline()
            url = re.search(r"wss?://127\.0\.0\.1:\d+", line)
            assert url, line
            yield url[0], server
        finally:
            server.terminate()
            assert "Traceback" not in server.communicate(timeout=60)[1]
