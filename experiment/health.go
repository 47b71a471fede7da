package experiment

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/diagnosis"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// A run keeps what [Diagnose] needs in store.HealthFile. That file is no part of the checkpoint, since random play is limited by the clock.

func (r *run) saveHealth() { r.warn(r.folder.WriteJSON(store.HealthFile, r.health)) }

// loadHealth reads the file, and forgets what happened after the step from which the run goes on.
// A run that will train also forgets random play, since the env's code may have changed even if its config has not.
func (r *run) loadHealth() {
	if !r.folder.Has(store.HealthFile) {
		return
	}
	h := &r.health
	_, _ = r.folder.ReadJSON(store.HealthFile, h) // A damaged file is written anew.
	h.Failure, h.Warnings = "", slices.DeleteFunc(h.Warnings, func(w diagnosis.Warning) bool { return w.Step > r.learner.Steps() })
	if !r.done() {
		h.Random, h.NoBetterAt = nil, 0
	}
	r.saveHealth()
}

// keepWarnings stores the first warnings of the learner. A user's learner may give one in every iteration.
func (r *run) keepWarnings(warnings []string) {
	const most = 20
	for _, text := range warnings {
		if h := &r.health; len(h.Warnings) < most {
			h.Warnings = append(h.Warnings, diagnosis.Warning{Step: r.learner.Steps(), Text: text})
			r.saveHealth()
		}
	}
}

// recordEnd stores why the run has failed, or else compares it with random play.
func (r *run) recordEnd(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil || errors.Is(err, errHook) || errors.Is(err, ErrStop):
	case err != nil:
		if failure, ok := errors.AsType[*RunError](err); ok && r.folder.CheckOwner() == nil {
			r.health.Failure = r.config.fields().Scrub(failure.Err.Error())
			_ = r.folder.WriteJSON(store.HealthFile, r.health) // The disk may be what has failed.
		}
	case r.evalEnv != nil:
		if len(r.config.EvalEnvArgs) == 0 { // No evaluation follows, so random play on its env can change none.
			r.measureRandom(ctx, func() (env envs.Vector, _ error) {
				env, r.evalEnv = r.evalEnv, nil
				return env, nil
			})
		}
		r.compareWithRandom()
	}
}

// randomAfter is how long a run trains before it is worth opening another env, to measure random play before the end.
var randomAfter = 20 * time.Second

// watchProgress follows a row of metrics that has an evaluation. From a third of the run on, it says once if that does no better than random play.
func (r *run) watchProgress(ctx context.Context) {
	if r.sharesEnv && !r.health.SharedEnv {
		r.health.SharedEnv = true
		r.saveHealth()
	}
	if r.evaluation() == nil || r.done() || r.state.TrainSeconds < randomAfter.Seconds() {
		return
	}
	defer func(began float64) { // This is no training time.
		r.clock, r.watch.since = time.Now(), r.watch.since+r.spent()-began
	}(r.spent())
	// Another copy could take the number of one that is in use, and opening it could take more time than the run has left.
	if c := r.config; !c.EnvArgs.Numbered() && (c.Time == 0 || r.spent()+r.watch.startUp < c.Time.Seconds()/2) {
		r.measureRandom(ctx, func() (envs.Vector, error) {
			c.EvalEnvArgs = nil
			return c.OpenEval(ctx, OpenOptions{Stderr: io.Discard})
		})
	}
	if r.learner.Steps() >= r.length()/3 && r.health.NoBetterAt == 0 {
		r.compareWithRandom()
	}
}

// needsRandom reports whether the run has yet to measure random play, and may do so.
// Only an env in which the learner explores may get random actions: one that is just for evaluation could be a real system.
// That rules out an offline run's env, and a server, which may have evaluation arguments of its own.
func (r *run) needsRandom() bool {
	if e := r.state.Evaluation; r.health.Random != nil || e == nil || e.zeroSum || r.evalEnv == nil || r.algo.Offline || len(r.config.Remote) > 0 {
		return false
	}
	stored, err := diagnosis.Read(r.folder.Run, 0)
	return err == nil && !stored.IsContest()
}

// measureRandom plays at random on a copy with the training's arguments, and closes it. A failure costs only the measurement.
func (r *run) measureRandom(ctx context.Context, open func() (envs.Vector, error)) {
	if !r.needsRandom() {
		return
	}
	var random diagnosis.Random // After a failure it is stored empty, since each try may be slow.
	if env, err := open(); err == nil {
		if baseline, err := r.playRandomly(ctx, env); err == nil {
			random = diagnosis.Random{Baseline: baseline, AsEvaluation: len(r.config.EvalEnvArgs) == 0, AsTraining: !vecenv.HasCurriculum(env)}
		}
		_ = env.Close() // The run does not depend on this copy.
	}
	if ctx.Err() == nil {
		r.health.Random = &random
		r.saveHealth()
	}
	if s := random.Return; s.N > 1 {
		r.logf("Random play has a return of %s (%d episodes)", digits.Spread(s.Mean, s.Std), s.N)
	}
}

// playRandomly takes at most a fifth of the run's steps, and a fiftieth of its time.
func (r *run) playRandomly(ctx context.Context, env envs.Vector) (conformance.Baseline, error) {
	if level := r.evalOptions().TrainingStep; level != nil {
		if err := vecenv.SetTrainingStep(ctx, env, *level); err != nil {
			return conformance.Baseline{}, err
		}
	}
	steps := min(r.length()/5, 50_000)
	if r.state.Window.Episodes == 0 { // Only the reward per step can be compared.
		steps = min(steps, 2000)
	}
	limit := time.Duration(min(max(float64(r.length())/r.speed()/50, 0.5), 60) * float64(time.Second))
	if budget := r.config.Time; budget > 0 {
		limit = min(limit, max(budget/50, 50*time.Millisecond))
	}
	return conformance.PlayRandomly(ctx, env, steps, limit)
}

func (r *run) compareWithRandom() {
	stored, err := diagnosis.Read(r.folder.Run, r.evalEpisodes())
	if err != nil {
		return // The log of the metrics reports its own failures.
	}
	if verdict, figures := stored.Versus(); verdict == diagnosis.NoBetter {
		r.logf("step %d: the policy does no better than random play: %s. To find out why, run: %s diagnose %s", r.learner.Steps(), figures, usage.Program(), usage.Quote(r.folder.Dir))
		r.health.NoBetterAt = r.learner.Steps()
		r.saveHealth()
	}
}
