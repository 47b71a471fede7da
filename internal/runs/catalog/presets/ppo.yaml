reference:
  steps: 1_000_000
reference+recurrent:
  n_steps: 128
  batch_size: 128
general:
  envs: 8
  n_steps: 256
  lr_schedule: linear
  normalize_obs: true
  normalize_reward: true
  robust_obs: true
  robust_reward: true
  # A limit on each minibatch's gradient would cap the rare samples. Adam limits the step over many minibatches.
  max_grad_norm: 0
other_envs:
  find_action_range: true
  find_images: true
  scale_images: true
  scale_free: true
  # With σ = 1, a third of the actions are clipped, and a robot falls before it learns.
  log_std_init: -0.7
CartPole:
  steps: 200_000
  # The built-in network does as well without it, but the deeper one of examples/network does not.
  max_grad_norm: 0.5
Acrobot:
  steps: 500_000
MountainCar:
  steps: 600_000
  envs: 16
  n_steps: 128
  batch_size: 256
  learning_rate: 1e-3
  gae_lambda: 0.98
Pendulum:
  steps: 300_000
HalfCheetah, Hopper, Walker2d:
  envs: 16
  n_steps: 128
  log_std_init: -0.7
games:
  steps: 2_000_000
  envs: 32
  n_steps: 50
  batch_size: 1200
  n_epochs: 5
  learning_rate: 1e-3
  gae_lambda: 0.8
  activation_fn: relu
  ent_coef: 0.01
+self_play:
  steps: 10_000_000
  envs: 128
  n_steps: 32
  batch_size: 1024
  n_epochs: 2
  net_arch: [128, 128]
  cnn_net_arch: [128, 128]
  learning_rate: 3e-3
  gae_lambda: 0.7
  play_latest: 0.8
  # With less entropy, both seats settle on one line of play, and the policy knows no other position.
  ent_coef: 0.3
continuous+self_play:
  # A Gaussian's entropy has no limit, so that much of a bonus would make σ grow for ever.
  ent_coef: 0.01
  learning_rate: 1e-3
  # Winning rewards ever finer control, and with a small σ an unchecked update diverges.
  target_kl: 0.03
# Their episodes last 25 steps, and a longer horizon adds only noise.
simple_spread, simple_reference, simple_speaker_listener:
  steps: 3_000_000
  gamma: 0.9
  learning_rate: 3e-3
simple_spread:
  steps: 6_000_000
# At full size, their images would need a rollout of over 20 GB.
pistonball, cooperative_pong:
  wrappers: [{"gymbridge.wrappers:ShrinkImages": {size: 160}}]
  envs: 8
  batch_size: 256
  n_epochs: 3
  learning_rate: 2.5e-4
pistonball:
  n_steps: 16
# Its 4,672 actions make a rollout large.
chess:
  envs: 32
+recurrent:
  envs: 8
  n_steps: 128
  batch_size: 256
  sequence_length: 32
  refresh_states: true
  lstm_hidden_size: 64
  net_arch: [64]
  activation_fn: relu
  learning_rate: 1e-3
Pendulum+recurrent:
  gamma: 0.95
  learning_rate: 5e-4
  n_steps: 256
  n_epochs: 15
  batch_size: 64
  sequence_length: 16
# Every entity of a row trains the same weights, so the gradient is steady enough for larger steps.
+action_over:
  learning_rate: 1e-3
  gae_lambda: 0.9
+use_sde:
  log_std_init: -2
  sde_sample_freq: 4
atari_reference:
  steps: 10_000_000
  envs: 8
  n_steps: 128
  n_epochs: 4
  batch_size: 256
  learning_rate: 2.5e-4
  lr_schedule: linear
  clip_range: 0.1
  clip_range_vf: 0.1
  clip_vloss: true
  ent_coef: 0.01
atari: {}
online:
  log_std_min: -3
  exploration_floor: 0.02
  n_steps: 1024
  ent_coef: 0.01
