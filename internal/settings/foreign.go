package settings

import (
	"slices"
	"strings"
)

// counterparts gives the settings that do the job of a name from Stable-Baselines3,
// its Zoo or CleanRL. A learner has some of them, or none.
var counterparts = map[string]string{
	"total_timesteps": "steps", "n_timesteps": "steps", "timesteps": "steps", "num_timesteps": "steps",
	"n_envs": "envs", "num_envs": "envs", "env_id": "env",
	"env_kwargs": "env_args", "eval_env_kwargs": "eval_env_args", "env_wrapper": "wrappers", "wrapper_class": "wrappers",
	"n_stack": "frame_stack", "vec_env_cls": "workers", "num_threads": "threads",
	"eval_freq": "eval_every", "n_eval_episodes": "eval_episodes", "save_freq": "checkpoint_every", "log_interval": "log_every",
	"reward_threshold": "stop_at_return", "trained_agent": "init_from",
	"normalize": "normalize_obs normalize_reward", "norm_obs": "normalize_obs", "norm_reward": "normalize_reward",

	"policy_kwargs":    "net_arch activation_fn log_std_init init cnn network",
	"optimizer_kwargs": "adam_eps", "ortho_init": "init", "normalize_images": "scale_images",
	"features_extractor_class": "network", "features_extractor_kwargs": "network_args", "features_dim": "cnn_net_arch",
	"action_noise": "exploration_noise noise_type", "noise_std": "exploration_noise",
	"replay_buffer_class": "her prioritized_replay", "replay_buffer_kwargs": "n_sampled_goal goal_selection_strategy",

	"num_steps": "n_steps", "update_epochs": "n_epochs", "num_minibatches": "batch_size", "clip_coef": "clip_range",
	"norm_adv": "normalize_advantage", "anneal_lr": "lr_schedule", "train_frequency": "train_freq",
	"target_network_frequency": "target_update_interval", "start_e": "exploration_initial_eps", "end_e": "exploration_final_eps",
	"policy_frequency": "policy_delay", "policy_noise": "target_policy_noise", "noise_clip": "target_noise_clip",
}

// instead says what to do about those names that no setting simply replaces.
var instead = map[string]string{
	"policy":                "the network follows from the observation space, and net_arch, cnn and recurrent change it",
	"deterministic":         "use eval_stochastic, which is its opposite",
	"tensorboard_log":       "leave it out, since every run folder has TensorBoard events",
	"log_path":              "leave it out, since every run folder has metrics.csv",
	"monitor_dir":           "leave it out, since every run folder has metrics.csv",
	"best_model_save_path":  "leave it out, since every run folder has best.safetensors",
	"tb_log_name":           "name the run folder with out",
	"save_path":             "name the run folder with out",
	"reset_num_timesteps":   "resume goes on counting a run's steps, and init_from starts a new count",
	"verbose":               "leave it out, since progress always goes to stderr",
	"progress_bar":          "leave it out, since progress always goes to stderr",
	"stats_window_size":     "leave it out, since the training return is always the mean of the last 100 episodes",
	"optimize_memory_usage": "leave it out, since replay manages its own memory",
	"optimizer_class":       "leave it out, since the optimiser is always Adam",
	"max_episode_steps":     "give it to the env, as env_args.max_episode_steps",
}

// Translate says what stands here for another library's name, or is empty if key is not one.
func (fs Fields) Translate(key string) string {
	name, part, _ := strings.Cut(Canonical(key), ".")
	if name == "policy_kwargs" && part != "" && len(fs.Values(part)) > 0 {
		return "use " + part
	}
	own := slices.DeleteFunc(strings.Fields(counterparts[name]), func(key string) bool { return len(fs.Values(key)) == 0 })
	switch {
	case len(own) == 0:
		return instead[name]
	case strings.HasSuffix(name, "_kwargs") && !strings.HasSuffix(own[0], "_args"):
		return "give its entries as settings of their own, such as " + strings.Join(own, ", ")
	}
	return "use " + strings.Join(own, " and ")
}
