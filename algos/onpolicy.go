package algos

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// OnPolicy is the loop of the on-policy learners: it collects a rollout, and has an
// [Algorithm] learn from it. A learner holds one, and embeds its Models.
type OnPolicy struct {
	*Collector
	Rollout Rollout
	// LearningRate is what the schedule gives for this iteration.
	LearningRate float64
	// [OnPolicy.Estimate] sets these for the rollout. Values also covers its bootstrap rows.
	Values, Advantages, Returns []float32
	// Rewards applies normalize_reward and robust_reward.
	Rewards *reward.Rollout

	settings     *RolloutSettings
	standardize  *Update
	standardized ad.Result
}

// NewOnPolicy returns a loop on env, or on [Options.Experience] if env is nil. If the design has
// no Head, the action space chooses it. The loop reads the settings for as long as it runs.
func NewOnPolicy(env envs.Vector, design agent.Design, s *RolloutSettings, opts Options) (*OnPolicy, error) {
	if err := settings.Of(s).Validate(); err != nil {
		return nil, err
	}
	x, err := experienceOf(env, opts)
	if err != nil {
		return nil, err
	}
	if design.IgnoreMask = !s.ActionMask; design.Head == "" {
		design.Head = stochasticHead(x.spec.Action)
	} else if err := agent.Normal.Fits(x.spec.Action); design.Head == agent.Normal && err != nil {
		return nil, fmt.Errorf("use_sde %w", err)
	}
	size := newBatchMemory(x.spec, float64(s.NSteps)*float64(x.typical), "a rollout of %.0f steps", "lower n_steps or envs, or narrow net_arch")
	if err := size.fitSpaces(x.spec); err != nil {
		return nil, err
	}
	if a := x.acting; a != nil && *cmp.Or(s.CentralValue, &a.stateHelps) {
		design.State = &a.state
	}
	c, err := newCollector(env, x, design, &s.Settings, opts)
	if err != nil {
		return nil, err
	}
	c.config = s
	if c.KeepOnGPU(); env != nil && c.gpu.device == nil { // A GPU would round the outputs differently.
		c.vector.keepOutputs()
	}
	if _, _, weights := c.Agent.Module.Shape(); !c.Pretrained() {
		kernel.Fill(c.Agent.Params()[weights:], float32(s.LogStdInit))
	}
	o := &OnPolicy{Collector: c, settings: s, Rewards: reward.NewRollout(s.Gamma, s.NormalizeReward, s.RobustReward, s.ScaleFree)}
	if err = size.fit(c.bytesPerStep()); err == nil {
		o.standardize, err = c.Trace(func(u *Update) { o.standardized = ad.Keep(reward.Standardize(u.Input(&o.Advantages, 1))) })
	}
	if err == nil && s.ExplorationBonus {
		err = c.startBonus(s.NormalizeReward && s.RobustReward)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return o, nil
}

func stochasticHead(action envs.Space) agent.Head {
	for _, head := range []agent.Head{agent.Gaussian, agent.Mixed} {
		if head.Fits(action) == nil {
			return head
		}
	}
	return agent.Categorical
}

// Iterate collects n_steps steps of every env, and then calls the algorithm once.
// If the explorer is nil, the actions are sampled from the agent.
func (o *OnPolicy) Iterate(ctx context.Context, explorer Explorer, algorithm Algorithm) (*Report, error) {
	s, r := o.settings, &o.Rollout
	o.LearningRate = o.Scheduled(s.LearningRate, s.LRSchedule)
	o.Begin()
	if err := r.collect(ctx, o.Collector, s.NSteps, explorer, o.Rewards); err != nil {
		return nil, err
	}
	o.Rewards.RemoveOffset(r.Rewards, r.Times, r.Next)
	if err := algorithm.Learn(); err != nil {
		return nil, err
	}
	if s.LogStdMin != nil {
		o.raiseLogStd(float32(*s.LogStdMin))
	}
	return o.End()
}

// raiseLogStd applies log_std_min to the end of the policy's parameters, which is empty unless the action has a Box.
func (o *OnPolicy) raiseLogStd(least float32) {
	o.Fetch()
	_, _, weights := o.Agent.Module.Shape()
	logStds := o.Agent.Params()[weights:]
	for i := range logStds {
		logStds[i] = max(logStds[i], least)
	}
}

// Estimate sets Values, Advantages and Returns, given the value network's output for each row of the
// rollout's Inputs. The returns are that network's targets, and have a λ of their own. When robust_reward
// moves their units, Estimate adjusts the network so that it predicts the same returns. The network may be nil.
func (o *OnPolicy) Estimate(network *Model, values []float32, returnLambda float64) error {
	s, r := o.settings, &o.Rollout
	if len(values) != len(r.Times) {
		return fmt.Errorf("the rollout has %d rows of inputs, but there are %d values", len(r.Times), len(values))
	}
	if !floats.AllFinite(values) {
		return health.NotFinite("the value estimate")
	}
	o.Values = append(o.Values[:0], values...)
	o.Rewards.ToReturns(o.Values)
	r.GAE(floats.Resize(&o.Advantages, r.Len()), o.Values, s.Gamma, s.GAELambda)
	r.GAE(floats.Resize(&o.Returns, r.Len()), o.Values, s.Gamma, returnLambda)
	for i := range o.Returns {
		o.Returns[i] += o.Values[i]
	}
	if scale, shift := o.Rewards.ToValues(o.Returns, o.Values); network != nil && (scale != 1 || shift != 0) {
		o.rescaleOutput(network, scale, shift)
	}
	return nil
}

// rescaleOutput turns a network's output v into scale·v + shift, as PopArt does (van Hasselt et al., 2016).
// Otherwise one bad episode after many good ones would inflate every value, and so every advantage.
// A network that does not end in a dense layer has to learn the new units.
func (o *OnPolicy) rescaleOutput(m *Model, scale, shift float64) {
	if m.network == nil {
		return
	}
	if weights, bias, ok := m.network.OutputLayer(); ok {
		o.Fetch()
		params := m.Params.Values
		kernel.Scale(params[weights.Lo:weights.Hi], float32(scale))
		params[bias.Lo] = float32(scale*float64(params[bias.Lo]) + shift)
	}
}

// ScaleAdvantages standardises Advantages if normalize_advantage is set. Otherwise it gives them the units of Values.
func (o *OnPolicy) ScaleAdvantages() error {
	switch s := o.settings; {
	case !s.NormalizeAdvantage:
		_, unit := o.Rewards.ValueUnits()
		kernel.Scale(o.Advantages, float32(1/unit))
	case s.RobustReward:
		o.Rewards.StandardizeAdvantages(o.Advantages)
	default:
		if err := o.standardize.Run(); err != nil {
			return err
		}
		copy(o.Advantages, o.standardized.Floats())
	}
	return nil
}

// Outputs returns those of the policy's network for each step of the rollout, if acting has left
// them all at hand, and otherwise nil. They have the bits that applying the network again would give.
func (o *OnPolicy) Outputs() []float32 {
	_, width, _ := o.Agent.Module.Shape()
	if s := o.vector.sampler; s != nil && len(s.outputs) == o.Rollout.Len()*width {
		return s.outputs
	}
	return nil
}

// Central reports whether the value function sees a game's state, which follows the observation in each row of inputs.
func (o *OnPolicy) Central() bool { return o.design.State != nil }

// State holds the agent and the loop. A learner adds its other models to it.
func (o *OnPolicy) State() State {
	state := o.Collector.State()
	o.Rewards.AddState(state)
	return state
}
