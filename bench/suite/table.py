"""The verdicts, and the table that shows them."""

import math
from collections.abc import Sequence
from statistics import mean, stdev

from bench import report
from bench.suite.results import LONGER, RANDOM, Row, measured_on, peers
from bench.suite.tasks import Task

MARGIN = 0.05
LATE = 1.05
STARVED = 0.9


def verdict(ours: Sequence[float], theirs: Sequence[float], random: float) -> str:
    """Compare the means over seeds.

    The margin is a share of the peer's return, or of its gain over random play if that is smaller.
    A lead must also exceed its standard error. A deficit need not, so noise cannot excuse it.
    """
    lead = mean(ours) - mean(theirs)
    margin = MARGIN * min(abs(mean(theirs)), abs(mean(theirs) - random))
    error = math.hypot(*(spread(scores) / math.sqrt(len(scores)) for scores in (ours, theirs)))
    if lead < -margin:
        return "behind"
    return "ahead" if lead > max(margin, error) else "level"


def spread(scores: Sequence[float]) -> float:
    return stdev(scores) if len(scores) > 1 else 0.0


def cell(scores: Sequence[float]) -> str:
    if not scores:
        return ""
    digits = 0 if abs(mean(scores)) >= 100 else 2
    return f"{mean(scores):,.{digits}f} ± {spread(scores):,.{digits}f}"


def show(
    rows: Sequence[Row], tasks: Sequence[Task], learner: str, seeds: Sequence[int], budget: float
) -> None:
    """Print a table for each CPU model, since a faster CPU trains for more steps."""
    shown = {(task.name, name) for task in tasks for name in (learner, RANDOM, *peers(task))}
    rows = [r for r in rows if (r.task, r.learner) in shown and r.budget == budget]
    rows = [r for r in rows if r.seed in seeds]
    cpus = dict.fromkeys(row.cpu for row in rows if row.learner != RANDOM)
    for cpu in cpus:
        title = f"{learner}, seeds {', '.join(map(str, seeds))}, on {cpu}"
        show_table(title, measured_on(cpu, rows), tasks, learner, seeds, budget)
    if not cpus:
        print("None of these runs has finished.")


def show_table(
    title: str,
    rows: Sequence[Row],
    tasks: Sequence[Task],
    learner: str,
    seeds: Sequence[int],
    budget: float,
) -> None:
    """A cell stays empty until all its seeds have finished."""

    def scores(task: Task, name: str, allowed: float = budget) -> list[float]:
        key = task.name, name, allowed
        found = {r.seed: r.score for r in rows if (r.task, r.learner, r.allowed) == key}
        return list(found.values()) if len(found) == len(set(seeds)) else []

    verdicts: dict[float, list[str]] = {budget: [], LONGER * budget: []}
    columns = [
        f"{column}, {allowed:g} s"
        for allowed in verdicts
        for column in ("SB3's PPO", "SB3's SAC or DQN", "Verdict")
    ]
    report.table(title, "Task", "Random play", f"gymbridge, {budget:g} s", *columns)
    for task in tasks:
        random, ours = scores(task, RANDOM), scores(task, learner)
        cells = [task.name, cell(random), cell(ours)]
        reached: list[list[float]] = []  # A peer that gets worse has still reached its best score.
        for allowed, found in verdicts.items():
            theirs = [scores(task, peer, allowed) for peer in peers(task)]
            reached += theirs
            complete = random and ours and all(reached)
            found.append(verdict(ours, max(reached, key=mean), mean(random)) if complete else "")
            cells += [*map(cell, theirs), found[-1]]
        report.row(*cells)

    equal, longer = verdicts.values()
    print(
        f"\nOf {len(tasks)} tasks, gymbridge is ahead or level on"
        f" {equal.count('ahead') + equal.count('level')} in equal time, and ahead on"
        f" {longer.count('ahead')} when the peer has {LONGER} times as long."
    )
    if "" in equal:
        print(f"Tasks that lack runs, and so have no verdict: {equal.count('')}.")
    if len(commits := sorted({row.version for row in rows if row.learner == learner})) > 1:
        print(f"- The runs of {learner} are from different commits: {', '.join(commits)}.")
    for row in rows:
        run = f"{row.learner} on {row.task}, seed {row.seed},"
        if row.seconds > LATE * row.allowed:
            print(f"- {run} took {row.seconds:g} s, and was allowed {row.allowed:g} s.")
        if row.cpu_seconds < STARVED * row.seconds:
            print(f"- {run} had its core for only {row.cpu_seconds:g} of {row.seconds:g} s.")
