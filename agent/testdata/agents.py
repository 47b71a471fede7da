"""Holds each agent of the file "game" to its policy's own file, in the folder that is given."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from gymbridge import Policy

folder = Path(sys.argv[1])
game = pickle.loads(pickle.dumps(Policy.load(folder / "game")))
batch = {"angles": np.random.default_rng(0).normal(size=(50, 3)), "gear": np.ones(50, int)}
assert game.agents["red_*"] == "1"
for agent, name in {"red_0": "0", "red_12": "1", "b.1": "4", "[x]\\y": "0"}.items():
    alone = Policy.load(folder / name)
    assert np.array_equal(game.predict(batch, agent=agent)[0], alone.predict(batch)[0]), agent
assert np.array_equal(game.value(batch, agent="b.1"), game.values(batch, agent="b.1").max(axis=1))
assert game.probabilities(batch, agent="red_0").shape == (50, 5)
for method in game.predict, game.probabilities, game.values, game.value, game.export_onnx:
    with pytest.raises(ValueError, match=r"pass agent= with one of: red_\*, red_0, b.\?"):
        method(folder / "x.onnx" if method == game.export_onnx else batch)
for agent in "bx1", "b.12", "red":
    with pytest.raises(ValueError, match="no policy for the agent"):
        game.predict(batch, agent=agent)
