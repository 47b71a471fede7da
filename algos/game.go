package algos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// GameLearner is the [Learner] of a game. It has an ordinary learner for each policy, to which every
// agent in every copy of the game is a stream. It acts for them all, and records their steps.
//
// Its steps count the actions of all the agents, and the learners' schedules follow those. Their
// other settings, such as learning_starts and buffer_size, count the steps of their own policy.
type GameLearner struct {
	env      envs.GameVector
	spec     envs.Spec
	seed     uint64
	policies []*gamePolicy
	// assignments begin with one for each listed agent, whose place among the policies is in policyOf.
	assignments []agent.Assignment
	policyOf    []int
	central     centralState
	pool        *pool // It is nil without self-play.

	state   gameState
	actions []float64
	notes   []string // They go into the next report.
	clock   time.Time
}

// GamePolicy is one of the policies that a [GameLearner] trains.
type GamePolicy struct {
	Name string
	// Agents are the listed agents that it acts for, and Spec is the game as they see it.
	Agents  []string
	Spec    envs.Spec
	Learner Learner
}

type gamePolicy struct {
	GamePolicy
	x *Experience
	// Each copy of the game has seats streams. Those after the listed agents' are for agents that the game does not list.
	seats int
	// ownWidth is that of the features of an observation, after which a central value function has the state.
	ownWidth int
	// players has the policy as it is now, and then any snapshots of it.
	players []player
	// runStep is the run's step at which the learner's iteration began.
	runStep int

	returnName string
	names      map[string]string // It caches the names of the learner's metrics.
}

// entry begins the names of its learner's entries in the State.
func (p *gamePolicy) entry() string { return "policy." + p.Name }

// unlistedSeats is the most agents of one policy that an open-ended game may have at once, beyond those that it lists.
const unlistedSeats = 64

// NewGameLearner returns a learner for the games of env, which it does not close. It calls newLearner for each
// policy, which must pass the options and a nil env to a learner's constructor. If s.SelfPlay is nil, [ZeroSum] decides.
// If opts.From is not nil, it must have a policy for each agent.
func NewGameLearner(ctx context.Context, env envs.GameVector, s GameSettings, opts Options, newLearner func(Options) (Learner, error)) (*GameLearner, error) {
	if err := settings.Of(&s).Validate(); err != nil {
		return nil, err
	}
	spec := env.Spec()
	listed, patterns, err := s.assign(spec)
	if err != nil {
		return nil, err
	}
	if s.SelfPlay == nil {
		zeroSum, err := ZeroSum(ctx, env)
		if s.SelfPlay = &zeroSum; err != nil {
			return nil, err
		}
	}
	if *s.SelfPlay && (len(spec.Agents) != 2 || spec.OpenEnded) {
		return nil, fmt.Errorf("self_play is built only for a game of two agents, and %s lists %d or has no fixed list; leave it out", spec.ID, len(spec.Agents))
	}
	g := &GameLearner{env: env, spec: spec, seed: opts.Seed, assignments: slices.Concat(listed, patterns), central: newCentralState(spec)}
	for i, a := range listed {
		at := g.policyIndex(a.Policy)
		if at < 0 {
			at, g.policies = len(g.policies), append(g.policies, &gamePolicy{GamePolicy: GamePolicy{Name: a.Policy, Spec: spec.ForAgent(i)}})
		}
		g.policies[at].Agents, g.policyOf = append(g.policies[at].Agents, a.Agent), append(g.policyOf, at)
	}
	for _, p := range g.policies {
		if err = g.buildPolicy(p, opts, newLearner); err != nil {
			if len(g.policies) > 1 {
				err = fmt.Errorf("the policy %s: %w", p.Name, err)
			}
			break
		}
	}
	if err == nil && *s.SelfPlay {
		g.pool, err = newPool(s, opts, g.policies)
	}
	if err == nil {
		_, err = g.join()
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	g.seatAgents()
	// A Python game spends much of its step on a state that may be a large image.
	if bridged := vecenv.As[interface{ OmitState() }](env); bridged != nil && (g.central.agents != nil || g.state.Tables[0].State == nil) {
		bridged.OmitState()
	}
	return g, nil
}

func (g *GameLearner) policyIndex(name string) int {
	return slices.IndexFunc(g.policies, func(p *gamePolicy) bool { return p.Name == name })
}

func (g *GameLearner) buildPolicy(p *gamePolicy, opts Options, newLearner func(Options) (Learner, error)) (err error) {
	if p.seats = len(p.Agents); g.spec.OpenEnded {
		p.seats += unlistedSeats
	}
	if p.x, err = NewExperience(p.Spec, g.env.Len()*p.seats); err != nil {
		return err
	}
	p.x.typical = g.env.Len() * len(p.Agents)
	p.x.acting = &acting{runStep: &p.runStep, state: g.central.space, stateHelps: g.central.helps}
	if opts.From, err = originOf(opts.From, p.Agents); err != nil {
		return err
	}
	opts.Experience, opts.Seed = p.x, envs.Seeds(opts.Seed, "policy of "+p.Agents[0], 1)[0]
	if p.Learner, err = newLearner(opts); err != nil {
		return err
	}
	m := p.x.models
	if m == nil {
		return errors.New("this learner cannot train on a game, since it hands its Options to no algos.Collector")
	}
	if p.ownWidth = m.width; m.design.State != nil {
		p.ownWidth -= g.central.encoder.Width
	}
	if widest, n := m.Agent.WideActions(); n > 0 && m.settings.FindActionRange {
		g.notes = append(g.notes, fmt.Sprintf("find_action_range is not supported for games, so the policy %s acts within its bounds, which reach %g", p.Name, widest))
	}
	p.players, p.returnName, p.names = []player{{}}, "charts/episodic_return/"+strings.ReplaceAll(p.Name, "\r", ""), map[string]string{}
	return nil
}

// originOf returns the one policy that from has for all those agents, or nil if from is.
func originOf(from *agent.Policy, agents []string) (origin *agent.Policy, err error) {
	for i := 0; from != nil && i < len(agents); i++ {
		own, err := from.For(agents[i])
		if err != nil {
			return nil, fmt.Errorf("init_from: %w", err)
		} else if origin != nil && own != origin {
			return nil, fmt.Errorf("init_from has different policies for %s and %s, which share one here; set policies as that run did", agents[0], agents[i])
		}
		origin = own
	}
	return origin, nil
}

// Policies lists the policies in the order of their first agents. Their learners belong to g.
func (g *GameLearner) Policies() (policies []GamePolicy) {
	for _, p := range g.policies {
		policies = append(policies, p.GamePolicy)
	}
	return policies
}

// Iterate implements [Learner]. It plays until the learner of some policy has finished an iteration.
// An episode's return is the mean over its agents, leaving out a snapshot, and its length counts the game's steps.
func (g *GameLearner) Iterate(ctx context.Context) (*Report, error) {
	s, report := &g.state, &g.state.Report
	if s.Reported {
		*report, s.Reported = Report{Metrics: report.Metrics[:0], Episodes: report.Episodes[:0]}, false
	}
	if s.Steps == 0 {
		report.Notes = g.notes
	}
	for g.clock = time.Now(); ; {
		finished, err := g.learn(ctx)
		if report.UpdateTime += g.tick(); err != nil {
			return nil, err
		} else if s.Reported = finished; finished {
			return report, nil
		}
		if err := g.play(ctx); err != nil {
			return nil, err
		}
	}
}

// learn lets each learner take its complete steps, and reports whether any has finished an iteration.
func (g *GameLearner) learn(ctx context.Context) (finished bool, err error) {
	report := &g.state.Report
	for _, p := range g.policies {
		theirs, err := p.Learner.Iterate(ctx)
		if errors.Is(err, ErrNeedsSteps) {
			continue
		} else if err != nil {
			return false, err
		}
		finished, p.runStep = true, g.state.Steps
		for _, metric := range theirs.Metrics {
			report.Add(g.metricName(p, metric.Name), metric.Value)
		}
		report.Notes, report.Warnings = g.quote(p, report.Notes, theirs.Notes), g.quote(p, report.Warnings, theirs.Warnings)
	}
	return finished, nil
}

// metricName tells the metrics of several policies apart.
func (g *GameLearner) metricName(p *gamePolicy, name string) string {
	if len(g.policies) == 1 {
		return name
	}
	if p.names[name] == "" {
		p.names[name] = name + "/" + strings.ReplaceAll(p.Name, "\r", "")
	}
	return p.names[name]
}

// quote appends a policy's messages to those of the run.
func (g *GameLearner) quote(p *gamePolicy, all, messages []string) []string {
	for _, message := range messages {
		if len(g.policies) > 1 {
			message = fmt.Sprintf("the policy %s: %s", p.Name, message)
		}
		all = append(all, message)
	}
	return all
}

// tick returns the time since the last tick.
func (g *GameLearner) tick() time.Duration {
	elapsed := time.Since(g.clock)
	g.clock = g.clock.Add(elapsed)
	return elapsed
}

// Steps implements [Learner].
func (g *GameLearner) Steps() int { return g.state.Steps }

// Policy implements [Learner]. It holds the policies of all the agents; see [agent.Policy.For].
func (g *GameLearner) Policy() *agent.Policy {
	policy, _ := g.join() // The constructor has tried it.
	return policy
}

func (g *GameLearner) join() (*agent.Policy, error) {
	members := map[string]*agent.Policy{}
	for _, p := range g.policies {
		members[p.Name] = p.Learner.Policy()
	}
	return agent.Join(members, g.assignments)
}

// State implements [Learner]. The entries of each policy's learner begin with "policy.NAME.".
func (g *GameLearner) State() State {
	state := State{"games": &g.state}
	for _, p := range g.policies {
		state.Add(p.entry(), p.Learner.State())
		state.Add("acting."+p.Name, State{"run_step": &p.runStep})
		for i := range p.players {
			state.Add(fmt.Sprint("acting.", p.Name, ".", i), p.players[i].state())
		}
	}
	if g.pool != nil {
		state["pool"], state["pool.random"] = &g.pool.poolState, g.pool.source
	}
	return state
}

// Restart implements [Learner].
func (g *GameLearner) Restart() { g.state.Running = false }

// Close implements [Learner].
func (g *GameLearner) Close() {
	for _, p := range g.policies {
		if p.Learner != nil {
			p.Learner.Close()
		}
	}
}

// status has no pending steps, since the policies' iterations need not ever end together.
func (g *GameLearner) status() (all Status) {
	for _, p := range g.policies {
		s := StatusOf(p.Learner)
		all = Status{GPU: s.GPU, GPUErr: cmp.Or(all.GPUErr, s.GPUErr), Pretrained: s.Pretrained, Convolves: all.Convolves || s.Convolves}
	}
	return all
}
