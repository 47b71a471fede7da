reference:
  steps: 1_000_000
general:
  learning_starts: 10_000
  # A simulator's step costs far less than an update, so each update gets four.
  train_freq: 4
  learning_rate: 8e-4
  net_arch: [128, 128]
  embedding_size: 128
  batch_size: 128
  n_steps: 3
  target_update_interval: 100
  normalize_obs: true
  preactivation_coef: 1e-3
  robust_obs: true
other_envs:
  robust_reward: true
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
  normalize_reward: true
Pendulum, HalfCheetah, Humanoid:
  preactivation_coef: 0
Pendulum:
  steps: 20_000
  learning_starts: 1000
  train_freq: 1
  gamma: 0.98
  learning_rate: 1e-3
  net_arch: [64, 64]
  embedding_size: 64
  n_steps: 1
  normalize_obs: false
  exploration_noise: 0.2
HalfCheetah:
  steps: 500_000
  envs: 4
  learning_starts: 25_000
  n_steps: 1
  target_update_interval: 250
  exploration_noise: 0.15
  # With robust_obs, training returns are level, but evaluation returns are about a tenth lower.
  robust_obs: false
Hopper:
  # With the general values it settles for diving forward. These are not the general values, because TD7 does not learn BipedalWalker with them.
  exploration_noise: 0.2
  preactivation_coef: 0.1
Humanoid:
  steps: 600_000
  envs: 4
  lr_schedule: linear
  normalize_reward: false
  robust_reward: false
  scale_free: false
  robust_obs: false
online:
  learning_starts: 1000
  buffer_size: 100_000
