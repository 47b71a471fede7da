"""Stable-Baselines3's PPO learns an env that runs in Go. It needs stable-baselines3."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import gymbridge

# For an env of your own, add command="./your-program", or url="ws://HOST:PORT".
with Monitor(gymbridge.make("CartPole-v1")) as env:
    model = PPO("MlpPolicy", env, n_steps=1024, seed=1, device="cpu")
    model.learn(total_timesteps=15_000)
    mean, std = evaluate_policy(model, env, n_eval_episodes=10)

print(f"mean return {mean:.1f} ± {std:.1f}")
