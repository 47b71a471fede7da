package algos

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// Trunk takes the place of [nn.Architecture.Trunk] in the built-in network. It gets
// the architecture that the settings give, and returns what the output layer takes.
type Trunk func(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value

// head is a change to the built-in network.
type head struct {
	setting string // or learner, that asks for it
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

func (h *head) builder(arch nn.Architecture) nn.Builder {
	if len(arch.Hidden) == 0 {
		return func(int, int) (nn.Network, error) {
			return nil, fmt.Errorf("%s needs a hidden layer; give net_arch one", h.setting)
		}
	}
	return nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		return h.end(arch, l, h.trunk(arch, l, x), outputs)
	})
}

// checkVariants refuses the settings of the built-in network that cannot act.
func (m *Models) checkVariants(hasCritic bool) error {
	switch s := m.settings; {
	case s.head != nil && m.opts.Network != nil:
		return fmt.Errorf("%s changes the built-in network, which Options.Network replaces; leave one out", s.head.setting)
	case m.memory.Size() > 0 && m.opts.Network != nil:
		return errors.New("recurrent changes the built-in network, which Options.Network replaces; leave one out")
	case m.memory.Size() > 0 && s.head != nil:
		return fmt.Errorf("recurrent and %s are not built together; leave one out", s.head.setting)
	case len(s.CriticOnly) > 0 && !hasCritic:
		return errors.New("critic_only needs a learner with a critic or a value function apart from its policy, such as ppo or sac")
	}
	return nil
}
