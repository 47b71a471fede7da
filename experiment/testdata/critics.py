"""Holds the critics in NumPy to what Go read from them, which comes on stdin."""

import json
import pickle
import sys

import numpy as np
import pytest

from gymbridge import Policy

for reading in json.load(sys.stdin):
    policy = pickle.loads(pickle.dumps(Policy.load(reading["Path"])))
    rows = np.array(reading["Observations"])
    batch = {"luck": rows[:, :1], "time": rows[:, 1]}
    last = {key: part[-1] for key, part in batch.items()}
    near = {"rel": 1e-5, "abs": 1e-3}
    assert policy.value(batch, episode=True) == pytest.approx(reading["Values"], **near), policy
    if policy.recurrent:
        with pytest.raises(ValueError, match="memory"):
            policy.value(last)
    else:
        assert policy.value(last, step=2) == pytest.approx(reading["Values"][-1], **near), policy
    if reading["Values"][0] > 1000:
        for step in None, 3, -1, 0.5, [0, 1]:
            with pytest.raises(ValueError, match="pass step="):
                policy.value(last, step=step)
    if policy.critic_only:
        with pytest.raises(ValueError, match="observation lacks the key 'luck'"):
            policy.value({"time": 0})
    if reading["Q"]:
        actions = np.full_like(policy.predict(batch)[0], 11)
        assert policy.q(batch, actions, step=[0, 1, 2]) == pytest.approx(reading["Q"], **near)
        assert isinstance(policy.q(last, actions[0], step=2), float)
        with pytest.raises(ValueError, match="action has"):
            policy.q(last, actions[0] * np.nan, step=2)
        with pytest.raises(ValueError, match="but action is one value"):
            policy.q(batch, actions[0], step=2)
    else:
        with pytest.raises(ValueError, match="no Q"):
            policy.q(last, 11)
    pickle.dumps(policy)
