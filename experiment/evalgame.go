package experiment

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// gamePlayer plays the episodes of a game. In a match, the policy takes one seat after another,
// and the opponent plays the other agents. Otherwise, the policy plays them all.
type gamePlayer struct {
	spec     envs.Spec
	specs    []envs.Spec // as each agent sees the game
	policy   *agent.Policy
	own      envs.Player
	opponent *players.Opponent
	// A game begins with random actions until it could have begun in this many ways, or has had openingSteps.
	openings, openingSteps int
	buffer                 []byte
}

func newGamePlayer(policy *agent.Policy, spec envs.Spec, opts EvalOptions) (*gamePlayer, error) {
	g := &gamePlayer{spec: spec, policy: policy, opponent: opts.opponent, own: players.OfPolicy(policy, opts.Stochastic, opts.Seed)}
	for i := range spec.Agents {
		g.specs = append(g.specs, spec.ForAgent(i))
	}
	return g, usage.Mark(players.Fits(policy, spec))
}

// seats returns the number of episodes that share a seed.
func (g *gamePlayer) seats() int {
	if g == nil || g.opponent == nil {
		return 1
	}
	return len(g.specs)
}

// everySeat is the policy's seat in an episode without an opponent.
const everySeat = -1

// table is a copy of the game while an episode is played in it.
type table struct {
	*episode
	// The opening has its own random stream, so that it is the same from every seat.
	opening, random *rand.Rand
	variety         int // the number of ways in which the opening could have gone so far
}

// playGames is play for a game. The episodes are those from number first on.
func (p *player) playGames(ctx context.Context, episodes []episode, first int, seeds []uint64) error {
	g := p.game
	env, ok := p.env.(envs.GameVector)
	if !ok {
		return g.spec.RefuseGame()
	}
	tables, own := make([]table, env.Len()), make([]uint64, env.Len())
	for i := range tables {
		own[i] = seeds[(first+i)/g.seats()]
		tables[i] = table{&episode{ended: true}, rand.New(rand.NewPCG(own[i], 0)), rand.New(rand.NewPCG(own[i], uint64(first+i+1))), 1}
		if i < len(episodes) {
			if tables[i].episode, episodes[i].seat = &episodes[i], everySeat; g.opponent != nil {
				episodes[i].seat = (first + i) % g.seats()
			}
		}
	}
	var results []envs.GameResult
	err := p.begin(ctx, func() (err error) {
		results, err = env.ResetGames(ctx, own)
		return err
	})
	var actions []float64
	for step := 0; err == nil && step < p.limit && slices.ContainsFunc(episodes, func(e episode) bool { return !e.ended }); step++ {
		actions = actions[:0]
		for i := 0; i < len(results) && err == nil; i++ {
			actions, err = g.act(actions, i, &tables[i], results[i].Acting)
		}
		if err == nil && p.beforeStep != nil {
			err = p.beforeStep()
		}
		if err == nil {
			results, err = env.StepGames(ctx, actions)
		}
		for i := 0; i < len(episodes) && err == nil; i++ {
			if e := &episodes[i]; !e.ended && results[i].Skipped {
				err = errors.New("the env was restarted")
			} else if !e.ended {
				e.length, e.ended = e.length+1, results[i].Over
				e.credit(results[i].Ended)
			}
		}
	}
	if err == nil && p.beforeStep != nil { // A video ends with the final position.
		err = p.beforeStep()
	}
	for i := 0; i < len(episodes) && err == nil; i++ {
		if !episodes[i].ended {
			episodes[i].credit(results[i].Acting)
		}
		g.conclude(&episodes[i])
	}
	return err
}

// act appends the actions of the agents that must act at one table.
func (g *gamePlayer) act(actions []float64, game int, t *table, acting []envs.AgentStep) ([]float64, error) {
	if !t.ended {
		t.credit(acting)
	}
	opens := t.variety < g.openings && t.length < g.openingSteps
	for _, step := range acting {
		turn, choose := envs.Turn{AgentStep: step, Spec: &g.specs[step.Role], Game: game, Rand: t.random}, g.own
		if t.ended { // This copy only keeps up with the others.
			choose = conformance.RandomPlayer
		} else if g.opponent != nil && step.Agent != t.seat {
			choose = g.opponent.Play
		}
		action, err := choose(turn) // A player with memory must see the opening too.
		if err == nil && opens {
			turn.Rand, t.variety = t.opening, min(t.variety*choices(turn), g.openings)
			action, err = conformance.RandomPlayer(turn)
		}
		if err != nil {
			return nil, fmt.Errorf("agent %s: %w", step.Name, err)
		}
		if actions = append(actions, action...); g.opponent != nil && !t.ended {
			t.course = g.checksum(t.course, step.Observation, action)
		}
	}
	return actions, nil
}

// choices returns roughly how many actions an agent has.
func choices(turn envs.Turn) (n int) {
	for _, options := range turn.Spec.Action.Options() {
		n += options
	}
	for _, allowed := range turn.Observation.Mask {
		if !allowed {
			n--
		}
	}
	return min(cmp.Or(n, math.MaxInt), 1000)
}

var crcTable = crc64.MakeTable(crc64.ISO)

func (g *gamePlayer) checksum(sum uint64, obs envs.Observation, action []float64) uint64 {
	g.buffer = g.buffer[:0]
	for _, x := range slices.Concat(obs.Values, action) {
		g.buffer = binary.LittleEndian.AppendUint64(g.buffer, math.Float64bits(x))
	}
	return crc64.Update(crc64.Update(sum, crcTable, g.buffer), crcTable, obs.Pixels)
}

// agentReturn is the return of one agent in an episode.
type agentReturn struct {
	name  string
	total float64
}

// credit adds what the agents have earned.
func (e *episode) credit(steps []envs.AgentStep) {
	for i := range steps {
		step := &steps[i]
		at := slices.IndexFunc(e.agents, func(a agentReturn) bool { return a.name == step.Name })
		if at < 0 {
			at, e.agents = len(e.agents), append(e.agents, agentReturn{name: step.Name})
		}
		e.agents[at].total += step.Reward
		if e.seat == everySeat || e.seat == step.Agent {
			e.addInfo(step.Info)
		}
	}
}

// meanOf returns the mean return of the agents whose names it is told to count, and whether there are any.
func (e *episode) meanOf(counts func(name string) bool) (mean float64, found bool) {
	n := 0
	for _, a := range e.agents {
		if counts(a.name) {
			mean, n = mean+a.total, n+1
		}
	}
	return mean / float64(max(n, 1)), n > 0
}

// conclude sets an episode's total, which is the mean return of the policy's agents, and its lead over the opponent's.
func (g *gamePlayer) conclude(e *episode) {
	isOwn := func(name string) bool { return e.seat == everySeat || name == g.spec.Agents[e.seat].Name }
	e.total, _ = e.meanOf(isOwn)
	others, _ := e.meanOf(func(name string) bool { return !isOwn(name) })
	e.lead = e.total - others
}

// cancels reports whether the agents' returns in an episode are not all zero, but their mean is.
func (e *episode) cancels() bool {
	return slices.ContainsFunc(e.agents, func(a agentReturn) bool { return math.Abs(e.total) < 1e-6*math.Abs(a.total) })
}

// policyReturns returns the mean return of an agent of each policy, or nil if all the agents share one.
func (g *gamePlayer) policyReturns(episodes []episode) (returns []PolicyReturn) {
	if _, err := g.policy.For(""); err == nil {
		return nil
	}
	assignments := g.policy.Agents()
	for _, assignment := range assignments {
		if slices.ContainsFunc(returns, func(r PolicyReturn) bool { return r.Policy == assignment.Policy }) {
			continue
		}
		total, n := 0.0, 0
		for i := range episodes {
			if mean, took := episodes[i].meanOf(func(name string) bool {
				policy, _ := agent.Assigned(assignments, name)
				return policy == assignment.Policy
			}); took {
				total, n = total+mean, n+1
			}
		}
		if n > 0 {
			returns = append(returns, PolicyReturn{assignment.Policy, total / float64(n)})
		}
	}
	return returns
}
