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
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

const defaultEpisodes, defaultMaxSteps = 10, 30_000

// errFirstReset marks the failure of an env before an evaluation has made any use of it.
var errFirstReset = errors.New("the env cannot be reset")

// EvalOptions are the options of [Evaluate].
type EvalOptions struct {
	// Episodes is how many to play; 0 means 10, or 200 in a match.
	// A match rounds it up, so that the policy has each seat equally often.
	Episodes int
	// Seed gives each episode a seed of its own, which no training env has.
	Seed uint64
	// Stochastic samples actions, in place of taking the best.
	Stochastic bool
	// MaxSteps cuts off an episode of an env with no step limit; 0 means 30,000.
	MaxSteps int
	// TrainingStep, if set, is told to an env that has a curriculum, and so picks its level.
	TrainingStep *int
	// BeforeStep, if set, is called on each state that the policy acts in, and on the final position of a game.
	BeforeStep func() error
	// Opponent, if set, makes the evaluation of a game a match. It is "random", a name given to
	// [envs.RegisterOpponent], a run folder, a policy file, or a Python function as file.py:Name or module:Name.
	Opponent string
	// Python is the interpreter of such a function. Empty means the same as in [Source].
	Python string

	opponent     *players.Opponent
	endAtCutOff  bool // plays no more episodes once one has reached MaxSteps
	withPrefixes bool // sets [Evaluation.Prefixes]
	// enough, if set, is asked before each further episode whether to end with those so far.
	enough func(episodes int) bool
}

// Evaluation is how a policy did. In a game, the return of an episode is the mean over the
// agents that the policy plays, and its length counts the game's steps.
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
	// Info has the last value in an episode of each numeric entry of the env's info, and InfoMean its mean
	// over an episode's steps. Both are averaged over the episodes that have the entry.
	Info     map[string]float64 `json:"info,omitempty" msgpack:",omitempty"`
	InfoMean map[string]float64 `json:"info_mean,omitempty" msgpack:",omitempty"`
	// PolicyReturns has the mean return of an agent of each policy, for a game whose agents have several.
	PolicyReturns []PolicyReturn `json:"policy_returns,omitempty" msgpack:",omitempty"`
	// Match is the result against the opponent, if there was one.
	Match *Match `json:"match,omitempty" msgpack:",omitempty"`
	// A run in self-play, or with an eval_opponent, also has OtherMatches, and the Elo Rating that follows from all its matches. Random play has the rating 0.
	OtherMatches []Match  `json:"other_matches,omitempty" msgpack:",omitempty"`
	Rating       *float64 `json:"rating,omitempty" msgpack:",omitempty"`
	// Prefixes is for [Result.EvalPrefixes].
	Prefixes []Prefix `json:"-" msgpack:",omitempty"`

	zeroSum bool // The policy played every agent of a game, and their returns cancelled.
}

// Prefix has the figures of an [Evaluation] over only its first episodes.
type Prefix struct {
	Mean        float64            `json:"eval_return_mean"`
	SuccessRate *float64           `json:"eval_success_rate,omitempty"`
	Info        map[string]float64 `json:"info,omitempty"`
	InfoMean    map[string]float64 `json:"info_mean,omitempty"`
}

// PolicyReturn is the mean return of the agents that have one of a game's policies.
type PolicyReturn struct {
	Policy string  `json:"policy"`
	Return float64 `json:"mean_return"`
}

// metrics returns the evaluation's part of a row of metrics.csv.
func (e *Evaluation) metrics() []store.Metric {
	row := []store.Metric{{Name: "eval/episodic_return", Value: e.Mean}, {Name: "eval/episodic_return_std", Value: e.Std}}
	if e.SuccessRate != nil {
		row = append(row, store.Metric{Name: "eval/success_rate", Value: *e.SuccessRate})
	}
	for _, p := range e.PolicyReturns {
		row = append(row, store.Metric{Name: "eval/episodic_return/" + p.Policy, Value: p.Return})
	}
	return append(row, e.matchMetrics()...)
}

// Evaluate plays whole episodes on a vector, as many at a time as it has envs.
func Evaluate(ctx context.Context, policy *agent.Policy, env envs.Vector, opts EvalOptions) (_ *Evaluation, err error) {
	if opts.Opponent != "" {
		how := players.Options{Python: opts.Python, Stochastic: opts.Stochastic, Seed: opts.Seed}
		if opts.opponent, err = players.Open(ctx, opts.Opponent, env.Spec(), how); err != nil {
			return nil, err
		}
		defer opts.opponent.Close()
	}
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
	p, err := newPlayer(policy, env, opts)
	if err != nil {
		return nil, err
	}
	wanted, seats := cmp.Or(opts.Episodes, defaultEpisodes), p.game.seats()
	if opts.opponent != nil {
		wanted = (cmp.Or(opts.Episodes, defaultMatchGames) + seats - 1) / seats * seats
	}
	var played []episode
	seeds := envs.Seeds(opts.Seed, "eval", wanted+env.Len())
	for first := 0; first < wanted && p.env != nil; first += env.Len() {
		if first > 0 && opts.enough != nil && opts.enough(first) {
			break
		}
		episodes := make([]episode, min(env.Len(), wanted-first))
		if err := p.play(ctx, episodes, first, seeds); err != nil {
			if p.env, err = onFailure(fmt.Errorf("evaluation episode %d: %w", first+1, err)); err != nil {
				return nil, err
			}
			continue
		}
		played = append(played, episodes...)
		if opts.endAtCutOff && slices.ContainsFunc(episodes, func(e episode) bool { return !e.ended }) {
			break
		}
		if opts.opponent != nil && p.game.addOpenings(played, wanted) { // The match starts again.
			played, first = nil, -env.Len()
		}
	}
	e := summarize(env.Spec().ID, played)
	for n := 1; opts.withPrefixes && n <= len(played); n++ {
		first := summarize(e.Env, played[:n])
		e.Prefixes = append(e.Prefixes, Prefix{first.Mean, first.SuccessRate, first.Info, first.InfoMean})
	}
	if e != nil && opts.opponent != nil {
		e.Match = p.game.match(played)
	} else if e != nil && p.game != nil {
		e.PolicyReturns = p.game.policyReturns(played)
		e.zeroSum = slices.ContainsFunc(played, func(e episode) bool { return e.cancels() }) &&
			!slices.ContainsFunc(played, func(e episode) bool { return e.total != 0 && !e.cancels() })
	}
	return e, nil
}

type episode struct {
	total           float64
	length          int
	ended           bool
	success, judged bool
	info            map[string]infoTally

	// The rest is for games.
	agents []agentReturn
	seat   int     // the agent that the policy plays
	lead   float64 // of its return over the opponent's
	course uint64  // a checksum of a match's observations and actions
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
	e.Info, e.InfoMean = summarizeInfo(episodes)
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
	game         *gamePlayer // in place of act and forget, if the env is a game
}

func newPlayer(policy *agent.Policy, env envs.Vector, opts EvalOptions) (p *player, err error) {
	spec := env.Spec()
	p = &player{env: env, beforeStep: opts.BeforeStep, trainingStep: opts.TrainingStep, limit: math.MaxInt}
	if spec.MaxSteps == 0 {
		p.limit = cmp.Or(opts.MaxSteps, defaultMaxSteps)
	}
	if spec.IsGame() {
		p.game, err = newGamePlayer(policy, spec, opts)
		return p, err
	}
	actor, err := policy.ActorFor(spec, opts.Seed)
	if err != nil {
		return nil, usage.Mark(err)
	}
	if p.act, p.forget = actor.ActBatch, actor.Reset; opts.Stochastic {
		p.act = actor.SampleBatch
	}
	return p, nil
}

// begin sets the level of a curriculum, and calls reset.
func (p *player) begin(ctx context.Context, reset func() error) (err error) {
	if p.trainingStep != nil {
		err = vecenv.SetTrainingStep(ctx, p.env, *p.trainingStep)
	}
	if err == nil {
		err = reset()
	}
	if p.rounds++; err != nil && p.rounds == 1 {
		return usage.As(errFirstReset, err)
	}
	return err
}

// play fills in the episodes from number first on. Each is the first episode of one of the envs.
func (p *player) play(ctx context.Context, episodes []episode, first int, seeds []uint64) error {
	if p.game != nil {
		return p.playGames(ctx, episodes, first, seeds)
	}
	var observations []envs.Observation
	if err := p.begin(ctx, func() (err error) {
		observations, err = p.env.Reset(ctx, seeds[first:][:p.env.Len()])
		return err
	}); err != nil {
		return err
	}
	observations = slices.Clone(observations)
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
	e.addInfo(step.Info)
}
