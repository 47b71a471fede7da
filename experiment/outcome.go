package experiment

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// RunError is the error of a run that failed or was cancelled while it trained.
// Its text is that of Err, followed by how to go on.
type RunError struct {
	Err error
	// SavedAt is the step that [Resume] continues from.
	SavedAt int
	advice  string
}

func (e *RunError) Error() string { return e.Err.Error() + e.advice }
func (e *RunError) Unwrap() error { return e.Err }

// These mark the error that ends the loop, since what can still be saved depends on where it came from.
var (
	errEnv  = errors.New("the envs have failed, but the learner is sound")
	errHook = errors.New("the hook has ended the run")
	errSave = errors.New("the checkpoint or the policy cannot be written")
)

// finish saves whatever is worth saving after the loop has ended with err, and tells the user how to go on.
func (r *run) finish(ctx context.Context, err error) (*Result, error) {
	if slices.ContainsFunc([]error{store.ErrLost, algos.ErrNotFinite, algos.ErrGPU, errSave}, func(kind error) bool { return errors.Is(err, kind) }) {
		return nil, r.unsaved(err)
	}
	envsSound := !errors.Is(err, errEnv)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if saveErr := r.save(envsSound); saveErr != nil {
		return nil, r.unsaved(errors.Join(err, saveErr))
	}
	r.drawCurve()
	result := r.result()
	if result.Stopped = errors.Is(err, ErrStop); result.Stopped {
		r.logf("Stopped at step %d; continue the run with%s", result.Steps, r.howToResume())
		return result, nil
	}
	if err != nil {
		condition := ""
		if ctx.Err() == nil && !errors.Is(err, errHook) {
			condition = "if the failure was a passing one, or once you have mended the env, "
			r.adviseRestarts(err)
		}
		return nil, &RunError{err, result.Steps, fmt.Sprintf("\nThe run is saved at step %d; %scontinue it with%s", result.Steps, condition, r.howToResume())}
	}
	if n := len(r.table.Unwritten()); n > 0 {
		r.logf("warning: %s lacks its last %d rows; once it can be written, add them with%s", store.MetricsFile, n, r.howToResume())
	}
	if r.limit() == "time" {
		r.advise() // Only now is the run's length known.
		r.explainOverrun()
	}
	r.explainStop()
	r.explainGap()
	return result, r.folder.WriteJSON(store.ResultFile, result)
}

// unsaved returns the error of a run whose present state cannot or must not be saved.
func (r *run) unsaved(err error) error {
	if errors.Is(err, store.ErrLost) { // Another process has the folder now.
		return err
	}
	failure, when, verb := &RunError{Err: err, SavedAt: r.state.SavedAt}, "Once that file can be written", "start the run again"
	if failure.SavedAt > 0 {
		failure.advice, verb = fmt.Sprintf("\nThe checkpoint from step %d stays in %s", failure.SavedAt, r.folder.Dir), "continue"
	}
	if errors.Is(err, algos.ErrGPU) {
		when = "On either device"
	}
	if !errors.Is(err, algos.ErrNotFinite) { // A resumed run would diverge again.
		failure.advice += fmt.Sprintf("\n%s, %s with%s", when, verb, r.howToResume())
	}
	return failure
}

// howToResume names the command, unless that lacks the run's network, env or learner.
func (r *run) howToResume() string {
	ownEnv := len(r.config.Remote) == 0 && r.backend() == "native" && !slices.Contains(builtInEnvs, r.config.Env)
	if !r.networks.areData() || !usage.IsCommand() && (ownEnv || !r.algo.BuiltIn) {
		return fmt.Sprintf(" this program, by experiment.Resume on %s", r.folder.Dir)
	}
	return ": " + usage.Program() + " resume " + usage.Quote(r.folder.Dir)
}

func (r *run) result() *Result {
	result := &Result{
		Run: r.folder.Dir, Algo: r.config.Algo, Env: r.config.Env, Backend: r.backend(), Kernel: kernel.Name(), GPU: algos.StatusOf(r.learner).GPU,
		Steps: r.learner.Steps(), TrainSeconds: r.state.TrainSeconds, StepsPerSecond: r.speed(), TrainReturn: r.state.Window.RecentReturn(),
		EnvRestarts: r.state.EnvRestarts, DemoReturn: r.state.DemoReturn, HeldOutLoss: r.heldOutLoss(),
		RewardPerStep: r.state.Window.RewardPerStep, StopReason: r.stopReason(), SelfPlay: r.selfPlay(),
	}
	if r.keepsBest() {
		result.BestStep = r.state.BestAt
	}
	var e *Evaluation
	if e, result.EvalFailedEpisodes = r.reported(); e != nil {
		result.EvalInfo, result.EvalInfoMean, result.EvalPrefixes = e.Info, e.InfoMean, e.Prefixes
		result.EvalReturnMean, result.EvalReturnStd, result.EvalSuccessRate = &e.Mean, &e.Std, e.SuccessRate
		result.EvalMatch, result.EvalRating, result.EvalPolicyReturns = e.Match, e.Rating, e.PolicyReturns
	}
	return result
}

func (r *run) stopReason() string {
	switch {
	case r.stoppedBy() != "":
		return r.stoppedBy()
	case r.endedBy() != "":
		return r.endedBy()
	case r.done():
		return r.limit()
	}
	return "requested"
}

func (r *run) explainStop() {
	if r.stoppedBy() == "patience" {
		r.logf("%d evaluations in a row brought no gain, so patience ends the run at step %d; to train on, resume with --patience 0", r.state.WithoutGain, r.state.EvaluatedAt)
	} else if r.stoppedBy() != "" {
		r.logf("The evaluation reached stop_at_return at step %d; to train on, resume with --set stop_at_return=none", r.state.EvaluatedAt)
	} else if key := r.endedBy(); key != "" {
		r.logf("%s ends the run at step %d, before it learns the data by heart; to train on, resume with --set %[1]s=0", key, r.learner.Steps())
	}
}

func (r *run) samples() bool {
	return !slices.Contains([]agent.Head{agent.QValues, agent.QAtoms, agent.Deterministic}, r.learner.Policy().Design().Head)
}

// explainGap points to sampling where the best actions do far worse than training did.
func (r *run) explainGap() {
	e, _ := r.reported()
	recent := r.state.Window.Recent
	if e == nil || e.Match != nil || len(recent) < 10 || r.config.EvalStochastic || len(r.config.EvalEnvArgs) > 0 || !r.samples() {
		return
	}
	mean, std := stat.MeanStdDev(recent, nil)
	noise := math.Sqrt(std*std/float64(len(recent)) + max(std*std, e.Std*e.Std)/float64(e.Episodes))
	if gap := mean - e.Mean; gap > 3*noise && gap > 0.25*math.Abs(mean) {
		r.logf("warning: the evaluation's return, %s, is far below that of training, %s. Training samples its actions, and evaluation takes the best. "+
			"If the task needs chance, judge the policy by eval --stochastic, and train with eval_stochastic=true", digits.Return(e.Mean), digits.Return(mean))
	}
}

func (r *run) adviseRestarts(failure error) {
	if _, refused := errors.AsType[goalenv.NoGoalsError](failure); refused {
		return
	}
	if n := r.config.EnvRestarts; n > 0 && r.state.EnvRestarts >= n {
		r.logf("The run has used all %d of its --env-restarts; resume it with more", n)
	} else if n == 0 && r.learner.Steps() > 0 {
		r.logf("The env has failed. With --env-restarts N, a run outlives N such failures")
	}
}
