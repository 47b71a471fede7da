"""Print how long Stable-Baselines3's SAC, at its defaults, would take over 1M steps of an env."""

import sys
import time

import torch
from stable_baselines3 import SAC

WARM_UP, TIMED = 300, 2000


def main(env: str) -> None:
    model = SAC("MlpPolicy", env, device="cpu", seed=1).learn(WARM_UP)
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        start = time.perf_counter()
        model.learn(TIMED, reset_num_timesteps=False)
        speed = TIMED / (time.perf_counter() - start)
        print(f"{env}, threads={threads}: {speed:.1f} steps/s, {1e6 / speed / 60:.0f} minutes")


if __name__ == "__main__":
    main(sys.argv[1])
