"""Measures the working tree beside a commit, in short runs that take turns."""

import argparse
import dataclasses
import functools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from bench import machine, ours
from bench.ours import Job
from bench.report import median_interval, note, row, table
from bench.workloads import CARTPOLE, CHEETAH, PONG, RACES

# Each round of an off-policy learner does the same work, however few random steps came first.
RANDOM_STEPS = 300
WARM_UP = 0.25  # the share of a run's rounds that is not timed

# Runs a workload once in a fresh process, and returns its steps a second.
Measure = Callable[[], float]


class TooOldError(Exception):
    """The commit lacks what a workload needs."""


class Workload(Protocol):
    @property
    def title(self) -> str: ...

    def prepare(self, builds: list[Path], seconds: float) -> list[Measure]:
        """Returns a measure for each folder of binaries."""


@dataclasses.dataclass(frozen=True)
class Training:
    title: str
    job: Job

    def prepare(self, builds: list[Path], seconds: float) -> list[Measure]:
        if lacking := dataclasses.replace(self.job, binary=builds[0] / "gymbridge").lacks():
            raise TooOldError(f"has no {lacking[0]}")
        old, new = jobs = [self.job_for(build) for build in builds]
        for key, value in old.settings.items():
            if new.settings.get(key, value) != value:
                note(f"warning: {self.title}: {key} was {value}, and is {new.settings[key]}")
        # Both take the same steps, since the work of a step can change as a policy learns.
        steps = ours.steps_for(old, seconds / (1 - WARM_UP), min_rounds=4)
        return [functools.partial(self.speed, job, steps) for job in jobs]

    def job_for(self, build: Path) -> Job:
        job = dataclasses.replace(self.job, binary=build / "gymbridge")
        return job.set(learning_starts=RANDOM_STEPS) if job.learning_starts > RANDOM_STEPS else job

    @staticmethod
    def speed(job: Job, steps: int) -> float:
        return ours.train(job, steps).speed_between(WARM_UP, 1)


@dataclasses.dataclass(frozen=True)
class Stepping:
    title: str
    envs: int
    workers: int

    def prepare(self, builds: list[Path], seconds: float) -> list[Measure]:
        args = "bridge", CHEETAH, self.envs, self.workers
        return [functools.partial(probe, build, seconds, *args) for build in builds]


@dataclasses.dataclass(frozen=True)
class Acting:
    title: str
    algo: str
    env: str
    settings: tuple[str, ...]

    def prepare(self, builds: list[Path], seconds: float) -> list[Measure]:
        # A call is so short that half the time is plenty.
        return [functools.partial(probe, b, seconds / 2, "act", self.policy(b)) for b in builds]

    def policy(self, build: Path) -> Path:
        """Each build acts with a file that it wrote itself."""
        run = build / f"{self.algo}-{self.env}"
        flags = ["--preset=reference", "--steps=1", "--eval-episodes=0", f"--out={run}"]
        flags += [f"--set={setting}" for setting in self.settings]
        ours.output(build / "gymbridge", "train", self.algo, self.env, *flags, cwd=build)
        return run / "policy.safetensors"


def probe(build: Path, *args: object) -> float:
    return float(ours.output(build / "probe", *map(str, args), cwd=build))


# A round of PPO on Pong takes seconds, which is too long for many pairs.
# A module needs PyTorch, which this comparison does not install.
WORKLOADS: dict[str, Workload] = {
    **{
        name: Training(race.title, race.job)
        for name, race in RACES.items()
        if name != "ppo-pong" and "network" not in race.job.changes
    },
    # Rounds of 100 steps would make too long a run.
    "dqn-pong": Training(RACES["dqn-pong"].title, RACES["dqn-pong"].job.set(log_every=20)),
    "bridge-16": Stepping(f"The bridge alone, 16 × {CHEETAH}", envs=16, workers=2),
    "bridge-1": Stepping(f"The bridge alone, 1 × {CHEETAH}", envs=1, workers=1),
    "act-64": Acting("Acting, 64-64", "ppo", CARTPOLE, ("net_arch=[64,64]",)),
    "act-256": Acting("Acting, 256-256", "sac", CHEETAH, ("net_arch=[256,256]",)),
    "act-cnn": Acting("Acting, Nature CNN", "dqn", PONG, ("cnn=nature", "buffer_size=1000")),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run.sh",
        description=__doc__,
        epilog="\n".join(["workloads:", *(f"  {n:14}{w.title}" for n, w in WORKLOADS.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=[*WORKLOADS], help="names from below (default all)")
    add("--against", required=True, metavar="COMMIT", help="what to measure the working tree by")
    add("--pairs", type=int, default=15, help="runs of each side (default 15)")
    add("--seconds", type=float, default=0.6, help="the timed part of a run (default 0.6)")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if args.pairs < 1 or not 0.01 <= args.seconds <= 1000:
        parser.error("--pairs must be at least 1, and --seconds from 0.01 to 1000")
    return args


def check_out(commit: str, scratch: Path) -> Path:
    """Unpacks a commit, and gives it the working tree's probe."""
    archive, source = scratch / "source.tar", scratch / "source"
    ours.output("git", "archive", f"--prefix={source.name}/", f"--output={archive}", commit)
    ours.output("tar", "-xf", archive, cwd=scratch)
    shutil.rmtree(source / "bench/probe", ignore_errors=True)
    shutil.copytree(ours.ROOT / "bench/probe", source / "bench/probe")
    return source


def build(source: Path, out: Path) -> Path:
    note(f"Building {source}")
    flags = "-trimpath", "-buildvcs=false", f"-o={out}/"
    packages = "./cmd/gymbridge", "./bench/probe"
    ours.output("env", "CGO_ENABLED=0", "go", "build", *flags, *packages, cwd=source)
    return out


def take_turns(old: Measure, new: Measure, pairs: int) -> list[tuple[float, float]]:
    """Returns pairs of speeds. The side that goes first alternates, so that drift cancels."""
    speeds = []
    for pair in range(pairs):
        speed = {side: side() for side in ((new, old) if pair % 2 else (old, new))}
        speeds.append((speed[old], speed[new]))
    return speeds


def print_row(name: str, speeds: list[tuple[float, float]]) -> None:
    ratios = [new / old for old, new in speeds]
    interval = median_interval(ratios)
    row(
        f"{WORKLOADS[name].title} (`{name}`)",
        *[f"{statistics.median(side):,.0f}" for side in zip(*speeds, strict=True)],
        f"{statistics.median(ratios):.3f}×",
        "{:.3f} to {:.3f}".format(*interval) if interval else "too few pairs",
    )


def main() -> None:
    args, start = parse(), time.monotonic()
    commit = ours.output("git", "rev-parse", "--short", f"{args.against}^{{commit}}").strip()
    print(
        f"- {machine.cpu_name()}, {len(machine.CPUS)} cores; "
        f"load {os.getloadavg()[0]:.1f} at the start\n"
        f"- Medians of {args.pairs} pairs of runs. Above 1×, the working tree is the faster",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        old = build(check_out(commit, scratch), scratch / "old")
        new = build(ours.ROOT, scratch / "new")
        columns = "Workload", commit, "Working tree", "Ratio", "95% interval"
        table(f"Against {commit}, in steps/s", *columns)
        for name in dict.fromkeys(args.workloads):
            try:
                measure_old, measure_new = WORKLOADS[name].prepare([old, new], args.seconds)
            except TooOldError as error:
                row(f"{WORKLOADS[name].title} (`{name}`)", str(error), "", "skipped", "")
            else:
                print_row(name, take_turns(measure_old, measure_new, args.pairs))
    note(f"\nTook {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    ours.run_main(main)
