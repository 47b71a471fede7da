# What `gymbridge tune` searches for each learner, as --search takes it. A space is
# small enough for a few dozen trials, and leaves the networks and the replay's size alone.
reinforce:
  learning_rate: log(1e-5, 3e-2)
  gamma: horizon(0.9, 0.999)
  ent_coef: log(1e-5, 0.1)
  normalize_advantage: [true, false]
vpg:
  learning_rate: log(1e-5, 3e-2)
  vf_learning_rate: log(1e-4, 1e-2)
  gamma: horizon(0.9, 0.999)
  gae_lambda: horizon(0.8, 0.99)
  n_steps: [32, 64, 128, 256, 512, 1024]
  ent_coef: log(1e-5, 0.1)
trpo:
  target_kl: log(1e-3, 0.1)
  gamma: horizon(0.9, 0.999)
  gae_lambda: horizon(0.8, 0.99)
  n_steps: [64, 128, 256, 512, 1024, 2048]
  cg_damping: log(0.01, 0.3)
ppo:
  learning_rate: log(1e-5, 1e-2)
  gamma: horizon(0.9, 0.999)
  gae_lambda: horizon(0.8, 0.99)
  n_steps: [64, 128, 256, 512, 1024]
  batch_size: [64, 128, 256, 512]
  n_epochs: int(3, 12)
  clip_range: uniform(0.1, 0.4)
  ent_coef: log(1e-5, 0.05)
dqn: &deep-q
  learning_rate: log(1e-5, 1e-2)
  gamma: horizon(0.9, 0.999)
  batch_size: [32, 64, 128, 256]
  n_steps: int(1, 5)
  target_update_interval: log(10, 10000)
  exploration_fraction: uniform(0.02, 0.5)
  exploration_final_eps: log(0.005, 0.2)
c51: *deep-q
sac:
  learning_rate: log(3e-5, 1e-2)
  gamma: horizon(0.9, 0.999)
  batch_size: [64, 128, 256, 512]
  tau: log(0.001, 0.05)
  n_steps: int(1, 5)
td3:
  learning_rate: log(3e-5, 1e-2)
  gamma: horizon(0.9, 0.999)
  batch_size: [64, 128, 256, 512]
  tau: log(0.001, 0.05)
  n_steps: int(1, 5)
  exploration_noise: log(0.03, 0.5)
tqc:
  learning_rate: log(3e-5, 1e-2)
  gamma: horizon(0.9, 0.999)
  batch_size: [64, 128, 256, 512]
  tau: log(0.001, 0.05)
  top_quantiles_to_drop_per_net: int(0, 5)
crossq:
  learning_rate: log(1e-4, 1e-2)
  gamma: horizon(0.9, 0.999)
  batch_size: [128, 256, 512]
  policy_delay: int(1, 4)
td7:
  learning_rate: log(3e-5, 3e-3)
  gamma: horizon(0.9, 0.999)
  batch_size: [64, 128, 256, 512]
  target_update_interval: log(50, 1000)
  exploration_noise: log(0.03, 0.5)
bc:
  learning_rate: log(1e-4, 3e-2)
  batch_size: [64, 128, 256, 512]
