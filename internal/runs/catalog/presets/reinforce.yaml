reference:
  steps: 500_000
general:
  learning_rate: 2e-3
  lr_schedule: linear
  activation_fn: tanh
  init: orthogonal
  normalize_obs: true
  normalize_advantage: true
  robust_obs: true
  robust_reward: true
other_envs:
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
