reference:
  steps: 2_000_000
general:
  lr_schedule: linear
  normalize_obs: true
  find_images: true
  scale_images: true
  scale_free: true
  robust_obs: true
reference+squash:
  net_arch: [256, 256]
  activation_fn: relu
  learning_rate: 1e-3
atari_reference:
  learning_rate: 3e-4
atari: {}
