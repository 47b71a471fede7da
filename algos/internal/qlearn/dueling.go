package qlearn

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
)

// withDueling ends a Q-network in two streams, each with a last hidden layer of
// its own: Q(s, a) = V(s) + A(s, a) - mean A(s, ·), for each of that many atoms.
func withDueling(s algos.Settings, atoms int) algos.Settings {
	shared := func(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
		arch.Hidden = arch.Hidden[:len(arch.Hidden)-1]
		return arch.Trunk(l, x)
	}
	return s.WithTrunk("dueling", shared).WithHead("dueling", func(arch nn.Architecture, l *nn.Layers, x ad.Value, outputs int) ad.Value {
		stream := nn.Architecture{Hidden: arch.Hidden[len(arch.Hidden)-1:], Activation: arch.Activation, Init: arch.Init, LayerNorm: arch.LayerNorm}
		value, advantages := stream.Trunk(l, x), stream.Trunk(l, x)
		l.Gain = arch.HeadGain
		value, advantages = l.Dense(value, atoms), l.Dense(advantages, outputs)
		actions := outputs / atoms
		total := ad.Columns(advantages, 0, atoms)
		if atoms == 1 {
			total = ad.RowSum(advantages)
		}
		for a := 1; a < actions && atoms > 1; a++ {
			total = ad.Add(total, ad.Columns(advantages, a*atoms, (a+1)*atoms))
		}
		shift := ad.Sub(value, ad.Div(total, actions))
		if atoms > 1 {
			shift = ad.Concat(slices.Repeat([]ad.Value{shift}, actions)...)
		}
		return ad.Add(advantages, shift)
	})
}
