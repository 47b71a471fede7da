"""Uses the Go env Nested-v0 of serve_test.go, given a server's URL and then a command."""

import sys

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence

import gymbridge

url, *command = sys.argv[1:]
body = spaces.Tuple([spaces.Box(0, 9, (1,)), spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(1)])
want = {
    "body": (np.array([1], np.float32), np.array([2, 3]), np.array([1], np.int8)),
    "eye": np.array([[[7], [255]]], np.uint8),
}

for where in ({"url": url}, {"id": "Nested-v0", "command": command, "fault": "print"}):
    with gymbridge.make(**where, render_mode="rgb_array") as env:
        eye = spaces.Box(0, 255, (1, 2, 1), np.uint8)
        assert env.observation_space == spaces.Dict(body=body, eye=eye)
        check_env(env)
        assert env.reset()[1]["action_mask"].tolist() == [1, 0, 1]
        obs, reward, _, _, info = env.step(2)
        assert data_equivalence(obs, want, exact=True), obs
        assert (reward, info["t"], env.render().shape) == (0.5, 1, (2, 4, 3))

vector = gymbridge.make_vec(num_envs=2, url=url)
vector.reset()
for _ in range(3):
    obs, _, _, truncated, info = vector.step(np.array([1, 2]))
assert truncated.all() and obs in vector.observation_space
assert info["final_obs"][1]["body"][1].tolist() == [2, 3]
assert info["final_info"]["t"].tolist() == [3, 3]
assert info["action_mask"].tolist() == [[1, 0, 1]] * 2
vector.close()

for fault, message in (("panic", "out of fuel"), ("exit", "exit status 9")):
    with gymbridge.make("Nested-v0", command=command, fault=fault) as env:
        env.reset()
        with pytest.raises(gymbridge.BridgeError, match=message):
            env.step(0)

# A program whose env is stuck still leaves once its client has gone.
stuck = gymbridge.make("Nested-v0", command=command, fault="hang")
stuck.reset()
link = stuck._session._link
link.send(stuck._session._encode("step", np.int64(0).tobytes()))
link._input.close()
assert link._process.wait(60) == 0
