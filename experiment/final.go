package experiment

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/experiment/internal/rating"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

// EvalSeeds returns the seed of the run's periodic evaluations, and the seed of the evaluation that its result reports.
// They differ only with final_policy=best, since the episodes that picked a policy flatter it.
func (c *Config) EvalSeeds() (periodic, result uint64) {
	if periodic = c.Seed; c.EvalSeed != nil {
		periodic = uint64(*c.EvalSeed)
	}
	if c.FinalPolicy == "best" {
		return periodic, envs.Seeds(periodic, "fresh episodes", 1)[0]
	}
	return periodic, periodic
}

func (c *Config) evalSeed() uint64 {
	seed, _ := c.EvalSeeds()
	return seed
}

// finalScore is the best policy's evaluation on fresh episodes, made when the run stood at a step.
type finalScore struct {
	At int
	// Evaluation is nil if Failed of its episodes failed.
	Evaluation *Evaluation
	Failed     int
}

// keepsBest reports whether the run's policy is its best one, and not its latest.
func (r *run) keepsBest() bool { return r.config.FinalPolicy == "best" && r.state.Best != nil }

func (r *run) finalScoreDue() bool { return r.keepsBest() && r.state.Final.At != r.learner.Steps() }

// scoreBest evaluates the best policy on fresh episodes, if the run is to end with that policy.
func (r *run) scoreBest(ctx context.Context) error {
	if !r.finalScoreDue() {
		return nil
	}
	s, opts := &r.state, r.evalOptions()
	best, err := agent.ParseWith(s.Best, r.opts.Network)
	if err != nil {
		return err
	}
	if _, opts.Seed = r.config.EvalSeeds(); r.rated() {
		opts.opponent, opts.Episodes = r.opponents[0], r.matchGames()
		opts.opponent.Rewind()
	}
	p, err := r.play(ctx, best, opts)
	if r.sharesEnv {
		r.learner.Restart()
	}
	if err != nil {
		return err
	}
	if s.Final = (finalScore{At: r.learner.Steps(), Failed: p.failed}); p.failed > 0 {
		r.logf("warning: the best policy has no score, since the env failed in %d of the fresh episodes", p.failed)
		return nil
	}
	if s.Final.Evaluation = p.Evaluation; r.rated() {
		ratings := rating.Fit(s.Ladder.Results)
		p.Rating = new(ratings[rating.Name(s.Ladder.Best)] - ratings[players.RandomName])
	}
	r.logf("The best policy is from step %d; on %d fresh episodes, its return is %s", s.BestAt, p.Episodes, digits.Spread(p.Mean, p.Std))
	return nil
}

// reported returns the evaluation of the run's policy, if that has had a whole one, and how many of its episodes failed.
func (r *run) reported() (e *Evaluation, failed int) {
	switch {
	case !r.keepsBest():
		return r.evaluation(), r.failedEpisodes()
	case r.finalScoreDue():
		return nil, 0
	}
	return r.state.Final.Evaluation, r.state.Final.Failed
}
