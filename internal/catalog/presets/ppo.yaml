reference:
  steps: 1_000_000
general:
  envs: 8
  n_steps: 256
  lr_schedule: linear
  normalize_obs: true
  normalize_reward: true
