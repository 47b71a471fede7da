package envs

import (
	"errors"
	"fmt"
)

// maxAgents is the most agents that a game may list.
const maxAgents = 1 << 16

// GameChecker is the [Checker] of a game. It is safe for concurrent use.
type GameChecker struct {
	agents  []*Checker
	actions []int // the size of each agent's action
	state   *Checker
}

// NewGameChecker returns the checker of a game, or the reason why its spec is not well formed.
func NewGameChecker(spec Spec) (*GameChecker, error) {
	if n := len(spec.Agents); n == 0 || n > maxAgents {
		return nil, fmt.Errorf("the spec lists %d agents; a game needs 1 to %d", n, maxAgents)
	}
	c, named := &GameChecker{}, map[string]bool{}
	for i, agent := range spec.Agents {
		if agent.Name == "" || named[agent.Name] {
			return nil, fmt.Errorf("agent %d is named %q; give each agent a name of its own", i, agent.Name)
		}
		named[agent.Name] = true
		if err := spec.ForAgent(i).Validate(); err != nil {
			return nil, fmt.Errorf("agent %s: %w", agent.Name, err)
		}
		c.agents, c.actions = append(c.agents, NewChecker(spec.ForAgent(i))), append(c.actions, agent.Action.Size())
	}
	if spec.State != nil {
		state := Spec{Observation: *spec.State, Action: Discrete(1)}
		if err := state.Validate(); err != nil {
			return nil, fmt.Errorf("state: %w", err)
		}
		c.state = NewChecker(state)
	}
	return c, nil
}

// Agent returns the checker of the agents that have this [AgentStep.Role].
func (c *GameChecker) Agent(role int) *Checker { return c.agents[role] }

// Result reports what is wrong with a result, naming the agent and the field.
func (c *GameChecker) Result(r *GameResult) error {
	if err := c.steps(r.Ended, r.EndState, true); err != nil {
		return err
	}
	if len(r.Acting) == 0 {
		return errors.New("no agent is there to act")
	}
	return c.steps(r.Acting, r.State, false)
}

func (c *GameChecker) steps(steps []AgentStep, state Observation, ended bool) error {
	for i := range steps {
		step := &steps[i]
		if step.Agent < 0 || step.Role < 0 || step.Role >= len(c.agents) || step.Done() != ended {
			return fmt.Errorf("agent %s has the number %d, the role %d and done=%t, which do not fit", step.Name, step.Agent, step.Role, step.Done())
		}
		if err := c.agents[step.Role].Step(step.Step); err != nil {
			return fmt.Errorf("agent %s: %w", step.Name, err)
		}
	}
	if c.state != nil && len(steps) > 0 {
		if err := c.state.Observation(state); err != nil {
			return fmt.Errorf("state: %w", err)
		}
	}
	return nil
}

// Actions reports an error unless actions has the size that the acting agents of the results need.
func (c *GameChecker) Actions(results []GameResult, actions []float64) error {
	agents, size := 0, 0
	for i := range results {
		for j := range results[i].Acting {
			agents, size = agents+1, size+c.actions[results[i].Acting[j].Role]
		}
	}
	if len(actions) != size {
		return fmt.Errorf("got %d action values for %d acting agents that take %d in all", len(actions), agents, size)
	}
	return nil
}
