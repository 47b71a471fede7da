"""Usage: run_onnx.py MODEL STEPS.npz ACTIONS.npy. Each array has the axes steps × envs × …."""

import sys

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
steps = dict(np.load(sys.argv[2]))
starts, actions = steps.pop("starts"), []
sizes = [i.shape[1] for i in session.get_inputs() if i.name == "state"]
state = np.zeros((starts.shape[1], *sizes), np.float32)
for step, start in enumerate(starts):
    feed = {name: batches[step] for name, batches in steps.items()}
    results = session.run(None, feed | ({"state": state * ~start[:, None]} if sizes else {}))
    actions.append(results[0])
    state = results[-1]
np.save(sys.argv[3], actions)
