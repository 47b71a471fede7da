// Package pg is the skeleton that the policy-gradient learners share.
package pg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/algos/internal/memory"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// Learner is the part of a policy-gradient learner that is not its update.
type Learner struct {
	*algos.Collector
	Pi      *algos.Model
	Rollout algos.Rollout
	// The estimates for the rollout. Values also covers its bootstrap rows.
	Values, Advantages, Returns []float32

	policyScores
	standardize  *algos.Update
	standardized ad.Result

	settings  algos.OnPolicySettings
	spec      envs.Spec
	head      agent.Head
	stateSize int // of a recurrent policy
	// normalize_reward sets values if robust_reward is on, and scaler if it is off.
	scaler     *rewardScaler
	values     *valueScale
	advantages Moments
	symptoms   symptoms
}

// New returns the skeleton of a learner whose rollouts have steps steps an env.
// The design needs only its Algo.
func New(design agent.Design, env envs.Vector, s algos.OnPolicySettings, steps int, opts algos.Options) (*Learner, error) {
	spec := env.Spec()
	design.Head, design.IgnoreMask = cmp.Or(design.Head, headFor(spec.Action)), !s.ActionMask
	fit := func(bytesPerStep float64) error {
		rows := float64(steps) * float64(env.Len())
		return sysmem.Fit(rows*bytesPerStep, fmt.Sprintf("a rollout of %.0f steps", rows), conformance.Remedy(spec, "lower n_steps or envs, or narrow net_arch"))
	}
	if err := fit(memory.LeastBytesPerRow(spec)); err != nil {
		return nil, err
	}
	c, err := algos.NewCollector(env, design, s.Settings, opts)
	if err != nil {
		return nil, err
	}
	if err := fit(bytesPerStep(c, s.Settings, design.Memory.Size())); err != nil {
		c.Close()
		return nil, err
	}
	c.KeepOnGPU()
	l := &Learner{Collector: c, Pi: c.NewActor("policy"), settings: s, spec: spec, head: design.Head, stateSize: design.Memory.Size()}
	if !c.Pretrained() {
		kernel.Fill(l.logStd(), float32(s.LogStdInit))
	}
	if s.NormalizeReward && s.RobustReward {
		l.values = &valueScale{}
	} else if s.NormalizeReward {
		l.scaler = newRewardScaler(env.Len(), s.Gamma, s.ScaleFree)
		l.Rollout.ScaleReward = l.scaler.scale
	}
	if l.standardize, err = c.Trace(func(u *algos.Update) { l.standardized = ad.Keep(Standardize(u.Input(&l.Advantages, 1))) }); err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

// bytesPerStep estimates what each step of a rollout takes. Beside the networks'
// share, it keeps the inputs that only a critic sees, and the state of each memory.
func bytesPerStep(c *algos.Collector, s algos.Settings, state int) float64 {
	const stateCopies = 3 // the policy's, the value's, and one to reorder them
	network := c.Agent.Network()
	inputs, _, _ := network.Shape()
	unseen := c.Width() - (inputs - state)
	return memory.BytesPerRow(network, s) + 4*float64(unseen+stateCopies*state)
}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Collector.State().Add("policy.adam", l.Pi.AdamState())
	state["symptoms"] = &l.symptoms
	if l.scaler != nil {
		state["reward_scaler"] = l.scaler
	}
	if l.values != nil {
		state["value_scale"] = l.values
	}
	if l.settings.RobustReward {
		state["advantage_scale"] = &l.advantages
	}
	return state
}

// Collect begins an iteration and fills the rollout.
func (l *Learner) Collect(ctx context.Context, steps int) error {
	l.Begin()
	err := l.Rollout.Collect(ctx, l.Collector, steps)
	if err == nil && l.values != nil {
		l.removeOffset()
	}
	return err
}

// Batch returns the rollout's steps.
func (l *Learner) Batch() Batch {
	r := &l.Rollout
	return Batch{Inputs: r.Inputs[:r.Len()*l.Width()], Actions: r.Actions, Masks: r.Masks, States: r.States}
}

// Estimate sets Values, Advantages, and Returns for the baseline to learn. The last two each have their own λ.
func (l *Learner) Estimate(baseline Predictor, lambda, returnLambda float64) error {
	values, err := baseline.Values()
	if err != nil {
		return err
	}
	if !floats.AllFinite(values) {
		return health.NotFinite("the value estimate")
	}
	if l.Values = append(l.Values[:0], values...); l.values != nil {
		l.values.toReturns(l.Values)
	}
	n := l.Rollout.Len()
	l.Rollout.GAE(floats.Resize(&l.Advantages, n), l.Values, l.settings.Gamma, lambda)
	l.Rollout.GAE(floats.Resize(&l.Returns, n), l.Values, l.settings.Gamma, returnLambda)
	for i := range l.Returns {
		l.Returns[i] += l.Values[i]
	}
	if l.values != nil {
		l.scaleEstimates()
	}
	return nil
}

// Standardize centres advantages and scales them to deviation 1. It leaves a
// single one as it is, since that would always become 0.
func Standardize(advantages ad.Value) ad.Value {
	n := ad.Rows(advantages)
	several := ad.Less(1, n)
	centred := ad.Sub(advantages, ad.Mul(several, ad.Mean(advantages)))
	std := ad.Sqrt(ad.Div(ad.Sum(ad.Square(centred)), ad.Max(ad.Sub(n, 1), 1)))
	return ad.Div(centred, ad.Where(several, ad.Add(std, 1e-8), 1))
}

// ShapeAdvantages standardises Advantages, and then makes them all positive,
// as the settings ask.
func (l *Learner) ShapeAdvantages(standardize, positive bool) error {
	if standardize && l.settings.RobustReward {
		l.scaleAdvantages()
	} else if standardize {
		if err := l.standardize.Run(); err != nil {
			return err
		}
		copy(l.Advantages, l.standardized.Floats())
	} else if l.values != nil {
		kernel.Scale(l.Advantages, float32(1/l.values.Returns.Std()))
	}
	if positive {
		lowest := slices.Min(l.Advantages)
		for i := range l.Advantages {
			l.Advantages[i] = l.Advantages[i] - lowest + 1e-8
		}
	}
	return nil
}

// Shuffle replaces order with a random order of the numbers below n.
func (l *Learner) Shuffle(order *[]int, n int) []int {
	rows := floats.Resize(order, n)
	clear(rows) // takes back at once the cache lines that other threads have read
	for i := range rows {
		j := l.Rand.IntN(i + 1)
		rows[i] = rows[j]
		rows[j] = i
	}
	return rows
}
