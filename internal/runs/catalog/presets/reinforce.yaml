reference:
  steps: 500_000
general:
  learning_rate: 2e-3
  lr_schedule: linear
  activation_fn: tanh
  init: orthogonal
  max_grad_norm: 1
  normalize_obs: true
  normalize_advantage: true
other_envs:
  find_images: true
  scale_images: true
  scale_free: true
