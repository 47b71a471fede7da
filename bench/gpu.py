"""Measures updates on a GPU beside PyTorch with CUDA, and beside our CPU; see docs/gpu.md.

Run it as `python -m bench.gpu`, with a Python that has a CUDA build of PyTorch.
"""

import argparse
import dataclasses
import itertools
import statistics

from bench import machine, ours
from bench.ours import Job
from bench.peers import cuda
from bench.report import median, ratio, row, table
from bench.workloads import ATARI, CHEETAH, PONG

BINARY = ours.ROOT / "bin" / "gymbridge-gpu"
WIDE = {"net_arch": {"pi": [256, 256], "qf": [1024, 1024]}}
# Each has the updates of a timed stretch.
WORKLOADS = {
    "dqn-pong": ("DQN, Pong", Job("dqn", PONG, ATARI, binary=BINARY), 250),
    "sac-wide": ("SAC, critics of 1024-1024", Job("sac", CHEETAH, WIDE, binary=BINARY), 250),
    "sac": ("SAC, 256-256", Job("sac", CHEETAH, binary=BINARY), 250),
}


@dataclasses.dataclass
class Speeds:
    """Those of each stretch: by the time spent sampling and updating, and by all the time."""

    updates: list[float]
    steps: list[float]


def train(job: Job, device: str, updates: int, repeats: int) -> Speeds:
    stretch = updates * job.settings["train_freq"]
    start = -(-job.learning_starts // stretch) * stretch + stretch  # one stretch warms up
    run = ours.train(job.set(device=device, log_every=stretch), start + repeats * stretch)
    rows = [r for r in run.metrics if int(r["step"]) >= start]
    speeds = Speeds([], [])
    for before, after in itertools.pairwise(rows):
        seconds = float(after["time/train_seconds"]) - float(before["time/train_seconds"])
        speeds.updates.append(updates / seconds / float(after["time/update_share"]))
        speeds.steps.append(stretch / seconds)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--repeats", type=int, default=5, help="timed stretches (default 5)")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {min(unknown)}")
    print(f"- {cuda.describe()}\n- {machine.cpu_name()}, {len(machine.CPUS)} cores")
    steps = []
    sides = ["Our GPU", "Our CPU", "SB3, CUDA", "Ratio to SB3"]
    table("Updates a second", "Workload", *sides, "PyTorch, CUDA graph")
    for name in args.workloads or WORKLOADS:
        title, job, updates = WORKLOADS[name]
        gpu, cpu = (train(job, device, updates, args.repeats) for device in ("gpu", "cpu"))
        model = cuda.build({**job.settings, "device": "cuda"})
        sb3 = Speeds(*cuda.time_training(model, updates, args.repeats))
        graph = statistics.median(cuda.time_graph(model, updates, args.repeats))
        row(title, *cells(gpu.updates, cpu.updates, sb3.updates), f"{graph:,.0f}")
        steps.append([title, *cells(gpu.steps, cpu.steps, sb3.steps)])
    table("Env steps a second", "Workload", *sides)
    for line in steps:
        row(*line)


def cells(gpu: list[float], cpu: list[float], sb3: list[float]) -> list[str]:
    return [median(gpu), median(cpu), median(sb3), f"{ratio(gpu, sb3):.1f}×"]


if __name__ == "__main__":
    ours.run_main(main)
