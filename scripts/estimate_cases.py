"""Holds the intervals of `gymbridge estimate` to real rollouts, for the tables in docs/results.md.

Usage: estimate_cases.py DIR [GROUP...]

It makes the logs of mixed_logs.py in DIR if they are missing, and a log of a contextual bandit.
It prints each case, and appends it to DIR/estimates.jsonl. Run it again to finish what was stopped.
"""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import gymnasium
import mixed_logs
import numpy as np

import gymbridge

BANDIT = "Clicks-v0"
CONTROL = ("Hopper-v5", "Walker2d-v5", "LunarLander-v3")


class Clicks(gymnasium.Env[Any, Any]):
    """One of five items is shown to a user, who clicks with a chance that depends on both."""

    observation_space = gymnasium.spaces.Box(-10, 10, (6,), np.float32)
    action_space = gymnasium.spaces.Discrete(5)
    tastes = np.random.default_rng(0).normal(0, 0.6, (5, 6))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.user = self.np_random.normal(size=6).astype(np.float32)
        return self.user, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        score = self.tastes[action] @ self.user + np.sin(2 * self.user[action]) - 1.5
        return self.user.copy(), float(self.np_random.logistic() < score), True, False, {}


class Case(NamedTuple):
    group: str
    env: str
    policy: Path
    log: Path
    gamma: float | None = None
    stochastic: bool = False


def policies(folder: Path, env: str) -> list[Path]:
    """Return those that made an env's log, which this makes if it is missing."""
    if not (folder / f"{env}.npz").exists():
        mixed_logs.STEPS_PER_LEVEL = 2_500 if env == BANDIT else 25_000
        mixed_logs.make(folder, env)
    return mixed_logs.train(folder, env)


def untrained(folder: Path, env: str) -> Path:
    """Return a policy that had one rollout to learn from, and that is in no log."""
    file = folder / f"{env}-untrained.safetensors"
    if not file.exists():
        policy = gymbridge.train(
            "ppo", env, steps=2048, seed=1, out=folder / f"untrained-{env}",
            eval_episodes=0, threads=1, workers=1, progress=False,
        )  # fmt: skip
        shutil.copy(policy.path, file)
    return file


def cut(log: Path, name: str, episodes: Any, without: str = "") -> Path:
    """Write a log with only the episodes that a mask picks, and without one array."""
    arrays = dict(np.load(log))
    ends = arrays["terminations"] | arrays["truncations"]
    rows = episodes[np.cumsum(ends) - ends]
    kept = {
        key: array[episodes if key == "final_observations" else rows]
        for key, array in arrays.items()
        if array.ndim and key != without
    }
    np.savez(file := log.with_stem(f"{log.stem}-{name}"), **kept)
    return file


def cases(folder: Path) -> Iterator[Case]:
    """Yield every case. Walker2d's policies 120000 and 250000 served to design the method."""
    for env in CONTROL:
        for policy in policies(folder, env):
            yield Case("control", env, policy, folder / f"{env}.npz")

    clickers, log = policies(folder, BANDIT), folder / f"{BANDIT}.npz"
    actions = np.load(log)["actions"]
    bare = cut(log, "no-probabilities", actions >= 0, without="probabilities")
    for policy in clickers:
        yield Case("bandit", BANDIT, policy, log)
        yield Case("bandit", BANDIT, policy, log, stochastic=True)
        yield Case("bandit", BANDIT, policy, bare)

    yield Case(
        "leaves", BANDIT, clickers[-1], cut(log, "three-items", actions < 3, "probabilities")
    )
    for env in CONTROL:
        log = folder / f"{env}.npz"
        arrays = np.load(log)
        ends = np.flatnonzero(arrays["terminations"] | arrays["truncations"])
        first_policy = np.arange(len(ends)) <= np.searchsorted(ends, 25_000 - 1)
        yield Case("leaves", env, policies(folder, env)[-1], cut(log, "weakest", first_policy))
        yield Case("leaves", env, untrained(folder, env), log)

    for env in CONTROL:
        for policy in policies(folder, env):
            yield Case("undiscounted", env, policy, folder / f"{env}.npz", gamma=1)


def rollouts(case: Case, gamma: float) -> tuple[float, float]:
    """Return the mean discounted return of real episodes, and its standard error."""
    file = case.policy.with_suffix(".sampled.npz" if case.stochastic else ".best.npz")
    if not file.exists():
        gymbridge.evaluate(
            case.policy, case.env, episodes=40_000 if case.env == BANDIT else 100, seed=7,
            stochastic=case.stochastic, record=file, progress=False,
        )  # fmt: skip
    arrays = np.load(file)
    starts = np.flatnonzero(arrays["terminations"] | arrays["truncations"])[:-1] + 1
    returns = [r @ gamma ** np.arange(len(r)) for r in np.split(arrays["rewards"], starts)]
    return float(np.mean(returns)), float(np.std(returns) / np.sqrt(len(returns)))


def run(case: Case) -> dict[str, Any]:
    result = gymbridge.estimate(case.policy, case.log, gamma=case.gamma, stochastic=case.stochastic)
    true, error = rollouts(case, result.gamma)
    row: dict[str, Any] = {"gamma": result.gamma, "true": true, "error": error}
    row |= {"logged": result.logged and result.logged.value, "coverage": result.coverage}
    if (found := result.estimate) is None:
        return row | {"outcome": "declines", "reason": result.reason}
    row |= {"outcome": "holds" if found.low <= true <= found.high else "misses"}
    return row | {"method": result.method, "low": found.low, "high": found.high}


def main(folder: Path, groups: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    gymnasium.register(BANDIT, cast(Any, Clicks))
    mixed_logs.LEVELS[BANDIT] = (2_048, 4_096, 8_192, 32_768)
    (file := folder / "estimates.jsonl").touch()
    done = {row["case"]: row for row in map(json.loads, file.read_text().splitlines())}
    for case in cases(folder):
        if groups and case.group not in groups:
            continue
        name = f"{case.group}: {case.policy.stem}{' sampled' * case.stochastic} on {case.log.stem}"
        if name not in done:
            done[name] = {"case": name} | run(case)
            with file.open("a") as out:
                print(json.dumps(done[name]), file=out)
        print(
            *(f"{x:.4g}" if isinstance(x, float) else x for x in done[name].values()),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
