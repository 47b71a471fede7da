reference:
  steps: 800_000
general:
  steps: 1_000_000
  envs: 8
  n_steps: 256
  learning_rate: 3e-3
  lr_schedule: linear
  n_critic_updates: 4
  batch_size: 256
  normalize_obs: true
  normalize_reward: true
  robust_obs: true
  robust_reward: true
other_envs:
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
CartPole:
  steps: 400_000
online:
  log_std_min: -3
  exploration_floor: 0.02
  n_steps: 1024
