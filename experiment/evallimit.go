package experiment

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
)

// A shorter limit than this would save little.
const shortestLimit = 100

// episodeLimit returns a limit of that many steps, or more if the episodes that have ended need more.
func episodeLimit(steps, usual int) int {
	return min(max(steps, shortestLimit, 2*usual), defaultMaxSteps)
}

// playWithinLimit is play, with a limit on the episodes of an env that has none.
// Until an episode fails to end, each may take defaultMaxSteps. From then on, all
// the evaluations share what that has left of the run's length, and at most half. A timed run sets its limit at once.
func (r *run) playWithinLimit(ctx context.Context, policy *agent.Policy) (played, error) {
	c, s, usual := &r.config, &r.state, r.state.Window.MeanLength()
	switch {
	case c.EvalMaxSteps > 0 || c.StopAtReturn != nil || r.algo.Offline:
		// A shorter limit could put stop_at_return out of reach, and cloning takes no env steps to measure by.
	case s.EvalLimit > 0:
		if usual > s.EvalLimit { // The episodes do end, but they need more steps.
			s.EvalLimit = episodeLimit(0, usual)
		}
	case c.Time > 0:
		if err := r.setTimedLimit(ctx, policy, usual); err != nil {
			return played{}, err
		}
	default:
		opts := r.evalOptions()
		opts.endAtCutOff = true
		p, err := r.play(ctx, policy, opts)
		if err != nil || p.Evaluation == nil || p.CutOff == 0 {
			return p, err
		}
		length, evaluations := r.length(), 1
		if every := c.evalInterval(length); every > 0 {
			evaluations += (length - 1) / every
		}
		for _, steps := range p.Lengths {
			if steps < p.CutOffAt { // it ended
				usual = max(usual, steps)
			}
		}
		s.EvalLimit = episodeLimit(min(length/2, length-defaultMaxSteps)/evaluations/c.EvalEpisodes, usual)
	}
	return r.play(ctx, policy, r.inTime(r.evalOptions()))
}

// setTimedLimit allows an episode a twentieth of the run's length, or twice the usual length. If no episode of training has ended,
// it first plays one for up to a third of the remaining steps, since a part of an episode does not tell its return.
func (r *run) setTimedLimit(ctx context.Context, policy *agent.Policy, usual int) error {
	if r.spec.MaxSteps > 0 {
		return nil
	}
	steps := r.length() / 20
	if usual == 0 {
		opts := r.evalOptions()
		opts.Episodes, opts.MaxSteps = 1, episodeLimit(max(steps, (r.length()-r.learner.Steps())/3), 0)
		p, err := r.playOnce(ctx, policy, opts)
		if err != nil {
			return err
		} else if p.Evaluation != nil && p.CutOff == 0 {
			usual = p.Lengths[0]
		} else if !r.mayShorten() { // All the episodes will reach the limit.
			steps /= r.config.EvalEpisodes
		}
	}
	r.state.EvalLimit = episodeLimit(steps, usual)
	return nil
}
