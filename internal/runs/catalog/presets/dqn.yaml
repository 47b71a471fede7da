reference:
  steps: 500_000
general:
  net_arch: [128, 128]
  learning_rate: 1e-3
  lr_schedule: linear
  batch_size: 64
  buffer_size: 100_000
  learning_starts: 1000
  train_freq: 4
  n_steps: 3
  double_q: true
  exploration_fraction: 0.2
  exploration_final_eps: 0.02
  normalize_obs: true
  robust_obs: true
other_envs:
  robust_reward: true
  find_images: true
  scale_images: true
  scale_free: true
  her: auto
  normalize_reward: true
games:
  steps: 1_000_000
  envs: 8
  batch_size: 128
  train_freq: 16
  # Each agent's world changes as the others learn. With a target that follows sooner, the values diverge.
  target_update_interval: 4000
+self_play:
  # With fewer random moves, the replay holds few lines of play. A return over several steps would include those moves.
  exploration_final_eps: 0.2
  n_steps: 1
# Their episodes last 25 steps, and a longer horizon adds only noise.
simple_spread, simple_reference, simple_speaker_listener:
  gamma: 0.9
  n_steps: 1
CartPole, Acrobot, MountainCar:
  steps: 200_000
MountainCar:
  net_arch: [64, 64]
  buffer_size: 50_000
  exploration_repeat: 100
  exploration_final_eps: 0.005
BitFlipping:
  steps: 100_000
atari_reference:
  steps: 10_000_000
  batch_size: 32
  buffer_size: 1_000_000
  learning_starts: 80_000
  train_freq: 4
  exploration_final_eps: 0.01
  exploration_fraction: 0.1
  learning_rate: 1e-4
  target_update_interval: 1000
atari:
  steps: 1_000_000
  envs: 2
  init: orthogonal
  buffer_size: 100_000
  learning_starts: 10_000
  train_freq: 8
  n_steps: 5
  target_update_interval: 2000
