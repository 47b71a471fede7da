"""Train at default settings for five minutes on one thread, and write the figures to result.json.

Usage: five_minutes.py DIR LEARNER ENV SEED
LEARNER is one of ours, or sb3-ppo or sb3-sac.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import gymbridge

SECONDS, EPISODES = 300, 20


def ours(algo: str, env: str, seed: int, out: Path) -> dict[str, float]:
    """Stop at the first row of metrics past the time, unless the default steps end sooner."""
    policy = gymbridge.train(
        algo,
        env,
        seed=seed,
        out=out,
        threads=1,
        workers=1,
        eval_every=0,
        eval_episodes=0,
        progress=False,
        callback=lambda event: event.metrics["time/train_seconds"] < SECONDS,
    )
    evaluation = gymbridge.evaluate(policy, episodes=EPISODES, progress=False)
    return figures(policy.results["steps"], policy.results["train_seconds"], evaluation.returns)


def theirs(algo: str, env: str, seed: int) -> dict[str, float]:
    torch.set_num_threads(1)
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", env, seed=seed, device="cpu")
    start = time.perf_counter()
    model.learn(sys.maxsize, callback=lambda *_: time.perf_counter() - start < SECONDS)
    seconds = time.perf_counter() - start
    monitor = Monitor(gymnasium.make(env))
    monitor.reset(seed=seed + 1)
    returns, _ = evaluate_policy(model, monitor, EPISODES, return_episode_rewards=True)
    return figures(model.num_timesteps, seconds, returns)


def figures(steps: int, seconds: float, returns: list[float]) -> dict[str, float]:
    return {
        "steps": steps,
        "train_seconds": seconds,
        "eval_return_mean": float(np.mean(returns)),
        "eval_return_std": float(np.std(returns)),
    }


def main(folder: Path, learner: str, env: str, seed: int) -> None:
    out = folder / f"{learner}-{env}-seed{seed}"
    if (out / "result.json").exists():
        return
    if learner.startswith("sb3-"):
        result = theirs(learner.removeprefix("sb3-"), env, seed)
    else:
        shutil.rmtree(out, ignore_errors=True)  # a run that was cut off starts again
        result = ours(learner, env, seed, out / "run")
    out.mkdir(parents=True, exist_ok=True)
    (out / "result.json").write_text(json.dumps(result), encoding="utf-8")
    print(out.name, result)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
