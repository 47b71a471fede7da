reference:
  steps: 1_000_000
general:
  learning_starts: 5000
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
+use_sde:
  # Otherwise the matrix is drawn anew with each round of updates, which is every step.
  sde_sample_freq: 16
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
  sde_sample_freq: -1
FetchReach, gymnasium_robotics:FetchReach:
  steps: 5000
  learning_starts: 1000
  net_arch: [64, 64]
  gamma: 0.95
  learning_rate: 1e-3
  batch_size: 128
  ent_coef_init: 0.1
parking, highway_env:parking:
  steps: 80_000
  # A car that has stopped short would fill the replay with 500 steps of standing still.
  env_args: {max_episode_steps: 60}
  eval_env_args: {max_episode_steps: 500}
  learning_starts: 1000
  net_arch: [96, 96, 96]
  gamma: 0.96
  tau: 0.05
  learning_rate: 3e-3
  lr_schedule: linear
  batch_size: 128
  train_freq: 16
  gradient_steps: 16
  ent_coef_init: 0.1
online:
  learning_starts: 1000
  buffer_size: 100_000
  net_arch: [64, 64]
  learning_rate: 1e-3
  batch_size: 128
