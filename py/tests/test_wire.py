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
from gymnasium.vector import utils

from gymbridge import BridgeError
from gymbridge._client.replies import VectorReader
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


def stacked(*observations):
    space = Demo().observation_space
    return utils.concatenate(space, observations, utils.create_empty_array(space, 2))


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
        info = {"t": 1, "u": 2}
        return observation(action + 0.25, action // 2), action + 0.5, action == 2, False, info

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


def step(session, same_step=True):
    reader = VectorReader(session.observation, 2, same_step)
    return session.call("step", np.int64([0, 2]).tobytes(), reader.step)


def changed(**fields):
    """Return the step reply of the vectors, with other values for some fields."""
    names = "observations rewards terminated truncated skipped firsts infos goal_infos"
    reply = dict(zip(names.split(), decode(message("step reply"))[1], strict=True))
    return Encoder().encode("step", list((reply | fields).values()))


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
    start, mask, both = observation(0, -1), [1, 0, 1], np.array([True, True])
    got = session.reset([0, 2**32], VectorReader(session.observation, 2, True).start)
    info = {"action_mask": np.int8([mask, mask]), "_action_mask": both}
    assert data_equivalence(got, (stacked(start, start), info), exact=True)
    going, last, ended = observation(0.25, 0), observation(2.25, 1), np.array([False, True])
    outcome = np.array([0.5, 2.5]), ended, ~both

    def measured(has):
        return {"t": 1.0 * has, "_t": has, "u": 2.0 * has, "_u": has}

    want = stacked(going, last), *outcome, measured(both)
    assert data_equivalence(step(session, same_step=False), want, exact=True)
    info = measured(~ended) | {"action_mask": np.int8([[0, 0, 0], mask])}
    info |= {"final_obs": np.array([None, last]), "final_info": measured(ended)}
    info |= dict.fromkeys(["_action_mask", "_final_obs", "_final_info"], ended)
    assert data_equivalence(step(session), (stacked(going, start), *outcome, info), exact=True)
    assert data_equivalence(session.render(), env.render(), exact=True)
    session.close()
    assert link.closed


@pytest.mark.parametrize(
    ("kind", "text", "reply"),
    [
        ("env", "env 1, step 3: ValueError: é\nTraceback", message("error")),
        ("protocol", "a 'reset' reply to a step request", message("reset reply")),
        ("protocol", "of the wrong form", Encoder().encode("step", [])),
        ("protocol", "has 1 bytes", changed(observations=[b"x", None])),
        ("protocol", "of the wrong form", changed(observations=[bytes(36), b"odd"])),
        ("protocol", "rewards is not a bin of 16 bytes", changed(rewards=[0.5, 2.5])),
        ("protocol", "terminated is not a bin of 2 bytes", changed(terminated=b"\0")),
        ("protocol", "skips a step", changed(skipped=b"\1\0")),
        ("protocol", "of the wrong form", changed(firsts=None)),
        ("protocol", "has 36 bytes, not 18", changed(firsts=[bytes(36), None])),
        ("protocol", "infos is not a bin of 32 bytes", changed(infos=[["t", "u"], bytes(16)])),
        ("protocol", "not an array of strings", changed(infos=[[1], bytes(16)])),
        ("protocol", "ends too soon", b"\x92\xa4step" + b"\xdc\x00\x40" * 30),
    ],
)
def test_client_refuses_a_reply_and_lets_go(kind, text, reply):
    link = Replay(step=reply)
    session = Session(link, {"env": "Demo-v0", "args": ARGS, "envs": 2, "render": True})
    with refused(kind, text):
        step(session)
    assert link.closed
    with refused("lost", "failed earlier"):
        step(session)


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
            assert len(step(session)[1]) == 2
        except BridgeError:
            refusals += 1
    assert 0 < refusals < 500
