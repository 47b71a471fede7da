"""The arrays of a step, from a worker to a client, against Gymnasium's own vector env."""

import copy
import sys
import types

import gymnasium
import numpy as np
import pytest
from bridge_support import refused
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from gymbridge._client.replies import SingleReader, VectorReader
from gymbridge._worker import stacks
from gymbridge._worker.host import Host
from gymbridge._worker.spaces import codec
from gymbridge._worker.steps import InfoTable
from gymbridge._worker.wire import Encoder, decode

pytestmark = pytest.mark.skipif(
    not hasattr(gymnasium.vector, "AutoresetMode"), reason="needs Gymnasium 1.1"
)

BOX = spaces.Box(-1, 1, (2,))
SPACES = {
    "box": BOX,
    "nested": spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), BOX]), b=spaces.MultiBinary([2, 3])),
    "sequence": spaces.Dict(a=BOX, b=spaces.Sequence(BOX, stack=True)),
}
COUNT = 4


class Ragged(gymnasium.Env):
    """Its masks, its infos and the ends of its episodes come at random."""

    action_space = spaces.Discrete(3)

    def __init__(self, space):
        self.observation_space = copy.deepcopy(SPACES[space])

    def show(self, info):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        if self.np_random.random() < 0.5:
            info["action_mask"] = self.np_random.integers(2, size=3, dtype=np.int8)
        return self.observation_space.sample(), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show({})

    def step(self, action):
        draw = self.np_random.random
        keys = self.np_random.permutation(["x", "y", "z"]).tolist()
        observation, info = self.show({key: draw() for key in keys if draw() < 0.7})
        return observation, action + draw(), draw() < 0.2, draw() < 0.2, info


def sync(space, mode):
    return gymnasium.vector.SyncVectorEnv([lambda: Ragged(space)] * COUNT, autoreset_mode=mode)


@pytest.fixture
def open_envs(monkeypatch):
    def open_(make, **request):
        module = types.ModuleType("made")
        module.make = make
        monkeypatch.setitem(sys.modules, "made", module)
        monkeypatch.setattr(sys, "path", sys.path.copy())
        host = Host()
        host.open({"protocol": 2, "env": "made:make", "envs": COUNT, "batch": True, **request})
        return host

    return open_


def sent(body):
    return decode(Encoder().encode("step", body))[1]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(
    ("held", "mode"),
    [
        ("copies", "SameStep"),
        ("copies", "NextStep"),
        ("SameStep", "SameStep"),
        ("Disabled", "SameStep"),
        ("NextStep", "NextStep"),
        ("listed", "NextStep"),
    ],
)
def test_steps_are_those_of_gymnasiums_vector(space, held, mode, open_envs):
    make = {
        "copies": lambda: Ragged(space),
        "listed": lambda: gymnasium.wrappers.vector.DictInfoToList(sync(space, mode)),
    }.get(held, lambda: sync(space, held))
    host, twin = open_envs(make, next_step_reset=mode == "NextStep"), sync(space, mode)
    reader = VectorReader(codec(SPACES[space], "observation"), COUNT, mode == "SameStep")
    seeds = list(range(COUNT))
    assert data_equivalence(reader.start(sent(host.reset(seeds))), twin.reset(seed=seeds), True)
    for actions in np.random.default_rng(0).integers(3, size=(25, COUNT)):
        got, want = reader.step(sent(host.step(actions.tobytes()))), twin.step(actions)
        assert data_equivalence(got, want, exact=True), (got, want)


def test_invented_info_keys_are_forgotten():
    table = InfoTable(1)
    for step in range(200):
        table.add(0, {"huge": 1 if step < 9 else 10**400, f"key {step}": step, "kept": np.True_})
        keys, cells = table.take()
        got = {k: x for k, x in zip(keys, np.frombuffer(cells), strict=True) if not np.isnan(x)}
        assert got == {f"key {step}": step, "kept": 1} | ({"huge": 1} if step < 9 else {})
        assert len(keys) < 70


def test_many_lasting_info_keys_are_kept():
    table, columns = InfoTable(1), []
    for _ in range(2):
        table.add(0, {f"key {i}": 1.0 for i in range(200)})
        columns.append(table.take()[0])
    assert columns[0] is columns[1]


def test_an_info_that_is_nan_differs_from_one_that_is_absent():
    table = np.float64([np.nan, np.inf]).tobytes() + b"\xff" * 8
    reply = [[bytes(8), None], bytes(8), b"\0", b"\0", None, None, [["a", "b", "c"], table], None]
    (*_, info), _ = SingleReader(codec(BOX, "observation")).step(reply)
    np.testing.assert_equal(info, {"a": np.nan, "b": np.inf})
    *_, infos = VectorReader(codec(BOX, "observation"), 1, True).step(reply)
    np.testing.assert_equal(infos, {"a": [np.nan], "_a": [True], "b": [np.inf], "_b": [True]})


@pytest.mark.parametrize(
    ("space", "actions", "text"),
    [
        (spaces.Discrete(2), np.array([0, 0.5]), "has 0.5 at index 0"),
        (spaces.Discrete(2), np.array([0, 2]), "has 2, which is outside"),
        (spaces.Discrete(2), [-1, 0], "has -1, which is outside"),
        (spaces.MultiDiscrete([4, 2]), np.array([[3, 1], [0, 3]]), "has 3, which is outside"),
        (BOX, np.array([[0, 0], [np.inf, 0]]), "has inf"),
        (BOX, np.zeros((2, 3)), "has the shape (3,)"),
        (spaces.Dict(a=BOX), {}, "lacks the key 'a'"),
    ],
)
def test_wrong_actions_of_a_vector(space, actions, text):
    action = codec(space, "action")
    with refused("contract", text):
        action.check(stacks.encode(action, actions, 2), 2)
