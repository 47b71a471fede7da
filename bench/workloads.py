"""The default workloads: the learners, each beside its peers."""

import contextlib
import dataclasses
import statistics
from collections.abc import Sequence

from bench import flops, machine, ours, peers
from bench.ours import BenchError, Job
from bench.report import Plan, median, note, ratio, row, table

CHEETAH, CARTPOLE, PENDULUM = "HalfCheetah-v5", "CartPole-v1", "Pendulum-v1"
PONG = "PongNoFrameskip-v4"
EIGHT_ENVS = {"envs": 8, "n_steps": 256}
SHORT_ROUNDS = {"log_every": 50}
# ε stays at its mean over a reference run, so that stretches of any length act alike.
MEAN_EPSILON = {"exploration_initial_eps": 0.29, "exploration_final_eps": 0.29}
# The same for Atari. A short warm-up and a replay that SB3 can hold change no step's work.
ATARI = {
    "exploration_initial_eps": 0.06,
    "exploration_final_eps": 0.06,
    "learning_starts": 1000,
    "buffer_size": 20_000,
    "log_every": 100,
}
# What SB3 can match. Neither changes the work of a step.
ATARI_PPO = {"lr_schedule": "constant", "clip_vloss": False}
# The networks and batches of RL Zoo's entries for CartPole without velocities, and for FetchReach.
RECURRENT = {"recurrent": "lstm", "lstm_hidden_size": 64, "net_arch": [64], "activation_fn": "relu"}
RECURRENT |= {"envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "log_every": 256}
HINDSIGHT = {"her": True, "net_arch": [64, 64], **SHORT_ROUNDS}
# A step is slow, and the actor learns on every third.
CROSSQ = {"log_every": 6, "learning_starts": 120}
MANY_ENVS = {"envs": 1024, "n_steps": 32, "n_epochs": 2, "batch_size": 4096}
# The networks of the two tasks that RLtools is known for.
SMALL = {"net_arch": [64, 64], "activation_fn": "relu", "learning_rate": 1e-3}
SMALL_PPO = {**SMALL, "envs": 4, "n_steps": 1024, "n_epochs": 2, "batch_size": 256, "gamma": 0.9}


def with_module(name: str, **changes: object) -> dict[str, object]:
    """The settings of a job whose network begins with a class of bench/modules.py."""
    return {"network": f"{ours.ROOT}/bench/modules.py:{name}", **changes}


def on_one_core(algo: str, env: str, **changes: object) -> Job:
    """A job whose learner and Python workers share one core."""
    return Job(algo, env, {"threads": 1, **changes}, cpus=machine.CPUS[-1:])


@dataclasses.dataclass(frozen=True)
class Rival:
    title: str
    peer: str


@dataclasses.dataclass(frozen=True)
class Race:
    title: str
    job: Job
    rivals: list[Rival]


RACES = {
    "sac": Race(
        "SAC, HalfCheetah-v5",
        Job("sac", CHEETAH, SHORT_ROUNDS),
        [Rival("SB3", "sb3:SAC"), Rival("SBX", "sbx:SAC"), Rival("RLtools", "rltools:SAC")],
    ),
    "td3": Race(
        "TD3, HalfCheetah-v5", Job("td3", CHEETAH, SHORT_ROUNDS), [Rival("SB3", "sb3:TD3")]
    ),
    "ppo": Race(
        "PPO, HalfCheetah-v5, 8 × 256",
        Job("ppo", CHEETAH, EIGHT_ENVS),
        [Rival("SB3", "sb3:PPO"), Rival("RLtools", "rltools:PPO")],
    ),
    "trpo": Race("TRPO, HalfCheetah-v5", Job("trpo", CHEETAH), [Rival("sb3-contrib", "sb3:TRPO")]),
    "ppo-cartpole": Race(
        "PPO, CartPole-v1, 8 × 256",
        Job("ppo", CARTPOLE, EIGHT_ENVS),
        [Rival("SB3", "sb3:PPO"), Rival("Rejax", "rejax:PPO")],
    ),
    "ppo-8": Race(
        "PPO, CartPole-v1, 8 × 256, one core",
        on_one_core("ppo", CARTPOLE, **EIGHT_ENVS),
        [Rival("Rejax", "rejax:PPO")],
    ),
    "ppo-1024": Race(
        "PPO, CartPole-v1, 1,024 × 32, one core",
        on_one_core("ppo", CARTPOLE, **MANY_ENVS),
        [Rival("Rejax", "rejax:PPO")],
    ),
    "sac-pendulum": Race(
        "SAC, 64-64, Python's Pendulum-v1, one core",
        on_one_core("sac", PENDULUM, **SMALL, batch_size=100, backend="python"),
        [Rival("RLtools", "rltools:SAC")],
    ),
    "ppo-pendulum": Race(
        "PPO, 4 × 1,024, Python's Pendulum-v1, one core",
        on_one_core("ppo", PENDULUM, **SMALL_PPO, backend="python"),
        [Rival("RLtools", "rltools:PPO")],
    ),
    "vpg": Race("VPG, CartPole-v1", Job("vpg", CARTPOLE), [Rival("PyTorch loop", "pytorch:VPG")]),
    "dqn": Race("DQN, CartPole-v1", Job("dqn", CARTPOLE, MEAN_EPSILON), [Rival("SB3", "sb3:DQN")]),
    "c51": Race(
        "C51, CartPole-v1", Job("c51", CARTPOLE, MEAN_EPSILON), [Rival("JAX loop", "jitted:C51")]
    ),
    "dqn-pong": Race(f"DQN, {PONG}", Job("dqn", PONG, ATARI), [Rival("SB3", "sb3:DQN")]),
    "ppo-pong": Race(f"PPO, {PONG}", Job("ppo", PONG, ATARI_PPO), [Rival("SB3", "sb3:PPO")]),
    "ppo-lstm": Race(
        "Recurrent PPO, CartPole-v1, 8 × 32",
        Job("ppo", CARTPOLE, RECURRENT),
        [Rival("sb3-contrib", "sb3:RecurrentPPO")],
    ),
    "tqc": Race(
        "TQC, HalfCheetah-v5", Job("tqc", CHEETAH, SHORT_ROUNDS), [Rival("sb3-contrib", "sb3:TQC")]
    ),
    "crossq": Race(
        "CrossQ, HalfCheetah-v5",
        Job("crossq", CHEETAH, CROSSQ),
        [Rival("sb3-contrib", "sb3:CrossQ")],
    ),
    "sac-her": Race(
        "SAC with hindsight, Reach", Job("sac", flops.REACH, HINDSIGHT), [Rival("SB3", "sb3:SAC")]
    ),
    "ppo-deep-sets": Race(
        "PPO with a Deep Sets module, Targets, 8 × 256",
        Job("ppo", flops.TARGETS, with_module("DeepSets", **EIGHT_ENVS)),
        [Rival("SB3", "sb3:PPO")],
    ),
    "ppo-attention": Race(
        "PPO with a transformer module, Targets, 8 × 64",
        Job("ppo", flops.TARGETS, with_module("Transformer", envs=8, n_steps=64)),
        [Rival("SB3", "sb3:PPO")],
    ),
    "sac-residual": Race(
        "SAC with a residual MLP module, HalfCheetah-v5",
        Job("sac", CHEETAH, with_module("ResidualMLP", net_arch=[128], **SHORT_ROUNDS)),
        [Rival("SB3", "sb3:SAC")],
    ),
}


def share_of_peak(job: Job, speeds: Sequence[float]) -> str:
    if "network" in job.changes:  # Nothing counts a module's arithmetic.
        return ""
    cores = job.settings["threads"] or len(job.cpus)
    gflops = flops.per_step(job.settings) * statistics.median(speeds) / 1e9
    return f"{gflops / cores / ours.peak_gflops(job.kernel):.1%}"


def learners(plan: Plan, names: Sequence[str]) -> None:
    table(
        "Learners",
        *["Workload", "Steps/s", "Share of peak", "Peer (threads)", "Its steps/s", "Ratio"],
        *["MB: Go", "with workers", "peer"],
    )
    for name in names:
        race(plan, RACES[name])


def race(plan: Plan, r: Race) -> None:
    job, rivals = r.job, [] if plan.ours_only else r.rivals
    steps = ours.steps_for(job, plan.seconds)
    runs: list[ours.Run] = []
    stretches: dict[Rival, dict[peers.Process, list[peers.Stretch]]] = {}
    with contextlib.ExitStack() as stack:
        for rival in rivals:
            stretches[rival] = {}
            for threads in sorted({1, len(job.cpus)}):
                process = peers.Process(rival.peer, job.settings, job.round, threads)
                stretches[rival][stack.enter_context(contextlib.closing(process))] = []
                process.wait_until_warm()  # Two of RLtools' would compile into one folder.
        entrants = [(rival, p, done) for rival in rivals for p, done in stretches[rival].items()]
        for _ in range(plan.repeats):
            runs.append(run := ours.train(job, steps))
            seen = [f"ours {run.speed:,.0f}"]
            for rival, process, done in entrants:
                done.append(stretch := process.stretch(plan.seconds))
                seen.append(f"{rival.title} ({process.threads}) {stretch.speed:,.0f}")
                if stretch.updates != run.updates:
                    raise BenchError(
                        f"{r.title}: for each env step, we make {describe(run.updates)}, "
                        f"but {rival.title} makes {describe(stretch.updates)}"
                    )
            note(f"  {r.title}: {', '.join(seen)} steps/s; {describe(run.updates)} a step")

    speeds = [run.speed for run in runs]
    left = r.title, median(speeds), share_of_peak(job, speeds)
    memory = [
        f"{max(run.own_megabytes for run in runs):.0f}",
        f"{max(run.all_megabytes for run in runs):.0f}",
    ]
    if not rivals:
        row(*left, "", "", "", *memory, "")
    for rival in rivals:
        by_process = {p: [s.speed for s in done] for p, done in stretches[rival].items()}
        best = max(by_process, key=lambda p: statistics.median(by_process[p]))
        times = ratio(speeds, by_process[best])
        row(
            *left,
            *[f"{rival.title} ({best.threads})", median(by_process[best]), f"{times:.2f}×"],
            *[*memory, f"{stretches[rival][best][-1].megabytes:.0f}"],
        )


def describe(updates: ours.UpdateRates) -> str:
    return f"{updates[0]} value and {updates[1]} policy steps of Adam"
