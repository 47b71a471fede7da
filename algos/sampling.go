package algos

import (
	"context"
	"math/rand/v2"
)

// warmUpSteps is how long the statistics of observations follow every step. In
// rollouts that begin later, they are steady enough to stand still.
const warmUpSteps = 2048

// sampler takes the steps of a rollout. What one env does in it depends on no
// other env, so that groups of envs can go at their own pace with the same
// result: each env has a random stream, and the statistics are frozen.
type sampler struct {
	c       *Collector
	sources []rand.PCG
	streams []*rand.Rand
	choose  Explorer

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
	s.choose = func(actions, inputs []float32, masks []bool, _ *rand.Rand) {
		c.Agent.ChooseEach(actions, inputs, masks, s.streams)
	}
	return s
}

// begin prepares for the steps that a rollout lacks, given the rows that it has.
func (s *sampler) begin(steps, rows int) {
	c := s.c
	if s.scouts != nil && s.scouts.parent != c.Agent {
		s.scouts = nil // the caller has replaced the agent
	}
	if s.scouts == nil && s.grouped {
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
		return c.Step(ctx, s.choose)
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
