package offpolicy

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
)

// anchor is an actor as the run began with it.
type anchor struct {
	*algos.Model
	weight float64
}

// anchorWeight falls to a hundredth over the run.
func (l *Learner) anchorWeight() float64 { return l.settings.AnchorCoef * math.Pow(0.01, l.Progress()) }

// Anchored adds to an actor's loss the pull of anchor_coef:
// weight·|mean Q|·mean (a - a₀)², as in TD3+BC (Fujimoto and Gu, 2021). Critics know
// nothing of the actions that a good actor never takes, and would lure it to them.
func (l *Learner) Anchored(loss, q ad.Value, actor *algos.Model, obs ad.Value) ad.Value {
	if l.settings.AnchorCoef == 0 {
		return loss
	}
	l.anchor.Model = actor.NewTarget()
	action := func(m *algos.Model) ad.Value { return ad.Tanh(ad.Columns(m.Of(obs), 0, l.spec.Action.Size())) }
	weight := ad.Mul(obs.Graph().Scalar(&l.anchor.weight), ad.Detach(ad.Abs(ad.Mean(q))))
	return ad.Add(loss, ad.Mul(weight, ad.MSE(action(actor), action(l.anchor.Model))))
}
