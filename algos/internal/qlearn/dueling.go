package qlearn

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
)

// withDueling ends a Q-network in two streams, each with a last hidden layer of
// its own: Q(s, a) = V(s) + A(s, a) - mean A(s, ·), for each of that many atoms.
// The mean is over all actions, including masked ones.
func withDueling(s algos.Settings, atoms int) algos.Settings {
	shared := func(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
		arch.Hidden = arch.Hidden[:len(arch.Hidden)-1]
		return arch.Trunk(l, x)
	}
	return s.WithTrunk("dueling", shared).WithHead("dueling", func(arch nn.Architecture, l *nn.Layers, x ad.Value, outputs int) ad.Value {
		stream := nn.Architecture{Hidden: arch.Hidden[len(arch.Hidden)-1:], Activation: arch.Activation, Init: arch.Init, LayerNorm: arch.LayerNorm}
		value, advantages := stream.Trunk(l, x), stream.Trunk(l, x)
		l.Gain = arch.HeadGain
		value = l.Dense(value, atoms)
		scores, present, isPointer := arch.Pointer(l, advantages, outputs)
		if !isPointer {
			advantages = l.Dense(advantages, outputs)
			return ad.Add(advantages, shift(value, advantages))
		}
		each := shift(value, ad.PoolMean(scores, present)) // The mean leaves the padding out.
		each = ad.Concat(slices.Repeat([]ad.Value{each}, scores.Cols()/each.Cols())...)
		return ad.Flatten(ad.ZeroPadding(ad.Add(scores, ad.Repeat(each, scores)), present))
	})
}

// shift returns V(s) - mean A(s, ·), in a shape that adds to the advantages.
func shift(value, advantages ad.Value) ad.Value {
	atoms := value.Cols()
	actions := advantages.Cols() / atoms
	if atoms == 1 {
		return ad.Sub(value, ad.Div(ad.RowSum(advantages), actions))
	}
	total := ad.Columns(advantages, 0, atoms)
	for a := 1; a < actions; a++ {
		total = ad.Add(total, ad.Columns(advantages, a*atoms, (a+1)*atoms))
	}
	return ad.Concat(slices.Repeat([]ad.Value{ad.Sub(value, ad.Div(total, actions))}, actions)...)
}
