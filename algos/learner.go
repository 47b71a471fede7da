// Package algos defines what a learner is, and holds the parts that learners are made of.
// The learners are in its subpackages.
//
//   - [Models] has the networks, their optimisers and their traced updates. It needs only the spaces.
//   - [Experience] follows the streams of steps, which a [Rollout] or a [Replay] then keeps.
//   - A [Collector] feeds those from a vector of envs. Without an env, the caller records the steps.
//   - [OnPolicy] and [OffPolicy] are the loops that tie these together. A learner holds one.
//
// The caller drives, so evaluation, logging and stopping need no callbacks:
//
//	for learner.Steps() < total {
//		report, err := learner.Iterate(ctx)
//		…
//	}
//
// Every count is in env steps, summed over the envs.
package algos

import (
	"context"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Learner trains a policy on an [envs.Vector], which it does not close, or on recorded [Experience].
type Learner interface {
	// Iterate collects some experience and learns from it. The report is valid
	// until the next call. After any error but [ErrNotFinite] and [ErrGPU], the
	// policy and the state are still worth saving, and the next call finishes the iteration.
	Iterate(ctx context.Context) (*Report, error)
	// Steps returns the number of env steps taken.
	Steps() int
	// Policy returns a frozen copy of the current policy.
	Policy() *agent.Policy
	// State points to all that must be saved to continue exactly. On a GPU,
	// that memory is current only until the next Iterate; call State again then.
	State() State
	// Restart makes the next Iterate seed the envs and begin new episodes. Call
	// it after an env has failed, or after restoring a State without the envs' own.
	Restart()
	// Close stops the learner's threads, and frees any GPU.
	Close()
}

// Options are what every learner takes beside its own config.
type Options struct {
	// Steps is the length of the schedules, which then hold their final values.
	Steps int
	// TotalSteps, if more than Steps, keeps a longer run learning: from Steps on,
	// a linear schedule has the values of one that ends at TotalSteps.
	TotalSteps int
	// Lengths, if not nil, gives the present values of Steps and TotalSteps. A run with a
	// time budget only estimates them, and changes them between iterations.
	Lengths func() (steps, totalSteps int)
	Seed    uint64
	// Threads is how many cores to use; 0 means all. It never changes results.
	Threads int
	// Device is where the updates run: "cpu", which "" means too, or "gpu".
	Device string
	// Network, if not nil, builds every network in place of net_arch's MLP.
	Network nn.Builder
	// Modules, if set, give the networks their features, or the policy an auxiliary loss.
	Modules Modules
	// From, if not nil, is a trained policy that the agent starts as, by [agent.Agent.StartFrom].
	From *agent.Policy
	// Experience, if not nil, takes the place of the env, which must then be nil.
	Experience *Experience
	// ActorRate, if not nil, is asked at the start of each iteration for a number from 0 to 1.
	// It scales the learning rate of the policy and of free parameters such as α, but not that of the critics.
	// PPO's clip range and TRPO's step shrink with it.
	// At 0 the policy's network stays as it is, so that new critics can catch up with it.
	ActorRate func(steps int) float64
}

// lengths returns the present length of the schedules, and that of the run.
func (o *Options) lengths() (schedules, run int) {
	if schedules, run = o.Steps, o.TotalSteps; o.Lengths != nil {
		schedules, run = o.Lengths()
	}
	return schedules, max(schedules, run)
}

// Status is what the code that runs a learner may need to know beyond [Learner].
type Status struct {
	// GPU is the name of the card that runs the updates, or "" for the CPU. Policy and
	// State cannot fail, so GPUErr tells whether they could fetch what the card keeps.
	GPU    string
	GPUErr error
	// PendingSteps counts the steps of an iteration that an error has interrupted.
	// A run is not over until the next iteration has learned from them.
	PendingSteps int
	// Pretrained reports whether the run began with an [Options.From].
	Pretrained bool
	// Convolves reports whether the policy has the built-in network, with convolutions.
	Convolves bool
}

// StatusOf returns the zero Status for a learner that embeds neither [Models] nor a [Collector].
func StatusOf(l Learner) Status {
	if game, ok := l.(*GameLearner); ok {
		return game.status()
	}
	m := modelsOf(l)
	if m == nil {
		return Status{}
	}
	s := Status{PendingSteps: m.pendingSteps(), Pretrained: m.Pretrained(), Convolves: m.Convolves()}
	if device := m.gpu.device; device != nil {
		s.GPU, s.GPUErr = device.Name(), device.Err()
	}
	return s
}

// configured is a learner that shows its settings. A built-in one gives a pointer only to those that it runs by.
type configured interface{ Config() any }

// adjustableKeys name the settings that the built-in learners read in each iteration, and of which
// they check nothing but the range. Any other may be a constant in a traced update.
var adjustableKeys = strings.Fields(`learning_rate lr_schedule clip_range clip_schedule n_epochs gae_lambda
	exploration_initial_eps exploration_final_eps exploration_fraction exploration_noise gradient_steps`)

// Adjustable is for package experiment. It returns a built-in learner's own config, or nil,
// and the keys of the settings in it that may be changed between two iterations.
func Adjustable(l Learner) (config any, keys []string) {
	if l, ok := l.(configured); ok {
		config = l.Config()
	}
	return config, adjustableKeys
}

// modelsOf returns the models that a learner embeds, or nil.
func modelsOf(l Learner) *Models {
	if embedder, ok := l.(interface{ models() *Models }); ok {
		return embedder.models()
	}
	return nil
}

// ErrNotFinite marks a NaN or an infinity in a learner, which cannot go on.
var ErrNotFinite = health.ErrNotFinite

// Report is what happened in one iteration.
type Report struct {
	Metrics []Metric
	// Steps counts the env steps of the iteration.
	Steps int
	// Episodes are those that ended.
	Episodes []Episode
	// Reward is the sum of the env's own rewards over the iteration's steps.
	Reward float64
	// CutOffSteps counts the steps of episodes that a restart cut off. They are
	// learned from, but their returns are incomplete and so not in Episodes.
	CutOffSteps int
	// Notes are events worth a log line. Warnings name a symptom of unhealthy
	// training and a setting to try, each once in a run.
	Notes, Warnings []string
	// The iteration's time, split among stepping the envs, acting and updating.
	EnvTime, ActTime, UpdateTime time.Duration
}

// Metric is a named measurement, such as "losses/entropy".
type Metric struct {
	Name  string
	Value float64
}

// Episode sums up a finished episode.
type Episode struct {
	// Return is the sum of the env's own rewards, unscaled and undiscounted.
	Return float64
	Length int
	// Info and InfoMean hold the last and the mean of each numeric info value.
	Info, InfoMean map[string]float64
}

// Add appends a metric.
func (r *Report) Add(name string, value float64) { r.Metrics = append(r.Metrics, Metric{name, value}) }

func (r *Report) check() error {
	for _, m := range r.Metrics {
		if !floats.Finite(m.Value) {
			return health.NotFinite(m.Name)
		}
	}
	return nil
}
