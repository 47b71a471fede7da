"""Prints a test policy's actions, computed with safetensors and NumPy alone.

v1.json is the output of `python act.py v1.safetensors`.
"""

import json
import sys

import numpy as np
from safetensors import safe_open

with safe_open(sys.argv[1], "numpy") as file:
    manifest = json.loads(file.metadata()["manifest"])
    names = file.keys()
    tensors = {name: file.get_tensor(name).astype(np.float64) for name in names}

space = manifest["env"]["action"]
low, high = np.array(space["low"], float), np.array(space["high"], float)
rng = np.random.default_rng(0)
cases = []
for gear in [1, 2] * 5:
    angles = rng.normal(0, 3, 3).round(2)
    x = np.concatenate([angles, np.eye(2)[gear - 1]])
    x = np.clip((x - tensors["obs_mean"]) * tensors["obs_scale"], -10, 10)
    for i, weight in enumerate(sorted(name for name in tensors if name.endswith(".weight"))):
        x = (np.tanh(x) if i else x) @ tensors[weight] + tensors[weight.replace("weight", "bias")]
    action = np.clip(low + (x + 1) / 2 * (high - low), low, high)
    cases.append({"observation": [*angles, gear], "action": action.ravel().round(7).tolist()})
print("[" + ",\n".join(map(json.dumps, cases)) + "]")
