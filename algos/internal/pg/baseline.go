package pg

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Predictor predicts returns from the loop's rollout.
type Predictor interface {
	// Values returns a value for each row of the rollout's inputs.
	Values() ([]float32, error)
	// Network returns the model that gives the values, or nil if each fit starts afresh.
	Network() *algos.Model
}

// Baseline is a [Predictor] that is fitted apart from the policy.
type Baseline interface {
	Predictor
	// Fit moves the values towards the loop's Returns, and returns the mean
	// squared error that it saw on the way.
	Fit(learningRate float64) (float64, error)
	State() algos.State
}

// NewBaseline returns the baseline that the settings ask for. Share is
// share_features_extractor, as [Policy.NewValueNet] takes it.
func (p *Policy) NewBaseline(s *algos.BaselineSettings, share *bool) (Baseline, error) {
	if s.Baseline == "linear" {
		if share != nil && *share || p.settings.NetArchVF != nil {
			return nil, errors.New("baseline=linear has no network for net_arch.vf or share_features_extractor to act on; set baseline=mlp")
		}
		return newLinearBaseline(p.loop)
	}
	v, err := p.NewValueNet(share)
	if err != nil {
		return nil, err
	}
	fitted := &FittedValues{ValueNet: v, settings: s}
	fitted.update, err = p.loop.Trace(fitted.step)
	return fitted, err
}

// Estimate is [algos.OnPolicy.Estimate] on the values of a predictor.
func (p *Policy) Estimate(predictor Predictor, returnLambda float64) error {
	values, err := predictor.Values()
	if err != nil {
		return err
	}
	return p.loop.Estimate(predictor.Network(), values, returnLambda)
}

// ShapeAdvantages scales the advantages, and then makes them all positive if that is asked for.
func (p *Policy) ShapeAdvantages(positive bool) error {
	if err := p.loop.ScaleAdvantages(); err != nil || !positive {
		return err
	}
	advantages := p.loop.Advantages
	lowest := slices.Min(advantages)
	for i := range advantages {
		advantages[i] = advantages[i] - lowest + 1e-8
	}
	return nil
}

// ValueNet is a value network, or a value head on the features of the policy's.
type ValueNet struct {
	*algos.Model
	policy *Policy
	loop   *algos.OnPolicy
	shared bool

	predict        *algos.Update
	width          int // The model takes this many inputs.
	inputs, values ad.Result
	outputs        ad.Result // They are the policy's, if its features are shared.
}

// NewValueNet returns one that shares the policy's features if share says so,
// or if that is nil and the features come from convolutions or the user's module.
func (p *Policy) NewValueNet(share *bool) (v *ValueNet, err error) {
	canShare := len(p.settings.CriticOnly) == 0 && p.sde == nil && !p.loop.Central()
	if share != nil && *share && !canShare {
		return nil, errors.New("share_features_extractor is not supported for critic_only, use_sde or a game's central_value; turn one off")
	}
	v = &ValueNet{policy: p, loop: p.loop, shared: share != nil && *share || share == nil && canShare && p.loop.HasExtractor()}
	if v.shared {
		v.Model, err = p.loop.NewModel("value network", algos.ModelDesign{OnFeatures: true, Outputs: 1})
	} else {
		v.Model, err = p.loop.NewValue()
	}
	if err != nil {
		return nil, err
	}
	p.loop.SetValue(func(x ad.Value) ad.Value {
		if v.shared {
			_, x = p.Trace(x, false)
		}
		return v.Of(x)
	})
	v.predict, err = p.loop.Trace(func(u *algos.Update) {
		x := u.Input(&p.loop.Rollout.Inputs, p.loop.Width())
		if v.shared {
			var outputs ad.Value
			outputs, x = p.Trace(x, false)
			v.outputs = ad.Keep(outputs)
		}
		v.width, v.inputs, v.values = x.Cols(), ad.Keep(x), ad.Keep(v.Of(x))
	})
	return v, err
}

// Network implements [Predictor].
func (v *ValueNet) Network() *algos.Model { return v.Model }

// Values returns one for each row of the rollout's inputs.
func (v *ValueNet) Values() ([]float32, error) {
	err := v.predict.Run()
	return v.values.Floats(), err
}

// Freeze is [Policy.Freeze] for a caller that has just asked for the Values, and
// runs nothing from [Policy.AfterFreeze]. It spares the policy a second pass, where it can.
func (v *ValueNet) Freeze() (Score, error) {
	if v.shared {
		return v.policy.freezeAt(v.outputs.Floats())
	}
	if outputs := v.loop.Outputs(); outputs != nil {
		return v.policy.freezeAt(outputs)
	}
	return v.policy.Freeze()
}

// WithPolicy applies the policy's network and the value's, in training. Each
// that needs the observations asks for them, so that two threads share nothing.
func (v *ValueNet) WithPolicy(obs func() ad.Value) (outputs, values ad.Value) {
	outputs, features := v.policy.Trace(obs(), true)
	if v.shared {
		return outputs, v.Train(features)
	}
	return outputs, v.Train(obs())
}

// FittedValues is a [Baseline] that takes its own steps. They leave shared
// layers alone: so many would move the policy far from where its one step put it.
type FittedValues struct {
	*ValueNet
	settings *algos.BaselineSettings

	update           *algos.Update
	learningRate     float64
	loss             ad.Result
	x                []float32 // It has the model's inputs for each row of the rollout.
	order, minibatch []int     // They index rows of the rollout.
}

func (v *FittedValues) step(u *algos.Update) {
	read := u.Input
	if v.settings.BatchSize > 0 {
		read = func(all *[]float32, cols int) ad.Value { return u.Gather(all, cols, &v.minibatch) }
	}
	loss := ad.MSE(v.Train(read(&v.x, v.width)), read(&v.loop.Returns, 1))
	u.Minimize(loss, &v.learningRate, v.Model)
	v.loss = ad.Keep(loss)
}

// Fit implements [Baseline].
func (v *FittedValues) Fit(learningRate float64) (float64, error) {
	n := v.loop.Rollout.Len()
	v.x, v.learningRate = v.inputs.Floats()[:n*v.width], learningRate
	var total, steps float64
	for range v.settings.NCriticUpdates {
		for v.minibatch = range slices.Chunk(v.nextOrder(), cmp.Or(v.settings.BatchSize, n)) {
			if err := v.update.Run(); err != nil {
				return 0, err
			}
			total, steps = total+v.loss.Float(), steps+1
		}
	}
	return total / steps, nil
}

// nextOrder shuffles the rows, unless they make a single minibatch.
func (v *FittedValues) nextOrder() []int {
	if size, n := v.settings.BatchSize, v.loop.Rollout.Len(); size == 0 || size >= n {
		for i := range floats.Resize(&v.order, n) {
			v.order[i] = i
		}
		return v.order
	}
	return Shuffle(&v.order, v.loop.Rollout.Len(), v.loop.Rand)
}
