// Package memory estimates what a learner needs, so that it can refuse in time.
package memory

import (
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

// copies of each unit are kept: the values and gradients of two networks, and one more forward pass.
const copies = 5

// BytesPerRow estimates what each row of a batch takes in an update of the
// agent's network and its critics.
func BytesPerRow(network nn.Network, s algos.Settings) float64 {
	inputs, units, _ := network.Shape()
	if layered, ok := network.(*nn.Layered); ok {
		_, signature := layered.Function()
		units = signature.Floats
	} else {
		units += sum(s.NetArch) // a guess, since it does not show its layers
	}
	return 4 * float64(inputs+copies*max(units, criticUnits(s)))
}

// criticUnits counts those of a critic that is sized apart from the policy.
func criticUnits(s algos.Settings) int {
	if s.NetArchPi != nil && s.NetArchVF == nil && s.NetArchQF == nil {
		return sum(s.NetArch)
	}
	return sum(s.NetArchVF) + sum(s.NetArchQF)
}

func sum(widths []int) (total int) {
	for _, width := range widths {
		total += width
	}
	return total
}

// LeastBytesPerRow is a lower bound of [BytesPerRow] that needs no network. The initial
// weights of a huge one take seconds to draw, so a learner tries this bound first.
func LeastBytesPerRow(env envs.Spec) float64 {
	outputs := 0.0
	for _, options := range env.Action.Options() {
		outputs += float64(options)
	}
	inputs := float64(env.Observation.Size())
	for _, leaf := range env.Observation.Leaves() {
		for i := 0; (leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete) && i < leaf.Size(); i++ {
			inputs += float64(leaf.Choices(i) - 1)
		}
	}
	return 4 * (inputs + copies*outputs)
}
