reference:
  steps: 1_000_000
general:
  learning_starts: 5000
other_envs:
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
  normalize_obs: true
  normalize_reward: true
Pendulum:
  steps: 20_000
  learning_rate: 1e-3
  learning_starts: 1000
  gamma: 0.98
  net_arch: [64, 64]
HalfCheetah, Hopper, Walker2d:
  batch_size: 128
  learning_rate: 7e-4
  normalize_obs: true
Hopper, Walker2d:
  net_arch: [128, 128]
  n_steps: 3
MountainCarContinuous+use_sde:
  steps: 50_000
  learning_starts: 0
  net_arch: [64, 64]
  log_std_init: -3.67
  ent_coef: 0.1
  gamma: 0.9999
  tau: 0.01
  batch_size: 512
  buffer_size: 50_000
  train_freq: 32
  gradient_steps: 32
