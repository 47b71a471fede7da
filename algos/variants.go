package algos

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// Trunk takes the place of [nn.Architecture.Trunk] in the built-in network. It gets
// the architecture that the settings give, and returns what the output layer takes.
type Trunk func(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value

// head is a change to the built-in network.
type head struct {
	setting string // It names the setting or the learner that asks for the change.
	trunk   Trunk
	// end takes the place of one dense layer after the trunk.
	end func(arch nn.Architecture, l *nn.Layers, h ad.Value, outputs int) ad.Value
}

// WithTrunk returns settings whose agent has that trunk. Errors name the learner.
func (s Settings) WithTrunk(learner string, trunk Trunk) Settings {
	s.head = &head{learner, trunk, denseEnd}
	return s
}

// WithHead returns settings whose agent has other layers in place of its output layer. The
// function takes what the trunk gives. Errors name the setting that asks for the change.
func (s Settings) WithHead(setting string, end func(arch nn.Architecture, l *nn.Layers, h ad.Value, outputs int) ad.Value) Settings {
	trunk := nn.Architecture.Trunk
	if s.head != nil {
		trunk = s.head.trunk
	}
	s.head = &head{setting, trunk, end}
	return s
}

func denseEnd(arch nn.Architecture, l *nn.Layers, h ad.Value, outputs int) ad.Value {
	l.Gain = arch.HeadGain
	return l.Dense(h, outputs)
}
