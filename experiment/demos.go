package experiment

import (
	"context"

	"github.com/gymbridge/gymbridge/experiment/internal/bc"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func (r *run) heldOutLoss() *float64 {
	if clone, ok := r.learner.(*bc.Learner); ok {
		return clone.HeldOutLoss()
	}
	return nil
}

// addDemos hands the learner the run's demonstrations, if it has any.
func (r *run) addDemos(ctx context.Context) (err error) {
	c := &r.config
	switch {
	case c.Demos == "" && r.algo.Offline:
		return usage.Errorf("%s learns from demonstrations alone; give some, as in --data log.npz", c.Algo)
	case c.Demos == "":
		return nil
	case r.hooks.addDemos == nil:
		return usage.Errorf("%s has no replay that takes demos; use sac, dqn or another off-policy learner, or clone them with imitate and train with --init-from", c.Algo)
	}
	data, env := r.data, r.env
	if r.data = nil; data == nil {
		if data, err = c.readData(ctx, &r.spec); err != nil {
			return err
		}
	}
	if c.Env == "" {
		env = nil
	}
	if !r.restoring {
		err = data.CheckEnv(ctx, env)
	}
	if err == nil {
		view := r.view
		view.Demos = data
		err = r.hooks.addDemos(&view)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return usage.Errorf("%s %w", c.Demos, err)
	}
	for _, note := range data.Notes {
		r.logf("%s", note)
	}
	outcome := ""
	if r.state.DemoReturn = data.MeanReturn(); r.state.DemoReturn != nil {
		outcome = ", and a mean return of " + digits.Return(*r.state.DemoReturn)
	}
	r.logf("The demonstrations have %s%s", data.Size(), outcome)
	return nil
}
