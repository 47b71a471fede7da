"""Time some steps of Stable-Baselines3's SAC, at its defaults, on one thread and on all.

Usage: time_sb3.py DIR ENV
Each timing becomes a result.json below DIR, unless it is there already.
"""

import json
import sys
import time
from pathlib import Path

import torch
from stable_baselines3 import SAC

WARM_UP, TIMED = 300, 3000


def main(folder: Path, env: str) -> None:
    for threads in sorted({1, torch.get_num_threads()}):
        path = folder / f"sb3-sac-{env}-threads{threads}" / "result.json"
        if path.exists():
            continue
        torch.set_num_threads(threads)
        model = SAC("MlpPolicy", env, device="cpu", seed=1).learn(WARM_UP)
        start = time.perf_counter()
        model.learn(TIMED, reset_num_timesteps=False)
        seconds = time.perf_counter() - start
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"steps": TIMED, "train_seconds": seconds}), encoding="utf-8")
        print(f"{path.parent.name}: {1e6 / TIMED * seconds / 60:.0f} minutes for 1M steps")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
