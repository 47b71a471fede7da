package algos

import (
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// vectorDriver steps a vector of envs. Each env is a stream, and all of them take every step.
type vectorDriver struct {
	env     envs.Vector
	async   envs.Async // It is nil unless env is one.
	x       *Experience
	m       *Models
	state   vectorState
	all     []int // It numbers the streams.
	decoded []float64
	outputs []float32 // The agent's network gave these last, if keepOutputs has been called.
	sampler *sampler
	frozen  bool // Observations change the normalisation only later.

	meanwhile updater
	update    func() // It is runUpdate, bound once so that a step allocates nothing.
}

// vectorState has exported fields for checkpoints.
type vectorState struct {
	// Running is false if the envs must be reset before their next step.
	Running bool
	// Failures counts the envs' errors since their last good step.
	Failures int
}

func (d *vectorDriver) init(env envs.Vector, x *Experience) {
	*d = vectorDriver{env: env, async: vecenv.AsAsync(env), x: x, m: x.models, decoded: make([]float64, env.Len()*x.models.actionSize)}
	for i := range env.Len() {
		d.all = append(d.all, i)
	}
	d.update = d.runUpdate
}

// step implements driver.
func (d *vectorDriver) step(ctx context.Context, explorer Explorer, meanwhile updater) (*Transition, error) {
	var results []envs.Result
	err := d.act(ctx, explorer)
	if err == nil {
		results, err = d.stepEnvs(ctx, meanwhile)
	}
	return d.finish(ctx, results, err)
}

// act begins a step, and leaves the envs' actions in d.decoded.
func (d *vectorDriver) act(ctx context.Context, explorer Explorer) error {
	m := d.m
	if err := d.start(ctx); err != nil {
		return err
	}
	t := d.x.begin(d.all...)
	if i := stuckEnv(d.x.check, t.Masks, m.maskSize); i >= 0 {
		return fmt.Errorf("env %d, step %d: %w", i, t.Times[i], m.stuck())
	}
	if err := m.explore(t, explorer); err != nil {
		return err
	}
	m.Agent.Decode(d.decoded, t.Actions)
	m.Report.ActTime += m.tick()
	return nil
}

// stepEnvs calls meanwhile during the step if the envs are an [envs.Async], and otherwise just before it.
func (d *vectorDriver) stepEnvs(ctx context.Context, meanwhile updater) ([]envs.Result, error) {
	if d.meanwhile = meanwhile; meanwhile != nil {
		if d.async != nil {
			return d.async.StepWhile(ctx, d.decoded, d.update)
		}
		d.runUpdate()
	}
	return d.env.Step(ctx, d.decoded)
}

func (d *vectorDriver) runUpdate() {
	d.m.Report.EnvTime += d.m.tick()
	d.meanwhile.update()
	d.m.Report.UpdateTime += d.m.tick()
}

// finish records a step, unless it has failed.
func (d *vectorDriver) finish(ctx context.Context, results []envs.Result, err error) (*Transition, error) {
	if err != nil {
		if ctx.Err() == nil {
			d.state.Failures++
		}
		return nil, err
	}
	d.state.Failures = 0
	d.m.Report.EnvTime += d.m.tick()
	t := d.x.finish(results)
	d.m.countEdges(t.Actions)
	d.observe()
	return t, nil
}

// purpose names the seeds of a reset at a step. The envs have not had
// those, since old seeds would replay old episodes, or an old failure.
func (s *vectorState) purpose(steps int) string {
	purpose := "train"
	if steps > 0 {
		purpose += fmt.Sprint(" from step ", steps)
	}
	if s.Failures > 0 {
		purpose += fmt.Sprint(" after failure ", s.Failures)
	}
	return purpose
}

// start resets the envs, unless they are running.
func (d *vectorDriver) start(ctx context.Context) error {
	if d.state.Running {
		return nil
	}
	if err := d.findActionRange(ctx); err != nil {
		return err
	}
	m := d.m
	observations, err := d.env.Reset(ctx, envs.Seeds(m.opts.Seed, d.state.purpose(m.Steps()), d.env.Len()))
	if err != nil {
		return err
	}
	for i, obs := range observations {
		m.Report.CutOffSteps += d.x.streams.Tallies[i].finish().Length
		d.x.show(i, obs)
	}
	d.observe()
	d.state.Running = true
	m.Report.EnvTime += m.tick()
	return nil
}

// observe adds the envs' latest observations to the agent's statistics.
func (d *vectorDriver) observe() {
	if d.frozen {
		d.m.Agent.ObserveLater(d.x.streams.Features)
	} else {
		d.m.Agent.Observe(d.x.streams.Features)
	}
}

// stuckEnv returns the first env whose mask allows no action, or -1.
func stuckEnv(check *envs.Checker, masks []bool, size int) int {
	for i := 0; i*size < len(masks); i++ {
		if check.Stuck(floats.Row(masks, i, size)) {
			return i
		}
	}
	return -1
}
