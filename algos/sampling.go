package algos

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// warmUpSteps is how long the statistics of observations follow every step. In
// rollouts that begin later, they are steady enough to stand still.
const warmUpSteps = 2048

// sampler drives a vector of envs through a rollout. What one env does in it depends on
// no other env, so that groups of envs can go at their own pace with the same result:
// each env has its own random numbers, and the statistics are frozen.
type sampler struct {
	d       *vectorDriver
	sources []rand.PCG
	rngs    []*rand.Rand
	next    []float32 // A recurrent agent has these states after the step under way.
	outputs []float32 // The network gave these in the steps that the sampler has taken itself.

	grouped bool // The envs form several groups, each of which can have a worker.
	workers *rolloutWorkers
	working bool
	left    int // Each env has this many steps to go.
}

// beginRollout returns the driver of the steps that a rollout lacks, given the rows that it has.
func (d *vectorDriver) beginRollout(steps, rows int, explorer Explorer) *sampler {
	m, n := d.m, d.env.Len()
	if d.sampler == nil {
		d.sampler = &sampler{d: d, sources: make([]rand.PCG, n), next: make([]float32, n*m.stateSize)}
		d.sampler.grouped = d.async != nil && len(d.async.Groups()) > 1
		for i := range n {
			d.sampler.rngs = append(d.sampler.rngs, rand.New(&d.sampler.sources[i]))
		}
	}
	s := d.sampler
	m.fetchAgent() // The workers read it.

	// Workers know only the plain agent, and the caller may have replaced that.
	if !s.grouped || explorer != nil || len(s.next) > 0 {
		s.workers = nil
	} else if s.workers == nil || s.workers.parent != m.Agent {
		s.workers = newRolloutWorkers(d)
	}
	for i := range s.sources {
		s.sources[i].Seed(m.Rand.Uint64(), m.Rand.Uint64())
	}
	s.outputs = s.outputs[:0]
	s.left, d.frozen = steps, n > 1 && m.Steps()-rows >= warmUpSteps
	if d.frozen && rows == 0 {
		m.Agent.Observe(nil) // This applies what ObserveLater gathered in the last rollout.
	}
	return s
}

// Explore samples from the agent.
func (s *sampler) Explore(t *Transition) {
	if size := s.d.m.stateSize; size > 0 {
		copy(floats.Resize(&t.States, len(s.next)), s.d.x.streams.Memory)
		for i, time := range t.Times {
			if time == 0 {
				clear(floats.Row(t.States, i, size))
			}
		}
	}
	s.d.outputs = nil // They stay so if the caller has replaced the agent.
	s.d.m.Agent.Recall(t.Actions, s.next, t.Inputs, t.States, t.Masks, s.rngs)
	s.outputs = append(s.outputs, s.d.outputs...)
}

// keepOutputs lets the sampler see what the agent's network gives.
func (d *vectorDriver) keepOutputs() {
	m := d.m
	pass := m.Agent.Module.Bind(m.Agent.Params(), m.Pool)
	m.Agent = m.Agent.ForkWith(func(inputs []float32) []float32 {
		d.outputs = pass.Forward(inputs)
		return d.outputs
	})
}

// step implements driver. With no explorer, it samples from the agent.
func (s *sampler) step(ctx context.Context, explorer Explorer, _ updater) (*Transition, error) {
	d, streams := s.d, &s.d.x.streams
	if !s.working && s.workers != nil && d.state.Running && (d.frozen || !d.m.normalizes) {
		s.working = true
		s.workers.start(ctx, s.left, streams.Features, streams.Masks, s.rngs)
	}
	if s.left--; s.working {
		return s.stepFromWorkers(ctx)
	}
	if explorer == nil {
		explorer = s
	}
	t, err := d.step(ctx, explorer, nil)
	if err == nil && len(s.next) > 0 {
		streams.Memory = append(streams.Memory[:0], s.next...)
	}
	return t, err
}

// stepFromWorkers records a step that the workers have taken already.
func (s *sampler) stepFromWorkers(ctx context.Context) (*Transition, error) {
	d := s.d
	results, err := s.workers.next()
	d.m.Report.EnvTime += d.m.tick()
	if err = cmp.Or(d.act(ctx, s.workers), err); err != nil {
		d.state.Running = false // Some envs have gone on, past what is counted.
	}
	return d.finish(ctx, results, err)
}

func (s *sampler) end() {
	s.d.frozen = false
	if report := &s.d.m.Report; s.working {
		s.working = false
		acting := min(s.workers.finish(), report.EnvTime)
		report.EnvTime, report.ActTime = report.EnvTime-acting, report.ActTime+acting
	}
}
