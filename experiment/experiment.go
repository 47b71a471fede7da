// Package experiment runs a learner as the gymbridge command does: with
// presets, evaluation, metrics and checkpoints, in a run folder.
//
//	config, err := experiment.NewConfig("ppo", "CartPole-v1", "steps=100_000")
//	…
//	result, err := experiment.Train(ctx, config, experiment.Options{Log: os.Stderr})
//	…
//	policy, err := agent.Load(result.PolicyPath())
//
// [AutoConfig] chooses the learner too. The env may be native, one given to [envs.Register],
// or any Gymnasium env.
// docs/runs.md describes the settings and the folder.
package experiment

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// ErrSetup matches, by [errors.Is], the errors that the caller can put right,
// such as an unknown setting or a damaged file. They come before any training.
var ErrSetup = usage.Err

// Options say where a run goes and who watches it.
type Options struct {
	// Dir is the run folder. For [Train], empty means a new one under runs/.
	Dir string
	// Log receives notes, warnings and what Python envs print. Nil drops them.
	Log io.Writer
	// Progress, if set, is called a few times a second and at the end.
	Progress func(Progress)
	// Hook, if set, gets each row of metrics and so each evaluation, and training
	// waits for it. [ErrStop] ends the run at that step, with a checkpoint and a
	// Result. Any other error is returned once the run is saved. Through
	// its [Event], the hook can change settings and add metrics.
	Hook func(Event) error
	// Network, if set, builds the networks in place of net_arch. [Resume] needs it only
	// if the network is not from nn.Define, and refuses another than the run began with.
	Network nn.Builder

	clock func() time.Time // Tests replace the one that a time budget reads.
}

// Progress is how far a run has come.
type Progress struct {
	// The Total of a run with a time budget is an estimate, which changes.
	Steps, Total   int
	StepsPerSecond float64
	// TrainReturn, RewardPerStep and HeldOutLoss are as in [Result].
	TrainReturn, RewardPerStep, HeldOutLoss *float64
	// Offline means that the learner plays no episodes.
	Offline bool
}

// Result sums up a finished run.
type Result struct {
	// Run is the run folder.
	Run  string `json:"run"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	// Backend is "native", "python", or "none" without an env, and Kernel the instruction set in use.
	Backend string `json:"backend"`
	Kernel  string `json:"kernel"`
	// GPU names the card that ran the updates, if one did.
	GPU   string `json:"gpu,omitempty"`
	Steps int    `json:"steps"`
	// TrainSeconds leaves out start-up and evaluation.
	TrainSeconds   float64 `json:"train_seconds"`
	StepsPerSecond float64 `json:"steps_per_second"`
	// TrainReturn is the mean of the last 100 episodes, or nil if none ended.
	TrainReturn *float64 `json:"train_return"`
	// RewardPerStep is the mean reward in the last row of metrics. It is nil for a cloned policy.
	RewardPerStep *float64 `json:"reward_per_step"`
	// BestStep is the step of the final policy, if final_policy=best has made that the best one. Its evaluation is then on fresh episodes.
	BestStep int `json:"best_step,omitempty"`
	// These describe the final policy. They are nil if eval_episodes is 0, or if an episode failed.
	EvalReturnMean *float64 `json:"eval_return_mean"`
	EvalReturnStd  *float64 `json:"eval_return_std"`
	// EvalSuccessRate is also nil if the env reports no success.
	EvalSuccessRate *float64 `json:"eval_success_rate"`
	// EvalInfo and EvalInfoMean are [Evaluation.Info] and [Evaluation.InfoMean].
	EvalInfo     map[string]float64 `json:"eval_info,omitempty"`
	EvalInfoMean map[string]float64 `json:"eval_info_mean,omitempty"`
	// EvalPrefixes has the figures of the first episode, of the first two, and so on. It is set if a timed run with an
	// eval_seed may play fewer episodes to fit its budget, so that such runs can be compared on those that they all played.
	EvalPrefixes []Prefix `json:"eval_prefixes,omitempty"`
	// SelfPlay means that the run trained by self-play. The evaluation's return is then the one in
	// EvalMatch, which is against eval_opponent or else random play, and EvalRating is as in [Evaluation].
	SelfPlay   bool     `json:"self_play,omitempty"`
	EvalMatch  *Match   `json:"eval_match,omitempty"`
	EvalRating *float64 `json:"eval_rating,omitempty"`
	// EvalPolicyReturns is [Evaluation.PolicyReturns].
	EvalPolicyReturns []PolicyReturn `json:"eval_policy_returns,omitempty"`
	// EvalFailedEpisodes counts the episodes of the final evaluation in which the env failed.
	EvalFailedEpisodes int `json:"eval_failed_episodes"`
	// EnvRestarts counts the failures that env_restarts let the run outlive.
	EnvRestarts int `json:"env_restarts"`
	// DemoReturn is the mean return of the run's demonstrations, if they have rewards.
	// HeldOutLoss is that of a cloned policy, on those that it was not trained on.
	DemoReturn  *float64 `json:"demo_return,omitempty"`
	HeldOutLoss *float64 `json:"held_out_loss,omitempty"`
	// Stopped means that [Options.Hook] ended the run early. [Resume] continues it.
	Stopped bool `json:"stopped"`
	// StopReason is why the run ended: "steps", "time", "stop_at_return", "patience", "max_passes", or "requested" if it was Stopped.
	StopReason string `json:"stop_reason"`
}

// PolicyPath returns the file of the final policy, for [agent.Load].
func (r *Result) PolicyPath() string { return filepath.Join(r.Run, store.PolicyFile) }

// BestPath returns the file of the policy with the best evaluation. A run that
// has had no evaluation has no such file.
func (r *Result) BestPath() string { return filepath.Join(r.Run, store.BestFile) }

// Train starts a run, in a folder that must not hold one. If ctx ends or an env
// fails, the run is saved for [Resume] before the error is returned.
func Train(ctx context.Context, config *Config, opts Options) (result *Result, err error) {
	r := newRun(*config, opts)
	if err := r.config.validate(); err != nil {
		return nil, err
	}
	if err := store.At(opts.Dir).CheckFree(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	if r.folder, err = store.Create(opts.Dir, store.Name(r.config.Algo, r.config.subject(), r.config.Seed)); err != nil {
		return nil, err
	}
	if err := r.saveDefinition(); err != nil { // This comes first, so that a kill leaves either no run or one that can resume.
		return nil, err
	}
	return r.train(ctx)
}

// Resume continues the run in opts.Dir from its checkpoint, and returns the
// result of one that has finished. Changes are KEY=VALUE pairs as for
// [NewConfig]; "steps=N" or "time=T" sets a new total. With steps, the schedules keep their length, and
// past it a linear one goes on as [algos.Options.TotalSteps] says.
func Resume(ctx context.Context, opts Options, changes ...string) (result *Result, err error) {
	folder, err := store.Lock(opts.Dir)
	if err != nil {
		return nil, err
	}
	r := newRun(Config{}, opts)
	r.folder = folder
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.reopen(ctx, changes); err != nil {
		return nil, err
	}
	if r.finished() {
		return r.revisit(len(changes) > 0)
	}
	return r.train(ctx)
}
