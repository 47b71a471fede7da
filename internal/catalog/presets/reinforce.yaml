reference:
  steps: 500_000
general:
  learning_rate: 3e-3
  lr_schedule: linear
  normalize_obs: true
  normalize_advantage: true
