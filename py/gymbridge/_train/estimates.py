"""The command estimate, as a function, and what it reports."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._policy import Policy
from . import process
from .arguments import PathLike, flags, path, several, whole
from .results import decode


@dataclass(frozen=True)
class Interval:
    """A value, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimator:
    """What one method made of the log. If it cannot tell, `estimate` is None."""

    effective_episodes: float
    estimate: Interval | None = None
    reason: str = ""


@dataclass(frozen=True)
class Estimate:
    """A policy's mean return by a log. If the log cannot tell, `estimate` is None."""

    coverage: float
    fqe: Estimator
    gamma: float
    stochastic: bool
    step_limit: int
    steps: int
    episodes: int
    estimate: Interval | None = None
    reason: str = ""
    method: str = ""
    logged: Interval | None = None
    doubly_robust: Estimator | None = None
    notes: list[str] = field(default_factory=list)


def estimate(
    policy: Policy | PathLike,
    data: PathLike,
    *,
    gamma: float | None = None,
    stochastic: bool = False,
    best: bool = False,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Estimate:
    """Estimate the mean return of a Policy, a run folder or a policy file from logs, with no env.

    `data` is an .npz, a Minari dataset, the folder of an online run, or a table whose `columns`
    are named by their roles. `gamma` is the discount: by default 1 if the log's episodes end
    within 250 steps, and otherwise 0.99. `stochastic` gives the value of sampling actions.
    """
    if isinstance(policy, Policy):
        policy = policy.run if best and policy.run else policy.path
    named = [f"{role}={','.join(several(names))}" for role, names in (columns or {}).items()]
    args = flags(data=path(data), column=named, gamma=gamma, python=sys.executable)
    args += flags(stochastic=bool(stochastic), best=bool(best))
    args += flags(seed=whole(seed, "seed"), threads=whole(threads, "threads"))
    command = ["estimate", "--json", *args, "--", os.path.expanduser(policy)]
    return decode(Estimate, process.run(command, True))
