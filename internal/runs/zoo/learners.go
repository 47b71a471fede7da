package zoo

import (
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
)

// learners take the arguments of each class, from the entry and its policy_kwargs.
// The defaults here are those of Stable-Baselines3 and sb3-contrib 2.9.
var learners = map[string]func(k, policy *keys){"ppo": ppo, "trpo": trpo, "dqn": dqn, "td3": td3, "sac": sac, "tqc": tqc, "crossq": crossq}

func ppo(k, policy *keys) {
	if _, lstm := policyClass(k); lstm {
		k.set("policy", "recurrent", "lstm")
		k.copy("n_steps=128 batch_size=128")
		policy.copy("lstm_hidden_size=256")
		policy.only("n_lstm_layers=1 shared_lstm=False enable_critic_lstm=True lstm_kwargs=None")
	} else {
		k.copy("n_steps=2048 batch_size=64")
	}
	onPolicy(k, policy, 3e-4)
	k.copy("n_epochs=10 ent_coef=0 vf_coef=0.5 max_grad_norm=0.5 target_kl=None")
	schedule := scheduled(k, "clip_range", 0.2)
	if scheduled(k, "clip_range_vf", nil) != schedule && k.take("clip_range_vf", nil) != nil {
		k.refuse("clip_range_vf", "must have the same schedule as clip_range; write both with lin_, or neither")
	}
	k.set("clip_range", "clip_schedule", schedule)
	k.set("clip_range_vf", "clip_vloss", false)
	// Only convolutions are shared: an MLP's extractor has no weights.
	if !policy.boolean("share_features_extractor", true) {
		policy.set("share_features_extractor", "share_features_extractor", false)
	}
}

func trpo(k, policy *keys) {
	kind := onPolicy(k, policy, 1e-3)
	k.copy("n_steps=2048 batch_size=128 target_kl=0.01 n_critic_updates=10")
	k.copy("cg_max_steps=15 cg_damping=0.1 line_search_shrinking_factor=0.8 line_search_max_iter=10")
	k.only("sub_sampling_factor=1")
	unshared(policy, kind)
}

func onPolicy(k, policy *keys, learningRate float64) (kind string) {
	kind = network{[]string{"pi", "vf"}, "Tanh", []any{64, 64}, []any{}}.apply(k, policy)
	optimizer(k, policy, learningRate, 1e-5)
	k.copy("gamma=0.99 gae_lambda=0.95 normalize_advantage=True")
	k.only("rollout_buffer_class=None rollout_buffer_kwargs=None")
	k.set("policy", "action_mask", false)
	policy.set("ortho_init", "init", map[bool]string{true: "orthogonal", false: "uniform"}[policy.boolean("ortho_init", true)])
	policy.copy("log_std_init=0")
	policy.set("log_std_init", "log_std_env_units", true)
	policy.only("full_std=True squash_output=False")
	sde(k, policy, "", "")
	return kind
}

func optimizer(k, policy *keys, learningRate, eps float64) {
	k.set("learning_rate", "lr_schedule", scheduled(k, "learning_rate", learningRate))
	adam := policy.dict("optimizer_kwargs")
	if adam.values != nil { // these replace the policy class's, which leaves PyTorch's defaults
		eps = 1e-8
	}
	adam.set("eps", "adam_eps", adam.take("eps", eps))
	adam.only("weight_decay=0")
	adam.finish()
}

// sde takes use_sde, and the keys that act only with it. A learner may add some, as KEY=VALUE lists.
func sde(k, policy *keys, own, ownOfPolicy string) {
	own, ownOfPolicy = own+" sde_sample_freq=-1", ownOfPolicy+" use_expln=False"
	if k.copy("use_sde=False"); k.value("use_sde") == "true" {
		k.copy(own)
		policy.copy(ownOfPolicy)
	} else if k.inherits("use_sde", "use_sde") { // so it may be on
		k.copyStated(own)
		policy.copyStated(ownOfPolicy)
	} else {
		k.drop(own)
		policy.drop(ownOfPolicy)
	}
}

// unshared takes share_features_extractor for a learner whose networks each have their own.
func unshared(policy *keys, kind string) {
	if kind == "Mlp" {
		policy.drop("share_features_extractor")
	} else {
		policy.only("share_features_extractor=False")
	}
}

func dqn(k, policy *keys) {
	network{[]string{"qf"}, "ReLU", []any{64, 64}, []any{}}.apply(k, policy)
	offPolicy(k, policy, 1e-4, 4)
	k.copy("batch_size=32 tau=1 max_grad_norm=10 exploration_fraction=0.1 exploration_initial_eps=1 exploration_final_eps=0.05")
	k.set("policy", "loss", "huber")
	k.set("policy", "action_mask", false)
	// Unlike train_freq, it counts the steps of all envs, down to a whole step of each.
	envs := max(k.run.Envs, 1)
	k.set("target_update_interval", "target_update_interval", max(count(k, "target_update_interval", k.take("target_update_interval", 10_000))/envs, 1)*envs)
}

func td3(k, policy *keys) {
	actorCritic(k, policy, []any{400, 300}, []any{256, 256}, 1e-3)
	k.copy("tau=0.005 policy_delay=2 target_policy_noise=0.2 target_noise_clip=0.5")
	policy.only("n_critics=2")
	kind, std := k.take("noise_type", nil), k.take("noise_std", nil)
	switch {
	case kind == nil && std == nil:
		k.set("noise_std", "exploration_noise", 0)
	case kind == nil || std == nil:
		k.refuse("noise_type", "and noise_std go together; give both, or neither")
	default:
		k.set("noise_type", "noise_type", kind)
		k.set("noise_std", "exploration_noise", std)
	}
}

func sac(k, policy *keys) {
	soft(k, policy, []any{256, 256}, 3e-4)
	k.copy("tau=0.005")
	k.only("target_update_interval=1")
	policy.only("n_critics=2")
}

func tqc(k, policy *keys) {
	soft(k, policy, []any{256, 256}, 3e-4)
	k.copy("tau=0.005 top_quantiles_to_drop_per_net=2")
	k.only("target_update_interval=1")
	policy.copy("n_critics=2 n_quantiles=25")
}

func crossq(k, policy *keys) {
	soft(k, policy, map[string]any{"pi": []any{256, 256}, "qf": []any{1024, 1024}}, 1e-3)
	k.copy("policy_delay=3")
	policy.copy("batch_norm_momentum=0.01 batch_norm_eps=0.001 renorm_warmup_steps=100000")
	policy.only("n_critics=2 batch_norm=True optimizer_kwargs=None")
}

// soft takes what SAC, TQC and CrossQ have in common.
func soft(k, policy *keys, layers any, learningRate float64) {
	actorCritic(k, policy, layers, layers, learningRate)
	coefficient := k.take("ent_coef", "auto")
	if first, ok := strings.CutPrefix(text(coefficient), "auto_"); ok {
		k.set("ent_coef", "ent_coef_init", first)
		coefficient = "auto"
	}
	k.set("ent_coef", "ent_coef", coefficient)
	k.copy("target_entropy=auto")
	k.only("noise_type=None noise_std=None")
	policy.only("clip_mean=2")
	sde(k, policy, "use_sde_at_warmup=False", "log_std_init=-3")
	if k.value("use_sde") == "true" && k.value("train_episodes") != "0" && k.value("sde_sample_freq") == "-1" {
		k.refuse("use_sde", "needs a sde_sample_freq where train_freq counts episodes; give one, such as the length of an episode")
	}
}

func actorCritic(k, policy *keys, layers, afterCNN any, learningRate float64) {
	unshared(policy, network{[]string{"pi", "qf"}, "ReLU", layers, afterCNN}.apply(k, policy))
	offPolicy(k, policy, learningRate, 1)
	k.copy("batch_size=256")
}

func offPolicy(k, policy *keys, learningRate float64, trainFreq int) {
	optimizer(k, policy, learningRate, 1e-8)
	k.copy("gamma=0.99 buffer_size=1000000 learning_starts=100 n_steps=1")
	if k.value("normalize_reward") == "true" {
		k.set("normalize", "normalize_by_return", true)
	}
	rounds(k, trainFreq)
	replay(k)
}

// rounds takes train_freq, which counts steps of each env or episodes, and
// gradient_steps, which is one for each step since the last round if it is negative.
func rounds(k *keys, trainFreq int) {
	every, unit := k.take("train_freq", trainFreq), any("step")
	if source, ok := every.(string); ok {
		if value, err := literal(source); err == nil {
			every = value
		}
	}
	if pair, ok := every.([]any); ok && len(pair) == 2 {
		every, unit = pair[0], pair[1]
	}
	n, updates := count(k, "train_freq", every), k.take("gradient_steps", 1)
	_, byFlag := k.given["train_freq"]
	if _, episodesByFlag := k.given["train_episodes"]; byFlag && !episodesByFlag && unit == "episode" {
		unit = "step" // as the flag counts
	}
	x, _ := asNumber(updates)
	switch perStep := x < 0; {
	case unit == "step":
		if k.set("train_freq", "train_freq", n*max(k.run.Envs, 1)); perStep {
			updates = k.value("train_freq")
		}
		k.set("gradient_steps", "gradient_steps", updates)
	case unit != "episode":
		k.refuse("train_freq", `counts in %s; write "step" or "episode"`, text(unit))
	case !perStep:
		k.refuse("train_freq", "counts episodes, which is built only with gradient_steps: -1; set that, or count steps")
	default:
		k.set("train_freq", "train_episodes", n)
		k.set("train_freq", "train_freq", 1)
		k.set("gradient_steps", "gradient_steps", k.value("train_freq"))
	}
}

// count returns 1 for a value that it refuses.
func count(k *keys, key string, value any) int {
	n, err := settings.ParseCount(text(value))
	if err != nil || n < 1 || int64(n) > 1e12 {
		k.refuse(key, "is %s; it must be a whole number from 1 to 1e12", text(value))
		return 1
	}
	return n
}

func replay(entry *keys) {
	entry.drop("optimize_memory_usage") // it changes how steps are stored, and nothing that is learned
	kind, k := entry.take("replay_buffer_class", nil), entry.dict("replay_buffer_kwargs")
	switch class(kind) {
	case "HerReplayBuffer":
		const hindsight = "n_sampled_goal=4 goal_selection_strategy=future"
		if entry.set("replay_buffer_class", "her", true); k.value("her") == "true" {
			k.copy(hindsight)
		} else {
			k.drop(hindsight)
		}
		k.boolean("copy_info_dict", false) // the replay keeps info whenever the env's methods read it
	case "None", "ReplayBuffer", "DictReplayBuffer":
		entry.set("replay_buffer_class", "her", false)
	default:
		entry.refuse("replay_buffer_class", "is %s, but only HerReplayBuffer and the plain buffer are built", text(kind))
		return
	}
	k.only("handle_timeout_termination=True")
	k.finish()
}
