package pg

import (
	"cmp"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
)

// Steps are the steps of a rollout in a formula, with the policy on them.
type Steps struct {
	// Pi is the policy, and Old what it was when it took the steps.
	Pi, Old                         dist.Distribution
	LogProb, OldLogProb, Advantages ad.Value
	// Arguments are what Pi is made from.
	Arguments []ad.Value
}

// Score is how the policy does on the whole rollout. KL is its divergence from the old one.
type Score struct{ Loss, Entropy, KL float64 }

// policyScores evaluates the policy on the whole rollout.
type policyScores struct {
	// OldLogProb has that of each action, by the policy at the last Freeze.
	OldLogProb []float32
	// oldArguments are those of that policy's distribution, with a row for each step.
	oldArguments []float32

	inputs       []float32 // They leave out the rollout's bootstrap rows.
	obs, actions ad.Value
	steps        Steps
	// frozen takes the policy for the old one, and moved goes on to compare the
	// two. known is like frozen, for outputs of the network that are at hand.
	frozen, known frozenScore
	outputs       []float32
	moved         *algos.Update
	movedLoss, kl ad.Result
	sampled       sampledScore
}

type frozenScore struct {
	*algos.Update
	arguments, logProb, entropy, loss ad.Result
}

// SetLoss gives the loss that [Policy.Freeze] and [Policy.Score] report.
func (p *Policy) SetLoss(loss func(Steps) ad.Value) error {
	p.sampled.loss = loss
	trace := func(f *frozenScore, outputs func(*algos.Update) ad.Value) (err error) {
		f.Update, err = p.loop.Trace(func(u *algos.Update) {
			p.actions = u.Input(&p.loop.Rollout.Actions, p.loop.Spec.Action.Size())
			p.steps = p.stepsOf(outputs(u))
			f.arguments, f.logProb = ad.Keep(ad.Concat(p.steps.Arguments...)), ad.Keep(p.steps.LogProb)
			f.entropy, f.loss = ad.Keep(ad.Mean(p.steps.Pi.Entropy())), ad.Keep(loss(p.steps))
		})
		return err
	}
	_, width, _ := p.loop.Agent.Module.Shape()
	width -= p.stateSize
	// Frozen comes last, so that later plans go on from its values.
	err := cmp.Or(
		trace(&p.known, func(u *algos.Update) ad.Value { return u.Input(&p.outputs, width) }),
		trace(&p.frozen, func(u *algos.Update) (outputs ad.Value) {
			p.obs, outputs = p.outputsOn(u.Input)
			return outputs
		}),
	)
	if err != nil {
		return err
	}
	p.moved, err = p.frozen.Then(func(u *algos.Update) {
		s := p.withOld(p.steps, u.Input, &p.loop.Rollout.Masks)
		p.movedLoss, p.kl = ad.Keep(loss(s)), ad.Keep(ad.Mean(s.Old.KL(s.Pi)))
	})
	return err
}

// reader gives a formula some or all of the rows of an array of the rollout.
type reader func(all *[]float32, cols int) ad.Value

// withOld gives steps the policy of the last Freeze as their old one.
func (p *Policy) withOld(s Steps, read reader, masks *[]bool) Steps {
	old := read(&p.oldArguments, ad.Concat(s.Arguments...).Cols())
	var arguments []ad.Value
	column := 0
	for _, argument := range s.Arguments {
		arguments, column = append(arguments, ad.Columns(old, column, column+argument.Cols())), column+argument.Cols()
	}
	s.Old, s.OldLogProb = p.distribution(arguments, masks), read(&p.OldLogProb, 1)
	return s
}

// outputsOn applies the policy's network to rows of the rollout.
func (p *Policy) outputsOn(read reader) (obs, outputs ad.Value) {
	if obs = read(&p.inputs, p.loop.Width()); p.stateSize > 0 {
		obs = ad.Concat(obs, read(&p.loop.Rollout.States, p.stateSize))
	}
	_, width, _ := p.loop.Agent.Module.Shape()
	return obs, ad.Columns(p.Of(obs), 0, width-p.stateSize)
}

func (p *Policy) stepsOf(outputs ad.Value) Steps {
	s := Steps{Arguments: p.argumentsOf(outputs), Advantages: outputs.Graph().Input(&p.loop.Advantages, 1)}
	var detached []ad.Value
	for i, argument := range s.Arguments {
		s.Arguments[i], detached = ad.Watch(argument), append(detached, ad.Detach(argument))
	}
	s.Pi, s.Old = p.distribution(s.Arguments, &p.loop.Rollout.Masks), p.distribution(detached, &p.loop.Rollout.Masks)
	s.LogProb = s.Pi.LogProb(p.actions)
	s.OldLogProb = ad.Detach(s.LogProb)
	return s
}

// AfterFreeze traces an update on the whole rollout, to run after [Policy.Freeze].
// It goes on from that forward pass, unless the network differs in training.
func (p *Policy) AfterFreeze(f func(u *algos.Update, s Steps)) (*algos.Update, error) {
	return p.frozen.Then(func(u *algos.Update) {
		if p.HasTrainingMode() {
			f(u, p.stepsOf(p.Train(p.obs)))
		} else {
			f(u, p.steps)
		}
	})
}

// HasTrainingMode reports whether the policy's network differs in training.
func (p *Policy) HasTrainingMode() bool { return p.loop.Agent.Module.HasTrainingMode() }

// Freeze takes the policy as it is now for the old one, and scores it.
func (p *Policy) Freeze() (Score, error) { return p.freeze(&p.frozen) }

// freezeAt is Freeze, given the network's outputs on the rollout's inputs.
func (p *Policy) freezeAt(outputs []float32) (Score, error) {
	_, width, _ := p.loop.Agent.Module.Shape()
	p.outputs = outputs[:p.loop.Rollout.Len()*width]
	return p.freeze(&p.known)
}

func (p *Policy) freeze(f *frozenScore) (Score, error) {
	p.inputs = p.loop.Rollout.Inputs[:p.loop.Rollout.Len()*p.loop.Width()]
	if err := f.Run(); err != nil {
		return Score{}, err
	}
	p.oldArguments, p.OldLogProb = append(p.oldArguments[:0], f.arguments.Floats()...), append(p.OldLogProb[:0], f.logProb.Floats()...)
	return Score{Loss: f.loss.Float(), Entropy: f.entropy.Float()}, nil
}

// Score scores the policy as it is now.
func (p *Policy) Score() (Score, error) {
	if err := cmp.Or(p.frozen.Run(), p.moved.Run()); err != nil {
		return Score{}, err
	}
	return Score{Loss: p.movedLoss.Float(), Entropy: p.frozen.entropy.Float(), KL: p.kl.Float()}, nil
}
