package experiment

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
)

// A shorter limit than these would save little, and would cut off ordinary episodes in a short run.
const shortestPatience, shortestLimit = 1000, 100

// playWithinLimit is play, with a limit on the episodes of an env that has none.
// Until an episode fails to end, each may take half as many steps as the whole
// run. From then on, all the evaluations share the other half.
func (r *run) playWithinLimit(ctx context.Context, policy *agent.Policy) (played, error) {
	c, s := &r.config, &r.state
	// A shorter limit could put stop_at_return out of reach, and cloning takes no env steps to measure by.
	if c.EvalMaxSteps > 0 || c.StopAtReturn != nil || r.cloning() != nil {
		return r.play(ctx, policy, r.evalOptions())
	}
	half, usual := c.Steps/2, s.Window.MeanLength()
	limit := func(steps int) int { return min(max(steps, 2*usual), defaultMaxSteps) }
	if s.EvalLimit == 0 {
		opts := r.evalOptions()
		opts.MaxSteps, opts.endAtCutOff = limit(max(half, shortestPatience)), true
		p, err := r.play(ctx, policy, opts)
		if err != nil || p.Evaluation == nil || p.CutOff == 0 {
			return p, err
		}
		evaluations := 1
		if c.EvalEvery > 0 {
			evaluations += (c.Steps - 1) / c.EvalEvery
		}
		s.EvalLimit = limit(max(half/evaluations/c.EvalEpisodes, shortestLimit))
	} else if usual > s.EvalLimit { // the episodes do end, and need longer
		s.EvalLimit = limit(usual)
	}
	return r.play(ctx, policy, r.evalOptions())
}
