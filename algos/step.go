package algos

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Step takes one step in every env. The result is valid until the next.
func (c *Collector) Step(ctx context.Context, explore Explorer) (*Transition, error) {
	return c.stepBy(ctx, explore, c.env.Step)
}

// StepWhile is like [Collector.Step], and calls update once the actions are
// chosen: while the envs step, if they are an [envs.Async], and else just before.
// The step may fail before or after that call.
func (c *Collector) StepWhile(ctx context.Context, explore Explorer, update func()) (*Transition, error) {
	if c.timedUpdate == nil {
		c.timedUpdate = func() {
			c.Report.EnvTime += c.tick()
			c.update()
			c.Report.UpdateTime += c.tick()
		}
	}
	c.update = update
	return c.stepBy(ctx, explore, func(ctx context.Context, actions []float64) ([]envs.Result, error) {
		if c.async != nil {
			return c.async.StepWhile(ctx, actions, c.timedUpdate)
		}
		c.timedUpdate()
		return c.env.Step(ctx, actions)
	})
}

// stepper is [envs.Vector.Step], or a stand-in.
type stepper func(ctx context.Context, actions []float64) ([]envs.Result, error)

func (c *Collector) stepBy(ctx context.Context, explore Explorer, step stepper) (*Transition, error) {
	c.state.Iteration = nil
	t, err := c.advance(ctx, explore, step)
	if err == nil {
		c.state.Failures = 0
		return t, nil
	}
	if ctx.Err() == nil {
		c.state.Failures++
	}
	if c.iterating {
		c.state.Iteration = &brokenIteration{Steps: c.state.Steps - c.begunAt, Report: c.Report}
	}
	return nil, err
}

// advance counts a step only once nothing more can fail.
func (c *Collector) advance(ctx context.Context, explore Explorer, step stepper) (*Transition, error) {
	if !c.state.Running {
		if err := c.start(ctx); err != nil {
			return nil, err
		}
	}
	if i := stuckEnv(c.check, c.state.Masks, c.maskSize); i >= 0 {
		return nil, fmt.Errorf("env %d, step %d: action_mask allows no action; allow one or end the episode, or set action_mask=false",
			i, c.state.Tallies[i].Length)
	}
	t := &c.step
	copy(t.Features, c.state.Features)
	t.Masks = append(t.Masks[:0], c.state.Masks...)
	c.Agent.Normalize(t.Inputs, t.Features)
	if !c.gpu.acts {
		c.fetchAgent()
	}
	explore(t.Actions, t.Inputs, t.Masks, c.Rand)
	if c.gpu.device != nil && c.gpu.device.Err() != nil {
		return nil, c.gpu.device.Err()
	}
	if !floats.AllFinite(t.Actions) {
		return nil, health.NotFinite("the policy's action")
	}
	c.Agent.Decode(c.decoded, t.Actions)
	c.Report.ActTime += c.tick()

	var err error
	if t.Results, err = step(ctx, c.decoded); err != nil {
		return nil, err
	}
	c.Report.EnvTime += c.tick()
	c.countEdges(t.Actions)
	for i := range t.Results {
		result, tally := &t.Results[i], &c.state.Tallies[i]
		t.Times[i] = tally.Length
		lostLife := c.atari != nil && tally.fell("lives", &result.Step)
		c.count(result, tally)
		if c.atari != nil {
			result.Terminated = result.Terminated || lostLife && c.atari.TerminalOnLifeLoss
			if c.atari.ClipReward {
				result.Reward = float64(cmp.Compare(result.Reward, 0))
			}
		}
		c.encode(t.NextFeatures, &t.NextMasks, i, result.Observation)
		c.encode(c.state.Features, &c.state.Masks, i, result.Next)
	}
	c.observe()
	return t, nil
}

// count adds one env's result to the steps and the report. A skipped step, such as
// the reset of a vector env with next-step autoreset, is not a step of the env.
func (c *Collector) count(result *envs.Result, tally *tally) {
	if result.Skipped {
		c.Report.CutOffSteps += tally.finish().Length
		return
	}
	c.state.Steps++
	c.Report.Reward += result.Reward
	if tally.add(&result.Step); result.Done() {
		c.Report.Episodes = append(c.Report.Episodes, tally.finish())
	}
}

// start resets the envs, with seeds that they have not had: old ones would
// replay old episodes, or an old failure.
func (c *Collector) start(ctx context.Context) error {
	if err := c.findActionRange(ctx); err != nil {
		return err
	}
	purpose := "train"
	if c.Steps() > 0 {
		purpose += fmt.Sprint(" from step ", c.Steps())
	}
	if c.state.Failures > 0 {
		purpose += fmt.Sprint(" after failure ", c.state.Failures)
	}
	observations, err := c.env.Reset(ctx, envs.Seeds(c.opts.Seed, purpose, c.env.Len()))
	if err != nil {
		return err
	}
	for i, obs := range observations {
		c.Report.CutOffSteps += c.state.Tallies[i].Length
		c.encode(c.state.Features, &c.state.Masks, i, obs)
	}
	clear(c.state.Tallies)
	c.observe()
	c.state.Running = true
	c.Report.EnvTime += c.tick()
	return nil
}

func (c *Collector) observe() {
	if c.frozen {
		c.Agent.ObserveLater(c.state.Features)
	} else {
		c.Agent.Observe(c.state.Features)
	}
}

// encode fills row i of features and masks.
func (c *Collector) encode(features []float32, masks *[]bool, i int, obs envs.Observation) {
	setMask(masks, i, len(c.state.Tallies), c.Agent.Encode(floats.Row(features, i, c.width), obs), c.maskSize)
}

// setMask fills row i of the masks of n envs, which stay empty until one is not nil.
func setMask(masks *[]bool, i, n int, mask []bool, size int) {
	if len(*masks) == 0 {
		if mask == nil {
			return
		}
		*masks = floats.PadTrue(nil, n*size)
	}
	floats.PadTrue(append(floats.Row(*masks, i, size)[:0], mask...), size)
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
