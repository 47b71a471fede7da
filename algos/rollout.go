package algos

import (
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/algos/internal/reward"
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
	// Streams tells whose step each row is.
	Streams []int
	// Masks is nil unless a stream has given one.
	Masks []bool
	// States are those of a recurrent agent before each step.
	States  []float32
	Rewards []float32
	// Next is the row of Inputs that follows each step, or -1 if it terminated.
	// A step that the env skipped is followed by itself, and has no advantage.
	Next []int

	// PerStream is the number of steps that each stream has if they all keep pace.
	PerStream int

	// open has the row of each stream's latest step while that lacks its successor, and otherwise -1.
	open []int
}

// pendingRollout is a rollout that an error, or a lack of recorded steps, left short of its Rows. Its fields are exported for checkpoints.
type pendingRollout struct {
	Collected Rollout
	Rows      int
	// Open is nil if the streams took every step together, so that their latest steps are the last rows.
	Open []int
}

// Len returns the number of steps.
func (r *Rollout) Len() int { return len(r.Rewards) }

// Collect replaces the rollout with steps steps of every env, sampled from
// the agent. Step t of env i is row t·envs + i. The groups of an [envs.Async] do
// not wait for each other, and the result is the same as if they did. Recorded
// steps fill as many rows, in the order in which they became complete.
//
// If a step fails, the collector keeps what there is, and the next call fills
// that rollout up to its length. A restart in between truncates its episodes.
func (r *Rollout) Collect(ctx context.Context, c *Collector, steps int) error {
	if steps < 1 {
		return fmt.Errorf("a rollout needs at least 1 step of each env, not %d", steps)
	}
	return r.collect(ctx, c, steps, nil, nil)
}

func (r *Rollout) collect(ctx context.Context, c *Collector, steps int, explorer Explorer, scale *reward.Rollout) error {
	x, source := c.experience, c.driver
	rows := r.begin(c, steps*x.typical)
	r.PerStream = rows / x.typical
	if c.vector.env != nil {
		sampler := c.vector.beginRollout((rows-r.Len())/c.stride, r.Len(), explorer)
		defer sampler.end()
		source = sampler
	}
	for r.Len() < rows {
		t, err := c.step(ctx, source, explorer, nil)
		if err != nil {
			r.interrupt(c, rows)
			return err
		}
		if r.add(c.Models, t); scale != nil {
			scale.Clip(r.Rewards[r.Len()-len(t.Streams):], t.Streams, t.Times)
		}
	}
	r.bootstrapOpenSteps(x)
	return nil
}

// begin empties the rollout, or continues an interrupted one. It returns the rows that the rollout is to have.
func (r *Rollout) begin(c *Collector, rows int) int {
	x, pending := c.experience, c.experience.streams.Rollout
	if pending != nil {
		*r, x.streams.Rollout = pending.Collected, nil
		for row := len(r.Streams); row < r.Len(); row++ { // Earlier checkpoints lack Streams.
			r.Streams = append(r.Streams, row%x.len())
		}
	} else {
		floats.Resize(&r.Inputs, rows*c.width)
		floats.Resize(&r.Times, rows)
		r.Actions, r.Masks, r.States, r.Rewards, r.Next = r.Actions[:0], r.Masks[:0], r.States[:0], r.Rewards[:0], r.Next[:0]
		r.Streams = r.Streams[:0]
	}
	for stream := range floats.Resize(&r.open, x.len()) {
		r.open[stream] = -1
		if last := r.Len() - x.len() + stream; last >= 0 && r.Next[last] == last+x.len() {
			r.open[stream] = last
		}
	}
	if pending == nil {
		return rows
	}
	copy(r.open, pending.Open)
	if c.vector.env != nil && !c.vector.state.Running { // The envs are about to be reset.
		r.bootstrapOpenSteps(x)
	}
	return pending.Rows
}

func (r *Rollout) interrupt(c *Collector, rows int) {
	if r.Len() == 0 {
		return
	}
	pending := &c.interrupted // Recorded steps interrupt a rollout often, so this allocates nothing.
	if pending.Collected, pending.Rows = *r, rows; c.vector.env == nil {
		pending.Open = append(pending.Open[:0], r.open...)
	}
	c.experience.streams.Rollout = pending
}

// add appends a step of some streams, and links each row to the previous step of its stream.
func (r *Rollout) add(m *Models, t *Transition) {
	first := r.Len()
	copy(r.Inputs[first*m.width:], t.Inputs)
	r.Actions, r.Streams = append(r.Actions, t.Actions...), append(r.Streams, t.Streams...)
	if len(t.States) > 0 {
		r.States = append(r.States, t.States...)
	}
	if len(t.Masks)+len(r.Masks) > 0 {
		r.Masks = floats.PadTrue(append(floats.PadTrue(r.Masks, first*m.maskSize), t.Masks...), len(r.Streams)*m.maskSize)
	}
	for i, stream := range t.Streams {
		result, row := &t.Results[i], first+i
		r.Times[row] = t.Times[i]
		if previous := r.open[stream]; previous >= 0 {
			r.Next[previous], r.open[stream] = row, -1
		}
		next := row + len(t.Streams) // The successor gets this row if the streams stay in step.
		switch {
		case result.Skipped:
			next = row
		case result.Terminated:
			next = terminal
		case result.Truncated:
			next = r.addBootstrap(m, floats.Row(t.NextFeatures, i, m.width), t.Times[i]+1)
		default:
			r.open[stream] = row
		}
		r.Rewards = append(r.Rewards, float32(result.Reward))
		r.Next = append(r.Next, next)
	}
}

// bootstrapOpenSteps truncates the unfinished episodes at the observations that their streams show.
func (r *Rollout) bootstrapOpenSteps(x *Experience) {
	for stream, row := range r.open {
		if row >= 0 {
			r.Next[row], r.open[stream] = r.addBootstrap(x.models, x.features(stream), r.Times[row]+1), -1
		}
	}
}

func (r *Rollout) addBootstrap(m *Models, features []float32, time int) (row int) {
	row = len(r.Times)
	r.Inputs, r.Times = append(r.Inputs, features...), append(r.Times, time)
	m.Agent.Normalize(r.Inputs[row*m.width:], features)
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
