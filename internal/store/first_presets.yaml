# The presets of the first release, as a sweep records them. Never change this file.
c51:
  reference: {backend: auto, steps: 500000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.00025, lr_schedule: constant, adam_eps: 7.8125e-05, max_grad_norm: 0.0, net_arch: [120, 84], activation_fn: relu, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, buffer_size: 10000, batch_size: 128, learning_starts: 10000, train_freq: 10, gradient_steps: 1, n_steps: 1, tau: 1.0, target_update_interval: 500, exploration_initial_eps: 1.0, exploration_final_eps: 0.05, exploration_fraction: 0.5, exploration_repeat: 1, double_q: false, action_mask: true, n_atoms: 101, v_min: -100.0, v_max: 100.0}
  general: {net_arch: [128, 128], learning_rate: 1e-3, lr_schedule: linear, batch_size: 64, buffer_size: 100_000, learning_starts: 1000, train_freq: 4, n_steps: 3, double_q: true, exploration_fraction: 0.2, exploration_final_eps: 0.02, normalize_obs: true}
  cartpole, acrobot, mountaincar: {steps: 200_000, net_arch: [64, 64], n_atoms: 51}
  cartpole: {v_min: 0}
  acrobot, mountaincar: {v_max: 0, buffer_size: 50_000, exploration_repeat: 100, exploration_final_eps: 0.005}
  atari_reference: {steps: 10_000_000, batch_size: 32, buffer_size: 1_000_000, learning_starts: 80_000, train_freq: 4, exploration_final_eps: 0.01, exploration_fraction: 0.1, learning_rate: 2.5e-4, adam_eps: 3.125e-4, target_update_interval: 10_000, n_atoms: 51, v_min: -10, v_max: 10}
  atari: {steps: 1_000_000, envs: 2, init: orthogonal, buffer_size: 100_000, learning_starts: 10_000, train_freq: 8, n_steps: 5, target_update_interval: 2000}
dqn:
  reference: {backend: auto, steps: 500000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.00025, lr_schedule: constant, adam_eps: 1e-08, max_grad_norm: 0.0, net_arch: [120, 84], activation_fn: relu, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, buffer_size: 10000, batch_size: 128, learning_starts: 10000, train_freq: 10, gradient_steps: 1, n_steps: 1, tau: 1.0, target_update_interval: 500, exploration_initial_eps: 1.0, exploration_final_eps: 0.05, exploration_fraction: 0.5, exploration_repeat: 1, double_q: false, action_mask: true, loss: mse}
  general: {net_arch: [128, 128], learning_rate: 1e-3, lr_schedule: linear, batch_size: 64, buffer_size: 100_000, learning_starts: 1000, train_freq: 4, n_steps: 3, double_q: true, exploration_fraction: 0.2, exploration_final_eps: 0.02, normalize_obs: true}
  cartpole, acrobot, mountaincar: {steps: 200_000}
  mountaincar: {net_arch: [64, 64], buffer_size: 50_000, exploration_repeat: 100, exploration_final_eps: 0.005}
  atari_reference: {steps: 10_000_000, batch_size: 32, buffer_size: 1_000_000, learning_starts: 80_000, train_freq: 4, exploration_final_eps: 0.01, exploration_fraction: 0.1, learning_rate: 1e-4, target_update_interval: 1000}
  atari: {steps: 1_000_000, envs: 2, init: orthogonal, buffer_size: 100_000, learning_starts: 10_000, train_freq: 8, n_steps: 5, target_update_interval: 2000}
ppo:
  reference: {backend: auto, steps: 1000000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.0003, lr_schedule: constant, adam_eps: 1e-05, max_grad_norm: 0.5, net_arch: [64, 64], activation_fn: tanh, cnn: auto, cnn_net_arch: [], init: orthogonal, normalize_obs: false, ent_coef: 0.0, log_std_init: 0.0, normalize_reward: false, action_mask: true, n_steps: 2048, gae_lambda: 0.95, normalize_advantage: true, n_epochs: 10, batch_size: 64, clip_range: 0.2, clip_range_vf: none, clip_schedule: constant, vf_coef: 0.5, target_kl: none}
  general: {envs: 8, n_steps: 256, lr_schedule: linear, normalize_obs: true, normalize_reward: true}
  cartpole: {steps: 200_000}
  acrobot: {steps: 500_000, envs: 16, n_epochs: 4, gae_lambda: 0.94}
  mountaincar: {steps: 600_000, envs: 16, n_steps: 128, batch_size: 256, learning_rate: 1e-3, gae_lambda: 0.98}
  pendulum: {steps: 300_000, envs: 4, n_steps: 1024, gamma: 0.9, learning_rate: 1e-3}
  halfcheetah, hopper, walker2d: {envs: 16, n_steps: 128, log_std_init: -0.7}
  atari_reference: {steps: 10_000_000, envs: 8, n_steps: 128, n_epochs: 4, batch_size: 256, learning_rate: 2.5e-4, lr_schedule: linear, clip_range: 0.1, clip_range_vf: 0.1, ent_coef: 0.01}
  atari: {}
reinforce:
  reference: {backend: auto, steps: 500000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.001, lr_schedule: constant, adam_eps: 1e-08, max_grad_norm: 0.0, net_arch: [64], activation_fn: relu, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, ent_coef: 0.0, log_std_init: 0.0, normalize_reward: false, action_mask: true, weight_decay: 0.01, loss_reduction: sum, normalize_advantage: false, max_episode_length: 10000}
  general: {learning_rate: 2e-3, lr_schedule: linear, activation_fn: tanh, init: orthogonal, max_grad_norm: 1, normalize_obs: true, normalize_advantage: true}
sac:
  reference: {backend: auto, steps: 1000000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.0003, lr_schedule: constant, adam_eps: 1e-08, max_grad_norm: 0.0, net_arch: [256, 256], activation_fn: relu, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, buffer_size: 1000000, batch_size: 256, learning_starts: 100, train_freq: 1, gradient_steps: 1, n_steps: 1, tau: 0.005, ent_coef: auto, ent_coef_init: 1.0, target_entropy: auto}
  general: {learning_starts: 5000}
  pendulum: {steps: 20_000, learning_rate: 1e-3, learning_starts: 1000, gamma: 0.98, net_arch: [64, 64]}
  halfcheetah, hopper, walker2d: {batch_size: 128, learning_rate: 7e-4, normalize_obs: true}
  hopper, walker2d: {net_arch: [128, 128], n_steps: 3}
td3:
  reference: {backend: auto, steps: 1000000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.0003, lr_schedule: constant, adam_eps: 1e-08, max_grad_norm: 0.0, net_arch: [256, 256], activation_fn: relu, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, buffer_size: 1000000, batch_size: 256, learning_starts: 25000, train_freq: 1, gradient_steps: 1, n_steps: 1, tau: 0.005, exploration_noise: 0.1, target_policy_noise: 0.2, target_noise_clip: 0.5, policy_delay: 2}
  general: {learning_starts: 10_000}
  pendulum: {steps: 20_000, learning_rate: 1e-3, learning_starts: 1000, gamma: 0.98, net_arch: [96, 96], batch_size: 128, n_steps: 3, exploration_noise: 0.2, normalize_obs: true}
  halfcheetah: {batch_size: 128, learning_rate: 7e-4, normalize_obs: true}
trpo:
  reference: {backend: auto, steps: 1000000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.001, lr_schedule: constant, adam_eps: 1e-05, max_grad_norm: 0.0, net_arch: [64, 64], activation_fn: tanh, cnn: none, cnn_net_arch: [], init: orthogonal, normalize_obs: false, ent_coef: 0.0, log_std_init: 0.0, normalize_reward: false, action_mask: true, n_steps: 2048, gae_lambda: 0.95, normalize_advantage: true, baseline: mlp, n_critic_updates: 10, batch_size: 128, positive_advantage: false, target_kl: 0.01, cg_max_steps: 15, cg_damping: 0.1, line_search_max_iter: 10, line_search_shrinking_factor: 0.8}
  general: {envs: 2, n_steps: 1024, normalize_obs: true, normalize_reward: true}
  cartpole, acrobot, mountaincar, pendulum: {steps: 300_000}
  cartpole: {n_steps: 512, gae_lambda: 0.98, cg_damping: 1e-3}
  pendulum: {gamma: 0.9}
  halfcheetah, hopper, walker2d, swimmer, reacher: {n_critic_updates: 20, lr_schedule: linear}
  hopper, walker2d: {envs: 8, n_steps: 256, cg_max_steps: 25}
  swimmer: {envs: 4, n_steps: 1000, gamma: 0.9999, gae_lambda: 0.98, cg_max_steps: 25}
  halfcheetah, reacher: {envs: 16, n_steps: 64, batch_size: 0, log_std_init: -0.5}
  reacher: {gamma: 0.9}
  hopper: {n_steps: 512, gamma: 0.995, gae_lambda: 0.97}
vpg:
  reference: {backend: auto, steps: 800000, schedule_steps: 0, stop_at_return: none, envs: 1, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, gamma: 0.99, learning_rate: 0.0003, lr_schedule: constant, adam_eps: 1e-08, max_grad_norm: 0.0, net_arch: [64, 64], activation_fn: tanh, cnn: auto, cnn_net_arch: [], init: uniform, normalize_obs: false, ent_coef: 0.0, log_std_init: -0.5, normalize_reward: false, action_mask: true, n_steps: 4000, gae_lambda: 0.97, normalize_advantage: true, baseline: mlp, n_critic_updates: 80, batch_size: 0, positive_advantage: false, vf_learning_rate: 0.001}
  general: {steps: 1_000_000, envs: 8, n_steps: 256, learning_rate: 3e-3, lr_schedule: linear, n_critic_updates: 4, batch_size: 256, normalize_obs: true, normalize_reward: true}
  cartpole: {steps: 400_000}
