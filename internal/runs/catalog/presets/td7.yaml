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
