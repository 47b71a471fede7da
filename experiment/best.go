package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/runs/ranking"
)

// maxEvalFailures ends an evaluation, since each failure may cost a step_timeout.
const maxEvalFailures = 3

// played is one of a run's evaluations.
type played struct {
	*Evaluation // of the episodes that did not fail, or nil if there were none
	failed      int
	games       int // against each opponent, in a rated run
}

// rank orders the policies of a run.
type rank struct {
	// missing counts the episodes that gave no return. They may be the hardest, so they come before the scores.
	missing     int
	score, mean float64
}

func (a rank) below(b rank) bool {
	return cmp.Or(cmp.Compare(b.missing, a.missing), cmp.Compare(a.score, b.score), cmp.Compare(a.mean, b.mean)) < 0
}

// evaluate plays the current policy, and keeps it if it is the best. A failing
// env costs no training: the episodes have the same seeds every time, so a run
// that stopped here would stop here again when it was resumed.
func (r *run) evaluate(ctx context.Context) error {
	s, policy := &r.state, r.learner.Policy()
	if err := algos.StatusOf(r.learner).GPUErr; err != nil { // The policy lacks what the GPU held.
		return err
	}
	play := r.playWithinLimit
	if r.rated() {
		play = r.playOpponents
	}
	latest, err := play(ctx, policy)
	if err == nil && !r.rated() && s.Best != nil && s.BestTerms != r.evalTerms() {
		err = r.rankBestAgain(ctx)
	}
	if r.sharesEnv {
		r.learner.Restart()
	}
	if err != nil {
		return err
	}
	s.Evaluation, s.EvaluatedAt, s.EvalFailed = nil, r.learner.Steps(), latest.failed
	if latest.failed > 0 {
		r.logf("warning at step %d: the evaluation has no result, since %d of its %d episodes failed", s.EvaluatedAt, latest.failed, cmp.Or(latest.games, r.evalEpisodes()))
	} else {
		s.Evaluation = latest.Evaluation
		r.logEvaluation(s.Evaluation)
	}
	best, gain := r.judge(latest)
	if s.WithoutGain++; gain || r.actorRate(s.EvaluatedAt) == 0 { // A policy that is held still can make no gain.
		s.WithoutGain = 0
	}
	if !best {
		return nil
	}
	s.BestAt, s.BestCritic = s.EvaluatedAt, r.criticFile(policy)
	return r.keepBest(policy, latest)
}

// judge reports whether the latest policy is the best, which it also is after a tie, and whether it is a gain.
func (r *run) judge(latest played) (best, gain bool) {
	switch s := &r.state; {
	case r.rated():
		best = latest.failed == 0 && s.Ladder.Best == s.EvaluatedAt
		return best, best
	case latest.Evaluation == nil || s.Best == nil:
		return latest.Evaluation != nil, latest.Evaluation != nil
	default:
		now, before := r.rankOf(latest), rank{s.BestMissing, s.BestSuccess, s.BestReturn}
		return !now.below(before), before.below(now)
	}
}

// rankBestAgain plays the best policy on the present terms, so that later ones can be compared with it.
func (r *run) rankBestAgain(ctx context.Context) error {
	best, err := agent.ParseWith(r.state.Best, r.opts.Network)
	if err != nil {
		return err
	}
	play := r.playOnce
	if r.state.BestTerms.TrainingStep != r.evalTerms().TrainingStep { // The level moves with each estimate of a timed run's length.
		play = r.play
	}
	again, err := play(ctx, best, r.evalOptions())
	if err != nil {
		return err
	}
	return r.keepBest(best, again)
}

func (r *run) rankOf(p played) rank {
	if p.Evaluation == nil {
		return rank{missing: r.evalEpisodes()}
	}
	score, _ := ranking.Score(r.config.BestBy, p.SuccessRate, p.Info, p.InfoMean)
	return rank{r.evalEpisodes() - p.Episodes, score, p.Mean}
}

func (r *run) keepBest(policy *agent.Policy, p played) error {
	file, err := r.policyFile(policy)
	if err != nil {
		return err
	}
	s, k := &r.state, r.rankOf(p)
	s.Best, s.BestTerms, s.BestMissing, s.BestSuccess, s.BestReturn = file, r.evalTerms(), k.missing, k.score, k.mean
	r.warn(r.saveBest())
	return nil
}

// play evaluates a policy on the evaluation's env, which it replaces after each failure.
func (r *run) play(ctx context.Context, policy *agent.Policy, opts EvalOptions) (p played, err error) {
	steps, kept := r.learner.Steps(), r.evalEnv != nil
	env, err := r.openEvalEnv(ctx)
	if env == nil {
		return played{failed: opts.Episodes}, err
	}
	p.Evaluation, err = evaluate(ctx, policy, env, opts, func(failure error) (envs.Vector, error) {
		if ctx.Err() != nil || kept && errors.Is(failure, errFirstReset) {
			return nil, failure
		}
		r.logf("warning at step %d: %v", steps, failure)
		p.failed++
		if err := r.dropEvalEnv(ctx); err != nil || p.failed == maxEvalFailures {
			return nil, err
		}
		return r.openEvalEnv(ctx)
	})
	if errors.Is(err, errFirstReset) && ctx.Err() == nil {
		r.logf("step %d: the evaluation's env has failed since its last use, and is opened anew: %s", steps, firstLine(err))
		_ = r.dropEvalEnv(ctx) // This fails only for the training envs.
		return r.play(ctx, policy, opts)
	}
	if p.Evaluation != nil && p.SuccessRate == nil && r.state.Window.ReportsSuccess { // The env reports only its successes.
		p.SuccessRate = new(0.0)
	}
	return p, err
}

func (r *run) logEvaluation(e *Evaluation) {
	c, s := &r.config, &r.state
	outcome := digits.Spread(e.Mean, e.Std)
	if e.SuccessRate != nil {
		outcome += fmt.Sprintf(", success %.0f%%", 100**e.SuccessRate)
	}
	_, found := ranking.Score(c.BestBy, e.SuccessRate, e.Info, e.InfoMean)
	name := strings.TrimPrefix(c.BestBy, "-")
	if value, _ := ranking.Score(name, nil, e.Info, e.InfoMean); found && strings.Contains(name, "/") {
		outcome += fmt.Sprintf(", %s %.4g", name, value)
	}
	if e.Rating != nil {
		r.logf("step %d: rating %.0f; %s", s.EvaluatedAt, *e.Rating, e.describeMatches())
	} else {
		r.logf("step %d: evaluation return %s", s.EvaluatedAt, outcome)
	}
	if !found && !s.WarnedNoSuccess {
		s.WarnedNoSuccess = true
		_, key, _ := strings.Cut(name, "/")
		r.logf("warning: best_by is %s, but the env's info has had no %s; until it has, the return picks the best policy. Its numeric keys are %.200s",
			c.BestBy, cmp.Or(key, "is_success or success"), cmp.Or(strings.Join(slices.Sorted(maps.Keys(e.Info)), ", "), "none"))
	}
	if e.zeroSum && s.Best == nil {
		r.logf("warning: the agents' returns cancel, so their mean is 0 however well they play; to rate the policy by matches, set eval_opponent=random")
	}
	if e.CutOff > 0 && !s.WarnedCutOff {
		s.WarnedCutOff = true
		r.logf("warning: the env has no step limit, so evaluation cut off %d of %d episodes at %d steps; set eval_max_steps to change that", e.CutOff, e.Episodes, e.CutOffAt)
	}
}

// failedEpisodes counts those of the current policy's evaluation.
func (r *run) failedEpisodes() int {
	if r.state.EvaluatedAt != r.learner.Steps() {
		return 0
	}
	return r.state.EvalFailed
}

// evaluation returns that of the current policy, if it has had a whole one.
func (r *run) evaluation() *Evaluation {
	if r.state.EvaluatedAt != r.learner.Steps() {
		return nil
	}
	return r.state.Evaluation
}
