reference:
  steps: 1_000_000
general:
  envs: 4
  # A simulator's step costs far less than an update, so each update gets four.
  train_freq: 4
  gradient_steps: 1
  net_arch: [128, 128]
  net_arch.qf: [128, 128, 128]
  # An update then costs about half as much as with batch norm.
  layer_norm: true
  n_atoms: 65
  batch_size: 128
  learning_rate: 1e-3
  lr_schedule: linear
  tau: 0.03
  policy_delay: 2
  # Robots that can fall learn sooner with 3-step returns, but others end lower if n stays above 1.
  n_steps_init: 3
  # Without these two, a hopping robot often settles for diving forward.
  exploration_repeat: 16
  pessimism: 0.5
  # Late in a run, less noise lets the policy become precise, above all near the bounds of its actions.
  entropy_decay: 3
  normalize_obs: true
  robust_obs: true
  robust_reward: true
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
# A step is one agent's action, and costs far less than an update.
games:
  envs: 8
  train_freq: 16
+use_sde:
  # Otherwise the matrix is drawn anew with each round of updates.
  sde_sample_freq: 16
  exploration_repeat: 1
online:
  learning_starts: 1000
  buffer_size: 100_000
  net_arch: [64, 64]
  train_freq: 1
  exploration_repeat: 1
