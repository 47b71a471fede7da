"""Runs and times the gymbridge command, and the Go benchmarks."""

import csv
import dataclasses
import functools
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgpack

from bench import machine

ROOT = Path(__file__).parent.parent
BINARY = ROOT / "bin" / "gymbridge"

Settings = Mapping[str, Any]
# Optimiser steps for each env step: of the value or Q network, and of the policy.
UpdateRates = tuple[Fraction, Fraction]


class BenchError(Exception):
    """A measurement failed, or would not be a fair one."""


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


@dataclasses.dataclass(frozen=True)
class Job:
    """A learner at its reference preset with some changes, and how to run it."""

    algo: str
    env: str
    changes: Settings = dataclasses.field(default_factory=dict)
    kernel: str = ""
    cpus: tuple[int, ...] = machine.CPUS
    copies: int = 1
    binary: Path = BINARY

    def set(self, **changes: object) -> "Job":
        return dataclasses.replace(self, changes={**self.changes, **changes})

    @functools.cached_property
    def settings(self) -> Settings:
        """The resolved settings, which the peers and the FLOP count go by too."""
        listing = output(self.binary, "list", self.algo, self.env, "--json")
        (learner,) = json.loads(listing)["learners"]
        preset = {s["key"]: parse(s["reference"]) for s in learner["settings"]}
        return {**preset, **self.changes, "algo": self.algo, "env": self.env}

    def lacks(self) -> list[str]:
        """What the job needs and its binary does not have: the learner, or some settings."""
        learners = json.loads(output(self.binary, "list", "--json"))["learners"]
        if self.algo not in [learner["name"] for learner in learners]:
            return [self.algo]
        known = dataclasses.replace(self, changes={}).settings
        return [key for key in self.changes if key not in known]

    @property
    def learning_starts(self) -> int:
        return int(self.settings.get("learning_starts", 0))

    @property
    def round(self) -> int:
        """The steps between two rows of metrics. Each round holds the same updates."""
        s = self.settings
        return int(s["log_every"] if "learning_starts" in s else s["n_steps"] * s["envs"])


@dataclasses.dataclass(frozen=True)
class Run:
    # (step, training seconds) at the end of each round that made updates. So what lies
    # between two of them has no start-up, no random steps and no first round.
    marks: list[tuple[int, float]]
    metrics: list[dict[str, str]]  # every row of metrics.csv
    updates: UpdateRates
    train_return: float | None
    own_megabytes: float
    all_megabytes: float

    @property
    def speed(self) -> float:
        return self.speed_between(0, 1)

    def speed_between(self, start: float, end: float) -> float:
        """Steps a second between two fractions of the run."""
        last = len(self.marks) - 1
        (step0, time0), (step1, time1) = (self.marks[round(f * last)] for f in (start, end))
        return (step1 - step0) / (time1 - time0)


def parse(value: str) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value


def environment(kernel: str) -> dict[str, str]:
    pythons = dict.fromkeys(["GYMBRIDGE_PYTHON", "GYMBRIDGE_TEST_PYTHON"], sys.executable)
    return {**os.environ, **pythons, **({"GYMBRIDGE_KERNEL": kernel} if kernel else {})}


def output(*command: str | Path, kernel: str = "", cwd: Path = ROOT) -> str:
    done = subprocess.run(command, cwd=cwd, env=environment(kernel), capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"{' '.join(map(str, command))}:\n{done.stdout}{done.stderr}")
    return done.stdout


def go_benchmark(package: str, name: str, seconds: float, kernel: str = "") -> dict[str, float]:
    """Runs one Go benchmark, and returns its figures by unit."""
    pattern = "/".join(f"^{part}$" for part in f"Benchmark{name}".split("/"))
    flags = ["-run=^$", f"-bench={pattern}", f"-benchtime={seconds:f}s"]
    for line in output("go", "test", *flags, package, kernel=kernel).splitlines():
        if line.startswith(f"Benchmark{name}") and (figures := line.split()[2:]):
            return dict(zip(figures[1::2], map(float, figures[::2]), strict=True))
    raise BenchError(f"{package} has no Benchmark{name}")


@functools.cache
def peak_gflops(kernel: str = "") -> float:
    """The multiply-add limit of one core."""
    return go_benchmark("./internal/compute/kernel", "Peak", 1, kernel)["GFLOP/s"]


def steps_for(job: Job, seconds: float, min_rounds: int = 2) -> int:
    """Finds, by a short run, how many steps hold that many seconds of learning."""
    pilot = train(job, job.learning_starts + 3 * job.round)
    rounds = max(min_rounds, round(seconds * pilot.speed / job.round))
    return job.learning_starts + (1 + rounds) * job.round


def train(job: Job, steps: int) -> Run:
    """Runs the job's copies at once, and returns the slowest."""
    with ThreadPoolExecutor(job.copies) as pool:
        runs = pool.map(train_one, [job] * job.copies, [steps] * job.copies)
        return min(runs, key=lambda run: run.speed)


def train_one(job: Job, steps: int) -> Run:
    changes = {**job.changes, "steps": steps, "eval_episodes": 0, "checkpoint_every": 0}
    command = ["taskset", "-c", ",".join(map(str, job.cpus)), str(job.binary), "train"]
    command += [job.algo, job.env, "--preset=reference", "--out=run"]
    command += [f"--set={key}={value}" for key, value in changes.items()]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(
            command, cwd=scratch, env=environment(job.kernel), stdout=log, stderr=log
        ) as process:
            own, total = watch_memory(process)
        if process.returncode:
            log.seek(0)
            raise BenchError(f"{' '.join(command)}:\n{log.read()}")
        folder = Path(scratch, "run")
        with (folder / "metrics.csv").open() as file:
            metrics = list(csv.DictReader(file))
        result = json.loads((folder / "result.json").read_text())
        value, policy = optimiser_steps(folder / "checkpoint.safetensors")
    marks = [(int(r["step"]), float(r["time/train_seconds"])) for r in metrics]
    learned = result["steps"] - job.learning_starts
    return Run(
        marks=[mark for mark in marks if mark[0] > job.learning_starts],
        metrics=metrics,
        updates=(Fraction(value, learned), Fraction(policy, learned)),
        train_return=result["train_return"],
        own_megabytes=own,
        all_megabytes=total,
    )


def watch_memory(process: "subprocess.Popen[bytes]") -> tuple[float, float]:
    """Waits for the end. Returns the process's peak, and that plus its workers' peaks."""
    own = workers = 0.0
    while process.poll() is None:
        own = max(own, machine.peak_megabytes(process.pid))
        workers = max(workers, sum(map(machine.peak_megabytes, machine.descendants(process.pid))))
        time.sleep(0.1)
    return own, own + workers


def optimiser_steps(checkpoint: Path) -> tuple[int, int]:
    """Reads the counters of Adam for the value or Q network, and for the policy."""
    with checkpoint.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        tensors = json.loads(file.read(size))

        def count(*networks: str) -> int:
            for name, tensor in tensors.items():
                if name.endswith(".adam.steps") and name.split(".")[-3] in networks:
                    start, end = tensor["data_offsets"]
                    file.seek(8 + size + start)
                    return int(msgpack.unpackb(file.read(end - start)))
            return 0

        return count("value", "baseline", "q", "q1"), count("policy", "actor")
