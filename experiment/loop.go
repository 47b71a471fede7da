package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

const progressInterval = 200 * time.Millisecond

// train trains an open run until it is done, stopped or broken.
func (r *run) train(ctx context.Context) (*Result, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	if c := &r.config; !r.restoring && (c.InitFrom != "" || c.Demos != "") { // Saving now lets a resumed run do without those files.
		if err := r.save(true); err != nil {
			return nil, r.unsaved(err)
		}
	}
	err := r.loop(ctx)
	if err == nil || errors.Is(err, ErrStop) {
		err = cmp.Or(r.scoreBest(ctx), err)
	}
	r.showProgress()
	result, err := r.finish(ctx, err)
	r.recordEnd(ctx, err)
	return result, err
}

// begin brings the folder into line with the config and the state.
func (r *run) begin() (err error) {
	c := &r.config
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
		backend := r.backend() + " backend"
		if c.Env == "" {
			backend = "no env"
		}
		r.logf("Training %s on %s (%s, %s kernels) for %s, in %s", c.Algo, c.subject(), backend, kernel.Name(), c.describeLength(), r.folder.Dir)
		if c.LastStep > r.learner.Steps() {
			r.logf("The config has the record of a timed run, so this run follows that to step %d, however long it takes", c.LastStep)
		}
		if name := algos.StatusOf(r.learner).GPU; name != "" {
			r.logf("The updates run on the GPU %s", name)
		}
		r.explainPolicies()
		r.advise()
		r.explainLevel()
		err = r.folder.Remove(store.ResultFile)
	}
	r.warn(r.recordVersions())
	r.warn(r.saveBest())
	r.loadHealth()
	return err
}

func (c *Config) describeLength() string {
	switch {
	case c.Time == 0:
		return fmt.Sprint(c.Steps, " steps")
	case c.Steps == 0:
		return c.Time.String()
	}
	return fmt.Sprintf("%v or %d steps, whichever ends first", c.Time, c.Steps)
}

// advise logs what the learner has not yet said about a run of the present length.
func (r *run) advise() {
	view, said := r.view, maps.Clone(r.advised)
	view.Steps, view.Logf = r.length(), func(format string, args ...any) {
		if r.advised[format] = true; !said[format] {
			r.logf(format, args...)
		}
	}
	r.warn(r.hooks.advise(&view))
}

// loop does the periodic jobs before each iteration rather than after, so that
// a checkpoint made with one still due leads to the same rows as no stop at all.
func (r *run) loop(ctx context.Context) error {
	c, s := &r.config, &r.state
	var shown time.Time
	if err := r.startTiming(ctx); err != nil {
		return err
	}
	for r.clock = time.Now(); ; {
		if r.pace(); r.evaluationDue() {
			if err := r.timeEvaluation(ctx); err != nil {
				return err
			}
			r.clock = time.Now()
		}
		if r.due(s.LoggedAt, c.LogEvery) || s.EvaluatedAt > s.LoggedAt {
			if err := r.logRow(ctx); err != nil {
				return err
			}
			r.watchProgress(ctx)
		}
		if r.done() {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.due(s.SavedAt, c.checkpointInterval(r.length())) {
			if err := r.save(true); err != nil {
				return usage.As(errSave, err)
			}
		}
		report, err := r.driver.iterate(ctx)
		now := time.Now()
		s.TrainSeconds, r.clock = s.TrainSeconds+now.Sub(r.clock).Seconds(), now
		if err != nil {
			return usage.As(errEnv, err)
		}
		r.record(report)
		// Until a timed run has measured its speed, its length would give a time left that is far off.
		if now.Sub(shown) >= progressInterval && (c.Time == 0 || c.Estimates != nil || r.watch.perStep > 0) {
			shown = now
			r.showProgress()
		}
	}
}

// midIteration reports whether the learner has steps that it has yet to learn from.
// While it has, the run is not done, and no periodic job is due. Ask it last, since an iteration may be one quick step.
func (r *run) midIteration() bool { return algos.StatusOf(r.learner).PendingSteps > 0 }

// due reports whether a job last done at one step is due again: at a multiple
// of its interval, if it has one, and at the end.
func (r *run) due(last, interval int) bool {
	steps := r.learner.Steps()
	return steps > last && (r.done() || interval > 0 && steps/interval > last/interval) && !r.midIteration()
}

func (r *run) evaluationDue() bool {
	c, last := &r.config, r.state.EvaluatedAt
	return c.EvalEpisodes > 0 && (r.due(last, c.EvalEvery) || slices.Contains(c.Evaluations, r.learner.Steps()) && r.due(last, 1))
}

func (r *run) done() bool {
	return r.live == nil && r.learner.Steps() >= r.length() && !r.midIteration() || r.stoppedBy() != "" || r.endedBy() != ""
}

// stoppedBy returns the setting by which the current policy's evaluation has ended the run before its last step, or "".
func (r *run) stoppedBy() string {
	c, s, steps := &r.config, &r.state, r.learner.Steps()
	switch {
	case s.EvaluatedAt != steps || steps >= r.length():
	case c.StopAtReturn != nil && s.Evaluation != nil && s.Evaluation.Mean >= *c.StopAtReturn:
		return "stop_at_return"
	case c.Patience > 0 && s.WithoutGain >= c.Patience:
		return "patience"
	}
	return ""
}

// limit returns the setting that decides the run's length, as far as that is known.
func (r *run) limit() string {
	if r.config.Time > 0 && (r.config.Steps == 0 || r.length() < r.config.Steps) {
		return "time"
	}
	return "steps"
}

func (r *run) record(report *algos.Report) {
	r.watch.add(report)
	for _, note := range report.Notes {
		r.logf("step %d: %s", r.learner.Steps(), note)
	}
	for _, warning := range append(report.Warnings, r.state.Window.Add(report)...) {
		r.logf("warning at step %d: %s", r.learner.Steps(), warning)
	}
	r.keepWarnings(report.Warnings)
}

func (r *run) logRow(ctx context.Context) error {
	s, steps := &r.state, r.learner.Steps()
	if err := r.folder.CheckOwner(); err != nil || steps == s.LoggedAt {
		return err
	}
	row := append(s.Window.Take(), store.Metric{Name: "charts/SPS", Value: r.speed()})
	if e := r.evaluation(); e != nil {
		row = slices.Concat(row, e.metrics(), r.infoMetrics(e))
	}
	if n := r.failedEpisodes(); n > 0 {
		row = append(row, store.Metric{Name: "eval/failed_episodes", Value: float64(n)})
	}
	if r.config.EnvRestarts > 0 {
		row = append(row, store.Metric{Name: "charts/env_restarts", Value: float64(s.EnvRestarts)})
	}
	s.LoggedAt = steps
	logged := store.Row{Step: steps, Seconds: s.TrainSeconds, Metrics: row}
	err := r.callHook(ctx, &logged)
	if lost := r.folder.CheckOwner(); lost != nil { // The hook may have taken a while.
		return lost
	}
	r.table.Add(logged)
	return err
}

func (r *run) showProgress() {
	if r.opts.Progress != nil {
		r.opts.Progress(Progress{r.learner.Steps(), r.length(), r.speed(), r.state.Window.RecentReturn(), r.state.Window.RewardPerStep, r.heldOutLoss(), r.algo.Offline})
	}
}
