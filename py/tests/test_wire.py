"""Frames: the vectors that Go is held to as well, and the limits."""

import io
import json
import random

import gymnasium
import numpy as np
import pytest
from bridge_support import ROOT, little_memory, open_host, refused
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from gymbridge import BridgeError
from gymbridge._client.session import Session
from gymbridge._worker.protocol import MAX_MESSAGE
from gymbridge._worker.spaces import codec
from gymbridge._worker.wire import Encoder, Pipe, decode

VECTORS = json.loads((ROOT / "internal/protocol/wire/testdata/vectors.json").read_text())
FRAMES = {name: bytes.fromhex(frame) for name, frame in VECTORS["frames"].items()}
ARGS = {"flag": True, "rate": 3.0, "size": 3}


def message(name):
    return Pipe(io.BytesIO(FRAMES[name]), -1).receive()


def observation(x, n):
    body = np.array([x, -1.5], np.float32), np.int64(n)
    return {"body": body, "eye": np.array([[7, 255]], np.uint8)}


class Demo(gymnasium.Env):
    """The env of the vectors."""

    def __init__(self, **_):
        box = spaces.Box(np.array([0, -np.inf], np.float32), 9)
        body = spaces.Tuple([box, spaces.Discrete(3, start=-1)])
        self.observation_space = spaces.Dict(body=body, eye=spaces.Box(0, 255, (1, 2), np.uint8))
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return observation(0, -1), {"action_mask": [1, 0, 1]}

    def step(self, action):
        return observation(action + 0.25, action // 2), action + 0.5, action == 2, False, {"t": 1}

    def render(self):
        return np.arange(1, 7, dtype=np.uint8).reshape(1, 2, 3)


class Replay:
    """A link that expects the requests of the vectors, and gives their replies."""

    def __init__(self, **replies):
        self.replies, self.closed = replies, False

    def send(self, request):
        self.kind = decode(request)[0]
        assert request == message(f"{self.kind} request")

    def receive(self):
        return self.replies.get(self.kind) or message(f"{self.kind} reply")

    def wait(self):
        pass

    def close(self):
        self.closed = True


def test_worker_writes_the_vectors(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Demo-v0", Demo, 0.5, max_episode_steps=200)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    host, opened = open_host(spec.id, 2, **ARGS)
    assert "wrappers" in opened.pop("features")  # the vectors are of a worker that has none
    assert opened.pop("requests") == ["probe"]
    for kind, body in {
        "open": {**opened, "versions": {"demo": "1"}},
        "reset": host.reset(decode(message("reset request"))[1]),
        "step": host.step(decode(message("step request"))[1]),
        "render": host.render(),
        "close": host.close(),
    }.items():
        assert Encoder().encode(kind, body).hex() == message(f"{kind} reply").hex()
    error = BridgeError("env", "ValueError: é", 1, "step 3", "Traceback")
    assert Encoder().encode("error", error.body()) == message("error")


def test_client_reads_the_vectors():
    link, env = Replay(), Demo()
    session = Session(link, {"env": "Demo-v0", "args": ARGS, "envs": 2, "render": True})
    assert (session.observation_space, session.action_space) == (
        env.observation_space,
        env.action_space,
    )
    assert (session.max_steps, session.reward_threshold) == (200, 0.5)
    start = observation(0, -1), {"action_mask": np.array([1, 0, 1], np.int8)}
    assert data_equivalence(tuple(session.reset([0, 2**32])[1]), start, exact=True)
    going, ended = session.step([0, 2])
    assert going[1:] == (0.5, False, False, {"t": 1}, None)
    assert ended[1:5] == (2.5, True, False, {"t": 1})
    assert data_equivalence(ended.observation, observation(2.25, 1), exact=True)
    assert data_equivalence(tuple(ended.first), start, exact=True)
    assert data_equivalence(session.render(), env.render(), exact=True)
    session.close()
    assert link.closed


@pytest.mark.parametrize(
    ("kind", "text", "reply"),
    [
        ("env", "env 1, step 3: ValueError: é\nTraceback", message("error")),
        ("protocol", "a 'reset' reply to a step request", message("reset reply")),
        ("protocol", "of the wrong form", Encoder().encode("step", [])),
        ("protocol", "has 1 bytes", Encoder().encode("step", [[[b"x", None], 0, 0, 0, {}, 0]] * 2)),
    ],
)
def test_client_refuses_a_reply_and_lets_go(kind, text, reply):
    link = Replay(step=reply)
    session = Session(link, {"env": "Demo-v0", "args": ARGS, "envs": 2, "render": True})
    with refused(kind, text):
        session.step([0, 2])
    assert link.closed
    with refused("lost", "failed earlier"):
        session.step([0, 2])


@pytest.mark.parametrize(
    "change",
    [{"shape": [1 << 14, 1 << 14]}, {"shape": [-1]}, {"dtype": "object"}, {"kind": "Text"}],
)
def test_space_that_lies(change):
    _, opened = decode(message("open reply"))
    opened["action"][0].update({"kind": "Box", **change})
    with little_memory(), refused("protocol", "a space"):
        Session(
            Replay(open=Encoder().encode("open", opened)),
            {"env": "Demo-v0", "args": ARGS, "envs": 2, "render": True},
        )


@pytest.mark.parametrize("dtype", VECTORS["arrays"])
def test_arrays(dtype):
    vector = VECTORS["arrays"][dtype]
    leaf = codec(spaces.Box(0, 1, (2,), np.dtype(dtype)), "value")
    assert leaf.encode(np.array(vector["values"], dtype)).hex() == vector["bytes"]
    assert leaf.decode(bytes.fromhex(vector["bytes"]), 1)[0].tolist() == vector["values"]


@pytest.mark.parametrize("name", VECTORS["malformed"])
def test_malformed_message(name):
    with little_memory(), refused("protocol", "malformed message"):
        decode(bytes.fromhex(VECTORS["malformed"][name]))


def test_nesting_limit():
    assert decode(bytes.fromhex(VECTORS["deepest"]))[0] == "open"
    with little_memory(), refused("protocol", "nested more than 32 deep"):
        decode(b"\x91" * 100_000 + b"\x00")


def test_frame_that_lies():
    stream = io.BytesIO((MAX_MESSAGE + 1).to_bytes(4, "little") + b"a little")
    with little_memory(), refused("protocol", "limit of 256 MiB"):
        Pipe(stream, -1).receive()
    assert stream.tell() == 4
    stream = io.BufferedReader(io.BytesIO(MAX_MESSAGE.to_bytes(4, "little") + b"a little"))
    with little_memory(), pytest.raises(EOFError):
        Pipe(stream, -1).receive()


def test_damaged_replies_give_a_result_or_a_bridge_error():
    draw, refusals = random.Random(1), 0
    for _ in range(500):
        damaged = bytearray(message("step reply"))
        for _ in range(3):
            damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        session = Session(
            Replay(step=bytes(damaged)), {"env": "Demo-v0", "args": ARGS, "envs": 2, "render": True}
        )
        try:
            assert len(session.step([0, 2])) == 2
        except BridgeError:
            refusals += 1
    assert 0 < refusals < 500
