reference:
  steps: 256_000_000
  normalize_obs: true
general:
  steps: 12_800_000
  max_passes: auto
  learning_rate: 1e-3
  lr_schedule: linear
  reward_scaling: standard
  normalize_advantage: true
  beta: auto
  expectile: auto
  # A short run has few updates in which to pass values back along the episodes.
  tau: 0.03
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
  robust_obs: true
