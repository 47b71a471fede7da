package algos

import (
	"context"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// terminal is the successor of a step after which no reward can follow.
const terminal = -1

// Rollout is a batch of on-policy experience, a row for each step. The zero
// value is ready for [Rollout.Collect].
type Rollout struct {
	// Inputs has a row for each step, and then one for each observation that is
	// only bootstrapped from: the last of a truncated or unfinished episode.
	Inputs []float32
	// Times tells how far into its episode each row of Inputs is.
	Times   []int
	Actions []float32
	// Masks is nil unless an env has given one.
	Masks []bool
	// States are those of a recurrent agent before each step.
	States  []float32
	Rewards []float32
	// Next is the row of Inputs that follows each step, or -1 if it terminated.
	// A step that the env skipped is followed by itself, and has no advantage.
	Next []int

	// Explore, if not nil, chooses the actions in place of the agent's own sampling.
	Explore Explorer `msgpack:"-"`
	// ScaleReward, if not nil, replaces the rewards of one step of every env.
	ScaleReward func(rewards []float32, t *Transition) `msgpack:"-"`
}

// brokenRollout is a rollout that a failed step left short of its Rows.
type brokenRollout struct {
	Collected Rollout
	Rows      int
}

// Len returns the number of steps.
func (r *Rollout) Len() int { return len(r.Rewards) }

// Collect replaces the rollout with steps steps of every env, sampled from
// the agent. Step t of env i is row t·envs + i. The groups of an [envs.Async] do
// not wait for each other, and the result is the same as if they did.
//
// If a step fails, the collector keeps what there is, and the next call fills
// that rollout up to its length. A restart in between truncates its episodes.
func (r *Rollout) Collect(ctx context.Context, c *Collector, steps int) error {
	n := c.env.Len()
	rows := steps * n
	if c.state.Rollout != nil {
		rows = r.takeUp(c)
	} else {
		floats.Resize(&r.Inputs, rows*c.width)
		floats.Resize(&r.Times, rows)
		r.Actions, r.Masks, r.Rewards, r.Next = r.Actions[:0], r.Masks[:0], r.Rewards[:0], r.Next[:0]
		r.States = r.States[:0]
	}
	if c.sampler == nil {
		c.sampler = newSampler(c)
	}
	c.sampler.begin((rows-r.Len())/n, r.Len(), r.Explore)
	defer c.sampler.end()
	for row := r.Len(); row < rows; row += n {
		t, err := c.sampler.step(ctx)
		if err != nil {
			if row > 0 {
				c.state.Rollout = &brokenRollout{Collected: *r, Rows: rows}
			}
			return err
		}
		copy(r.Inputs[row*c.width:], t.Inputs)
		copy(r.Times[row:], t.Times)
		r.Actions, r.States = append(r.Actions, t.Actions...), append(r.States, c.sampler.states...)
		if t.Masks != nil {
			r.Masks = append(floats.PadTrue(r.Masks, row*c.maskSize), t.Masks...)
		}
		for i := range t.Results {
			result, next := &t.Results[i], row+n+i
			if result.Skipped {
				next = row + i
			} else if result.Terminated {
				next = terminal
			} else if result.Truncated || next >= rows {
				next = r.addBootstrap(c, floats.Row(t.NextFeatures, i, c.width), t.Times[i]+1)
			}
			r.Rewards, r.Next = append(r.Rewards, float32(result.Reward)), append(r.Next, next)
		}
		if r.ScaleReward != nil {
			r.ScaleReward(r.Rewards[row:], t)
		}
	}
	return nil
}

// takeUp continues the collector's broken-off rollout, and returns its length.
func (r *Rollout) takeUp(c *Collector) (rows int) {
	broken := c.state.Rollout
	broken.Collected.Explore, broken.Collected.ScaleReward = r.Explore, r.ScaleReward
	*r, c.state.Rollout = broken.Collected, nil
	if c.state.Running {
		return broken.Rows
	}
	// The envs are about to be reset, so the next rows begin other episodes.
	n := c.env.Len()
	for i := range n {
		if last := r.Len() - n + i; r.Next[last] == last+n {
			r.Next[last] = r.addBootstrap(c, floats.Row(c.state.Features, i, c.width), r.Times[last]+1)
		}
	}
	return broken.Rows
}

func (r *Rollout) addBootstrap(c *Collector, features []float32, time int) (row int) {
	row = len(r.Times)
	r.Inputs, r.Times = append(r.Inputs, features...), append(r.Times, time)
	c.Agent.Normalize(r.Inputs[row*c.width:], features)
	return row
}

// GAE writes each step's generalised advantage estimate, given a value for
// each row of Inputs. Adding the step's value gives its λ-return; at λ = 1
// that is the discounted reward-to-go.
func (r *Rollout) GAE(advantages, values []float32, gamma, lambda float64) {
	for i := r.Len() - 1; i >= 0; i-- {
		advantage := float64(r.Rewards[i]) - float64(values[i])
		if next := r.Next[i]; next == i {
			advantage = 0
		} else if next != terminal {
			advantage += gamma * float64(values[next])
			if episodeGoesOn := next < r.Len(); episodeGoesOn {
				advantage += gamma * lambda * float64(advantages[next])
			}
		}
		advantages[i] = float32(advantage)
	}
}
