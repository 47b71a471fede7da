"""Checks each NAME.onnx in a folder against NAME.json, and prints the names that passed."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def array(values, dtype, shape):
    return np.array(values, "float32" if dtype.startswith("float") else dtype).reshape(shape)


def check(name, case, wanted, results, rows):
    """Compares the results with those rows of what Go gave."""
    for output, got in results.items():
        if output in ("probabilities", "values"):
            right, tolerance = np.reshape(wanted[output], (case["actions"]["shape"][0], -1)), 1e-4
        else:
            batch, tolerance = wanted["outputs"][output], case["tolerance"]
            right = np.array(batch["values"], float).reshape(batch["shape"])
            assert got.dtype == batch["dtype"], name
        assert got.shape == right[rows].shape, name
        np.testing.assert_allclose(
            got.astype(float), right[rows], rtol=0, atol=tolerance, err_msg=name
        )


def run(session, inputs, rows, **more):
    results = session.run(None, {name: batch[rows] for name, batch in inputs.items()} | more)
    return dict(zip([output.name for output in session.get_outputs()], results, strict=True))


for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    case = json.loads(path.with_suffix(".json").read_bytes())
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    unused = {c.name for c in graph.initializer}.difference(*(node.input for node in graph.node))
    assert not unused, f"the runtime would warn of {unused} in {path.stem}"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {name: array(**a) for name, a in case["inputs"].items() if a["values"]}
    wanted = np.array(case["actions"]["values"], float).reshape(case["actions"]["shape"])
    assert len(np.unique(wanted, axis=0)) > 1, f"{path.stem} always acts alike"
    shapes = {i.name: i.shape for i in session.get_inputs()}
    if path.stem == "mask_ignored":
        del inputs["action_mask"]
    if episodes := case["episodes"]:
        inputs["state"] = np.zeros((len(wanted), shapes["state"][1]), "float32")
    assert set(shapes) == set(inputs), path.stem
    further = [name for name in ("probabilities", "values") if case[name]]
    for rows in (slice(None), slice(1)):
        results = run(session, inputs, rows)
        state = results.pop("next_state") if episodes else None
        assert set(results) == {*case["outputs"], *further}, path.stem
        check(path.stem, case, case, results, rows)
    for step, starts in enumerate(episodes["starts"] if episodes else ()):
        rows = slice(step * len(starts), (step + 1) * len(starts))
        results = run(session, inputs, rows, state=state * ~np.array(starts)[:, None])
        state = results.pop("next_state")
        check(path.stem, case, episodes, results, rows)
    print(path.stem)
