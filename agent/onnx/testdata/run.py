"""Checks each NAME.onnx in a folder against NAME.json, and prints the names that passed."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def array(values, dtype, shape):
    return np.array(values, "float32" if dtype.startswith("float") else dtype).reshape(shape)


for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    case = json.loads(path.with_suffix(".json").read_bytes())
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {name: array(**a) for name, a in case["inputs"].items() if a["values"]}
    if path.stem == "mask_ignored":
        del inputs["action_mask"]
    assert {i.name for i in session.get_inputs()} == set(inputs), path.stem
    wanted = np.array(case["actions"]["values"], float).reshape(case["actions"]["shape"])
    assert len(np.unique(wanted, axis=0)) > 1, f"{path.stem} always acts alike"
    names = [output.name for output in session.get_outputs()]
    further = [name for name in ("probabilities", "values") if case[name]]
    assert set(names) == {*case["outputs"], *further}, path.stem
    for rows in (len(wanted), 1):
        results = session.run(None, {name: batch[:rows] for name, batch in inputs.items()})
        for name, got in zip(names, results, strict=True):
            if name in further:
                right, tolerance = np.reshape(case[name], (len(wanted), -1))[:rows], 1e-4
            else:
                output, tolerance = case["outputs"][name], case["tolerance"]
                right = np.array(output["values"], float).reshape(output["shape"])[:rows]
                assert got.dtype == output["dtype"], path.stem
            assert got.shape == right.shape, path.stem
            np.testing.assert_allclose(
                got.astype(float), right, rtol=0, atol=tolerance, err_msg=path.stem
            )
    print(path.stem)
