package zoo_test

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/zoo"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func read(t *testing.T, text string) *zoo.File {
	t.Helper()
	return zoo.Parse("zoo.yml", []byte(text))
}

// load returns the settings that a file gives a call such as "ppo CartPole-v1 envs=2".
func load(t *testing.T, text, call string) (values map[string]string, note string, err error) {
	t.Helper()
	file, words := read(t, text), strings.Fields(call)
	if file == nil {
		t.Fatalf("not taken for a Zoo file:\n%s", text)
	}
	run, err := file.Run(append(words[2:], "algo="+words[0], "env="+words[1]))
	if err != nil {
		return nil, "", err
	}
	config, err := experiment.NewConfig(run.Algo, run.Env, run.Changes...)
	if err != nil {
		return nil, "", err
	}
	return settings.Of(config, config.Learner).Texts(), run.Note, nil
}

// entry returns a file that gives any env these keys, which semicolons part.
func entry(keys string) string {
	return "default: &all\n  n_timesteps: !!float 1e5\n  " + strings.ReplaceAll(keys, "; ", "\n  ") + "\natari: *all\n"
}

const atariWrapper = "stable_baselines3.common.atari_wrappers.AtariWrapper"

func TestKeysKeepTheirMeaning(t *testing.T) {
	for _, c := range []struct{ call, keys, want string }{
		{"ppo Maze-v0", "", "steps=100000; envs=1; preset=reference; lr_schedule=constant; normalize_obs=false; normalize_reward=false; " +
			"scale_free=false; scale_images=false; cnn=none; action_mask=false; log_std_env_units=true; init=orthogonal"},
		{"dqn Maze-v0", "", "loss=huber; max_grad_norm=10.0; net_arch=[64, 64]; train_freq=4; double_q=false; her=false; target_update_interval=10000"},
		{"td3 Maze-v0", "", "exploration_noise=0.0; net_arch=[400, 300]; learning_starts=100; learning_rate=0.001; her=false"},
		{"ppo Maze-v0", "learning_rate: lin_1e-3; clip_range: lin_0.1; clip_range_vf: lin_2; n_envs: 4",
			"learning_rate=0.001; lr_schedule=linear; clip_range=0.1; clip_range_vf=2.0; clip_schedule=linear; envs=4"},
		{"ppo Maze-v0", "normalize: yes", "normalize_obs=true; normalize_reward=true; scale_free=false"},
		{"ppo Maze-v0", "normalize: false", "normalize_obs=false; normalize_reward=false"},
		{"ppo Maze-v0", `normalize: "{'norm_obs': False, 'clip_obs': 10.}"`, "normalize_obs=false; normalize_reward=true"},
		{"sac Maze-v0", "normalize: {norm_reward: false}", "normalize_obs=true; normalize_reward=false; normalize_by_return=false"},
		{"sac Maze-v0", "normalize: true", "normalize_reward=true; normalize_by_return=true"},
		{"ppo Maze-v0", `policy_kwargs: "dict(log_std_init=-1, ortho_init=False, activation_fn=th.nn.ReLU, net_arch=dict(pi=[32], vf=(8, 8,)),)"`,
			"log_std_init=-1.0; init=uniform; activation_fn=relu; net_arch.pi=[32]; net_arch.vf=[8, 8]"},
		{"trpo Maze-v0", `policy_kwargs: "dict(net_arch=[dict(vf=[8])], optimizer_kwargs={})"`, "net_arch.pi=[]; net_arch.vf=[8]; adam_eps=1e-08"},
		{"ppo Maze-v0", "policy: MlpLstmPolicy; policy_kwargs: {lstm_hidden_size: 32}", "recurrent=lstm; lstm_hidden_size=32; n_steps=128; batch_size=128"},
		{"sac Maze-v0", "policy: CnnPolicy; policy_kwargs: dict(features_extractor_kwargs=dict(features_dim=64))",
			"cnn=nature; cnn_net_arch=[64]; net_arch.pi=[256, 256]; net_arch.qf=[256, 256]"},
		{"crossq Maze-v0", "policy_kwargs: dict(net_arch=[64])", "net_arch.pi=[64]; net_arch.qf=[64]"},
		{"dqn Maze-v0", "n_envs: 3; train_freq: 4; gradient_steps: -1; target_update_interval: 100", "train_freq=12; gradient_steps=12; target_update_interval=99"},
		{"sac Maze-v0", "n_envs: 3; train_freq: [2, step]; ent_coef: auto_0.1", "train_freq=6; gradient_steps=1; ent_coef=auto; ent_coef_init=0.1"},
		{"td3 Maze-v0", "train_freq: [2, episode]; gradient_steps: -1; noise_type: ornstein-uhlenbeck; noise_std: 0.5",
			"train_episodes=2; train_freq=1; gradient_steps=1; noise_type=ornstein-uhlenbeck; exploration_noise=0.5"},
		{"tqc Maze-v0", "use_sde: true; use_sde_at_warmup: true; policy_kwargs: dict(log_std_init=-2, use_expln=True, n_critics=1)",
			"use_sde=true; use_sde_at_warmup=true; use_expln=true; log_std_init=-2.0; n_critics=1"},
		{"sac Maze-v0", "sde_sample_freq: 4; policy_kwargs: dict(log_std_init=-2)", "use_sde=false; sde_sample_freq=-1; log_std_init=-3.0"},
		{"sac Maze-v0", "policy: MultiInputPolicy; replay_buffer_class: HerReplayBuffer; replay_buffer_kwargs: dict(goal_selection_strategy='final', n_sampled_goal=2, copy_info_dict=True)",
			"her=true; goal_selection_strategy=final; n_sampled_goal=2; net_arch.qf=[256, 256]"},
		{"ppo Maze-v0", "frame_stack: 2; env_kwargs: {size: 9}; env_wrapper: [a.B, {c.D: {n: 2}}]", `frame_stack=2; env_args={size: 9}; wrappers=[a.B, {c.D: {"n": 2}}]`},

		{"ppo Maze-v0", `env_kwargs: {a: no, b: [Off, "no"], on: yes}; env_wrapper: [{c.D: {x: off}}]`,
			`env_args={a: false, b: [false, "no"], "on": true}; wrappers=[{c.D: {x: false}}]`},

		// Our presets for Atari are CleanRL's.
		{"ppo ALE/Pong-v5", "policy: CnnPolicy; frame_stack: 4; env_wrapper: " + atariWrapper,
			"frame_stack=4; wrappers=[]; env_args={}; cnn=nature; envs=1; clip_vloss=false; clip_range_vf=none; lr_schedule=constant; ent_coef=0.0; net_arch.pi=auto"},
		{"dqn PongNoFrameskip-v4", "env_wrapper: [" + atariWrapper + ": {terminal_on_life_loss: false, action_repeat_probability: 0.25}]",
			"frame_stack=1; env_args={repeat_action_probability: 0.25, terminal_on_life_loss: false}; learning_starts=100"},
		{"dqn ALE/Pong-v5", "", "env_args={preprocess: false}"},

		// Flags win, and what follows from a setting follows from the flag.
		{"dqn Maze-v0 envs=2 steps=7 gamma=0.5", "n_envs: 8; gamma: 0.9; gradient_steps: -1", "envs=2; steps=7; gamma=0.5; train_freq=8; gradient_steps=8"},
		{"td3 Maze-v0 train_freq=8", "train_freq: [1, episode]; gradient_steps: -1", "train_freq=8; gradient_steps=8; train_episodes=0"},
		{"dqn Maze-v0 train_freq=5", "n_envs: 8; gradient_steps: -1", "train_freq=5; gradient_steps=5"},
		{"ppo Maze-v0 activation_fn=relu net_arch=7", "policy_kwargs: dict(activation_fn=nn.GELU, net_arch=dict(pi=[1]))", "activation_fn=relu; net_arch=[7]; net_arch.pi=auto"},
		{"sac Maze-v0 use_sde=false env_args.a=3", "use_sde: true; sde_sample_freq: 4; env_kwargs: dict(a=1, b='x')", "use_sde=false; sde_sample_freq=-1; env_args={a: 3, b: x}"},
	} {
		got, _, err := load(t, entry(c.keys), c.call)
		if err != nil {
			t.Errorf("%s with %s: %v", c.call, c.keys, err)
			continue
		}
		for pair := range strings.SplitSeq(c.want, "; ") {
			if key, want, _ := strings.Cut(pair, "="); got[key] != want {
				t.Errorf("%s with %s: %s is %s, want %s", c.call, c.keys, key, got[key], want)
			}
		}
	}
}

func expectRefusal(t *testing.T, text, call, want string) {
	t.Helper()
	if _, _, err := load(t, text, call); !errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), want) {
		t.Errorf("%s with\n%s\ngot the error %v, want one with %q", call, text, err, want)
	}
}

func TestKeysAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ algo, keys, want string }{
		{"ppo", "n_step: 5", "line 3: n_step is not a key that ppo takes from a Zoo file; did you mean n_steps?"},
		{"dqn", "double_q: true", "give it as --set double_q=true"},
		{"ppo", "gamma: 2; callback: a.B", "line 3: gamma cannot be applied: gamma is 2; it must be a number ≥ 0 and ≤ 1\nline 4: callback is a.B"},
		{"ppo", "gamma: 0.9; gamma: 0.8", `"gamma" already defined at line 3`},
		{"ppo", "learning_rate: cos_1e-3", "learning_rate is cos_1e-3"},
		{"ppo", "clip_range: lin_0.2; clip_range_vf: 1", "clip_range_vf must have the same schedule"},
		{"ppo", "policy: my.Policy", "policy is my.Policy"},
		{"sac", "policy: MlpLstmPolicy", "policy is MlpLstmPolicy"},
		{"ppo", "policy_kwargs: dict(activation_fn=nn.GELU)", "policy_kwargs.activation_fn cannot be applied"},
		{"ppo", "policy_kwargs: dict(features_extractor_class=Mine)", "policy_kwargs.features_extractor_class is Mine"},
		{"ppo", "policy_kwargs: dict(net_arch=dict(qf=[1]))", "policy_kwargs.net_arch.qf is not a key"},
		{"ppo", "policy_kwargs: dict(net_arch=[64, dict(pi=[1])])", "policy_kwargs.net_arch cannot be applied"},
		{"ppo", "policy: CnnPolicy; policy_kwargs: dict(net_arch=[64])", "only ReLU is built"},
		{"ppo", "policy: CnnPolicy; normalize: true", "normalize would standardise each pixel"},
		{"ppo", "policy_kwargs: dict(net_arch=[64] * 2)", `policy_kwargs cannot be read: "*" is out of place`},
		{"ppo", "policy_kwargs: dict(activation_fn=pick())", `"pick(" is out of place`},
		{"ppo", "policy_kwargs: dict(net_arch=[64", "it ends too soon"},
		{"ppo", "policy_kwargs: dict(a=1, a=2)", "a is there twice"},
		{"ppo", "policy_kwargs: '" + strings.Repeat("[", 99) + "'", "over 16 deep"},
		{"ppo", "normalize: dict(clip_obs=5)", "normalize.clip_obs is 5, but only 10"},
		{"ppo", "normalize: maybe", "normalize is maybe"},
		{"ppo", "env_kwargs: dict(kinds=[np.float32])", "the Python name np.float32"},
		{"ppo", "env_wrapper: " + atariWrapper, "Maze-v0 is not an id of an Atari game"},
		{"trpo", "sub_sampling_factor: 2", "sub_sampling_factor is 2"},
		{"sac", "noise_type: normal; noise_std: 0.1", "noise_type is normal"},
		{"sac", "policy_kwargs: dict(n_critics=3)", "policy_kwargs.n_critics is 3"},
		{"sac", "use_sde: true; train_freq: [1, episode]; gradient_steps: -1", "use_sde needs a sde_sample_freq"},
		{"td3", "noise_std: 0.1", "give both"},
		{"td3", "train_freq: [1, episode]", "only with gradient_steps: -1"},
		{"td3", "train_freq: [1, day]", "train_freq counts in day"},
		{"td3", "train_freq: 0", "train_freq is 0"},
		{"dqn", "replay_buffer_class: Mine", "replay_buffer_class is Mine"},
		{"dqn", "replay_buffer_kwargs: dict(handle_timeout_termination=False)", "replay_buffer_kwargs.handle_timeout_termination is false"},
		{"c51", "", "Stable-Baselines3 has no c51"},
	} {
		expectRefusal(t, entry(c.keys), c.algo+" Maze-v0", c.want)
	}
	expectRefusal(t, entry(""), "ppo Maze-v0 preset=tuned", "leave out --preset")
	expectRefusal(t, "Maze-v0: {gamma: 0.9}", "ppo Maze-v0", "n_timesteps is missing")
	expectRefusal(t, entry("")+"gamma: 0.9", "ppo Maze-v0", "line 5: gamma is not an env")
	for _, setting := range []string{
		"policy_kwargs:\n  net_arch: [8]", "normalize: {norm_obs: true}", "env_kwargs: &unused {g: 2}", "gamma: &unused 0.9", "polcy_kwargs: {}",
	} {
		expectRefusal(t, entry("")+setting, "ppo Maze-v0", "line 5: "+strings.Split(setting, ":")[0]+" is not an env")
	}
	expectRefusal(t, entry("policy_kwargs:; net_arch: [8]"), "ppo Maze-v0", "net_arch is not a key")
	expectRefusal(t, entry("env_kwargs:; gamma: 0.9"), "ppo Maze-v0", "env_kwargs has nothing under it")
	expectRefusal(t, entry("")+"---\nMaze-v0: {}", "ppo Maze-v0", "a second YAML document")
	expectRefusal(t, "Maze-v0: {}\nMaze-v0: {}", "ppo Maze-v0", "on lines 1 and 2")
	expectRefusal(t, "Maze-v0: {}\nOther-v0: {}", "ppo Maze-v1", "no entry for Maze-v1, and none called default; the nearest is Maze-v0")
}

func TestTheEntryForAnEnv(t *testing.T) {
	const file = `
default: {n_timesteps: 1}
atari: {n_timesteps: 2}
Hopper-v4: &hopper {n_timesteps: 3, gamma: 0.5}
ALE/Pong-v5: {<<: *hopper, n_timesteps: 4}
maze.py:Maze: {n_timesteps: 5}
shared: &shared {n_envs: 1}
Labyrinth: {<<: *shared}
`
	for env, want := range map[string]string{
		"Other-v0": "1", "Hopper-v5": "1", "ALE/Breakout-v5": "2", "Hopper-v4": "3", "Hopper": "3", "mine:Hopper-v4": "3",
		"ALE/Pong-v5": "4", "maze.py:Maze": "5", "/envs/maze.py:Maze": "5",
	} {
		got, note, err := load(t, file, "ppo "+env)
		if err != nil || got["steps"] != want || (got["gamma"] == "0.5") != (want == "3" || want == "4") {
			t.Errorf("%s has %s steps and γ %s, want %s steps; %v", env, got["steps"], got["gamma"], want, err)
		}
		if strings.Contains(note, "Hopper-v4 is for another version") != (env == "Hopper-v5") {
			t.Errorf("the note for %s is %q", env, note)
		}
	}
}

func TestOurConfigsAreNotZooFiles(t *testing.T) {
	for _, text := range []string{
		"", "[1]", "a: [", "algo: ppo\nenv: CartPole-v1", "n_timesteps: 5", "net_arch: {pi: [1]}", "net_arc: {pi: [1]}",
		"env_args: {n_timesteps: 5}", "env_arg: {policy: x}", "env_args.level-v1: {size: 3}", "default: 3",
	} {
		if read(t, text) != nil {
			t.Errorf("%q was taken for a Zoo file", text)
		}
	}
}

func TestAnyValueIsAppliedOrRefused(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"dict(", ")", "[", "]", "{", "}", ",", "net_arch=", "pi=", "'a'", ": ", "-1", "1e400", "None", "nn.ReLU", "episode", "lin_", "~"})
	keys := rapid.SampledFrom(strings.Fields("policy policy_kwargs normalize train_freq gradient_steps n_envs env_wrapper env_kwargs learning_rate replay_buffer_class"))
	rapid.Check(t, func(r *rapid.T) {
		text := entry(keys.Draw(r, "key") + ": " + strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(r, "value"), ""))
		if read(t, text) == nil { // not YAML
			return
		}
		if _, _, err := load(t, text, "dqn Maze-v0"); err != nil && !errors.Is(err, experiment.ErrSetup) {
			r.Fatal(err)
		}
	})
}
