reference:
  steps: 1_000_000
general:
  envs: 2
  n_steps: 1024
  normalize_obs: true
  normalize_reward: true
