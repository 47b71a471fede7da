reference:
  steps: 1_000_000
general:
  envs: 2
  n_steps: 1024
  normalize_obs: true
  normalize_reward: true
  robust_obs: true
  robust_reward: true
other_envs:
  # With σ = 1, a third of the actions are clipped, and the mean action is learned coarsely.
  log_std_init: -0.7
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
CartPole, Acrobot, MountainCar, Pendulum:
  steps: 300_000
HalfCheetah, Hopper, Walker2d, Swimmer, Reacher:
  n_critic_updates: 20
  lr_schedule: linear
Hopper, Walker2d:
  envs: 8
  n_steps: 256
  cg_max_steps: 25
Swimmer:
  envs: 4
  n_steps: 1000
  gamma: 0.9999
  gae_lambda: 0.98
  cg_max_steps: 25
HalfCheetah, Reacher:
  envs: 16
  n_steps: 64
  batch_size: 0
HalfCheetah:
  # With more noise it topples early on, and a third of the seeds then learn to crawl on their nose or back.
  log_std_init: -1
  gamma: 0.98
  gae_lambda: 0.9
Reacher:
  log_std_init: -0.5
  gamma: 0.9
Hopper:
  n_steps: 512
  gamma: 0.995
  gae_lambda: 0.97
online:
  log_std_min: -3
  exploration_floor: 0.02
