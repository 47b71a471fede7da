package pg

import (
	"cmp"
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

// Batch is steps on which to evaluate the policy.
type Batch struct {
	Inputs, Actions []float32
	Masks           []bool
	States          []float32 // of a recurrent policy
}

func headFor(action envs.Space) agent.Head {
	for _, head := range []agent.Head{agent.Gaussian, agent.Mixed} {
		if head.Fits(action) == nil {
			return head
		}
	}
	return agent.Categorical
}

// logStd returns the end of the policy's parameters, which is empty unless the action has a Box.
func (l *Learner) logStd() []float32 {
	_, _, weights := l.Agent.Network().Shape()
	return l.Pi.Params.Values[weights:]
}

// std returns the mean σ of a Gaussian policy.
func (l *Learner) std() (mean float64) {
	l.Fetch()
	for _, logStd := range l.logStd() {
		mean += math.Exp(float64(logStd)) / float64(len(l.logStd()))
	}
	return mean
}

// Distribution returns the policy, given its network's outputs.
func (l *Learner) Distribution(outputs ad.Value, masks *[]bool) dist.Distribution {
	return l.distribution(l.argumentsOf(outputs), masks)
}

// argumentsOf returns what the policy's distribution is made from: the outputs, and any log σ.
func (l *Learner) argumentsOf(outputs ad.Value) []ad.Value {
	if n := len(l.logStd()); n > 0 {
		return []ad.Value{outputs, outputs.Graph().Param(l.Pi.Params, len(l.Pi.Params.Values)-n, 1, n)}
	}
	return []ad.Value{outputs}
}

func (l *Learner) distribution(arguments []ad.Value, masks *[]bool) dist.Distribution {
	outputs, options := arguments[0], l.spec.Action.Options()
	if size := outputs.Cols() / 2; l.head == agent.Normal {
		return dist.Gaussian{Mean: ad.Columns(outputs, 0, size), LogStd: ad.Columns(outputs, size, 2*size)}
	}
	if len(options) == 0 {
		return dist.Gaussian{Mean: outputs, LogStd: arguments[1]}
	}
	logits := outputs.Cols() - len(l.logStd())
	choices := dist.NewCategorical(ad.Masked(ad.Columns(outputs, 0, logits), masks), options...)
	if len(arguments) == 1 {
		return choices
	}
	return dist.Mixed{Choices: choices, Numbers: dist.Gaussian{Mean: ad.Columns(outputs, logits, outputs.Cols()), LogStd: arguments[1]}}
}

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

	batch        Batch
	obs, actions ad.Value
	steps        Steps
	// frozen takes the policy for the old one, and moved goes on to compare the
	// two. known is like frozen, for outputs of the network that are at hand.
	frozen, known frozenScore
	outputs       []float32
	moved         *algos.Update
	movedLoss, kl ad.Result
}

type frozenScore struct {
	*algos.Update
	arguments, logProb, entropy, loss ad.Result
}

// SetLoss gives the loss that [Learner.Freeze] and [Learner.Score] report.
func (l *Learner) SetLoss(loss func(Steps) ad.Value) error {
	p := &l.policyScores
	var all ad.Value
	trace := func(f *frozenScore, outputs func(*algos.Update) ad.Value) (err error) {
		f.Update, err = l.Trace(func(u *algos.Update) {
			p.actions = u.Input(&p.batch.Actions, l.spec.Action.Size())
			p.steps = l.stepsOf(outputs(u))
			all = ad.Concat(p.steps.Arguments...)
			f.arguments, f.logProb = ad.Keep(all), ad.Keep(p.steps.LogProb)
			f.entropy, f.loss = ad.Keep(ad.Mean(p.steps.Pi.Entropy())), ad.Keep(loss(p.steps))
		})
		return err
	}
	_, width, _ := l.Agent.Network().Shape()
	width -= l.stateSize
	// Frozen comes last, so that later plans go on from its values.
	err := cmp.Or(
		trace(&p.known, func(u *algos.Update) ad.Value { return u.Input(&p.outputs, width) }),
		trace(&p.frozen, func(u *algos.Update) ad.Value {
			if p.obs = u.Input(&p.batch.Inputs, l.Width()); l.stateSize > 0 {
				p.obs = ad.Concat(p.obs, u.Input(&p.batch.States, l.stateSize))
			}
			return ad.Columns(l.Pi.Of(p.obs), 0, width)
		}),
	)
	if err != nil {
		return err
	}
	p.moved, err = p.frozen.Then(func(u *algos.Update) {
		s, old := p.steps, u.Input(&p.oldArguments, all.Cols())
		var arguments []ad.Value
		column := 0
		for _, argument := range s.Arguments {
			arguments, column = append(arguments, ad.Columns(old, column, column+argument.Cols())), column+argument.Cols()
		}
		s.Old, s.OldLogProb = l.distribution(arguments, &p.batch.Masks), u.Input(&p.OldLogProb, 1)
		p.movedLoss, p.kl = ad.Keep(loss(s)), ad.Keep(ad.Mean(s.Old.KL(s.Pi)))
	})
	return err
}

func (l *Learner) stepsOf(outputs ad.Value) Steps {
	s := Steps{Arguments: l.argumentsOf(outputs), Advantages: outputs.Graph().Input(&l.Advantages, 1)}
	var detached []ad.Value
	for i, argument := range s.Arguments {
		s.Arguments[i], detached = ad.Watch(argument), append(detached, ad.Detach(argument))
	}
	s.Pi, s.Old = l.distribution(s.Arguments, &l.batch.Masks), l.distribution(detached, &l.batch.Masks)
	s.LogProb = s.Pi.LogProb(l.actions)
	s.OldLogProb = ad.Detach(s.LogProb)
	return s
}

// AfterFreeze traces an update on the whole rollout, to run after [Learner.Freeze].
// It goes on from that forward pass, unless the network differs in training.
func (l *Learner) AfterFreeze(f func(u *algos.Update, s Steps)) (*algos.Update, error) {
	return l.frozen.Then(func(u *algos.Update) {
		if l.HasTrainingMode() {
			f(u, l.stepsOf(l.Pi.Train(l.obs)))
		} else {
			f(u, l.steps)
		}
	})
}

// HasTrainingMode reports whether the policy's network differs in training.
func (l *Learner) HasTrainingMode() bool {
	layered, ok := l.Agent.Network().(*nn.Layered)
	return ok && layered.HasTrainingMode()
}

// Freeze takes the policy as it is now for the old one, and scores it.
func (l *Learner) Freeze() (Score, error) { return l.freeze(&l.frozen) }

// freezeAt is Freeze, given the network's outputs on the rollout's inputs.
func (l *Learner) freezeAt(outputs []float32) (Score, error) {
	_, width, _ := l.Agent.Network().Shape()
	l.outputs = outputs[:l.Rollout.Len()*width]
	return l.freeze(&l.known)
}

func (l *Learner) freeze(f *frozenScore) (Score, error) {
	l.batch = l.Batch()
	if err := f.Run(); err != nil {
		return Score{}, err
	}
	l.oldArguments, l.OldLogProb = append(l.oldArguments[:0], f.arguments.Floats()...), append(l.OldLogProb[:0], f.logProb.Floats()...)
	return Score{Loss: f.loss.Float(), Entropy: f.entropy.Float()}, nil
}

// Score scores the policy as it is now.
func (l *Learner) Score() (Score, error) {
	if err := cmp.Or(l.frozen.Run(), l.moved.Run()); err != nil {
		return Score{}, err
	}
	return Score{Loss: l.movedLoss.Float(), Entropy: l.frozen.entropy.Float(), KL: l.kl.Float()}, nil
}
