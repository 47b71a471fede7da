package experiment

import (
	"context"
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
	r.showProgress()
	return r.finish(ctx, err)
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
		r.logf("Training %s on %s (%s, %s kernels) for %d steps, in %s", c.Algo, c.subject(), backend, kernel.Name(), c.Steps, r.folder.Dir)
		if name := algos.StatusOf(r.learner).GPU; name != "" {
			r.logf("The updates run on the GPU %s", name)
		}
		r.explainPolicies()
		r.warn(r.hooks.advise(&r.view))
		r.explainLevel()
		err = r.folder.Remove(store.ResultFile)
	}
	r.warn(r.recordVersions())
	r.warn(r.saveBest())
	return err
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
			if err := r.logRow(ctx); err != nil {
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
		if now.Sub(shown) >= progressInterval {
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
	return r.config.EvalEpisodes > 0 && r.due(r.state.EvaluatedAt, r.config.EvalEvery)
}

func (r *run) done() bool {
	return r.live == nil && r.learner.Steps() >= r.config.Steps && !r.midIteration() || r.stopped() || r.endedBy() != ""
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

func (r *run) logRow(ctx context.Context) error {
	s, steps := &r.state, r.learner.Steps()
	if err := r.folder.CheckOwner(); err != nil || steps == s.LoggedAt {
		return err
	}
	row := append(s.Window.Take(), store.Metric{Name: "charts/SPS", Value: r.speed()})
	if e := r.evaluation(); e != nil {
		row = append(row, e.metrics()...)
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
		r.opts.Progress(Progress{r.learner.Steps(), r.config.Steps, r.speed(), r.state.Window.RecentReturn(), r.state.Window.RewardPerStep, r.heldOutLoss(), r.algo.Offline})
	}
}
