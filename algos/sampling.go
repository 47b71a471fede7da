package algos

import (
	"context"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// warmUpSteps is how long the statistics of observations follow every step. In
// rollouts that begin later, they are steady enough to stand still.
const warmUpSteps = 2048

// sampler takes the steps of a rollout. What one env does in it depends on no
// other env, so that groups of envs can go at their own pace with the same
// result: each env has a random stream, and the statistics are frozen.
type sampler struct {
	c           *Collector
	sources     []rand.PCG
	streams     []*rand.Rand
	own, choose Explorer
	// The states of a recurrent agent, before and after the step under way.
	states, next []float32

	grouped  bool // the envs form several groups, and so get scouts
	scouts   *scouts
	scouting bool
	left     int // steps of each env
}

func newSampler(c *Collector) *sampler {
	s := &sampler{c: c, sources: make([]rand.PCG, c.env.Len()), grouped: c.async != nil && len(c.async.Groups()) > 1}
	for i := range s.sources {
		s.streams = append(s.streams, rand.New(&s.sources[i]))
	}
	size := c.memory.Size()
	s.states, s.next = make([]float32, c.env.Len()*size), make([]float32, c.env.Len()*size)
	s.own = func(actions, inputs []float32, masks []bool, _ *rand.Rand) {
		copy(s.states, c.state.Memory)
		for i := 0; size > 0 && i < c.env.Len(); i++ {
			if c.state.Tallies[i].Length == 0 {
				clear(floats.Row(s.states, i, size))
			}
		}
		c.Agent.Recall(actions, s.next, inputs, s.states, masks, s.streams)
	}
	return s
}

// begin prepares for the steps that a rollout lacks, given the rows that it has.
func (s *sampler) begin(steps, rows int, explore Explorer) {
	c := s.c
	c.fetchAgent() // before any scout reads it
	if s.choose = s.own; explore != nil {
		s.choose = explore
	}
	canScout := s.grouped && explore == nil && len(s.states) == 0 // scouts know only the plain agent
	if s.scouts != nil && (s.scouts.parent != c.Agent || !canScout) {
		s.scouts = nil // the caller has replaced the agent
	}
	if s.scouts == nil && canScout {
		s.scouts = newScouts(c)
	}
	for i := range s.sources {
		s.sources[i].Seed(c.Rand.Uint64(), c.Rand.Uint64())
	}
	s.left, c.frozen = steps, c.env.Len() > 1 && c.Steps()-rows >= warmUpSteps
	if c.frozen && rows == 0 {
		c.Agent.Observe(nil) // applies what ObserveLater gathered in the last rollout
	}
}

func (s *sampler) step(ctx context.Context) (*Transition, error) {
	c := s.c
	if !s.scouting && s.scouts != nil && c.state.Running && (c.frozen || !c.normalizes) {
		s.scouting = true
		s.scouts.start(ctx, s.left, c.state.Features, c.state.Masks, s.streams)
	}
	if s.left--; !s.scouting {
		t, err := c.Step(ctx, s.choose)
		if err == nil {
			c.state.Memory = append(c.state.Memory[:0], s.next...)
		}
		return t, err
	}
	s.scouts.await()
	c.Report.EnvTime += c.tick()
	t, err := c.stepBy(ctx, s.scouts.explore, s.scouts.step)
	if err != nil {
		c.Restart() // some envs have gone on, past what is counted
	}
	return t, err
}

func (s *sampler) end() {
	c := s.c
	if c.frozen = false; s.scouting {
		s.scouting = false
		acting := min(s.scouts.finish(), c.Report.EnvTime)
		c.Report.EnvTime, c.Report.ActTime = c.Report.EnvTime-acting, c.Report.ActTime+acting
	}
}
