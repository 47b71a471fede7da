package algos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// A network is features, then hidden layers, then the learner's head. An [nn.Architecture] describes all
// three, whether its features are the inputs, or come from convolutions, an entity encoder or the user's module.

// mlp returns the hidden layers that the settings give. Own is the network's part of net_arch, or nil.
func (s Settings) mlp(own []int) nn.Architecture {
	if own == nil {
		own = s.NetArch
	}
	return nn.Architecture{Hidden: own, Activation: s.Activation, Init: s.Init, LayerNorm: s.LayerNorm}
}

// architecture returns the network for an env. That of the zero Spec takes no observation.
func (m *Models) architecture(env envs.Spec, own []int) (nn.Architecture, error) {
	if m.opts.Modules.Network != nil && env.Observation.Kind != "" {
		return m.onModule(env, own)
	}
	return m.settings.architecture(env, own)
}

// architecture returns the built-in network for an env.
func (s Settings) architecture(env envs.Spec, own []int) (nn.Architecture, error) {
	arch := s.mlp(own)
	arch.Extractor, arch.Entities = len(arch.Hidden), s.setEncoder(env)
	towers, hidden, err := s.towers(env)
	if len(towers) > 0 {
		arch.Towers, arch.Hidden, arch.Activation = towers, s.CNNNetArch, "relu"
		if len(arch.Hidden) == 0 {
			arch.Hidden = []int{hidden}
		}
		arch.Hidden, arch.Extractor = slices.Concat(arch.Hidden, own), len(arch.Hidden)
	}
	return arch, err
}

// parts returns the parts of net_arch that size the agent and its critics. A Q-network has no critic.
func parts(head agent.Head) (own, critic string) {
	switch head {
	case agent.QValues, agent.QAtoms:
		return "qf", ""
	case agent.Squashed, agent.Deterministic:
		return "pi", "qf"
	}
	return "pi", "vf"
}

func (s *Settings) part(name string) []int {
	return map[string][]int{"pi": s.NetArchPi, "vf": s.NetArchVF, "qf": s.NetArchQF}[name]
}

// checkNetwork refuses the network settings that would have no effect.
func (m *Models) checkNetwork(own, critic string) error {
	s, custom, recurrent := m.settings, m.replacer() != "", m.stateSize > 0
	replaced := "the built-in network, which " + m.replacer() + " replaces"
	hasLayers := m.opts.Modules.Headless && m.hasJoiningCritic()
	if m.opts.Network != nil && m.opts.Modules.Network != nil {
		return errors.New("network and Options.Network both give the networks; leave one out")
	}
	for _, name := range []string{"pi", "vf", "qf"} {
		switch {
		case s.part(name) == nil:
		case custom && (!hasLayers || name != critic):
			return fmt.Errorf("net_arch.%s sizes %s; leave one out", name, replaced)
		case name != own && name != critic:
			return fmt.Errorf("net_arch.%s sizes a network that this learner does not have; use %s", name, strings.TrimSuffix(own+" and "+critic, " and "))
		}
	}
	switch {
	case custom && !hasLayers && s.LayerNorm:
		return fmt.Errorf("layer_norm acts on %s; call LayerNorm in yours", replaced)
	case custom && s.head != nil:
		return fmt.Errorf("%s changes %s; leave one out", s.head.setting, replaced)
	case custom && recurrent:
		return fmt.Errorf("recurrent changes %s; leave one out", replaced)
	case recurrent && s.head != nil:
		return fmt.Errorf("recurrent and %s are not supported together; leave one out", s.head.setting)
	case len(s.CriticOnly) > 0 && critic == "":
		return errors.New("critic_only needs a learner with a critic or a value function apart from its policy, such as ppo or sac")
	}
	return nil
}

// replacer names what takes the place of the agent's whole network, if anything does.
func (m *Models) replacer() string {
	switch {
	case m.opts.Network != nil:
		return "Options.Network"
	case m.opts.Modules.Headless:
		return "network_head=false"
	}
	return ""
}

// hasJoiningCritic reports whether a critic takes an action or a game's state beside the observation.
// It then has hidden layers even if the user's module is the whole of the other networks.
func (m *Models) hasJoiningCritic() bool { return m.squashes || m.design.State != nil }

// checkLayers reports the settings of the hidden layers, if no network has any.
func (s *Settings) checkLayers(run *Run) {
	switch m := modelsOf(run.Learner); {
	case m == nil:
	case m.opts.Network != nil: // This is no refusal, since the network's own code may read them.
		if run.Changed(&s.NetArch) || run.Changed(&s.Activation) {
			run.Logf("warning: Options.Network replaces the built-in network, so net_arch and activation_fn act only if its code reads them")
		}
	case m.opts.Modules.Headless && !m.hasJoiningCritic():
		run.Unused("with network_head=false the module is the whole network", &s.NetArch, &s.Activation, &s.Init)
	}
}

// builder makes the networks of an env, with own as their part of net_arch.
func (m *Models) builder(env envs.Spec, own []int, headGain float64, change *head) nn.Builder {
	if m.opts.Network != nil {
		return m.opts.Network
	}
	return func(inputs, outputs int) (nn.Network, error) {
		if m.isWholeModule(env, inputs) {
			return m.wholeModule(env, inputs, outputs)
		}
		arch, err := m.architecture(env, own)
		if err != nil {
			return nil, err
		}
		if arch.LayerNorm && len(arch.Hidden) == 0 {
			return nil, errors.New("layer_norm needs a hidden layer in each network; give net_arch one")
		}
		arch.HeadGain, arch.Memory = headGain, m.design.Memory
		build := arch.Build
		if change != nil {
			if len(arch.Hidden) == 0 {
				return nil, fmt.Errorf("%s needs a hidden layer; give net_arch one", change.setting)
			}
			build = nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
				return change.end(arch, l, change.trunk(arch, l, x), outputs)
			})
		}
		network, err := build(inputs, outputs)
		if err != nil && conformance.HasLargeImage(env) {
			err = fmt.Errorf("the observation, %v, makes the network too large; %s (%w)", env.Observation, conformance.Shrink, err)
		}
		return network, err
	}
}

// Convolves reports whether the agent's network is the built-in one, with convolutions.
func (m *Models) Convolves() bool {
	towers, _, _ := m.settings.towers(m.Spec)
	return m.opts.Network == nil && m.opts.Modules.Network == nil && len(towers) > 0
}

// HasExtractor reports whether the agent's features are worth sharing with a value function:
// they come from the built-in convolutions, or from the user's module.
func (m *Models) HasExtractor() bool {
	return m.Convolves() || m.opts.Modules.Network != nil && !m.opts.Modules.Headless
}

// NewNetwork makes another network of the learner's architecture, with initial
// parameters. [Models.NewValue] and [Models.NewCritic] are ready to train.
func (m *Models) NewNetwork(inputs, outputs int) (*nn.Module, []float32, error) {
	return m.newNetwork(m.builder(m.Spec, nil, 1, nil), inputs, outputs)
}

func (m *Models) newNetwork(build nn.Builder, inputs, outputs int) (*nn.Module, []float32, error) {
	network, err := build.Build(inputs, outputs)
	if err != nil {
		return nil, nil, err
	}
	_, _, n := network.Shape()
	params := make([]float32, n)
	network.Init(params, m.Rand)
	return network, params, nil
}
