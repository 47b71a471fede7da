"""IQL on logs of mixed quality, beside d3rlpy."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench import machine, ours
from bench.report import Plan, note, row, table

ENVS = "Hopper-v5", "Walker2d-v5"
UPDATES, BATCH, EPISODES = 50_000, 256, 20
# Logs that are missing from this folder are made, which takes a minute or two for each.
LOGS = Path(os.environ.get("GYMBRIDGE_BENCH_LOGS", ours.ROOT / "runs" / "logs")).absolute()


def iql(plan: Plan) -> None:
    """50,000 updates of IQL on logs of Hopper and Walker2d, beside d3rlpy; a seed a repeat"""
    updates = max(round(UPDATES * plan.scale), 50)
    table(
        f"IQL, 256-256, batch {BATCH}, {updates:,} updates",
        *["Log", "Side", "Updates/s", "Ratio", "Return of each seed"],
    )
    variables = f"PYTHONPATH={ours.ROOT / 'py'}", f"GYMBRIDGE_BIN={ours.BINARY}"
    ours.output("env", *variables, sys.executable, "scripts/mixed_logs.py", LOGS, *ENVS)
    seeds = range(1, plan.repeats + 1)
    for env in ENVS:
        sides = {
            f"gymbridge, {preset}": [train_ours(env, preset, updates, seed) for seed in seeds]
            for preset in ("tuned", "reference")
        }
        peer = None
        if not plan.ours_only:
            pilot, choices = max(updates // 100, 20), sorted({1, len(machine.CPUS)})
            threads = max(choices, key=lambda n: train_peer(env, pilot, 0, n, 0)[0])
            runs = [train_peer(env, updates, seed, threads, EPISODES) for seed in seeds]
            sides[f"d3rlpy ({threads} threads)"], peer = runs, mean_speed(runs)
        for side, runs in sides.items():
            speed, returns = mean_speed(runs), ", ".join(f"{run[1]:,.0f}" for run in runs)
            row(env, side, f"{speed:,.0f}", f"{speed / peer:.2f}×" if peer else "", returns)


def mean_speed(runs: list[tuple[float, float]]) -> float:
    return sum(speed for speed, _ in runs) / len(runs)


def train_ours(env: str, preset: str, updates: int, seed: int) -> tuple[float, float]:
    """Returns the updates a second, and the final policy's mean return."""
    with tempfile.TemporaryDirectory() as scratch:
        command = ["train", "iql", env, f"--data={LOGS / env}.npz", f"--preset={preset}", "--json"]
        command += [f"--steps={updates * BATCH}", f"--seed={seed}", "--set=max_passes=0"]
        command += ["--eval-every=0", f"--eval-episodes={EPISODES}", "--checkpoint-every=0"]
        result = json.loads(ours.output(ours.BINARY, *command, f"--out={scratch}/run"))
    speed, mean = result["steps_per_second"] / BATCH, result["eval_return_mean"]
    note(f"  {env}, {preset}, seed {seed}: {speed:,.0f} updates/s, return {mean:,.0f}")
    return speed, mean


def train_peer(env: str, updates: int, seed: int, threads: int, episodes: int) -> Any:
    """Is like `train_ours`, for d3rlpy. That lies apart from the other peers, for its pins."""
    order = {"env": env, "log": f"{LOGS / env}.npz", "updates": updates, "batch": BATCH}
    order |= {"seed": seed, "episodes": episodes}
    variables = f"PYTHONPATH={Path(sys.prefix, 'd3rlpy')}", f"OMP_NUM_THREADS={threads}"
    peer = sys.executable, "-m", "bench.peers.offline", json.dumps(order)
    speed, mean = json.loads(ours.output("env", *variables, *peer).splitlines()[-1])
    note(f"  {env}, d3rlpy ({threads}), seed {seed}: {speed:,.0f} updates/s, return {mean:,.0f}")
    return speed, mean
