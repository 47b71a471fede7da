package algos

import (
	"errors"
	"fmt"
	"slices"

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

// withDueling ends a Q-network in two streams, each with a last hidden layer of
// its own: Q(s, a) = V(s) + A(s, a) - mean A(s, ·), for each of that many atoms.
func (s Settings) withDueling(atoms int) Settings {
	shared := func(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
		arch.Hidden = arch.Hidden[:len(arch.Hidden)-1]
		return arch.Trunk(l, x)
	}
	s.head = &head{"dueling", shared, func(arch nn.Architecture, l *nn.Layers, x ad.Value, outputs int) ad.Value {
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
	}}
	return s
}

// ForAtoms returns the settings with which to make the collector of a learner that
// has that many outputs for each action: 1 for DQN.
func (s QSettings) ForAtoms(atoms int) OffPolicySettings {
	if s.Dueling {
		s.Settings = s.withDueling(atoms)
	}
	return s.OffPolicySettings
}

// checkVariants refuses the settings of the built-in network that cannot act.
func (c *Collector) checkVariants(hasCritic bool) error {
	switch s := &c.settings; {
	case s.head != nil && c.opts.Network != nil:
		return fmt.Errorf("%s changes the built-in network, which Options.Network replaces; leave one out", s.head.setting)
	case c.memory.Size() > 0 && c.opts.Network != nil:
		return errors.New("recurrent changes the built-in network, which Options.Network replaces; leave one out")
	case c.memory.Size() > 0 && s.head != nil:
		return fmt.Errorf("recurrent and %s are not built together; leave one out", s.head.setting)
	case len(s.CriticOnly) > 0 && !hasCritic:
		return errors.New("critic_only needs a learner with a critic or a value function apart from its policy, such as ppo or sac")
	}
	return nil
}
