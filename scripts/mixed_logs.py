"""Makes the logs of mixed quality on which docs/results.md compares IQL with cloning.

Usage: mixed_logs.py DIR [ENV...]

For each env, one short PPO run leaves policies at several steps, as DIR/ENV-STEP.safetensors.
Each policy then plays the same number of steps with noise, and DIR/ENV.npz has all those episodes.
"""

from __future__ import annotations

import shutil
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import gymbridge

# The steps at which the policies are taken.
LEVELS = {
    "LunarLander-v3": (20_000, 60_000, 150_000, 400_000),
    "Hopper-v5": (60_000, 200_000, 400_000, 700_000),
    "Walker2d-v5": (40_000, 120_000, 250_000, 500_000),
}
STEPS_PER_LEVEL = 25_000
SEED = 100
# A Box action gets Gaussian noise of this deviation. A Discrete one is random with this chance.
NOISE = 0.2


def train(folder: Path, env: str) -> list[Path]:
    """Return the files of the policies, and train those that are missing."""
    run, levels = folder / f"ppo-{env}", LEVELS[env]
    files = [folder / f"{env}-{steps}.safetensors" for steps in levels]
    for steps, file in zip(levels, files, strict=True):
        if file.exists():
            continue
        if run.exists():
            gymbridge.resume(run, steps=steps, progress=False)
        else:
            gymbridge.train(
                "ppo", env, steps=steps, schedule_steps=2 * levels[-1], seed=SEED, out=run,
                eval_episodes=0, threads=1, workers=1, progress=False,
            )  # fmt: skip
        shutil.copy(run / "policy.safetensors", file)
    return files


def add_noise(best: Any, space: Any, rng: np.random.Generator) -> tuple[Any, float | None]:
    """Return a noisy action, and its probability if it is discrete."""
    if isinstance(space, gymnasium.spaces.Box):
        noisy = np.clip(best + rng.normal(0, NOISE, space.shape), space.low, space.high)
        return noisy.astype(space.dtype), None
    action = rng.integers(space.n) if rng.random() < NOISE else best
    return action, NOISE / space.n + (1 - NOISE) * (action == best)


def play(env: Any, file: Path, rng: np.random.Generator, log: dict[str, list[Any]]) -> list[float]:
    """Add whole episodes of a policy to the log, and return their returns."""
    policy, returns = gymbridge.Policy.load(file), []
    until = len(log["actions"]) + STEPS_PER_LEVEL
    while len(log["actions"]) < until:
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        returns.append(0.0)
        terminated = truncated = False
        while not (terminated or truncated):
            action, probability = add_noise(policy.predict(obs)[0], env.action_space, rng)
            row = {"observations": obs.astype(np.float32), "actions": action}
            obs, reward, terminated, truncated, _ = env.step(action)
            row |= {"rewards": reward, "terminations": terminated, "truncations": truncated}
            if probability is not None:
                row["probabilities"] = probability
            for name, value in row.items():
                log[name].append(value)
            returns[-1] += reward
        log["final_observations"].append(obs.astype(np.float32))
    return returns


def make(folder: Path, name: str) -> None:
    """Write the log of one env."""
    env: Any = gymnasium.make(name)
    rng, log = np.random.default_rng(SEED), defaultdict[str, list[Any]](list)
    for file in train(folder, name):
        returns = play(env, file, rng, log)
        print(
            f"{file.stem}: {len(returns)} episodes, mean return {np.mean(returns):.0f}", flush=True
        )
    arrays: dict[str, Any] = {key: np.array(values) for key, values in log.items()}
    np.savez(folder / f"{name}.npz", env_id=name, **arrays)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    for env_id in sys.argv[2:] or LEVELS:
        if not (out / f"{env_id}.npz").exists():
            make(out, env_id)
