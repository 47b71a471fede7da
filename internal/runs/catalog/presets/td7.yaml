reference:
  steps: 1_000_000
general:
  learning_starts: 10_000
other_envs:
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
  normalize_obs: true
  normalize_reward: true
Pendulum:
  steps: 20_000
  learning_starts: 1000
  gamma: 0.98
  learning_rate: 1e-3
  net_arch: [64, 64]
  embedding_size: 64
  batch_size: 128
  target_update_interval: 100
  exploration_noise: 0.2
HalfCheetah, Humanoid:
  # A step costs far less than an update, so each update gets four.
  envs: 4
  train_freq: 4
  learning_rate: 8e-4
  net_arch: [128, 128]
  embedding_size: 128
  batch_size: 128
  normalize_obs: true
HalfCheetah:
  steps: 500_000
  learning_starts: 25_000
  exploration_noise: 0.15
Humanoid:
  steps: 600_000
  lr_schedule: linear
  n_steps: 3
  target_update_interval: 100
  normalize_reward: false
  scale_free: false
