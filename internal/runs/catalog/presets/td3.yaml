reference:
  steps: 1_000_000
general:
  learning_starts: 10_000
  preactivation_coef: 1e-3
  robust_obs: true
other_envs:
  robust_reward: true
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
  normalize_obs: true
  normalize_reward: true
# A step is one agent's action, and costs far less than an update.
games:
  envs: 8
  net_arch: [128, 128]
  batch_size: 128
  train_freq: 16
  learning_rate: 1e-3
# Their episodes last 25 steps, and a longer horizon adds only noise.
simple_spread, simple_reference, simple_speaker_listener:
  gamma: 0.9
Pendulum, HalfCheetah:
  preactivation_coef: 0
Pendulum:
  steps: 20_000
  learning_rate: 1e-3
  learning_starts: 1000
  gamma: 0.98
  net_arch: [96, 96]
  batch_size: 128
  n_steps: 3
  exploration_noise: 0.2
  normalize_obs: true
HalfCheetah:
  batch_size: 128
  learning_rate: 7e-4
  normalize_obs: true
online:
  learning_starts: 1000
  buffer_size: 100_000
  net_arch: [64, 64]
  learning_rate: 1e-3
  batch_size: 128
