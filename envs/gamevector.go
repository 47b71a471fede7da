package envs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"maps"
	"math"
	"slices"
)

// NewGameVector returns a GameVector that steps the given copies of one game in turn.
// It is a [Renderer], and a [Snapshotter] if they all are.
func NewGameVector(games ...Game) (GameVector, error) {
	if len(games) == 0 {
		return nil, errors.New("a vector needs at least one game")
	}
	return newGameVector(newCopies(games[0].Spec(), games, VectorOptions{}, nil))
}

func newGameVector(c copies[Game]) (GameVector, error) {
	spec, game := &c.spec, c.envs[0]
	_, spec.TurnBased = game.(TurnBased)
	if _, simultaneous := game.(Simultaneous); simultaneous == spec.TurnBased {
		return nil, fmt.Errorf("%T needs either the method Step (see envs.Simultaneous), or Turn and Move (see envs.TurnBased)", game)
	}
	if _, hasState := authored(game).(Stater); hasState != (spec.State != nil) {
		return nil, errors.New("a global state needs both the method State (see envs.Stater) and the field State of the spec")
	}
	if spec.OpenEnded {
		return nil, errors.New("a Go game cannot be OpenEnded; list all its agents, and see envs.Roster")
	}
	check, err := NewGameChecker(*spec)
	if err != nil {
		return nil, err
	}
	*spec, _ = spec.MapAgents(func(agent Spec) (Spec, error) { return agent, nil }) // This fills in the first agent's spaces.
	agents := len(spec.Agents)
	v := &gameVector{
		copies: c, check: check, results: make([]GameResult, c.Len()),
		actions: make([][]float64, agents), outcomes: make([]Outcome, agents),
	}
	for range c.envs {
		v.seats = append(v.seats, make([]seat, agents))
	}
	for _, size := range check.actions {
		v.buffers = append(v.buffers, make([]float64, size))
	}
	if c.canSnapshot() {
		return snapshotGameVector{v}, nil
	}
	return v, nil
}

type gameVector struct {
	copies[Game]
	check   *GameChecker
	seats   [][]seat // by game and agent
	results []GameResult

	// These serve one game at a time, and have an entry for each agent.
	buffers, actions [][]float64
	outcomes         []Outcome

	// Once Render has been called, a step that ends the first game's episode draws its final position.
	filming bool
	final   image.Image
}

// seat is what the vector keeps for an agent between its turns. Snapshots hold the exported fields.
type seat struct {
	Playing, Acting, Acted bool
	Reward                 float64 // since the agent's previous action
	info                   map[string]float64
}

func (v *gameVector) Reset(context.Context, []uint64) ([]Observation, error) {
	return nil, v.spec.RefuseGame()
}

func (v *gameVector) Step(context.Context, []float64) ([]Result, error) {
	return nil, v.spec.RefuseGame()
}

func (v *gameVector) Render(ctx context.Context) (image.Image, error) {
	if v.filming = true; v.final != nil {
		return v.final, nil
	}
	return v.copies.Render(ctx)
}

func (v *gameVector) ResetGames(ctx context.Context, seeds []uint64) ([]GameResult, error) {
	v.final = nil
	for i := range v.results {
		r := &v.results[i]
		r.Ended, r.Over, r.Skipped = r.Ended[:0], false, false
	}
	if err := v.resetAll(ctx, seeds, v.reset); err != nil {
		return nil, err
	}
	return v.results, nil
}

func (v *gameVector) reset(i int) error {
	err := v.envs[i].Reset()
	if err == nil {
		roster, _ := authored(v.envs[i]).(Roster)
		for agent := range v.seats[i] {
			s := &v.seats[i][agent]
			clear(s.info)
			*s = seat{Playing: roster == nil || roster.Present(agent), info: s.info}
		}
		v.elapsed[i] = 0
		err = v.prompt(i)
	}
	if err != nil {
		return fmt.Errorf("game %d, reset: %w", i, err)
	}
	return nil
}

func (v *gameVector) StepGames(ctx context.Context, actions []float64) ([]GameResult, error) {
	if err := v.ready(ctx); err != nil {
		return nil, err
	}
	if err := v.check.Actions(v.results, actions); err != nil {
		return nil, err
	}
	v.final = nil
	for i := range v.envs {
		r := &v.results[i]
		clear(v.actions)
		for j := range r.Acting {
			agent := r.Acting[j].Agent
			v.actions[agent] = v.buffers[agent] // The game gets a copy, since it may change what it is handed.
			actions = actions[copy(v.actions[agent], actions):]
			v.seats[i][agent].Acted = true
		}
		v.elapsed[i]++
		r.Ended, r.Skipped = r.Ended[:0], false
		err := v.step(i)
		if err != nil {
			err = fmt.Errorf("game %d, step %d: %w", i, v.elapsed[i], err)
			r.Ended, r.Over, r.Skipped = r.Ended[:0], true, true
		} else if r.Over {
			if i == 0 && v.filming {
				v.final, _ = v.copies.Render(ctx) // The next Render reports a game that cannot draw.
			}
			err = v.reset(i)
		}
		if err != nil {
			if err = v.restart(i, err, v.reset); err != nil {
				return nil, err
			}
		}
	}
	return v.results, nil
}

// step plays the actions in game i, and fills in its result, short of a reset.
func (v *gameVector) step(i int) (err error) {
	r := &v.results[i]
	clear(v.outcomes)
	if v.spec.TurnBased {
		err = v.envs[i].(TurnBased).Move(v.actions[r.Acting[0].Agent], v.outcomes)
	} else {
		err = v.envs[i].(Simultaneous).Step(v.actions, v.outcomes)
	}
	if err != nil {
		return err
	}
	r.Over = true
	for agent := range v.seats[i] {
		if err := v.settle(i, agent); err != nil {
			return fmt.Errorf("agent %s %w", v.spec.Agents[agent].Name, err)
		}
		r.Over = r.Over && !v.seats[i][agent].Playing
	}
	if len(r.Ended) > 0 {
		v.readState(i, &r.EndState)
		if err := v.check.steps(r.Ended, r.EndState, true); err != nil || r.Over {
			return err
		}
	}
	return v.prompt(i)
}

// settle applies an agent's outcome to its seat. The agent may join or end.
func (v *gameVector) settle(i, agent int) error {
	s, outcome := &v.seats[i][agent], &v.outcomes[agent]
	timeUp, present := v.elapsed[i] == v.spec.MaxSteps, s.Playing
	if roster, ok := authored(v.envs[i]).(Roster); ok {
		present = roster.Present(agent)
	}
	if !s.Playing && !present {
		if outcome.Reward != 0 {
			return fmt.Errorf("got the reward %v while it was not in the game", outcome.Reward)
		}
		return nil
	}
	s.Playing, s.Reward = true, s.Reward+outcome.Reward
	if len(outcome.Info) > 0 {
		if s.info == nil {
			s.info = map[string]float64{}
		}
		maps.Copy(s.info, outcome.Info)
	}
	switch {
	case outcome.Terminated || outcome.Truncated || timeUp:
		step := v.report(&v.results[i].Ended, i, agent)
		step.Terminated, step.Truncated = outcome.Terminated, outcome.Truncated || timeUp
		*s = seat{info: s.info}
	case !present:
		return errors.New("is no longer present, but its outcome is neither terminated nor truncated")
	}
	return nil
}

// prompt lists the agents that must act in game i.
func (v *gameVector) prompt(i int) error {
	r, seats, turn := &v.results[i], v.seats[i], 0
	if v.spec.TurnBased {
		if turn = v.envs[i].(TurnBased).Turn(); turn < 0 || turn >= len(seats) || !seats[turn].Playing {
			return fmt.Errorf("it is the turn of agent %d, which is not in the game; when the game ends, terminate every agent", turn)
		}
	}
	r.Acting = r.Acting[:0]
	for agent := range seats {
		s := &seats[agent]
		if s.Acting = s.Playing && (!v.spec.TurnBased || agent == turn); s.Acting {
			v.report(&r.Acting, i, agent)
		}
	}
	if len(r.Acting) == 0 {
		return errors.New("no agent is present")
	}
	v.readState(i, &r.State)
	return v.check.steps(r.Acting, r.State, false)
}

// report moves what an agent's seat has gathered to a new entry of list, whose memory it reuses.
func (v *gameVector) report(list *[]AgentStep, i, agent int) *AgentStep {
	*list = slices.Grow(*list, 1)[:len(*list)+1]
	step, s := &(*list)[len(*list)-1], &v.seats[i][agent]
	step.Agent, step.Role, step.Name, step.First = agent, agent, v.spec.Agents[agent].Name, !s.Acted
	step.CopyFrom(Step{Observation: v.envs[i].Observe(agent), Reward: s.Reward, Info: s.info})
	s.Reward = 0
	clear(s.info)
	return step
}

func (v *gameVector) readState(i int, into *Observation) {
	if v.spec.State != nil {
		into.CopyFrom(authored(v.envs[i]).(Stater).State())
	}
}

// snapshotGameVector is a gameVector whose games are all [Snapshotter]s.
type snapshotGameVector struct{ *gameVector }

type gameSnapshot struct {
	vectorSnapshot
	Seats [][]seat
	// Infos has the bits of each seat's info, since JSON has no NaN.
	Infos []map[string]uint64
}

func (v snapshotGameVector) Snapshot() ([]byte, error) {
	saved, err := v.save()
	if err != nil {
		return nil, err
	}
	state := gameSnapshot{vectorSnapshot: saved, Seats: v.seats}
	for _, s := range slices.Concat(v.seats...) {
		bits := map[string]uint64{}
		for key, value := range s.info {
			bits[key] = math.Float64bits(value)
		}
		state.Infos = append(state.Infos, bits)
	}
	return json.Marshal(state)
}

func (v snapshotGameVector) Restore(snapshot []byte) error {
	var state gameSnapshot
	if err := json.Unmarshal(snapshot, &state); err != nil {
		return fmt.Errorf("damaged snapshot: %w", err)
	}
	agents := len(v.spec.Agents)
	if len(state.Seats) != v.Len() || len(state.Infos) != v.Len()*agents || slices.ContainsFunc(state.Seats, func(s []seat) bool { return len(s) != agents }) {
		return fmt.Errorf("the snapshot is not of %d games with %d agents", v.Len(), agents)
	}
	v.seats = state.Seats
	for i, seats := range v.seats {
		r := &v.results[i]
		r.Acting = nil
		for agent := range seats {
			seats[agent].info = map[string]float64{}
			for key, bits := range state.Infos[i*agents+agent] {
				seats[agent].info[key] = math.Float64frombits(bits)
			}
			if seats[agent].Acting {
				r.Acting = append(r.Acting, AgentStep{Agent: agent, Role: agent})
			}
		}
		if len(r.Acting) == 0 {
			return fmt.Errorf("damaged snapshot: no agent acts in game %d", i)
		}
	}
	return v.load(state.vectorSnapshot)
}
