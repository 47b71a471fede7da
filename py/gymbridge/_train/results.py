"""What the commands report. Each field has the name that it has in their JSON."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from .arguments import written

T = TypeVar("T")

Measure = Literal["return", "auc", "success_rate", "steps", "seconds"]


@dataclass(frozen=True)
class Seat:
    """The games of a match in which the policy played one agent."""

    agent: str
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class Match:
    """A policy's result against an opponent. `low` and `high` are the 95% interval of `score`."""

    opponent: str
    wins: int
    draws: int
    losses: int
    score: float
    low: float
    high: float
    weighted_score: float
    seats: list[Seat]
    random_openings: bool
    distinct_games: int


@dataclass(frozen=True)
class PolicyReturn:
    """The mean return of the agents that have one of a game's policies."""

    policy: str
    mean_return: float


@dataclass(frozen=True)
class Evaluation:
    """How a policy did. `cut_off` counts the episodes that reached eval_max_steps."""

    env: str
    episodes: int
    eval_return_mean: float
    eval_return_std: float
    returns: list[float]
    lengths: list[int]
    cut_off: int
    eval_success_rate: float | None = None
    policy_returns: list[PolicyReturn] = field(default_factory=list)
    match: Match | None = None
    other_matches: list[Match] = field(default_factory=list)
    rating: float | None = None
    info: dict[str, float] = field(default_factory=dict)
    info_mean: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    """A row of a run's metrics.csv, with the evaluation made at that step, if any."""

    run: Path
    step: int
    metrics: dict[str, float]
    evaluation: Evaluation | None = None

    def set(self, **settings: Any) -> None:
        """Change settings from the next iteration on. They are those that `resume` may change.

        If one is refused, this raises ValueError, and none has changed.
        """
        pairs = [f"{key}={written(value, key)}" for key, value in settings.items()]
        self._request({"set": pairs})

    def log(self, name: str, value: float) -> None:
        """Add a number to this row of metrics.csv and of TensorBoard's events."""
        if not isinstance(name, str) or not isinstance(value, typing.SupportsFloat):
            raise TypeError(f"log takes a name and a number, not {name!r:.40} and {value!r:.40}")
        if not math.isfinite(number := float(value)):
            raise ValueError(f"{name} is {number}; a metric must be finite")
        self._request({"log": name, "value": number})

    def _request(self, request: dict[str, Any]) -> None:
        if (send := answering.get(id(self))) is None:
            raise RuntimeError("an event can set and log only until its callback returns")
        send(request)


# How each event whose callback is running reaches its command. An event itself stays plain data.
answering: dict[int, Callable[[dict[str, Any]], None]] = {}


@dataclass(frozen=True)
class SweepRun:
    """One run of a sweep. `settings` is its point of the grid, and `result` as Policy.results."""

    run: Path
    algo: str
    env: str
    seed: int
    settings: dict[str, str]
    status: Literal["finished", "skipped", "unfinished", "failed"]
    result: dict[str, Any] | None = None
    error: str | None = None
    log: Path | None = None
    best: bool = False

    def __fspath__(self) -> str:
        """Stand for the run's folder wherever a path is taken."""
        return str(self.run)


@dataclass(frozen=True)
class Sweep:
    """A sweep's folder, and what became of each run."""

    out: Path
    runs: list[SweepRun]

    @property
    def best(self) -> list[SweepRun]:
        """The run with the best evaluation on each env, and for each set of env arguments."""
        return [run for run in self.runs if run.best]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class GroupRun:
    """One run of a group. It has no `score` if it does not count."""

    dir: Path
    steps: int
    seconds: float
    unfinished: bool
    never_learned: bool
    seed: int | None = None
    score: float | None = None
    missed_target: bool = False


@dataclass(frozen=True)
class Group:
    """The runs that differ only in their seed. `n` of them count."""

    label: str
    n: int
    steps: int
    runs: list[GroupRun]
    mean: float | None = None
    std: float | None = None
    iqm: Estimate | None = None


@dataclass(frozen=True)
class Pair:
    """The verdict on whether the group labelled `a` beats `b`."""

    a: str
    b: str
    probability_of_improvement: Estimate
    p_value: float
    verdict: str


@dataclass(frozen=True)
class EnvComparison:
    """The groups on one env, best first."""

    env: str
    score: Literal["evaluation", "training"]
    groups: list[Group]
    env_args: dict[str, str] = field(default_factory=dict)
    comparisons: list[Pair] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    by: Measure = "return"
    target: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Groups of runs side by side, env by env. `files` are those written."""

    envs: list[EnvComparison]
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Trial:
    """One set of settings. `score` is the mean over its seeds, where it ended or was pruned."""

    trial: int
    settings: dict[str, str]
    status: Literal["finished", "pruned", "diverged", "refused", "failed", "unfinished"]
    steps: int
    score: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Gain:
    """By how much a finalist beats the settings labelled `over`, on fresh seeds."""

    over: str
    gain: Estimate
    p_value: float
    verdict: str


@dataclass(frozen=True)
class Candidate:
    """Settings of the final check: "tuned", "start" or "trial-N"."""

    label: str
    settings: dict[str, str]
    scores: list[float]
    unscored: int
    iqm: Estimate
    search_score: float | None = None
    gains: list[Gain] = field(default_factory=list)


@dataclass(frozen=True)
class Best:
    """The settings to go on with. `gained` says if they beat the preset by more than the noise."""

    label: str
    settings: dict[str, str]
    config: Path
    gained: bool
    conclusion: str


@dataclass(frozen=True)
class Study:
    """A search's trials, its final check with the best first, and what came of them."""

    out: Path
    algo: str
    env: str
    by: Measure
    score: Literal["evaluation", "training"]
    search: dict[str, str]
    seeds: list[int]
    steps: int
    trials: list[Trial]
    best: Best
    files: list[Path]
    target: float | None = None
    final_seeds: list[int] = field(default_factory=list)
    final: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def decode(kind: type[T], data: dict[str, Any]) -> T:
    """Make a result from its JSON, without the fields that a later command has added."""
    hints = typing.get_type_hints(kind)
    known = (name for name in hints if data.get(name) is not None)
    return kind(**{name: _convert(hints[name], data[name]) for name in known})


def _convert(kind: Any, value: Any) -> Any:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:  # X | None
        return _convert(args[0], value)
    if origin is list:
        return [_convert(args[0], item) for item in value]
    if origin is dict:
        return {key: _convert(args[1], item) for key, item in value.items()}
    if kind is Path:
        return Path(value).absolute()
    if kind in (int, float):  # Go writes 500.0 as 500
        return kind(value)
    return (
        decode(kind, value) if isinstance(kind, type) and dataclasses.is_dataclass(kind) else value
    )
