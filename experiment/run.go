package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/metrics"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// run is a run that is open.
type run struct {
	config Config
	opts   Options
	state  runState

	folder       *store.Writer
	table        *store.Log
	env, evalEnv envs.Vector
	learner      algos.Learner
	networks     networkProbes
	clock        time.Time // up to which the training time is counted

	// restoring means that the learner's state will come from a checkpoint.
	restoring bool
	held      []held

	sharesEnv       bool // evaluations use the envs that train
	argsChooseLevel bool // telling the evaluation's env a step would undo its arguments
	restarting      sync.Mutex
	iterationFrom   int // the step at which the iteration under way began
}

// runState is the loop's own part of a checkpoint.
type runState struct {
	// The steps at which each periodic job was last done.
	LoggedAt, EvaluatedAt, SavedAt int

	TrainSeconds float64
	Window       metrics.Window
	// UnwrittenRows are those that metrics.csv could not take.
	UnwrittenRows []store.Row
	// Evaluation is the latest, or nil if EvalFailed of its episodes failed.
	Evaluation *Evaluation
	EvalFailed int
	// EvalLimit stands for eval_max_steps=0, once an evaluation's episode has failed to end.
	EvalLimit int
	// Best is the file of the best policy so far, and the next fields are its rank on BestTerms.
	Best                    []byte
	BestMissing             int
	BestSuccess, BestReturn float64
	BestTerms               evalTerms

	WarnedCutOff, WarnedNoSuccess bool
	EnvRestarts                   int
	// A policy from init_from does not change until step ActorHeldUntil, and does at its full rate from ActorFreeFrom.
	ActorHeldUntil, ActorFreeFrom int
	DemoReturn                    *float64
}

func newRun(config Config, opts Options) *run {
	opts.Log = &syncWriter{w: cmp.Or(opts.Log, io.Discard)}
	return &run{config: config, opts: opts, networks: networkProbes{}}
}

func (r *run) logf(format string, args ...any) { fmt.Fprintf(r.opts.Log, format+"\n", args...) }

// warn logs a failure that costs no training, if err is one.
func (r *run) warn(err error) {
	if err != nil && !errors.Is(err, store.ErrLost) { // the loop ends on that
		r.logf("warning: %v", err)
	}
}

// open makes the envs and the learner. It writes nothing.
func (r *run) open(ctx context.Context) error {
	c := &r.config
	algo, err := catalog.Find(c.Algo)
	if err != nil {
		return err
	}
	if err := r.openEnvs(ctx); err != nil {
		return err
	}
	if err := r.checkLevel(); err != nil {
		return err
	}
	spec := r.env.Spec()
	if err := algo.Fits(spec.Action); err != nil {
		if others := catalog.Fitting(spec.Action); len(others) > 0 {
			err = fmt.Errorf("it %w; use %s", err, strings.Join(others, ", "))
		}
		return usage.Errorf("%s does not fit %s: %w", algo.Name, spec.ID, err)
	}
	opts := algos.Options{
		Steps: cmp.Or(c.ScheduleSteps, c.Steps), TotalSteps: c.Steps, Seed: c.Seed, Threads: c.Threads, Device: c.Device,
		Network: r.networks.record(r.opts.Network),
	}
	var from origin
	if c.InitFrom != "" && !r.restoring {
		if from, opts.From, err = r.loadOrigin(); err != nil {
			return err
		}
	}
	env, settings := r.env, c.Learner
	r.learner, err = startLearner(ctx, func() (algos.Learner, error) {
		learner, err := algo.Definition.(definition).build(env, settings, opts)
		if errors.Is(err, algos.ErrGPU) {
			return nil, err
		}
		return learner, usage.Mark(err)
	})
	if name, _ := r.gpu(); err == nil && c.Device == "gpu" && name == "" {
		err = usage.Errorf("%s does not use a GPU, since it does not embed an algos.Collector made with its Options; use --device cpu", algo.Name)
	}
	if err == nil && opts.From != nil {
		err = r.warmStart(from)
	}
	if err == nil && (!r.restoring || r.cloning() != nil) { // a replay is in the checkpoint
		err = r.addDemos(ctx)
	}
	if err != nil {
		return err
	}
	if err := r.findLevel(ctx); err != nil {
		return err
	}
	return r.openVariant(ctx)
}

// Rehearse builds the config's learner for env and closes it again, to find settings that do not go together.
// It takes no step, so a vector that has only the right spec and length will do.
func (c *Config) Rehearse(env envs.Vector) error {
	algo, err := catalog.Find(c.Algo)
	if err != nil {
		return err
	}
	learner, err := algo.Definition.(definition).build(env, c.Learner, algos.Options{Steps: c.Steps, Threads: 1})
	if err == nil {
		learner.Close()
	}
	return usage.Mark(err)
}

// gpu is [algos.Collector.GPU] for any learner.
func (r *run) gpu() (name string, err error) {
	if collector, ok := r.learner.(interface{ GPU() (string, error) }); ok {
		return collector.GPU()
	}
	return "", nil
}

// startLearner does not wait for build once ctx has ended, since the initial
// weights of a large network take seconds.
func startLearner(ctx context.Context, build func() (algos.Learner, error)) (algos.Learner, error) {
	type outcome struct {
		learner algos.Learner
		err     error
		panic   string
	}
	done := make(chan outcome)
	go func() {
		var o outcome
		defer func() {
			if cause := recover(); cause != nil {
				o.panic = fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
			}
			select {
			case done <- o:
			case <-ctx.Done():
				if o.err == nil && o.learner != nil {
					o.learner.Close()
				}
			}
		}()
		o.learner, o.err = build()
	}()
	select {
	case o := <-done:
		if o.panic != "" {
			panic(o.panic) // in the caller's goroutine, where it can be recovered
		}
		return o.learner, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// saveDefinition writes the config last, since that makes the folder a run.
func (r *run) saveDefinition() error {
	if err := r.folder.Claim(); err != nil {
		return err
	}
	if err := cmp.Or(r.saveNetworks(), r.keepPickledFiles()); err != nil {
		return err
	}
	return r.folder.Write(store.ConfigFile, r.config.fields().YAML())
}

// begin brings the folder into line with the config and the state.
func (r *run) begin() (err error) {
	c, backend := &r.config, catalog.Backend(r.env)
	if err := r.folder.Claim(); err != nil {
		return err
	}
	if err := r.folder.LockErr; err != nil {
		r.logf("warning: the run folder is not locked (%v), so a second process can take the run over, which stops this one", err)
	}
	// The table comes first, since it may refuse a file that someone has edited.
	if r.table, err = r.folder.OpenLog(r.state.LoggedAt, r.state.UnwrittenRows, r.warn); err != nil {
		return err
	}
	if err := r.saveDefinition(); err != nil {
		return err
	}
	if !r.done() {
		r.logf("Training %s on %s (%s backend, %s kernels) for %d steps, in %s", c.Algo, c.Env, backend, kernel.Name(), c.Steps, r.folder.Dir)
		if name, _ := r.gpu(); name != "" {
			r.logf("The updates run on the GPU %s", name)
		}
		r.explainSettings()
		r.explainLevel()
		err = r.folder.Remove(store.ResultFile)
	}
	r.warn(r.recordVersions())
	r.warn(r.saveBest())
	return err
}

func (r *run) saveBest() error {
	if r.state.Best == nil {
		return r.folder.Remove(store.BestFile)
	}
	file, err := rewritePolicy(r.state.Best, nil) // an older checkpoint may hold it with private arguments
	if err != nil {
		return err
	}
	return r.folder.Write(store.BestFile, file)
}

func (r *run) result() *Result {
	card, _ := r.gpu()
	result := &Result{
		Run: r.folder.Dir, Algo: r.config.Algo, Env: r.config.Env, Backend: catalog.Backend(r.env), Kernel: kernel.Name(), GPU: card,
		Steps: r.learner.Steps(), TrainSeconds: r.state.TrainSeconds, StepsPerSecond: r.speed(), TrainReturn: r.state.Window.RecentReturn(),
		EnvRestarts: r.state.EnvRestarts, DemoReturn: r.state.DemoReturn, HeldOutLoss: r.heldOutLoss(),
		RewardPerStep: r.state.Window.RewardPerStep, EvalFailedEpisodes: r.failedEpisodes(), StopReason: r.stopReason(),
	}
	if e := r.evaluation(); e != nil {
		result.EvalReturnMean, result.EvalReturnStd, result.EvalSuccessRate = &e.Mean, &e.Std, e.SuccessRate
	}
	return result
}

func (r *run) stopReason() string {
	switch {
	case r.stopped():
		return "stop_at_return"
	case r.done():
		return "steps"
	}
	return "requested"
}

// failedEpisodes counts those of the current policy's evaluation.
func (r *run) failedEpisodes() int {
	if r.state.EvaluatedAt != r.learner.Steps() {
		return 0
	}
	return r.state.EvalFailed
}

// evaluation returns that of the current policy, if it has had a whole one.
func (r *run) evaluation() *Evaluation {
	if r.state.EvaluatedAt != r.learner.Steps() {
		return nil
	}
	return r.state.Evaluation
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
	if r.table != nil {
		r.table.Close()
	}
	if r.folder == nil {
		return nil
	}
	return r.folder.Close()
}
