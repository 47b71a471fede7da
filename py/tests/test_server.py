"""python -m gymbridge serve, and the Python client of any server."""

import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from bridge_support import ZOO, little_memory, refused, serving
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

import gymbridge
from gymbridge.__main__ import _env_arg, _parser, main

SERVE = sys.executable, "-m", "gymbridge", "serve"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("GYMBRIDGE_TOKEN", "GYMBRIDGE_TOKEN_FILE", "GYMBRIDGE_CA_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # main would take over SIGTERM


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("-3", -3),
        ("3.0", 3.0),
        ("1e3", 1000.0),
        ("false", False),
        ("True", True),
        ("None", None),
        ("null", None),
        ("none", "none"),
        ("[-inf, inf]", [-np.inf, np.inf]),
        ("8x8", "8x8"),
        ('"3"', "3"),
        ("", ""),
        ("a=b", "a=b"),
        ("red # blue", "red # blue"),
        (r"C:\maps\new.xml", r"C:\maps\new.xml"),
        ("(1, 2.0)", {"$tuple": [1, 2.0]}),
        ("[SF, HG]", ["SF", "HG"]),
        ('{"a": [true]}', {"a": [True]}),
        ("__import__('os')", "__import__('os')"),
    ],
)
def test_env_arg(text, value):
    assert repr(_env_arg(f"key={text}")) == repr(("key", value))


def test_default_is_loopback():
    assert _parser().parse_args(["serve", "CartPole-v1"]).listen.startswith("127.0.0.1:")


# The bad certificate is found next, so these never listen, even with a broken guard.
@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--listen 0.0.0.0:0 --cert empty", "needs a token"),
        ("--listen :0 --cert empty", "needs a token"),
        ("--listen [::]:0 --cert empty", "needs a token"),
        ("--listen :0 --cert empty --token-file token", "--cert and --key"),
        ("--listen 8765 --cert empty", "write HOST:PORT"),
        ("--token-file empty", "not empty"),
        ("--token-file absent", "cannot read the token"),
        ("--env-arg colour=red", "no env argument 'colour'"),
    ],
)
def test_wrong_call(flags, text, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "token").write_text("secret")
    assert main(["serve", "CartPole-v1", "--listen", "127.0.0.1:0", *flags.split()]) == 2
    assert text in capsys.readouterr().err


def test_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "CartPole-v1", f"--listen=127.0.0.1:{taken.getsockname()[1]}"]) == 1
    assert "choose another address" in capsys.readouterr().err


def test_guards(tmp_path, monkeypatch):
    cert, key, token = (str(tmp_path / name) for name in ("cert", "key", "token"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    flags = "--cert", cert, "--key", key, "--token-file", token, "--max-connections", "1"
    with serving(*SERVE, "Pendulum-v1", "--env-arg", "g=1.5", "--max-envs=2", *flags) as (url, _):
        with refused("setup", "GYMBRIDGE_CA_FILE"):
            gymbridge.make(url=url)
        monkeypatch.setenv("GYMBRIDGE_CA_FILE", cert)
        monkeypatch.setenv("GYMBRIDGE_TOKEN", "sesame?")
        with refused("setup", f"{url} wants its token"):
            gymbridge.make(url=url)
        monkeypatch.setenv("GYMBRIDGE_TOKEN", "sesame")
        with refused("setup", "not served here"):
            gymbridge.make("os:abort", url=url)
        with refused("setup", "fixed when a server starts"):
            gymbridge.make(url=url, g=2.0)
        with refused("setup", "--max-envs"):
            gymbridge.make_vec(num_envs=3, url=url)
        with gymbridge.make(url=url) as env:
            with refused("lost", "--max-connections"):
                gymbridge.make(url=url)
            start = [-0.14995256, 0.9886932, -0.12224312]
            np.testing.assert_allclose(env.reset(seed=42)[0], start, rtol=1e-6)


def test_client_refuses_bad_servers():
    replies = {
        b"\x82\x7f" + (1 << 40).to_bytes(8, "big"): ("protocol", "limit of 256 MiB"),
        b"\x82\x7f" + (200 << 20).to_bytes(8, "big") + b"a little": ("lost", "dropped the link"),
        b"\x81\x02hi": ("protocol", "text, not binary"),
        # A ping between the two fragments of a message.
        b"\x02\x03\x92\xa4s\x89\x00\x80\x04tep\xc0": ("protocol", "'step' reply"),
    }
    pending = iter(replies)

    def answer(client):
        client.recv()
        client.socket.sendall(next(pending))
        client.socket.shutdown(socket.SHUT_WR)

    with serve(answer, "127.0.0.1", 0, close_timeout=0) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        for kind, text in replies.values():
            with little_memory(), refused(kind, text):
                gymbridge.make(url=url)


def test_bad_clients_and_a_killed_server():
    large = "--env-arg=action=Box(0, 1, (300_000,))", "--env-arg=steps=['0, action.sum(), 0, 0, 0']"
    with serving(*SERVE, f"{ZOO}:Scripted", "--max-envs=1", *large) as (url, server):
        with pytest.raises(InvalidStatus, match="403"), connect(url, origin="null", proxy=None):
            pass
        with connect(url, proxy=None) as client:
            # Only the header of 16 MiB, which is more than any request to this env.
            client.socket.sendall(b"\x82\xff" + (16 << 20).to_bytes(8, "big") + b"mask")
            with pytest.raises(ConnectionClosed, match="1009"):
                client.recv(60)
        for bad in (url.replace("ws:", "http:"), url[len("ws://") :], f"{url}?token=secret"):
            with refused("setup", "URL"):
                gymbridge.make(url=bad)
        env = gymbridge.make(url=url)
        env.reset()
        assert env.step(np.ones(300_000))[1] == 300_000
        server.kill()
        server.wait()
        with refused("lost", f"{url} dropped the link"):
            env.reset()
        with refused("lost", f"cannot reach {url}"):
            gymbridge.make(url=url)
