"""Times an exported C header beside ONNX Runtime."""

import shutil
import tempfile
import time
from pathlib import Path

from bench import ours
from bench.report import Plan, median, row, table

WIDTHS = 64, 512
FLAGS = "-O2", "-O3 -march=native"
# Each call gets another observation, so that the compiler cannot hoist it out of the loop.
MAIN = """
#define POLICY_IMPLEMENTATION
#include "policy.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    static policy_workspace work;
    static policy_observation obs;
    policy_action action;
    long calls = 0, total = 0;
    if (argc != 2 || policy_self_test(&work) != POLICY_OK) return 1;
    const clock_t start = clock();
    while (clock() - start < atof(argv[1]) * CLOCKS_PER_SEC)
        for (int i = 0; i < 2000; i++, calls++, total += action.value) {
            obs.value[0] = 0.001f * (float)i - 1;
            if (policy_act(&work, &obs, NULL, &action) != POLICY_OK) return 1;
        }
    printf("%f %ld", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)calls, total);
}
"""


def export(plan: Plan) -> None:
    """Acting on one observation with a C header, and with ONNX Runtime"""
    compilers = [f"{c} {flags}" for c in ("gcc", "clang") if shutil.which(c) for flags in FLAGS]
    peers = [] if plan.ours_only else ["ONNX Runtime", "ONNX Runtime's least call"]
    table("Exported PPO policy for Acrobot-v1, µs of CPU a call", "Network", *compilers, *peers)
    seconds = plan.seconds / 8
    for width in WIDTHS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            settings = f"--set=net_arch=[{width},{width}]", "--steps=1", "--eval-episodes=0"
            ours.output(ours.BINARY, "train", "ppo", "Acrobot-v1", *settings, "--out", folder / "r")
            for flag in "--c=policy.h", "--onnx=policy.onnx":
                ours.output(ours.BINARY, "export", "r", flag, cwd=folder)
            (folder / "main.c").write_text(MAIN)
            times = []
            for compiler in compilers:
                ours.output(*compiler.split(), "-o", "main", "main.c", cwd=folder)
                runs = (ours.output(folder / "main", str(seconds)) for _ in range(plan.repeats))
                times.append([float(printed.split()[0]) for printed in runs])
            if peers:
                for model in (folder / "policy.onnx").read_bytes(), identity():
                    times.append([in_runtime(model, seconds) for _ in range(plan.repeats)])
            row(f"{width}-{width}", *(median(samples, ".2f") for samples in times))


def identity() -> bytes:
    """A model that only copies its input. Its time is what Python and the runtime add to a call."""
    from onnx import TensorProto, helper

    obs, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 6]) for name in ("obs", "action")
    )
    node = helper.make_node("Identity", ["obs"], ["action"])
    graph = helper.make_graph([node], "identity", [obs], [action])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def in_runtime(model: bytes, seconds: float) -> float:
    """Returns the microseconds of a call on one thread, with the input and the output bound."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("obs", np.full((1, 6), 0.3, np.float32))
    binding.bind_output("action")
    session.run_with_iobinding(binding)
    calls, start = 0, time.process_time()
    while time.process_time() - start < seconds:
        for _ in range(1000):
            session.run_with_iobinding(binding)
        calls += 1000
    return 1e6 * (time.process_time() - start) / calls
