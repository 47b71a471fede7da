package agent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Critic gives the discounted returns that a policy's learner expects, in the env's own reward units.
// It belongs to one goroutine, and a slice that it returns is valid until its next call.
//
// It takes the env's whole observation, with any keys that are for critics only, and then a game's state if
// central_value was on. If it has memory, each call of [Critic.Value] moves that on,
// so give it every observation of an episode in turn.
type Critic struct {
	// Steps says how many steps of its episode came before each observation of the next call. It is needed only
	// if robust_reward took an offset out of the rewards of episodes of one length. The error then asks for it.
	Steps []int

	policy *Policy
	// The actor chooses the action that an off-policy learner's value is that of. It is nil for a state value.
	actor *Actor
	// The reader runs the critic's graph.
	reader  *Actor
	actions *envs.Checker

	rows    []envs.Observation
	results []float64
}

// Critic returns a new reader of the policy's critic. A policy has one if it comes from a learner,
// or from [Load] on a file that has its critic's file beside it, as in a run folder.
func (p *Policy) Critic() (*Critic, error) {
	if err := p.single(); err != nil {
		return nil, err
	}
	stored, err := p.openCritic()
	if err != nil {
		return nil, err
	}
	action := p.file.Env.Action
	c := &Critic{policy: p, reader: stored.Actor(0), actions: envs.NewChecker(envs.Spec{Observation: action, Action: action})}
	switch parts := stored.file.Env.Observation.Parts; {
	case p.hasValues():
		c.actor = p.Actor(0)
	case len(parts) == 0:
		err = errors.New("the critic's file does not suit its policy")
	case stored.file.ActionInputs > 0:
		whole := p.file.Env
		whole.Observation = parts[0]
		c.actor, err = p.ActorFor(whole, 0)
	}
	return c, err
}

// Value returns the value of each observation. For an off-policy learner, that is [Critic.Q] at the policy's best action.
func (c *Critic) Value(batch ...envs.Observation) ([]float64, error) {
	if c.actor == nil {
		return c.read(batch, nil)
	}
	actions, err := c.actor.ActBatch(batch)
	if err != nil {
		return nil, err
	}
	return c.QBatch(batch, actions)
}

// Q returns the value of taking an action, as the env takes it, and then following the policy. Only off-policy learners have it.
func (c *Critic) Q(obs envs.Observation, action []float64) (float64, error) {
	q, err := c.QBatch([]envs.Observation{obs}, action)
	if err != nil {
		return 0, err
	}
	return q[0], nil
}

// QBatch is [Critic.Q] for many observations in one pass. Their actions lie end to end.
func (c *Critic) QBatch(batch []envs.Observation, actions []float64) ([]float64, error) {
	size := c.policy.file.Env.Action.Size()
	if c.actor == nil {
		return nil, fmt.Errorf("%s learns the values of states, and no Q; ask for the Value", c.policy.file.Algo)
	} else if len(actions) != len(batch)*size {
		return nil, fmt.Errorf("the actions have %d values, but %d observations need %d", len(actions), len(batch), len(batch)*size)
	}
	for action := range slices.Chunk(actions, size) {
		if err := c.actions.Observation(envs.Observation{Values: action}); err != nil {
			return nil, fmt.Errorf("the action does not fit %v: %w", c.policy.file.Env.Action, err)
		}
	}
	if c.policy.hasValues() {
		return c.read(batch, actions)
	}
	for i := range floats.Resize(&c.rows, len(batch)) {
		row := &c.rows[i]
		row.Values, row.Pixels = append(append(row.Values[:0], batch[i].Values...), floats.Row(actions, i, size)...), batch[i].Pixels
	}
	return c.read(c.rows, nil)
}

// read runs the critic's graph. Of a row that has a value for each action, it keeps that of the chosen one.
func (c *Critic) read(batch []envs.Observation, chosen []float64) ([]float64, error) {
	file := c.reader.policy.file
	if err := file.Offers(policyfile.Values); err != nil {
		return nil, err
	} else if err := c.checkSteps(len(batch)); err != nil {
		return nil, err
	}
	values, err := c.reader.run(c.reader.values, batch...)
	if keys := c.policy.file.CriticOnly; err != nil && len(keys) > 0 {
		return nil, fmt.Errorf("%w; the critic takes the whole observation, with the critic_only keys %q", err, keys)
	} else if err != nil && file.TakesState {
		return nil, fmt.Errorf("%w; with central_value, the critic takes the agent's observation and then the game's state: %v", err, file.Env.Observation.Parts[0])
	} else if err != nil {
		return nil, err
	}
	for i := range floats.Resize(&c.results, len(batch)) {
		row, column := floats.Row(values, i, len(values)/len(batch)), 0
		if chosen != nil {
			column = min(int(chosen[i]-c.policy.file.Env.Action.Low.At(0)), len(row)-1)
		}
		if c.results[i] = row[column]; file.StepOffsets != nil {
			c.results[i] += float64(file.StepOffsets[c.Steps[i]])
		}
	}
	return c.results, nil
}

func (c *Critic) checkSteps(rows int) error {
	length := len(c.reader.policy.file.StepOffsets)
	if length > 0 && (len(c.Steps) != rows || slices.ContainsFunc(c.Steps, func(step int) bool { return step < 0 || step >= length })) {
		return fmt.Errorf("robust_reward took an offset out of each reward, so a value depends on the steps that are left; "+
			"set the critic's Steps to a number from 0 to %d for each observation", length-1)
	}
	return nil
}

// Reset is [Actor.Reset] for the critic's own memory.
func (c *Critic) Reset() { c.reader.Reset() }

// ResetRow is [Actor.ResetRow] for the critic's own memory.
func (c *Critic) ResetRow(row int) { c.reader.ResetRow(row) }
