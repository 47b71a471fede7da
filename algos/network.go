package algos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// architecture returns the network that the settings give an env. Own is the
// network's part of net_arch, or nil.
func (s Settings) architecture(env envs.Spec, own []int) (nn.Architecture, error) {
	arch := nn.Architecture{Hidden: s.NetArch, Activation: s.Activation, Init: s.Init, LayerNorm: s.LayerNorm}
	if own != nil {
		arch.Hidden = own
	}
	arch.Extractor = len(arch.Hidden)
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

// policyLayers returns the agent's part of net_arch, and refuses network
// settings that would have no effect.
func (m *Models) policyLayers(head agent.Head) ([]int, error) {
	s, key, own := m.settings, "pi", m.settings.NetArchPi
	critic := map[agent.Head]string{agent.Categorical: "vf", agent.Gaussian: "vf", agent.Normal: "vf", agent.Mixed: "vf"}[head]
	switch head {
	case agent.QValues, agent.QAtoms:
		key, own = "qf", s.NetArchQF
	case agent.Squashed, agent.Deterministic:
		critic = "qf"
	}
	parts := [...][]int{s.NetArchPi, s.NetArchVF, s.NetArchQF}
	for i, name := range [...]string{"pi", "vf", "qf"} {
		switch {
		case parts[i] == nil:
		case m.opts.Network != nil:
			return nil, fmt.Errorf("net_arch.%s sizes the built-in network, which Options.Network replaces; leave one out", name)
		case name != key && name != critic:
			return nil, fmt.Errorf("net_arch.%s sizes a network that this learner does not have; use %s", name, strings.TrimSuffix(key+" and "+critic, " and "))
		}
	}
	if s.LayerNorm && m.opts.Network != nil {
		return nil, errors.New("layer_norm acts on the built-in network, which Options.Network replaces; call LayerNorm in yours")
	}
	return own, m.checkVariants(critic != "")
}

// builder makes the networks of an env, with own as their part of net_arch.
func (m *Models) builder(env envs.Spec, own []int, headGain float64, end *head) nn.Builder {
	if m.opts.Network != nil {
		return m.opts.Network
	}
	return func(inputs, outputs int) (nn.Network, error) {
		arch, err := m.settings.architecture(env, own)
		if err != nil {
			return nil, err
		}
		if arch.LayerNorm && len(arch.Hidden) == 0 {
			return nil, errors.New("layer_norm needs a hidden layer in each network; give net_arch one")
		}
		arch.HeadGain, arch.Memory = headGain, m.memory
		build := arch.Build
		if end != nil {
			build = end.builder(arch)
		}
		network, err := build(inputs, outputs)
		if err != nil && conformance.HasLargeImage(env) {
			err = fmt.Errorf("the observation, %v, makes the network too large; %s (%w)", env.Observation, conformance.Shrink, err)
		}
		return network, err
	}
}

// criticBuilder makes networks that see the whole observation.
func (m *Models) criticBuilder(own []int) nn.Builder { return m.builder(m.Spec, own, 1, nil) }

// Convolves reports whether the agent's network is the built-in one, with convolutions.
func (m *Models) Convolves() bool {
	towers, _, _ := m.settings.towers(m.Spec)
	return m.opts.Network == nil && len(towers) > 0
}

// NewNetwork makes another network of the learner's architecture, with initial
// parameters. [Models.NewValue] and [Models.NewCritic] are ready to train.
func (m *Models) NewNetwork(inputs, outputs int) (*nn.Module, []float32, error) {
	return m.newNetwork(m.criticBuilder(nil), inputs, outputs)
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
