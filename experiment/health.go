package experiment

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/experiment/internal/diagnosis"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// A run keeps what [Diagnose] needs in store.HealthFile. That file is no part of the checkpoint, since random play is limited by the clock.

func (r *run) health() (h diagnosis.Health) {
	_, _ = r.folder.ReadJSON(store.HealthFile, &h) // A damaged file is written anew.
	return h
}

func (r *run) changeHealth(change func(*diagnosis.Health)) {
	h := r.health()
	change(&h)
	r.warn(r.folder.WriteJSON(store.HealthFile, h))
}

// rewindHealth forgets what happened after the step from which the run goes on.
func (r *run) rewindHealth() {
	if r.folder.Has(store.HealthFile) {
		r.changeHealth(func(h *diagnosis.Health) {
			h.Failure, h.Warnings = "", slices.DeleteFunc(h.Warnings, func(w diagnosis.Warning) bool { return w.Step > r.learner.Steps() })
		})
	}
}

// keepWarnings stores the first warnings of the learner. A user's learner may give one in every iteration.
func (r *run) keepWarnings(warnings []string) {
	const most = 20
	for _, text := range warnings {
		if len(r.health().Warnings) < most {
			r.changeHealth(func(h *diagnosis.Health) {
				h.Warnings = append(h.Warnings, diagnosis.Warning{Step: r.learner.Steps(), Text: text})
			})
		}
	}
}

// recordEnd stores why the run has failed, or else compares it with random play.
func (r *run) recordEnd(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil || errors.Is(err, errHook) || errors.Is(err, ErrStop):
	case err != nil:
		if failure, ok := errors.AsType[*RunError](err); ok && r.folder.CheckOwner() == nil {
			h := r.health()
			h.Failure = r.config.fields().Scrub(failure.Err.Error())
			_ = r.folder.WriteJSON(store.HealthFile, h) // The disk may be what has failed.
		}
	case r.evalEnv != nil:
		// No evaluation follows, so random play on its env can change none.
		r.measureRandom(ctx, false)
		r.compareWithRandom()
	}
}

// randomAfter is how long a run trains before it is worth opening another env, to measure random play before the end.
var randomAfter = 20 * time.Second

// watchProgress follows a row of metrics that has an evaluation. From a third of the run on, it says once if that does no better than random play.
func (r *run) watchProgress(ctx context.Context) {
	if r.evaluation() == nil || r.done() || r.state.TrainSeconds < randomAfter.Seconds() {
		return
	}
	defer func(began float64) { // This is no training time.
		r.clock, r.watch.since = time.Now(), r.watch.since+r.spent()-began
	}(r.spent())
	// Another copy could take the number or the server of one that is in use, and opening it could take more time than the run has left.
	if c := &r.config; r.evalEnv != nil && (c.Time == 0 || r.spent()+r.watch.startUp < c.Time.Seconds()/2) && len(c.Remote) == 0 && !overlay(c.EnvArgs, c.EvalEnvArgs).Numbered() {
		r.measureRandom(ctx, true)
	}
	if r.learner.Steps() >= r.length()/3 && r.health().NoBetterAt == 0 {
		r.compareWithRandom()
	}
}

// measureRandom plays at random, unless the run has done so. That takes at most a fifth of the run's steps,
// and a fiftieth of its time. A failure costs only the measurement.
func (r *run) measureRandom(ctx context.Context, onNewEnv bool) {
	if e := r.state.Evaluation; e == nil || e.zeroSum || r.health().Random != nil {
		return
	} else if stored, err := diagnosis.Read(r.folder.Run, 0); err != nil || stored.IsContest() {
		return
	}
	c, env, err := &r.config, r.evalEnv, error(nil)
	if onNewEnv {
		if env, err = c.OpenEval(ctx, OpenOptions{Stderr: io.Discard}); err != nil {
			return
		}
	} else {
		r.evalEnv = nil
	}
	defer env.Close()
	limit := time.Duration(min(max(float64(r.length())/r.speed()/50, 0.5), 60) * float64(time.Second))
	if c.Time > 0 {
		limit = min(limit, max(c.Time/50, 50*time.Millisecond))
	}
	level := r.evalOptions().TrainingStep
	if level != nil && vecenv.SetTrainingStep(ctx, env, *level) != nil {
		return
	}
	steps := min(r.length()/5, 50_000)
	if r.state.Window.Episodes == 0 { // Only the reward per step can be compared.
		steps = min(steps, 2000)
	}
	baseline, err := conformance.PlayRandomly(ctx, env, steps, limit)
	if err != nil {
		return
	}
	r.changeHealth(func(h *diagnosis.Health) {
		h.Random = &diagnosis.Random{Baseline: baseline, AsEvaluation: true, AsTraining: len(c.EvalEnvArgs) == 0 && !vecenv.HasCurriculum(env)}
	})
	if s := baseline.Return; s.N > 1 {
		r.logf("Random play has a return of %s (%d episodes)", digits.Spread(s.Mean, s.Std), s.N)
	}
}

func (r *run) compareWithRandom() {
	stored, err := diagnosis.Read(r.folder.Run, r.evalEpisodes())
	if err != nil {
		return // The log of the metrics reports its own failures.
	}
	if verdict, figures := stored.Versus(); verdict == diagnosis.NoBetter {
		r.logf("step %d: the policy does no better than random play: %s. To find out why, run: %s diagnose %s", r.learner.Steps(), figures, usage.Program(), usage.Quote(r.folder.Dir))
		r.changeHealth(func(h *diagnosis.Health) { h.NoBetterAt = r.learner.Steps() })
	}
}
