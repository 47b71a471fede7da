package ppo

import (
	"github.com/gymbridge/gymbridge/algos"
)

// Config holds PPO's settings.
type Config struct {
	algos.RolloutSettings
	NEpochs      int      `key:"n_epochs" range:"[1,1e6]" help:"passes over each rollout"`
	BatchSize    int      `key:"batch_size" range:"[1,inf)" help:"rows in a minibatch"`
	ClipRange    float64  `key:"clip_range" range:"(0,inf)" help:"how far the probability ratio may move from 1"`
	ClipRangeVF  *float64 `key:"clip_range_vf" range:"(0,inf)" nil:"none" help:"how far a value may move in an iteration"`
	ClipVLoss    bool     `key:"clip_vloss" old:"false" help:"take CleanRL's value loss, ½·max(clipped², unclipped²), clipped by clip_range_vf or else clip_range"`
	ClipSchedule string   `key:"clip_schedule" oneof:"constant linear" help:"linear decays both clip ranges to 0 over the run"`
	VFCoef       float64  `key:"vf_coef" range:"[0,inf)" help:"weight of the value loss"`
	TargetKL     *float64 `key:"target_kl" range:"(0,inf)" nil:"none" help:"stop an update when a minibatch's KL passes 1.5 times this"`

	ShareFeaturesExtractor *bool `key:"share_features_extractor" nil:"auto" old:"false" resume:"fixed" help:"compute the value from the policy's hidden layers; auto does after the built-in convolutions, and after the module of network"`

	Recurrent      string `key:"recurrent" oneof:"none lstm gru" old:"none" resume:"fixed" help:"give the policy and the value function each a memory"`
	LSTMHiddenSize int    `key:"lstm_hidden_size" range:"[1,4096]" old:"256" resume:"fixed" help:"units of that memory, also of a GRU"`
	SequenceLength int    `key:"sequence_length" range:"[0,inf)" old:"0" help:"most steps that its gradient goes back through: it takes the largest divisor of n_steps up to this and batch_size; 0 for no bound of its own"`
	RefreshStates  bool   `key:"refresh_states" old:"false" help:"work out the states that sequences begin from again before each epoch, by the networks as they then are"`
	algos.SDESettings
	LogStdEnvUnits bool `key:"log_std_env_units" old:"false" resume:"fixed" help:"take log_std_init in the env's units, as Stable-Baselines3 does, and not with the bounds as ±1"`
}

// Default returns Stable-Baselines3's settings, the reference preset.
func Default() Config {
	cfg := Config{NEpochs: 10, BatchSize: 64, ClipRange: 0.2, ClipSchedule: "constant", VFCoef: 0.5, Recurrent: "none", LSTMHiddenSize: 256}
	cfg.SDESampleFreq = -1
	cfg.Settings = algos.DefaultSettings(3e-4, "tanh", 64, 64)
	cfg.Init, cfg.AdamEps, cfg.MaxGradNorm, cfg.ActionMask = "orthogonal", 1e-5, 0.5, true
	cfg.NSteps, cfg.GAELambda, cfg.NormalizeAdvantage = 2048, 0.95, true
	return cfg
}
