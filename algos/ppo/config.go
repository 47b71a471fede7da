package ppo

import (
	"github.com/gymbridge/gymbridge/algos"
)

// Config holds PPO's settings.
type Config struct {
	algos.RolloutSettings
	NEpochs      int      `key:"n_epochs" range:"[1,1e6]" help:"training epochs on each rollout"`
	BatchSize    int      `key:"batch_size" range:"[1,inf)" help:"minibatch size"`
	ClipRange    float64  `key:"clip_range" range:"(0,inf)" help:"how far the probability ratio may move from 1 before it is clipped"`
	ClipRangeVF  *float64 `key:"clip_range_vf" range:"(0,inf)" nil:"none" help:"how far a predicted value may move in one update before it is clipped"`
	ClipVLoss    bool     `key:"clip_vloss" old:"false" help:"use CleanRL's value loss, ½·max(clipped error², unclipped error²), clipped by clip_range_vf or else by clip_range"`
	ClipSchedule string   `key:"clip_schedule" oneof:"constant linear" help:"schedule of both clip ranges; linear decays them to 0 over the run"`
	VFCoef       float64  `key:"vf_coef" range:"[0,inf)" help:"weight of the value loss"`
	TargetKL     *float64 `key:"target_kl" range:"(0,inf)" nil:"none" help:"stop an update early when a minibatch's KL divergence exceeds 1.5 times this value"`

	ShareFeaturesExtractor *bool `key:"share_features_extractor" nil:"auto" old:"false" resume:"fixed" help:"compute the value from the policy's hidden layers; auto shares convolutions and a PyTorch network"`

	Recurrent      string `key:"recurrent" oneof:"none lstm gru" old:"none" resume:"fixed" help:"type of recurrent cell that gives the policy and the value function a memory"`
	LSTMHiddenSize int    `key:"lstm_hidden_size" range:"[1,4096]" old:"256" resume:"fixed" help:"hidden units of the LSTM or GRU"`
	SequenceLength int    `key:"sequence_length" range:"[0,inf)" old:"0" help:"maximum steps of backpropagation through time; the length used is the largest divisor of n_steps up to this value and batch_size; 0 sets no extra limit"`
	RefreshStates  bool   `key:"refresh_states" old:"false" help:"recompute each sequence's initial hidden state before every epoch"`
	algos.SDESettings
	LogStdEnvUnits bool `key:"log_std_env_units" old:"false" resume:"fixed" help:"interpret log_std_init in the env's action units, as Stable-Baselines3 does"`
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
