"""Spaces and their values, over seeded random spaces and at the edges."""

import numpy as np
import pytest
from bridge_support import refused
from gymnasium import spaces

from gymbridge._worker.spaces import build_space, codec
from gymbridge._worker.wire import Encoder, decode

DTYPES = ["bool", "f2", "f4", "f8", *(kind + size for kind in "iu" for size in "1248")]


def random_space(draw, depth):
    shape = tuple(draw.integers(1, 4, draw.integers(1, 4)).tolist())
    match draw.integers(6 if depth else 4):
        case 0:
            return spaces.Discrete(shape[0], start=draw.integers(-5, 5))
        case 1:
            start = draw.integers(-5, 5, shape)
            return spaces.MultiDiscrete(draw.integers(1, 5, shape), start=start)
        case 2:
            return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])
        case 3:
            dtype, shape = np.dtype(draw.choice(DTYPES)), shape[1:]
            low = np.array(draw.integers(0, 2, shape), dtype)
            if dtype.kind == "f":
                low[draw.random(shape) < 0.3] = -np.inf
            high = np.full(shape, 1 if dtype.kind == "b" else draw.integers(1, 100), dtype)
            return spaces.Box(low, high, shape, dtype)
        case 4:
            return spaces.Tuple([random_space(draw, depth - 1) for _ in shape])
    keys = draw.permutation(["b", "a", "é", "", 'q"']).tolist()[: len(shape)]
    return spaces.Dict([(key, random_space(draw, depth - 1)) for key in keys])


def test_spaces_and_values_survive():
    draw = np.random.default_rng(1)
    for seed in range(150):
        space = random_space(draw, 3)
        space.seed(seed)
        sender = codec(space, "value")
        rebuilt = build_space(decode(Encoder().encode("open", sender.nodes()))[1])
        assert rebuilt == space
        values = [space.sample() for _ in range(3)]
        data = b"".join(map(sender.encode, values))
        assert len(data) == 3 * sender.size
        sender.check(data, 3)
        received = codec(rebuilt, "value", sort_keys=False).decode(data, 3)
        assert all(value in space for value in received), space
        np.testing.assert_equal(received, values)


def test_key_order_does_not_change_the_layout():
    parts = [("b", spaces.Discrete(2)), ("a", spaces.MultiBinary(1))]
    one, other = (codec(spaces.Dict(order), "value") for order in (parts, parts[::-1]))
    assert one.nodes() == other.nodes()
    assert one.encode({"b": 1, "a": [0]}) == other.encode({"a": [0], "b": 1})


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_widest_integer_bounds(dtype):
    ends = np.iinfo(dtype)
    space = spaces.Box(np.array([ends.min], dtype), np.array([ends.max], dtype), dtype=dtype)
    rebuilt = build_space(codec(space, "value").nodes())
    assert (rebuilt.low.tolist(), rebuilt.high.tolist()) == ([ends.min], [ends.max])


@pytest.mark.parametrize(
    ("space", "value", "text"),
    [
        (spaces.Box(0, 1, (2,)), [[0, 1]], "value has the shape (1, 2); its space has (2,)"),
        (spaces.Box(0, 1, (2,)), 0.5, "has the shape ()"),
        (spaces.Box(0, 1, (2,)), [0, None], "real numbers"),
        (spaces.Box(0, 1, (2,)), [0, [1, 2]], "real numbers"),
        (spaces.Box(0, 1, (2,)), ["0", "1"], "real numbers"),
        (spaces.Box(0, 1, (2,)), [0, 1j], "real numbers"),
        (spaces.Box(0, 1, (2,)), [0, 10**400], "real numbers"),
        (spaces.Box(0, 255, (2,), np.uint8), [0, 256], "256 at index 1, which the uint8"),
        (spaces.Discrete(3), 1.5, "1.5 at index 0"),
        (spaces.Discrete(3), np.nan, "nan at index 0"),
        (spaces.Tuple([spaces.Discrete(2)]), (0, 1), "a tuple of 1"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, "lacks the key 'a'"),
        (spaces.Dict(a=spaces.Discrete(2)), None, "a dict with the keys ['a']"),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), {"a": [None]}, '["a"][0] is None'),
    ],
)
def test_bad_value(space, value, text):
    with refused("contract", text):
        codec(space, "value").encode(value)


@pytest.mark.parametrize(
    ("value", "text"), [((3, [0]), "[0] has 3"), ((-2, [0]), "[0] has -2"), ((0, [np.inf]), "inf")]
)
def test_bad_action(value, text):
    pair = codec(spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 1, (1,))]), "action")
    with refused("contract", text):
        pair.check(pair.encode((-1, [7])) + pair.encode(value), 2)


class Custom(spaces.Space):
    pass


@pytest.mark.parametrize(
    "part",
    [
        spaces.Text(5),
        spaces.Graph(spaces.Discrete(2), None),
        spaces.OneOf([spaces.Discrete(2)]),
        Custom(),
    ],
)
def test_space_of_no_fixed_size(part):
    with refused("setup", f'observation["a"][1] is a {type(part).__name__}'):
        codec(spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), part])), "observation")
    with refused("setup", "gymnasium.wrappers.TransformAction"):
        codec(part, "action")


def test_deepest_space():
    space = spaces.Discrete(2)
    for _ in range(32):
        space = spaces.Tuple([space])
    assert build_space(codec(space, "value").nodes()) == space
    with refused("setup", "nested more than 32 deep"):
        codec(spaces.Tuple([space]), "value")
