"""PPO on a game of several agents, beside RLlib and beside Stable-Baselines3 with SuperSuit."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

from bench import machine, ours
from bench.ours import BenchError, Job
from bench.report import Plan, median, note, ratio, row, table

AGENTS = 3
# The copies, minibatches and epochs of PettingZoo's tutorial for Stable-Baselines3. Neither peer
# has a centralised value function, so every side's sees one agent's observation.
SETTINGS = {"envs": 8, "n_steps": 256, "batch_size": 256, "n_epochs": 10, "central_value": False}
PEERS = {"SB3 with SuperSuit": "SB3", "RLlib": "RLlib"}
# Ray listens on every interface, so a peer gets a network of its own, with only loopback. Its
# processes all end with it.
APART = "unshare", "-rn", "--pid", "--kill-child", "--mount-proc"
WITH_LOOPBACK = "sh", "-c", 'ip link set lo up && "$@"', "sh"


class GameJob(Job):
    @property
    def round(self) -> int:
        return AGENTS * super().round


JOB = GameJob("ppo", "mpe2.simple_spread_v4:parallel_env", SETTINGS)


def spread(plan: Plan) -> None:
    """PPO on simple_spread, beside RLlib and SB3 with SuperSuit"""
    table(
        "PPO, simple_spread, 8 × 256 × 3 agents",
        *["Our env", "Steps/s", "Peer (env processes, threads)", "Its steps/s", "Ratio"],
    )
    speeds = {}
    for backend in ("python", "native"):
        job = JOB.set(backend=backend)
        steps = ours.steps_for(job, plan.seconds)
        runs = [ours.train(job, steps) for _ in range(plan.repeats)]
        speeds[backend], updates = [run.speed for run in runs], runs[0].updates[1]
        note(f"  ours, {backend}: {median(speeds[backend])} steps/s; {updates} Adam steps a step")
    peers = [] if plan.ours_only else [at_its_best(plan, title, updates) for title in PEERS]
    for backend, own in speeds.items():
        for title, theirs in peers:
            row(backend, median(own), title, median(theirs), f"{ratio(own, theirs):.2f}×")
        if not peers:
            row(backend, median(own), "", "", "")


def at_its_best(plan: Plan, title: str, updates: Fraction) -> tuple[str, list[float]]:
    """Times a peer in each way to use the cores. They run in turn, since Ray is never idle."""
    cores, speeds = len(machine.CPUS), {}
    for processes in (0, cores):
        for threads in sorted({1, cores}):
            name = f"{title} ({processes}, {threads})"
            speeds[name], rate = time_peer(plan, PEERS[title], processes, threads)
            note(f"  {name}: {median(speeds[name])} steps/s; {rate:.4f} Adam steps a step")
            if not math.isclose(rate, updates):
                raise BenchError(f"{name} makes {rate:.4f} updates a step, but we make {updates}")
    return max(speeds.items(), key=lambda item: statistics.median(item[1]))


def time_peer(plan: Plan, peer: str, processes: int, threads: int) -> tuple[list[float], float]:
    """Returns the speed of each stretch, and the steps of Adam for each step of an agent."""
    order = {"peer": peer, "settings": JOB.settings, "processes": processes, "round": JOB.round}
    order |= {"repeats": plan.repeats, "seconds": plan.seconds}
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environ = {
            **os.environ,
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This makes Ray use loopback, on Linux too.
            "OMP_NUM_THREADS": str(threads),
        }
        result = Path(home, "result.json")
        command = [sys.executable, "-m", "bench.peers.games", json.dumps(order), str(result)]
        done = subprocess.run(
            [*APART, *WITH_LOOPBACK, *command],
            cwd=ours.ROOT,
            env=environ,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise BenchError(f"{peer}:\n{done.stdout}{done.stderr}")
        speeds, rate = json.loads(result.read_text())
    return speeds, rate
