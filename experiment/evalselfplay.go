package experiment

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/experiment/internal/rating"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// mostMatchGames is the most games in a match of a run, unless eval_episodes asks for more.
const mostMatchGames = 400

// prepareMatches opens the fixed opponents of a rated run.
func (r *run) prepareMatches(ctx context.Context) error {
	c := &r.config
	switch {
	case c.EvalOpponent != "" && !r.spec.IsGame():
		return usage.Errorf("eval_opponent does nothing, since the env is not a game of several agents; leave it out")
	case c.EvalOpponent != "" && c.EvalEpisodes == 0:
		return usage.Errorf("eval_opponent plays in the evaluations; make eval_episodes more than 0")
	case r.rated() && c.BestBy != "return":
		return usage.Errorf("best_by=%s is not supported for self-play or eval_opponent, where the rating picks the best policy; leave it out", c.BestBy)
	case !r.rated():
		return nil
	}
	names := []string{cmp.Or(c.EvalOpponent, players.RandomName)}
	if names[0] != players.RandomName {
		names = append(names, players.RandomName)
	}
	for _, name := range names {
		opponent, err := players.Open(ctx, name, r.spec, r.playerOptions())
		if err != nil {
			return err
		}
		r.opponents = append(r.opponents, opponent)
	}
	return r.tryOpponent(ctx)
}

// tryOpponent has eval_opponent make the first move of a game, so that one that cannot play is refused before any training.
// The learner resets the games, or a checkpoint restores them, before it uses them.
func (r *run) tryOpponent(ctx context.Context) error {
	games, ok := r.env.(envs.GameVector)
	if !ok || len(r.opponents) == 1 {
		return nil
	}
	results, err := games.ResetGames(ctx, envs.Seeds(0, "probe", games.Len()))
	if err != nil {
		return err
	}
	first := results[0].Acting[0]
	_, err = r.opponents[0].Play(envs.Turn{AgentStep: first, Spec: new(r.spec.ForAgent(first.Role)), Rand: rand.New(rand.NewPCG(0, 0))})
	return usage.Mark(err)
}

func (r *run) playerOptions() players.Options {
	c := &r.config
	return players.Options{Python: c.Python, Timeout: c.StepTimeout, Stderr: r.opts.Log, Stochastic: c.EvalStochastic, Seed: c.evalSeed(), Network: r.opts.Network}
}

// matchGames returns the games in each match. They are eval_episodes, or more
// if all the matches then take under a fifth of the steps between two evaluations.
func (r *run) matchGames() int {
	c, length := &r.config, r.state.Window.MeanLength()
	if length == 0 {
		return c.EvalEpisodes
	}
	steps := min(cmp.Or(c.evalInterval(r.length()), r.length()), r.length()) / 5
	return max(c.EvalEpisodes, min(steps/(len(r.opponents)+rating.Snapshots)/length, mostMatchGames))
}

// playOpponents evaluates the policy of a rated run. It plays the fixed opponents and some earlier
// snapshots, and rates the policy. The returns are those against the first fixed opponent.
func (r *run) playOpponents(ctx context.Context, policy *agent.Policy) (played, error) {
	r.state.Ladder = cmp.Or(r.state.Ladder, &rating.Ladder{})
	ladder, opts, opponents := r.state.Ladder, r.evalOptions(), slices.Clone(r.opponents)
	for _, snapshot := range ladder.Kept {
		earlier, err := agent.ParseWith(snapshot.File, r.opts.Network)
		if err != nil {
			return played{}, err
		}
		opponents = append(opponents, &players.Opponent{Name: rating.Name(snapshot.Step), Play: players.OfPolicy(earlier, opts.Stochastic, opts.Seed+1)})
	}
	opts.Episodes = r.matchGames()
	var e *Evaluation
	var results []rating.Result
	for _, opts.opponent = range opponents {
		opts.opponent.Rewind()
		p, err := r.play(ctx, policy, opts)
		if err != nil || p.failed > 0 {
			return played{failed: p.failed, games: opts.Episodes}, err
		}
		if e == nil {
			e = p.Evaluation
		} else {
			e.OtherMatches = append(e.OtherMatches, *p.Match)
		}
		games := float64(p.Match.evidence())
		results = append(results, rating.Result{Opponent: p.Match.Opponent, Points: p.Match.WeightedScore * games, Games: games})
	}
	file, err := policy.MarshalBinary()
	if err != nil {
		return played{}, err
	}
	e.Rating = new(ladder.Add(rating.Snapshot{Step: r.learner.Steps(), File: file}, results, players.RandomName))
	return played{Evaluation: e}, nil
}
