package experiment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/diagnosis"
	"github.com/gymbridge/gymbridge/experiment/internal/metrics"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/experiment/internal/rating"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/store"
)

// run is a run that is open. [run.open] fills it in, and [run.loop] trains it.
type run struct {
	config Config
	opts   Options
	state  runState
	health diagnosis.Health

	algo    catalog.Algo
	learner algos.Learner
	driver  driver
	// These are nil unless an application records the steps, in place of envs.
	live       *Live
	experience *algos.Experience

	hooks hooks
	view  algos.Run // what the hooks see
	// preset has the settings as they would be without the user's changes, and refusals the changes that do nothing.
	preset   map[string]string
	refusals []string

	folder   *store.Writer
	table    *store.Log
	networks storedNetworks
	tracer   *tracer   // nil unless the run has PyTorch modules
	clock    time.Time // up to which the training time is counted
	watch    stopwatch
	pacedAt  int // the step before the iteration under way, at which the run's length was last decided
	// advised has the formats of the lines that the Advise hook has logged.
	advised map[string]bool
	// restoring means that the learner's state will come from a checkpoint.
	restoring bool
	// storedLevel is the eval_training_step that a resumed run had. Earlier releases accepted one for any typed env.
	storedLevel *int

	data *demos.Data // It is set from when a run without an env has read it until the learner has it.

	spec            envs.Spec
	env, evalEnv    envs.Vector
	sharesEnv       bool                // evaluations use the envs that train
	argsChooseLevel bool                // telling the evaluation's env a step would undo its arguments
	opponents       []*players.Opponent // the fixed ones of evaluations in self-play
	restarting      *sync.Mutex
	iterationFrom   int // the step at which the iteration under way began
}

// runState is the loop's own part of a checkpoint.
type runState struct {
	// The steps at which each periodic job was last done.
	LoggedAt, EvaluatedAt, SavedAt int

	TrainSeconds float64
	// EarlierSeconds is all the time that the run had taken when it was resumed, and EvalSeconds that of its latest evaluation.
	EarlierSeconds, EvalSeconds float64
	Window                      metrics.Window
	// LoggedNames are those of the metrics that a hook has added.
	LoggedNames []string
	// UnwrittenRows are those that metrics.csv could not take.
	UnwrittenRows []store.Row
	// Evaluation is the latest, or nil if EvalFailed of its episodes failed.
	Evaluation *Evaluation
	EvalFailed int
	// EvalLimit stands for eval_max_steps=0, once an evaluation's episode has failed to end.
	EvalLimit int
	// Best is the file of the best policy so far, and the next fields are its rank on BestTerms. BestSuccess is its score by best_by.
	Best                    []byte
	BestMissing             int
	BestSuccess, BestReturn float64
	BestTerms               evalTerms
	// BestAt is the step of the best policy, and Final its score on fresh episodes.
	BestAt int
	Final  finalScore
	// WithoutGain counts the evaluations since the last one that ranked above all the earlier ones.
	WithoutGain int
	// Ladder has the matches of the evaluations in self-play.
	Ladder *rating.Ladder `msgpack:",omitempty"`
	// BestCritic is the file of that policy's critic, if it has one.
	BestCritic []byte

	WarnedCutOff, WarnedNoSuccess bool
	EnvRestarts                   int
	// A policy from init_from does not change until step ActorHeldUntil, and does at its full rate from ActorFreeFrom.
	ActorHeldUntil, ActorFreeFrom int
	DemoReturn                    *float64
}

func newRun(config Config, opts Options) *run {
	opts.Log = &syncWriter{w: cmp.Or(opts.Log, io.Discard)}
	return &run{config: config, opts: opts, state: runState{EarlierSeconds: config.auto.seconds}, watch: newStopwatch(opts.clock), advised: map[string]bool{}, networks: storedNetworks{}, restarting: &sync.Mutex{}}
}

// syncWriter lets the loop, the training envs and the evaluation env share a log.
type syncWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (s *syncWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(p)
}

func (r *run) logf(format string, args ...any) { fmt.Fprintf(r.opts.Log, format+"\n", args...) }

// warn logs a failure that costs no training, if err is one.
func (r *run) warn(err error) {
	if err != nil && !errors.Is(err, store.ErrLost) { // The loop ends on that error.
		r.logf("warning: %v", err)
	}
}

func (r *run) speed() float64 { return float64(r.learner.Steps()) / max(r.state.TrainSeconds, 1e-9) }

// close releases whatever was opened. An env that fails to close costs no result.
func (r *run) close() error {
	if r.learner != nil {
		r.learner.Close()
	}
	for _, env := range []envs.Vector{r.env, r.evalEnv} {
		if env == nil {
			continue
		}
		if err := env.Close(); err != nil {
			r.logf("warning: closing the env: %v", err)
		}
	}
	for _, opponent := range r.opponents {
		opponent.Close()
	}
	if r.table != nil {
		r.table.Close()
	}
	if r.folder == nil {
		return nil
	}
	return r.folder.Close()
}
