package experiment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

const progressInterval = 200 * time.Millisecond

// envError is a failure that leaves the learner sound, but not its envs.
type envError struct{ error }

func (e envError) Unwrap() error { return e.error }

// saveError is a failure to write the checkpoint or the policy.
type saveError struct{ error }

func (e saveError) Unwrap() error { return e.error }

// train runs the loop, and saves whatever is worth saving however it ends.
func (r *run) train(ctx context.Context) (*Result, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	if c := &r.config; !r.restoring && (c.InitFrom != "" || c.Demos != "") { // so that resume needs neither
		if err := r.save(true); err != nil {
			return nil, r.withSaveAdvice(err)
		}
	}
	err := r.loop(ctx)
	r.showProgress()
	envFailed := errors.As(err, &envError{})
	switch {
	case errors.Is(err, store.ErrLost):
		return nil, err
	case errors.Is(err, algos.ErrNotFinite):
		return nil, r.withLastCheckpoint(err)
	case errors.As(err, &saveError{}), errors.Is(err, algos.ErrGPU):
		return nil, r.withSaveAdvice(err)
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if saveErr := r.save(!envFailed); saveErr != nil {
		return nil, r.withSaveAdvice(errors.Join(err, saveErr))
	}
	r.drawCurve()
	if errors.Is(err, ErrStop) {
		r.logf("Stopped at step %d; continue the run with%s", r.learner.Steps(), r.howToResume())
		result := r.result()
		result.Stopped = true
		return result, nil
	}
	if err != nil {
		condition := ""
		if ctx.Err() == nil && !errors.As(err, &hookError{}) {
			condition = "if the failure was a passing one, or once you have mended the env, "
			if _, refused := errors.AsType[goalenv.NoGoalsError](err); !refused {
				r.adviseRestarts()
			}
		}
		return nil, &RunError{err, r.learner.Steps(), fmt.Sprintf("\nThe run is saved at step %d; %scontinue it with%s", r.learner.Steps(), condition, r.howToResume())}
	}
	if n := len(r.table.Unwritten()); n > 0 {
		r.logf("warning: %s lacks its last %d rows; once it can be written, add them with%s", store.MetricsFile, n, r.howToResume())
	}
	r.explainStop()
	r.explainGap()
	result := r.result()
	return result, r.folder.WriteJSON(store.ResultFile, result)
}

// howToResume names the command, unless that lacks the run's network, env or learner.
func (r *run) howToResume() string {
	ownEnv := len(r.config.Remote) == 0 && vecenv.Backend(r.env) == "native" && !slices.Contains(builtInEnvs, r.config.Env)
	if r.opts.Network != nil || !usage.IsCommand() && (ownEnv || !r.algo.BuiltIn) {
		return fmt.Sprintf(" this program, by experiment.Resume on %s", r.folder.Dir)
	}
	return ": " + usage.Program() + " resume " + usage.Quote(r.folder.Dir)
}

func (r *run) withLastCheckpoint(err error) *RunError {
	failure := &RunError{Err: err, SavedAt: r.state.SavedAt}
	if failure.SavedAt > 0 {
		failure.advice = fmt.Sprintf("\nThe checkpoint from step %d stays in %s", failure.SavedAt, r.folder.Dir)
	}
	return failure
}

func (r *run) withSaveAdvice(err error) error {
	if errors.Is(err, store.ErrLost) {
		return err
	}
	when, verb := "Once that file can be written", "continue"
	if errors.Is(err, algos.ErrGPU) {
		when = "On either device"
	}
	if r.state.SavedAt == 0 {
		verb = "start the run again"
	}
	failure := r.withLastCheckpoint(err)
	failure.advice += fmt.Sprintf("\n%s, %s with%s", when, verb, r.howToResume())
	return failure
}

func (r *run) explainStop() {
	if r.stopped() {
		r.logf("The evaluation reached stop_at_return at step %d; to train on, resume with --set stop_at_return=none", r.state.EvaluatedAt)
	}
}

// loop does the periodic jobs before each iteration rather than after, so that
// a checkpoint made with one still due leads to the same rows as no stop at all.
func (r *run) loop(ctx context.Context) error {
	c, s := &r.config, &r.state
	var shown time.Time
	for r.clock = time.Now(); ; {
		if r.evaluationDue() {
			if err := r.evaluate(ctx); err != nil {
				return err
			}
			r.clock = time.Now()
		}
		if r.due(s.LoggedAt, c.LogEvery) || s.EvaluatedAt > s.LoggedAt {
			if err := r.logRow(); err != nil {
				return err
			}
		}
		if r.done() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.due(s.SavedAt, c.CheckpointEvery) {
			if err := r.save(true); err != nil {
				return saveError{err}
			}
		}
		report, err := r.driver.iterate(ctx)
		now := time.Now()
		s.TrainSeconds, r.clock = s.TrainSeconds+now.Sub(r.clock).Seconds(), now
		if err != nil {
			return envError{err}
		}
		r.record(report)
		if now.Sub(shown) >= progressInterval {
			shown = now
			r.showProgress()
		}
	}
}

// midIteration reports whether the learner has steps that it has yet to learn from.
// While it has, the run is not done, and no periodic job is due.
func (r *run) midIteration() bool { return algos.StatusOf(r.learner).PendingSteps > 0 }

// due reports whether a job last done at one step is due again: at a multiple
// of its interval, if it has one, and at the end.
func (r *run) due(last, interval int) bool {
	steps := r.learner.Steps()
	return steps > last && !r.midIteration() && (r.done() || interval > 0 && steps/interval > last/interval)
}

func (r *run) evaluationDue() bool {
	return r.config.EvalEpisodes > 0 && r.due(r.state.EvaluatedAt, r.config.EvalEvery)
}

func (r *run) done() bool {
	return r.learner.Steps() >= r.config.Steps && !r.midIteration() || r.stopped()
}

func (r *run) stopped() bool {
	target, latest := r.config.StopAtReturn, r.state.Evaluation
	steps := r.learner.Steps()
	return target != nil && latest != nil && latest.Mean >= *target && r.state.EvaluatedAt == steps && steps < r.config.Steps
}

func (r *run) record(report *algos.Report) {
	for _, note := range report.Notes {
		r.logf("step %d: %s", r.learner.Steps(), note)
	}
	for _, warning := range append(report.Warnings, r.state.Window.Add(report)...) {
		r.logf("warning at step %d: %s", r.learner.Steps(), warning)
	}
}

func (r *run) logRow() error {
	s, steps := &r.state, r.learner.Steps()
	if err := r.folder.CheckOwner(); err != nil || steps == s.LoggedAt {
		return err
	}
	row := append(s.Window.Take(), store.Metric{Name: "charts/SPS", Value: r.speed()})
	if e := r.evaluation(); e != nil {
		row = append(row, store.Metric{Name: "eval/episodic_return", Value: e.Mean}, store.Metric{Name: "eval/episodic_return_std", Value: e.Std})
		if e.SuccessRate != nil {
			row = append(row, store.Metric{Name: "eval/success_rate", Value: *e.SuccessRate})
		}
	}
	if n := r.failedEpisodes(); n > 0 {
		row = append(row, store.Metric{Name: "eval/failed_episodes", Value: float64(n)})
	}
	if r.config.EnvRestarts > 0 {
		row = append(row, store.Metric{Name: "charts/env_restarts", Value: float64(s.EnvRestarts)})
	}
	s.LoggedAt = steps
	logged := store.Row{Step: steps, Seconds: s.TrainSeconds, Metrics: row}
	r.table.Add(logged)
	return r.callHook(logged)
}

func (r *run) showProgress() {
	if r.opts.Progress != nil {
		r.opts.Progress(Progress{r.learner.Steps(), r.config.Steps, r.speed(), r.state.Window.RecentReturn(), r.state.Window.RewardPerStep, r.heldOutLoss()})
	}
}
