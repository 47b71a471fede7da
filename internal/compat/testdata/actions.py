"""Records or checks what a policy does with fixed observations.

python actions.py record|check FOLDER...

Each folder has a run, the model.onnx exported from it, and actions.json. A check holds
both the model and gymbridge.Policy to the recorded actions.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

ROWS = 24


def observations(session: onnxruntime.InferenceSession) -> dict[str, np.ndarray]:
    inputs = {}
    for tensor in session.get_inputs():
        random = np.random.RandomState(0)  # whose stream NumPy never changes
        shape = (ROWS, *tensor.shape[1:])
        if tensor.name == "state":
            inputs[tensor.name] = np.zeros(shape, np.float32)
        elif tensor.type == "tensor(bool)":
            inputs[tensor.name] = np.arange(shape[1]) != random.randint(shape[1], size=(ROWS, 1))
        elif tensor.type == "tensor(uint8)":
            colours = random.rand(ROWS, 1, 1, shape[-1]) ** 2
            inputs[tensor.name] = (255 * colours * random.uniform(0.7, 1, shape)).astype(np.uint8)
        elif tensor.type == "tensor(int8)":
            random.seed(len(inputs))  # so that two goals differ
            inputs[tensor.name] = random.randint(2, size=shape, dtype=np.int8)
        elif tensor.type == "tensor(int64)":
            inputs[tensor.name] = random.randint(3, size=shape, dtype=np.int64)
        else:
            inputs[tensor.name] = random.uniform(-1, 1, shape).astype(np.float32)
    return inputs


def predict(run: Path, inputs: dict[str, np.ndarray]) -> np.ndarray:
    import gymbridge

    parts = {name[5:-2]: batch for name, batch in inputs.items() if name.startswith('obs["')}
    policy = gymbridge.Policy.load(run)
    return policy.predict(parts or inputs["obs"], action_masks=inputs.get("action_mask"))[0]


for folder in map(Path, sys.argv[2:]):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    inputs = observations(session)
    actions = session.run(None, inputs)[0]
    if sys.argv[1] == "record":
        assert len(np.unique(actions, axis=0)) > 1, f"{folder} always acts alike"
        (folder / "actions.json").write_text(json.dumps(actions.astype(float).round(6).tolist()))
        continue
    wanted = json.loads((folder / "actions.json").read_text())
    for name, got in (("ONNX", actions), ("Python", predict(folder, inputs))):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, err_msg=f"{name}: {folder}")
