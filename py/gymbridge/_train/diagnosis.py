"""The command diagnose, as a function, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .._policy import Policy
from . import process
from .arguments import PathLike, flags, path
from .command import _folder
from .results import decode


@dataclass(frozen=True)
class Diagnosis:
    """What looks wrong with a run. Healthy runs have `notes` too, but no `problems`."""

    run: Path
    algo: str
    env: str
    status: Literal["finished", "unfinished", "failed", "online"]
    steps: int
    versus_random: Literal["better", "no better", "unknown"]
    problems: list[str]
    notes: list[str]
    train_return: float | None = None
    eval_return_mean: float | None = None
    random_return: float | None = None
    time_shares: dict[str, float] = field(default_factory=dict)
    figure: Path | None = None


def diagnose(
    run: PathLike | Policy, *, out: PathLike | None = None, check_env: bool = True
) -> Diagnosis:
    """Look for the reasons why a run learns badly, in its metrics, its settings and its env.

    `run` is a run folder, or what `train` returns. `out` is the .png or .pdf file for the figure:
    by default, diagnosis.png in the run folder. `check_env=False` leaves the env closed.
    """
    args = flags(out=path(out), no_env=not check_env)
    return decode(Diagnosis, process.run(["diagnose", "--json", *args, "--", _folder(run)], True))
