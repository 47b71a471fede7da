reference:
  steps: 500_000
general:
  normalize_obs: true
  normalize_advantage: true
  lr_schedule: linear
  learning_rate: 3e-3
