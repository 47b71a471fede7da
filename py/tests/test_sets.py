"""Sequences and Boxes of entities, from the worker through Go to NumPy and ONNX."""

import pickle
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
from bridge_support import refused, serving
from gymnasium import spaces
from train_support import QUICK, elsewhere  # noqa: F401

import gymbridge
from gymbridge._policy.spaces import Spaces
from gymbridge._worker.spaces import build_space, codec

BOX = spaces.Box(1, 9, (2,))
ITEMS = [
    BOX,
    spaces.Discrete(3, start=1),
    spaces.Tuple([BOX, spaces.Discrete(3)]),
    spaces.Dict(a=spaces.Box(0, 255, (2, 2), np.uint8), b=spaces.Tuple([spaces.MultiBinary(2)])),
]


def manifest_of(nodes, slots):
    node = next(nodes)
    space = node | {end: np.frombuffer(node[end]).tolist() for end in {"low", "high"} & {*node}}
    space["parts"] = [manifest_of(nodes, slots) for _ in range(node.get("parts", 0))]
    return space | {"shape": [slots]} if node["kind"] == "Sequence" else space


@pytest.mark.parametrize("item", ITEMS, ids=str)
@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_a_stack_and_a_tuple_of_items_are_alike(item, length):
    items = tuple(item.sample() for _ in range(length))
    vector = gymnasium.vector.utils
    stack = vector.create_empty_array(item, length)
    stack = vector.concatenate(item, items, stack) if length else stack
    listed, stacked = (codec(spaces.Sequence(item, stack=s), "observation") for s in (False, True))
    data = listed.encode(items)
    assert data == stacked.encode(stack) == stacked.encode(stacked.decode(data, 1)[0])
    assert len(data) == listed.span(data, 0) == 8 + length * codec(item, "item").size
    assert build_space(listed.nodes()) == spaces.Sequence(item, stack=True)

    action = {"kind": "Discrete", "dtype": "int64", "low": [0], "high": [1]}
    env = {"observation": manifest_of(iter(listed.nodes()), 3), "action": action}
    reader = Spaces({"env": env})
    rows = []
    for value, batch in (items, False), (stack, False), ((items, stack), True):
        leaves, batched = reader.read_observation(value)
        assert batched == batch
        rows += list(reader.observation.entities(leaves))
    flat = [[*spaces.flatten(item, one), 1] for one in items]
    for got in rows:
        np.testing.assert_array_equal(got[:length], np.reshape(flat, (length, got.shape[1])))
        assert not got[length:].any()


def test_the_worker_refuses_a_wrong_sequence():
    pairs = codec(spaces.Sequence(ITEMS[2], stack=True), "observation")
    with refused("contract", "have [1, 2] rows"):
        pairs.encode((np.ones((2, 2)), np.ones(1)))
    with refused("contract", "observation[…][0] has the shape (3,)"):
        pairs.encode((np.ones((1, 3)), np.ones(1)))
    with refused("setup", "items of observation need a fixed size"):
        codec(spaces.Sequence(spaces.Sequence(BOX)), "observation")


class Yard(gymnasium.Env):
    """Two options for each truck. The docks have holes, and the mask is in the observation."""

    def __init__(self, trucks=4, docks=3):
        self.trucks, self.docks = trucks, docks
        truck = spaces.Dict(load=BOX, kind=spaces.Discrete(3, start=1))
        self.observation_space = spaces.Dict(
            action_mask=spaces.MultiBinary(2 * trucks),
            docks=spaces.Box(0, 5, (docks, 2)),
            hour=spaces.Box(0, 24, (1,)),
            trucks=spaces.Sequence(truck),
        )
        self.action_space = spaces.Discrete(2 * trucks)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        self.count = rng.integers(1, self.trucks + 1)
        mask = rng.integers(0, 2, 2 * self.trucks)
        mask[rng.integers(2)] = 1
        loads, kinds = rng.uniform(1, 9, (self.count, 2)), rng.integers(1, 4, self.count)
        return {
            "action_mask": mask,
            "docks": rng.uniform(0, 5, (self.docks, 2)) * rng.integers(0, 2, (self.docks, 1)),
            "hour": rng.uniform(0, 24, 1),
            "trucks": tuple({"load": x, "kind": k} for x, k in zip(loads, kinds, strict=True)),
        }, {}

    def step(self, action):
        assert action // 2 < self.count, "padding was chosen"
        return self.reset()[0], float(action % 2), True, False, {}


SETS = {"entities": ["docks"], "action_over": "trucks", "action_options": 2}


@pytest.mark.parametrize("encoder", ["deep_sets", "attention"])
def test_go_numpy_and_onnx_agree_on_more_entities(encoder):
    policy = gymbridge.train("ppo", f"{__file__}:Yard", **QUICK, **SETS, entity_encoder=encoder)
    sizes = {"trucks": 7, "docks": 7}
    gymbridge.evaluate(policy, episodes=40, record="go.npz", env_args=sizes)
    go = dict(np.load("go.npz"))
    lengths = go["observations/trucks.length"]
    arrays = zip(go["observations/trucks/load"], go["observations/trucks/kind"], strict=True)
    batch = {key: go[f"observations/{key}"] for key in ("action_mask", "docks", "hour")}
    batch["trucks"] = tuple(
        {"load": load[:n], "kind": kind[:n]}
        for n, (load, kind) in zip(lengths, arrays, strict=True)
    )
    assert lengths.max() > 4 and len(set(go["actions"])) > 4
    policy = pickle.loads(pickle.dumps(policy))
    np.testing.assert_array_equal(policy.predict(batch)[0], go["actions"])
    last = {key: value[-1] for key, value in batch.items()}
    assert policy.predict(last)[0] == go["actions"][-1]

    model = policy.export_onnx("yard.onnx", probabilities=True, max_entities=7)
    feed = {f'obs["{key}"]': batch[key] for key in ("docks", "hour")}
    feed |= {f'obs["trucks"]["{k}"]': go[f"observations/trucks/{k}"] for k in ("load", "kind")}
    feed |= {'obs["trucks"].length': lengths, 'obs["action_mask"]': np.int8(batch["action_mask"])}
    actions, chances = onnxruntime.InferenceSession(model).run(None, feed)
    np.testing.assert_array_equal(actions, go["actions"])
    np.testing.assert_allclose(chances, policy.probabilities(batch), atol=1e-5)
    assert not chances[np.arange(14) >= 2 * lengths[:, None]].any()
    assert policy.value(batch).shape == (40,)

    with pytest.raises(ValueError, match="the action mask covers only 1"):
        policy.predict(batch | {"action_mask": batch["action_mask"][:, :2]})


class Crowd(gymnasium.Env):
    """The whole observation is a stack, which gains an item with each step."""

    observation_space = spaces.Sequence(BOX, stack=True)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.ones((0, 2)), {}

    def step(self, action):
        self.count += 1
        return np.ones((self.count, 2)), 0.0, self.count == 5, False, {}


def test_a_remote_sequence_needs_a_limit_and_is_never_cut():
    name = f"{__file__}:Crowd"
    with serving(sys.executable, "-m", "gymbridge", "serve", name) as (url, _):
        for limit, text in (0, "set max_entities to the most"), (4, "5 items, but its limit is 4"):
            with pytest.raises(gymbridge.BridgeError, match=text):
                gymbridge.train("ppo", name, **QUICK, remote=[url], max_entities=limit)
        policy = gymbridge.train("ppo", name, **QUICK, remote=[url], max_entities=5)
    rows = np.arange(16, dtype=np.float32).reshape(8, 2)
    np.testing.assert_allclose(policy.predict(rows)[0], policy.predict(rows[::-1])[0], atol=1e-6)
    assert policy.predict(rows)[0] != policy.predict(rows[:5])[0]
