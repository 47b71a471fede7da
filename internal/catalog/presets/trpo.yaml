reference:
  steps: 1_000_000
general:
  envs: 2
  n_steps: 1024
  normalize_obs: true
  normalize_reward: true
CartPole:
  steps: 100_000
  envs: 2
  n_steps: 512
  gae_lambda: 0.98
  cg_damping: 1e-3
Acrobot, MountainCar:
  steps: 300_000
  envs: 2
  n_steps: 1024
  normalize_obs: true
  normalize_reward: true
Pendulum:
  steps: 300_000
  envs: 2
  n_steps: 1024
  gamma: 0.9
