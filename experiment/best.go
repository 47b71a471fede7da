package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

// maxEvalFailures ends an evaluation, since each failure may cost a step_timeout.
const maxEvalFailures = 3

// evaluate plays the current policy, and keeps it if it is the best. A failing
// env costs no training: the episodes have the same seeds every time, so a run
// that stopped here would stop here again when it was resumed.
func (r *run) evaluate(ctx context.Context) (err error) {
	c, s, steps := &r.config, &r.state, r.learner.Steps()
	policy, failures, kept := r.learner.Policy(), 0, r.evalEnv != nil
	if _, err := r.gpu(); err != nil { // the policy lacks what the card held
		return err
	}
	onFailure := func(failure error) (envs.Vector, error) {
		if ctx.Err() != nil {
			return nil, failure
		}
		if kept && errors.Is(failure, errFirstReset) {
			return nil, failure
		}
		r.logf("warning at step %d: %v\nThe evaluation leaves that episode out", steps, failure)
		if err := r.dropEvalEnv(ctx); err != nil {
			return nil, err
		}
		if failures++; failures == maxEvalFailures {
			return nil, nil
		}
		return r.openEvalEnv(ctx)
	}
	var e *Evaluation
	env, err := r.openEvalEnv(ctx)
	if env != nil {
		e, err = evaluate(ctx, policy, env, EvalOptions{Episodes: c.EvalEpisodes, Seed: c.Seed, Stochastic: c.EvalStochastic, MaxSteps: c.EvalMaxSteps}, onFailure)
	}
	if errors.Is(err, errFirstReset) && ctx.Err() == nil {
		r.logf("step %d: the evaluation's env has failed since its last use, and is opened anew: %s", steps, firstLine(err))
		_ = r.dropEvalEnv(ctx) // which fails only for the training envs
		return r.evaluate(ctx)
	}
	if r.sharesEnv {
		r.learner.Restart()
	}
	if err != nil {
		return err
	}
	if s.Evaluation, s.EvaluatedAt = e, steps; e == nil {
		r.logf("warning at step %d: the evaluation has no result, since no episode ended", steps)
		return nil
	}
	if e.SuccessRate == nil && s.Window.ReportsSuccess { // the env tells only of its successes
		e.SuccessRate = new(0.0)
	}
	r.logEvaluation(e)
	success := 0.0
	if c.BestBy == "success_rate" && e.SuccessRate != nil {
		success = *e.SuccessRate
	}
	if s.Best != nil && cmp.Or(cmp.Compare(success, s.BestSuccess), cmp.Compare(e.Mean, s.BestReturn)) < 0 {
		return nil
	}
	s.BestReturn, s.BestSuccess = e.Mean, success
	if s.Best, err = policy.MarshalBinary(); err != nil {
		return err
	}
	r.warn(r.saveBest())
	return nil
}

func (r *run) logEvaluation(e *Evaluation) {
	c, s := &r.config, &r.state
	outcome := digits.Spread(e.Mean, e.Std)
	if e.SuccessRate != nil {
		outcome += fmt.Sprintf(", success %.0f%%", 100**e.SuccessRate)
	}
	if e.Episodes < c.EvalEpisodes {
		outcome += fmt.Sprintf(", in %d of %d episodes", e.Episodes, c.EvalEpisodes)
	}
	r.logf("step %d: evaluation return %s", s.EvaluatedAt, outcome)
	if c.BestBy == "success_rate" && e.SuccessRate == nil && !s.WarnedNoSuccess {
		s.WarnedNoSuccess = true
		r.logf("warning: best_by is success_rate, but the env's info has had no is_success or success; until it has, the return picks the best policy")
	}
	if e.CutOff > 0 && !s.WarnedCutOff {
		s.WarnedCutOff = true
		r.logf("warning: the env has no step limit, so evaluation cut off %d of %d episodes at %d steps; set eval_max_steps to change that", e.CutOff, e.Episodes, c.EvalMaxSteps)
	}
}
