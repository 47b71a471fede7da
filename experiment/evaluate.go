package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/metrics"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

const defaultEpisodes, defaultMaxSteps = 10, 30_000

// errFirstReset marks the failure of an env before an evaluation has made any use of it.
var errFirstReset = errors.New("the env cannot be reset")

// EvalOptions are the options of [Evaluate].
type EvalOptions struct {
	// Episodes is how many to play; 0 means 10.
	Episodes int
	// Seed gives each episode a seed of its own, which no training env has.
	Seed uint64
	// Stochastic samples actions, in place of taking the best.
	Stochastic bool
	// MaxSteps cuts off an episode of an env with no step limit; 0 means 30,000.
	MaxSteps int
	// TrainingStep, if set, is told to an env that has a curriculum, and so picks its level.
	TrainingStep *int
	// BeforeStep, if set, is called on each state that the policy acts in.
	BeforeStep func() error

	endAtCutOff bool // plays no more episodes once one has reached MaxSteps
}

// Evaluation is how a policy did.
type Evaluation struct {
	Env      string  `json:"env"`
	Episodes int     `json:"episodes"`
	Mean     float64 `json:"eval_return_mean"`
	// Std is the population deviation of the returns.
	Std     float64   `json:"eval_return_std"`
	Returns []float64 `json:"returns"`
	Lengths []int     `json:"lengths"`
	// CutOff counts the episodes that reached [EvalOptions.MaxSteps], and CutOffAt is that limit if any did.
	CutOff   int `json:"cut_off"`
	CutOffAt int `json:"cut_off_at,omitempty"`
	// SuccessRate is the share of episodes whose last is_success, or else success,
	// in their info was true. It is nil if none had either.
	SuccessRate *float64 `json:"eval_success_rate"`
}

// Evaluate plays whole episodes on a vector, as many at a time as it has envs.
func Evaluate(ctx context.Context, policy *agent.Policy, env envs.Vector, opts EvalOptions) (*Evaluation, error) {
	return evaluate(ctx, policy, env, opts, func(failure error) (envs.Vector, error) { return nil, failure })
}

// evaluate leaves out an episode that fails, and plays the rest on the env that
// onFailure gives, if any. It returns nil if no episode is left.
func evaluate(ctx context.Context, policy *agent.Policy, env envs.Vector, opts EvalOptions, onFailure func(error) (envs.Vector, error)) (*Evaluation, error) {
	if opts.MaxSteps < 0 {
		return nil, usage.Errorf("evaluation needs a MaxSteps that is not negative")
	}
	if opts.Episodes < 0 || opts.Episodes > 1e6 {
		return nil, usage.Errorf("cannot play %d episodes; give 1 to 1e6", opts.Episodes)
	}
	spec := env.Spec()
	actor, err := policy.ActorFor(spec, opts.Seed)
	if err != nil {
		return nil, usage.Mark(err)
	}
	p := player{env: env, act: actor.ActBatch, forget: actor.Reset, beforeStep: opts.BeforeStep, trainingStep: opts.TrainingStep, limit: math.MaxInt}
	if opts.Stochastic {
		p.act = actor.SampleBatch
	}
	if spec.MaxSteps == 0 {
		p.limit = cmp.Or(opts.MaxSteps, defaultMaxSteps)
	}
	var played []episode
	wanted := cmp.Or(opts.Episodes, defaultEpisodes)
	seeds := envs.Seeds(opts.Seed, "eval", wanted+env.Len())
	for first := 0; first < wanted && p.env != nil; first += env.Len() {
		episodes := make([]episode, min(env.Len(), wanted-first))
		if err := p.play(ctx, episodes, seeds[first:][:env.Len()]); err == nil {
			played = append(played, episodes...)
			if opts.endAtCutOff && slices.ContainsFunc(episodes, func(e episode) bool { return !e.ended }) {
				break
			}
		} else if p.env, err = onFailure(fmt.Errorf("evaluation episode %d: %w", first+1, err)); err != nil {
			return nil, err
		}
	}
	return summarize(spec.ID, played), nil
}

type episode struct {
	total           float64
	length          int
	ended           bool
	success, judged bool
}

func summarize(env string, episodes []episode) *Evaluation {
	if len(episodes) == 0 {
		return nil
	}
	e, successes := &Evaluation{Env: env, Episodes: len(episodes)}, 0.0
	for _, played := range episodes {
		e.Returns, e.Lengths = append(e.Returns, played.total), append(e.Lengths, played.length)
		if !played.ended {
			e.CutOff, e.CutOffAt = e.CutOff+1, played.length
		}
		if played.success {
			successes++
		}
	}
	if slices.ContainsFunc(episodes, func(played episode) bool { return played.judged }) {
		e.SuccessRate = new(successes / float64(e.Episodes))
	}
	if e.Mean = stat.Mean(e.Returns, nil); e.Episodes > 1 {
		e.Std = stat.PopStdDev(e.Returns, nil)
	}
	return e
}

type player struct {
	env          envs.Vector
	act          func([]envs.Observation) ([]float64, error)
	forget       func()
	beforeStep   func() error
	trainingStep *int
	limit        int
	rounds       int
}

func (p *player) reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	if p.trainingStep != nil {
		if err := vecenv.SetTrainingStep(ctx, p.env, *p.trainingStep); err != nil {
			return nil, err
		}
	}
	return p.env.Reset(ctx, seeds)
}

// play fills in the first episode of each of the first envs.
func (p *player) play(ctx context.Context, episodes []episode, seeds []uint64) error {
	first, err := p.reset(ctx, seeds)
	if p.rounds++; err != nil && p.rounds == 1 {
		return usage.As(errFirstReset, err)
	} else if err != nil {
		return err
	}
	observations := slices.Clone(first)
	p.forget()
	for step, going := 0, len(episodes); step < p.limit && going > 0; step++ {
		actions, err := p.act(observations)
		if err == nil && p.beforeStep != nil {
			err = p.beforeStep()
		}
		if err != nil {
			return err
		}
		results, err := p.env.Step(ctx, actions)
		if err != nil {
			return err
		}
		for i := range results {
			if observations[i] = results[i].Next; i >= len(episodes) || episodes[i].ended {
				continue
			}
			if results[i].Skipped {
				return errors.New("the env was restarted")
			}
			if episodes[i].add(&results[i].Step); episodes[i].ended {
				going--
			}
		}
	}
	return nil
}

func (e *episode) add(step *envs.Step) {
	e.total, e.length, e.ended = e.total+step.Reward, e.length+1, step.Done()
	if success, judged := metrics.Success(step.Info); judged {
		e.success, e.judged = success, true
	}
}
