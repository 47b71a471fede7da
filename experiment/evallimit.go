package experiment

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
)

// A shorter limit than this would save little.
const shortestLimit = 100

// playWithinLimit is play, with a limit on the episodes of an env that has none.
// Until an episode fails to end, each may take defaultMaxSteps. From then on, all
// the evaluations share what that has left of the run's length, and at most half. A timed run
// allows the first episodes a twentieth of its length, and then shares a tenth.
func (r *run) playWithinLimit(ctx context.Context, policy *agent.Policy) (played, error) {
	c, s := &r.config, &r.state
	// A shorter limit could put stop_at_return out of reach, and cloning takes no env steps to measure by.
	if c.EvalMaxSteps > 0 || c.StopAtReturn != nil || r.algo.Offline {
		return r.play(ctx, policy, r.inTime(r.evalOptions()))
	}
	length := r.length()
	budget, usual := min(length/2, length-defaultMaxSteps), s.Window.MeanLength()
	limit := func(steps int) int { return min(max(steps, 2*usual), defaultMaxSteps) }
	if s.EvalLimit == 0 {
		opts := r.inTime(r.evalOptions())
		if opts.endAtCutOff = true; c.Time > 0 {
			opts.MaxSteps, budget = limit(max(length/20, shortestLimit)), length/10
		}
		p, err := r.play(ctx, policy, opts)
		if err != nil || p.Evaluation == nil || p.CutOff == 0 {
			return p, err
		}
		evaluations := 1
		if every := c.evalInterval(length); every > 0 {
			evaluations += (length - 1) / every
		}
		for _, steps := range p.Lengths {
			if steps < p.CutOffAt { // it ended
				usual = max(usual, steps)
			}
		}
		s.EvalLimit = limit(max(budget/evaluations/c.EvalEpisodes, shortestLimit))
		return r.play(ctx, policy, r.evalOptions()) // The record of a timed run has one number of episodes for both attempts.
	} else if usual > s.EvalLimit { // The episodes do end, but they need more steps.
		s.EvalLimit = limit(usual)
	}
	return r.play(ctx, policy, r.inTime(r.evalOptions()))
}
