"""The CSV file of finished runs."""

import csv
import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path

from bench.suite.tasks import Task

RANDOM = "random"
LONGER = 3
"""A peer trains for this many budgets, and is scored after the first and the last."""


@dataclasses.dataclass(frozen=True)
class Job:
    task: str
    learner: str
    seed: int
    budget: float


@dataclasses.dataclass(frozen=True)
class Row:
    task: str
    learner: str
    seed: int
    budget: float
    allowed: float
    """The seconds that this policy was allowed: the budget, or LONGER budgets."""
    seconds: float
    cpu_seconds: float
    steps: int
    score: float
    algo: str
    version: str
    cpu: str

    @property
    def job(self) -> Job:
        return Job(self.task, self.learner, self.seed, self.budget)


def peers(task: Task) -> tuple[str, str]:
    return "sb3-ppo", "sb3-dqn" if task.discrete else "sb3-sac"


def measured_on(cpu: str, rows: Sequence[Row]) -> list[Row]:
    """The rows that can be compared on one CPU model. Random play does not depend on the CPU."""
    return [row for row in rows if row.cpu == cpu or row.learner == RANDOM]


def read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    types = Row.__annotations__
    with path.open(newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    return [Row(**{key: types[key](text) for key, text in r.items()}) for r in records]


def append(path: Path, rows: Sequence[Row]) -> None:
    """Add a job's rows in one write, so that a killed command leaves all of them or none."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    with path.open("ab", buffering=0) as file:
        if file.tell() == 0:
            writer.writerow(Row.__annotations__)
        writer.writerows(map(dataclasses.astuple, rows))
        file.write(text.getvalue().encode())
        os.fsync(file.fileno())
