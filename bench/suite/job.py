"""One job, in a process of its own: train on one core, score, and write the rows to a file.

Each side's clock starts before it loads anything, so both pay for their start-up.
"""

import copy
import functools
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import machine
from bench.suite import results
from bench.suite.clock import Clock
from bench.suite.results import LONGER, RANDOM, Job, Row
from bench.suite.tasks import TASKS


class Outcome(NamedTuple):
    allowed: float
    seconds: float
    cpu_seconds: float
    steps: int
    score: float
    algo: str
    version: str


def ours(job: Job, folder: Path, arguments: Sequence[str]) -> Iterator[Outcome]:
    task, binary = TASKS[job.task], os.environ["GYMBRIDGE_BIN"]
    algo = [word for word in arguments[:1] if not word.startswith("-")]
    command = [binary, "train", *algo, task.env, *arguments[len(algo) :], "--json"]
    command += ["--time", f"{job.budget:g}s", "--seed", str(job.seed)]
    command += ["--out", str(folder / "run"), "--python", sys.executable]
    clock = Clock()
    result = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    times = clock.read()

    import gymnasium

    import gymbridge
    from bench.suite.score import score

    policy = gymbridge.Policy.load(folder / "run")
    if policy.wrappers:
        sys.exit("a wrapper changes the task; remove --wrapper")
    env = gymnasium.make(task.env)
    if policy.frame_stack:
        env = gymnasium.wrappers.FrameStackObservation(env, policy.frame_stack)
    mean = score(env, policy.predict, task.episodes)
    commit = os.environ["SUITE_COMMIT"]
    yield Outcome(job.budget, *times, result["steps"], mean, policy.algo, commit)


def theirs(job: Job) -> Iterator[Outcome]:
    clock = Clock()
    from bench.suite import sb3
    from bench.suite.score import score

    task, algo = TASKS[job.task], job.learner.removeprefix("sb3-")
    marks = job.budget, LONGER * job.budget
    peer = sb3.Peer(algo, task.env, job.seed)
    predict = functools.partial(peer.predict, deterministic=not task.sampled)
    for allowed, snapshot in zip(marks, peer.train(clock, marks), strict=True):
        peer.restore(snapshot)
        mean = score(sb3.make(task.env), predict, task.episodes)
        yield Outcome(allowed, *snapshot.times, snapshot.steps, mean, algo, sb3.VERSION)


def random_play(job: Job) -> Iterator[Outcome]:
    import gymnasium

    from bench.suite.score import score

    task = TASKS[job.task]
    env = gymnasium.make(task.env)
    actions = copy.deepcopy(env.action_space)  # Some envs seed their own at each reset.
    actions.seed(job.seed)
    mean = score(env, lambda *_: (actions.sample(), None), task.episodes)
    yield Outcome(job.budget, 0, 0, 0, mean, "", "")


def end_with_parent() -> None:
    """End this job's processes when stdin closes, so that none competes with a restarted suite."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(cpu: int, folder: Path, job: Job, arguments: Sequence[str]) -> None:
    os.sched_setaffinity(0, {cpu})
    threading.Thread(target=end_with_parent, daemon=True).start()
    if job.learner == RANDOM:
        outcomes = random_play(job)
    elif job.learner in results.peers(TASKS[job.task]):
        outcomes = theirs(job)
    else:
        outcomes = ours(job, folder, arguments)
    rows = [Row(**vars(job), **o._asdict(), cpu=machine.cpu_name()) for o in outcomes]
    results.append(folder / "rows.csv", rows)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Job(**json.loads(sys.argv[3])), sys.argv[4:])
