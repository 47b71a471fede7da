package algos

import (
	"context"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// gameState is where the copies of a game stand. Its fields, and those of its parts, are exported for checkpoints.
type gameState struct {
	vectorState
	Steps  int
	Tables []table
	// Actions counts the values that the acting agents' actions take in all.
	Actions int
	// Report is that of the iteration under way, or of the last one if that has been Reported.
	Report   Report
	Reported bool
}

// A table is one copy of the game.
type table struct {
	// Seats has one for each agent, by its number.
	Seats []seat
	// State has the features of the central state, if any value function sees that.
	State []float32
	// Tally has the episode's length in steps of the game, and the infos of all its agents.
	Tally tally
	// Returns sums up each policy's agents in the episode.
	Returns []policyReturn
	// In self-play, the agent Guest is played by the pool's Snapshot, unless that is latest.
	Guest, Snapshot int
}

type policyReturn struct {
	Sum    float64
	Agents int
}

// A seat joins an agent to a stream of its policy's learner.
type seat struct {
	Policy, Stream int
	// Time counts the agent's actions since it joined. Taken is false before it joins and after it has ended.
	Time  int
	Taken bool
	// Return is the sum of its rewards in the episode.
	Return float64
}

// A player acts for some of the agents of one policy: as that policy is now, or as a snapshot of it.
type player struct {
	frozen *agent.Agent // It is nil for the policy as it is now.
	// Batch has the agents that must act, and Places tells where each one's action goes.
	Batch  Transition
	Places []int
}

func (p *player) state() State {
	state := State{"batch": p}
	if p.frozen != nil {
		for name, value := range p.frozen.State() {
			if vector, ok := value.([]float32); ok {
				state[name] = vector
			}
		}
	}
	return state
}

// seatAgents gives each listed agent of each copy a stream.
func (g *GameLearner) seatAgents() {
	central := slices.ContainsFunc(g.policies, func(p *gamePolicy) bool { return p.x.models.design.State != nil })
	g.state.Tables = make([]table, g.env.Len())
	for i := range g.state.Tables {
		t := &g.state.Tables[i]
		t.Returns, t.Guest, t.Snapshot = make([]policyReturn, len(g.policies)), i%2, latest
		seated := make([]int, len(g.policies))
		for _, policy := range g.policyOf {
			t.Seats = append(t.Seats, seat{Policy: policy, Stream: i*g.policies[policy].seats + seated[policy]})
			seated[policy]++
		}
		if central {
			t.State = make([]float32, g.central.encoder.Width)
		}
	}
}

// play takes one step in every copy of the game, or resets them all if they are not running.
func (g *GameLearner) play(ctx context.Context) error {
	s := &g.state
	// The agents act even before a reset, so that each has an open step at which to cut its episode off.
	acted, err := g.act()
	if err != nil {
		return err
	}
	s.Report.ActTime += g.tick()
	var results []envs.GameResult
	if s.Running {
		results, err = g.env.StepGames(ctx, g.actions)
	} else {
		results, err = g.env.ResetGames(ctx, envs.Seeds(g.seed, s.purpose(s.Steps), g.env.Len()))
	}
	if s.Report.EnvTime += g.tick(); err == nil && s.Running {
		s.Steps, s.Report.Steps, s.Failures = s.Steps+acted, s.Report.Steps+acted, 0
	}
	for i := 0; i < len(results) && err == nil; i++ {
		err = g.record(i, &results[i], !s.Running)
	}
	if s.Running = err == nil; err != nil && ctx.Err() == nil {
		s.Failures++
	}
	s.Report.ActTime += g.tick()
	return err
}

// act fills in the actions of the agents that must act, with one pass of each player's network. It counts those agents.
func (g *GameLearner) act() (agents int, err error) {
	floats.Resize(&g.actions, g.state.Actions)
	g.state.Actions = 0
	for _, p := range g.policies {
		for i := range p.players {
			player, m := &p.players[i], p.x.models
			t := &player.Batch
			if len(t.Streams) == 0 {
				continue
			}
			if player.frozen != nil { // A snapshot opens no steps, so its moves are never learned from.
				p.x.prepare(player.frozen, t)
				p.x.recall(player.frozen, t)
			} else if err := p.x.choose(t); err != nil {
				return 0, err
			}
			for row, place := range player.Places {
				m.Agent.Decode(g.actions[place:][:m.actionSize], floats.Row(t.Actions, row, m.actionSize))
			}
			agents += len(t.Streams)
			t.Streams, t.Times, t.Features, t.Masks, player.Places = t.Streams[:0], t.Times[:0], t.Features[:0], t.Masks[:0], player.Places[:0]
			t.Inputs, t.States = t.Inputs[:0], t.States[:0] // A checkpoint need not hold these.
		}
	}
	return agents, nil
}

// record takes in what has happened in one copy of the game. After a reset, any episode under way is cut off.
func (g *GameLearner) record(game int, r *envs.GameResult, reset bool) error {
	t := &g.state.Tables[game]
	if reset || r.Skipped {
		g.cutOff(t)
	} else {
		t.Tally.Length++
	}
	if len(t.State) > 0 && len(r.Ended) > 0 {
		if !r.Over {
			g.central.update(t.State, &r.State, r.Acting)
		}
		g.central.update(t.State, &r.EndState, r.Ended)
	}
	for i := range r.Ended {
		seat, err := g.settle(game, &r.Ended[i])
		if err != nil {
			return err
		}
		seat.Taken = false
	}
	if r.Over && !r.Skipped {
		g.finishEpisode(t)
	}
	if r.Over || reset {
		g.beginEpisode(t)
	}
	if len(t.State) > 0 {
		for i := range r.Ended {
			g.central.remove(t.State, r.Ended[i].Agent)
		}
		g.central.update(t.State, &r.State, r.Acting)
	}
	for i := range r.Acting {
		if err := g.prompt(game, &r.Acting[i]); err != nil {
			return err
		}
	}
	return nil
}

// playerOf returns the number of the player that acts for an agent. It is 0 if the agent learns.
func (t *table) playerOf(agent int) int {
	if agent != t.Guest {
		return 0
	}
	return t.Snapshot - latest
}

// settle credits an agent with what its previous action has led to, and closes that step.
func (g *GameLearner) settle(game int, step *envs.AgentStep) (*seat, error) {
	t := &g.state.Tables[game]
	joins := step.Agent >= len(t.Seats) || !t.Seats[step.Agent].Taken
	if joins && step.Agent >= len(g.policyOf) {
		if err := g.seatUnlisted(game, step); err != nil {
			return nil, err
		}
	}
	seat := &t.Seats[step.Agent]
	if seat.Return += step.Reward; joins {
		seat.Time, seat.Taken = 0, true
	}
	if t.playerOf(step.Agent) > 0 {
		return seat, nil
	}
	p, sum := g.policies[seat.Policy], &t.Returns[seat.Policy]
	sum.Sum, g.state.Report.Reward = sum.Sum+step.Reward, g.state.Report.Reward+step.Reward
	t.Tally.addInfo(step.Info)
	if joins {
		sum.Agents++
	} else if p.x.openStep(seat.Stream) != nil {
		copy(p.x.close(seat.Stream, &step.Step)[p.ownWidth:], t.State)
	}
	return seat, nil
}

// prompt settles with an agent that must act, and adds it to its player's batch.
func (g *GameLearner) prompt(game int, step *envs.AgentStep) error {
	seat, err := g.settle(game, step)
	if err != nil {
		return err
	}
	t, p := &g.state.Tables[game], g.policies[seat.Policy]
	player, m := &p.players[t.playerOf(step.Agent)], p.x.models
	features, err := p.x.addRow(&player.Batch, seat.Stream, seat.Time, step.Observation)
	if err != nil {
		return fmt.Errorf("game %d, step %d, agent %s: %w", game, t.Tally.Length, step.Name, err)
	}
	copy(features[p.ownWidth:], t.State)
	player.Places, g.state.Actions = append(player.Places, g.state.Actions), g.state.Actions+m.actionSize
	seat.Time++
	return nil
}

// seatUnlisted finds a stream for an agent that the game did not list. Its policy is
// the one that its name is assigned, or else that of the listed agent whose spaces it has.
func (g *GameLearner) seatUnlisted(game int, step *envs.AgentStep) error {
	t, policy := &g.state.Tables[game], g.policyOf[step.Role]
	name, _ := agent.Assigned(g.assignments, step.Name)
	if at := g.policyIndex(name); at >= 0 && at != policy && sameSpaces(g.spec, step.Role, slices.Index(g.policyOf, at)) {
		policy = at
	}
	p := g.policies[policy]
	for stream := game*p.seats + len(p.Agents); stream < (game+1)*p.seats; stream++ {
		if !slices.ContainsFunc(t.Seats, func(s seat) bool { return s.Taken && s.Policy == policy && s.Stream == stream }) {
			for len(t.Seats) <= step.Agent {
				t.Seats = append(t.Seats, seat{})
			}
			t.Seats[step.Agent] = seat{Policy: policy, Stream: stream}
			return nil
		}
	}
	return fmt.Errorf("game %d has over %d agents of the policy %s that it did not list; list them in possible_agents", game, unlistedSeats, p.Name)
}

// cutOff abandons a game's episode. Its steps are learned from, but its return is not reported.
func (g *GameLearner) cutOff(t *table) {
	for i := range t.Seats {
		seat := &t.Seats[i]
		if x := g.policies[seat.Policy].x; seat.Taken && x.openStep(seat.Stream) != nil {
			x.abandon(seat.Stream)
			g.state.Report.CutOffSteps += seat.Time - 1
		}
		seat.Taken = false
	}
	t.Tally = tally{}
}

// finishEpisode reports an episode once, however many agents it had.
func (g *GameLearner) finishEpisode(t *table) {
	report, all := &g.state.Report, policyReturn{}
	for i, r := range t.Returns {
		if all.Sum, all.Agents = all.Sum+r.Sum, all.Agents+r.Agents; r.Agents > 0 {
			report.Add(g.policies[i].returnName, r.Sum/float64(r.Agents))
		}
	}
	t.Tally.Return = all.Sum / float64(max(all.Agents, 1))
	report.Episodes = append(report.Episodes, t.Tally.finish())
	if t.Snapshot != latest {
		report.Add("self_play/score", g.pool.score(t.Snapshot, t.Seats[1-t.Guest].Return-t.Seats[t.Guest].Return))
	}
}

func (g *GameLearner) beginEpisode(t *table) {
	clear(t.Returns)
	clear(t.State)
	for i := range t.Seats {
		t.Seats[i].Return = 0
	}
	if g.pool == nil {
		return
	}
	t.Snapshot = latest
	g.pool.update(g.state.Steps, g.state.Tables)
	if t.Snapshot = g.pool.draw(); t.Snapshot != latest {
		t.Guest = 1 - t.Guest
	}
}
