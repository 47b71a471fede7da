package envs

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Agent is one of the agents of a game.
type Agent struct {
	Name        string `json:"name"`
	Observation Space  `json:"observation"`
	Action      Space  `json:"action"`
	// MaskSource and ActionOver are as in [Spec].
	MaskSource string `json:"mask_source,omitempty"`
	ActionOver string `json:"action_over,omitempty"`
}

// IsGame reports whether s describes a game, which is an env with [Spec.Agents].
func (s Spec) IsGame() bool { return len(s.Agents) > 0 }

// ForAgent returns the spec of a game as one of its Agents sees it, which is that of an ordinary env.
func (s Spec) ForAgent(agent int) Spec {
	a := s.Agents[agent]
	s.Observation, s.Action, s.MaskSource, s.ActionOver = a.Observation, a.Action, a.MaskSource, a.ActionOver
	s.Agents, s.State, s.TurnBased, s.OpenEnded = nil, nil, false, false
	return s
}

// MapAgents returns the spec of a game after change has been applied to it as each agent sees it.
// The result has the spaces of its first agent.
func (s Spec) MapAgents(change func(agent Spec) (Spec, error)) (Spec, error) {
	agents, changed := slices.Clone(s.Agents), s
	for i := range agents {
		own, err := change(s.ForAgent(i))
		if err != nil {
			return s, fmt.Errorf("agent %s: %w", agents[i].Name, err)
		}
		if agents[i] = (Agent{agents[i].Name, own.Observation, own.Action, own.MaskSource, own.ActionOver}); i == 0 {
			changed = own
		}
	}
	changed.Agents, changed.State, changed.TurnBased, changed.OpenEnded = agents, s.State, s.TurnBased, s.OpenEnded
	return changed, nil
}

// AgentIndex returns the place of the named agent in s.Agents, or -1.
func (s Spec) AgentIndex(name string) int {
	return slices.IndexFunc(s.Agents, func(a Agent) bool { return a.Name == name })
}

// Game is an environment with several agents, written in Go. It must also be
// [Simultaneous] or [TurnBased]. Its agents are numbered as in [Spec.Agents].
//
// An episode is over when every agent has ended. [Spec.MaxSteps] counts calls of
// Step or Move. A Game may be a [Snapshotter], [Drawer], [Curriculum] or [io.Closer].
type Game interface {
	Spec() Spec
	// Seed restarts the game's random stream. Resets continue that stream.
	Seed(seed uint64)
	Reset() error
	// Observe returns what an agent sees now. It is called when the agent must act,
	// and when it has ended. The game may reuse the slices on its next call.
	Observe(agent int) Observation
}

// Simultaneous is a [Game] in which all the agents act at once, as in PettingZoo's Parallel API.
type Simultaneous interface {
	Game
	// Step takes an action for each agent, which is nil for one that is not in the
	// game. It fills in each agent's outcome. The outcomes are zero when it is called.
	Step(actions [][]float64, outcomes []Outcome) error
}

// TurnBased is a [Game] in which one agent acts at a time, as in PettingZoo's AEC API.
type TurnBased interface {
	Game
	// Turn returns the agent that moves next.
	Turn() int
	// Move takes that agent's action. It fills in the outcome of each agent that the
	// move affects, such as the loser. The outcomes are zero when it is called.
	Move(action []float64, outcomes []Outcome) error
}

// Outcome is what one step of a [Game] brought to one agent.
type Outcome struct {
	Reward float64
	// Terminated and Truncated end the agent's part in the episode. They mean what they do in a [Step].
	Terminated, Truncated bool
	// Info holds optional measurements, which are logged per episode.
	Info map[string]float64
}

// Roster is a [Game] whose agents join during an episode. In any other game, all of them are there from its start.
type Roster interface {
	// Present reports whether an agent is in the game now. It is asked after each
	// reset and step. An agent that has ended in an earlier step may join again.
	Present(agent int) bool
}

// Stater is a [Game] with a global state, which is a value of [Spec.State]. Only value functions see it.
type Stater interface {
	State() Observation
}

// AgentStep is what has happened to one agent since its previous action.
type AgentStep struct {
	// Agent identifies the agent within its copy of the game, from when it joins until it ends. It is
	// an index into [Spec.Agents], or past their end for an agent that an [Spec.OpenEnded] game did not list.
	Agent int
	// Role is the index of the listed agent whose spaces this one has. For a listed agent, it equals Agent.
	Role int
	Name string
	// First means that the agent has not acted since it joined. Its Reward
	// counts towards its return, but no action has earned it.
	First bool
	// Step has the agent's observation now, and the sum of its rewards since its previous action.
	Step
}

// GameResult is one game's part of a [GameVector] step. Read its fields in their order.
type GameResult struct {
	// Ended lists the agents that this step has terminated or truncated, with their final observations.
	Ended []AgentStep
	// EndState is the global state that goes with Ended, if the spec has one.
	EndState Observation
	// Over means that the episode has ended. The fields below then belong to a new one.
	Over bool
	// Skipped means that the game failed and was replaced. Over is true and Ended is
	// empty: the agents' episodes are cut off before their latest actions.
	Skipped bool
	// Acting lists the agents that must act now. There is at least one.
	Acting []AgentStep
	// State is the global state that goes with Acting, if the spec has one.
	State Observation
}

// GameVector steps several copies of a game together, whether it is simultaneous or turn-based,
// and resets each on the step that ends its episode. The rules of a [Vector] apply.
//
// Whatever opens a Vector returns a GameVector for a game. Its spec has the first
// agent's Observation and Action, and its Reset and Step fail with [ErrGame]. After a step
// that ends the first game's episode, a [Renderer] that is in use shows the final position.
type GameVector interface {
	Vector
	// ResetGames starts new episodes. It takes a seed for each game, or nil to
	// continue their random streams. The results have only Acting and State.
	ResetGames(ctx context.Context, seeds []uint64) ([]GameResult, error)
	// StepGames takes the action of each agent in Acting, game after game, laid end to end.
	StepGames(ctx context.Context, actions []float64) ([]GameResult, error)
}

// ErrGame is the error of using a game where an env with one agent is needed.
var ErrGame = errors.New("is a game with several agents, and this takes only an env with one")

// RefuseGame returns an [ErrGame] that names the game.
func (s Spec) RefuseGame() error { return fmt.Errorf("%s %w", s.ID, ErrGame) }
