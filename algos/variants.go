package algos

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// head is another end for the agent's built-in network, in place of one dense layer.
type head struct {
	setting string // that asks for it
	define  func(arch nn.Architecture, l *nn.Layers, x ad.Value, outputs int) ad.Value
}

func (h *head) builder(arch nn.Architecture) nn.Builder {
	if len(arch.Hidden) == 0 {
		return func(int, int) (nn.Network, error) {
			return nil, fmt.Errorf("%s needs a hidden layer; give net_arch one", h.setting)
		}
	}
	return nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value { return h.define(arch, l, x, outputs) })
}

// withDueling ends a Q-network in two streams, each with a last hidden layer of
// its own: Q(s, a) = V(s) + A(s, a) - mean A(s, ·), for each of that many atoms.
func (s Settings) withDueling(atoms int) Settings {
	s.head = &head{"dueling", func(arch nn.Architecture, l *nn.Layers, x ad.Value, outputs int) ad.Value {
		last := len(arch.Hidden) - 1
		stream := nn.Architecture{Hidden: arch.Hidden[last:], Activation: arch.Activation, Init: arch.Init, LayerNorm: arch.LayerNorm}
		arch.Hidden = arch.Hidden[:last]
		x = arch.Trunk(l, x)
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
