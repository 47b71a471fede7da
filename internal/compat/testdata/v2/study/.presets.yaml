ppo:
  reference: {format_version: 2, backend: auto, wrappers: [], reset_options: {}, frame_stack: 0, first_index: 0, mask_source: auto, multi_masks: true, isolate: auto, steps: 1000000, schedule_steps: 0, stop_at_return: none, envs: 1, device: cpu, eval_episodes: 10, eval_max_steps: 30000, log_every: 1000, env_restarts: 0, curriculum: true, eval_env_args: {}, eval_env: auto, eval_stochastic: false, best_by: return, init_from: "", critic_warmup: auto, demos: "", gamma: 0.99, learning_rate: 0.0003, lr_schedule: constant, adam_eps: 1e-05, max_grad_norm: 0.5, net_arch: [64, 64], net_arch.pi: auto, net_arch.vf: auto, net_arch.qf: auto, layer_norm: false, activation_fn: tanh, cnn: auto, cnn_net_arch: [], find_images: auto, scale_images: false, init: orthogonal, normalize_obs: false, scale_free: false, critic_only: [], ent_coef: 0.0, log_std_init: 0.0, normalize_reward: false, action_mask: true, n_steps: 2048, gae_lambda: 0.95, normalize_advantage: true, n_epochs: 10, batch_size: 64, clip_range: 0.2, clip_range_vf: none, clip_vloss: false, clip_schedule: constant, vf_coef: 0.5, target_kl: none, share_features_extractor: auto, recurrent: none, lstm_hidden_size: 256, sequence_length: 0, refresh_states: false, use_sde: false, sde_sample_freq: -1, use_expln: false, log_std_env_units: false}
  general: {envs: 8, n_steps: 256, lr_schedule: linear, normalize_obs: true, normalize_reward: true}
  reference+recurrent: {n_steps: 128, batch_size: 128}
  other_envs: {find_images: true, scale_images: true, scale_free: true, log_std_init: -0.7}
  cartpole: {steps: 200_000}
  acrobot: {steps: 500_000, envs: 16, n_epochs: 4, gae_lambda: 0.94}
  mountaincar: {steps: 600_000, envs: 16, n_steps: 128, batch_size: 256, learning_rate: 1e-3, gae_lambda: 0.98}
  pendulum: {steps: 300_000, envs: 4, n_steps: 1024, gamma: 0.9, learning_rate: 1e-3, log_std_init: 0}
  halfcheetah, hopper, walker2d: {envs: 16, n_steps: 128, log_std_init: -0.7}
  +recurrent: {envs: 8, n_steps: 128, batch_size: 256, sequence_length: 32, refresh_states: true, lstm_hidden_size: 64, net_arch: [64], activation_fn: relu, learning_rate: 1e-3}
  pendulum+recurrent: {gamma: 0.95, learning_rate: 5e-4, n_steps: 256, n_epochs: 15, batch_size: 64, sequence_length: 16}
  +use_sde: {log_std_init: -2, sde_sample_freq: 4}
  atari_reference: {steps: 10_000_000, envs: 8, n_steps: 128, n_epochs: 4, batch_size: 256, learning_rate: 2.5e-4, lr_schedule: linear, clip_range: 0.1, clip_range_vf: 0.1, clip_vloss: true, ent_coef: 0.01}
  atari: {}
