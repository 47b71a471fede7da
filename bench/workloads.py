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


def with_module(name: str, **changes: object) -> dict[str, object]:
    """The settings of a job whose network begins with a class of bench/modules.py."""
    return {"network": f"{ours.ROOT}/bench/modules.py:{name}", **changes}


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
        [Rival("SB3", "sb3:SAC"), Rival("SBX", "sbx:SAC")],
    ),
    "td3": Race(
        "TD3, HalfCheetah-v5", Job("td3", CHEETAH, SHORT_ROUNDS), [Rival("SB3", "sb3:TD3")]
    ),
    "ppo": Race(
        "PPO, HalfCheetah-v5, 8 × 256",
        Job("ppo", CHEETAH, EIGHT_ENVS),
        [Rival("SB3", "sb3:PPO")],
    ),
    "trpo": Race("TRPO, HalfCheetah-v5", Job("trpo", CHEETAH), [Rival("sb3-contrib", "sb3:TRPO")]),
    "ppo-cartpole": Race(
        "PPO, CartPole-v1, 8 × 256", Job("ppo", CARTPOLE, EIGHT_ENVS), [Rival("SB3", "sb3:PPO")]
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

# The two tasks that RLtools is known for: the title, the job and its steps.
SMALL = {"threads": 1, "net_arch": [64, 64], "activation_fn": "relu", "learning_rate": 1e-3}
RLTOOLS = [
    ("SAC, batch 100", Job("sac", PENDULUM, SMALL).set(batch_size=100), 10_000),
    (
        "PPO, 4 × 1,024, 2 epochs of 256",
        Job("ppo", PENDULUM, SMALL).set(
            envs=4, n_steps=1024, n_epochs=2, batch_size=256, gamma=0.9
        ),
        74 * 4096,
    ),
]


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
            for threads in sorted({1, len(machine.CPUS)}):
                process = peers.Process(rival.peer, job.settings, job.round, threads)
                stretches[rival][stack.enter_context(contextlib.closing(process))] = []
        entrants = [(rival, p, done) for rival in rivals for p, done in stretches[rival].items()]
        for _, process, _ in entrants:
            process.wait_until_warm()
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


def rltools(plan: Plan) -> None:
    """RLtools' two Pendulum tasks, on one thread"""
    table(
        "Pendulum-v1 with 64-64 ReLU nets, on one thread",
        *["Workload", "Steps", "Seconds", "Share of peak", "Training return"],
    )
    for title, job, full_steps in RLTOOLS:
        rounds = max(2, round(plan.scale * full_steps / job.round))
        runs = [ours.train(job, rounds * job.round) for _ in range(plan.repeats)]
        steps, seconds = runs[0].marks[-1][0], [run.marks[-1][1] for run in runs]
        row(
            *[title, f"{steps:,}", median(seconds, ".2f")],
            share_of_peak(job, [run.speed for run in runs]),
            f"{runs[0].train_return:.0f}",
        )
