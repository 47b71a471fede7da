package algos

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Modules are parts of a learner's networks that were written elsewhere. Package experiment
// makes them from the PyTorch modules that the settings network and aux_loss name.
type Modules struct {
	// Network, if not nil, returns a module that takes what a policy of that design sees. It gives
	// that many outputs, or any number of features if outputs is 0. Each network has its own copy.
	Network func(sees agent.Design, outputs int) (*nn.Module, error)
	// Headless means that the module gives a network's outputs. Otherwise net_arch and the learner's head follow it.
	Headless bool
	// AuxLoss, if not nil, returns a module that gives a loss for a row of features, next features,
	// action and reward. If it ignores the next features, it also learns from the last step of an episode.
	AuxLoss func(features, actions int) (loss *nn.Module, takesNext bool, err error)
	// AuxCoef points to the weight of that loss, which is 1 if this is nil.
	AuxCoef *float64
}

// module returns the user's module for the networks of env, which is the models' or what the policy sees of it.
func (m *Models) module(env envs.Spec, outputs int) (*nn.Module, error) {
	sees := m.design
	if len(env.Observation.Keys) == len(m.Spec.Observation.Keys) {
		sees.CriticOnly = nil
	}
	module, err := m.opts.Modules.Network(sees, outputs)
	if err == nil && module.HasTrainingMode() && m.stateSize > 0 {
		err = errors.New("recurrent is not supported for a network that differs in training, as with batch norm; use layer norm")
	}
	return module, err
}

// onModule returns the architecture whose features come from the user's module. Its Extractor is 0, so
// the hidden layers follow the features, as in Stable-Baselines3.
func (m *Models) onModule(env envs.Spec, own []int) (arch nn.Architecture, err error) {
	arch, outputs := m.settings.mlp(own), 0
	if m.opts.Modules.Headless && m.design.State != nil { // The module's own value is joined to the game's state.
		outputs = 1
	} else if m.opts.Modules.Headless { // A critic must join the action to some features.
		if len(arch.Hidden) == 0 {
			return arch, errors.New("with network_head=false, a critic that takes an action needs a hidden layer; give net_arch one")
		}
		outputs = arch.Hidden[0]
	}
	module, err := m.module(env, outputs)
	arch.Encoder = func(l *nn.Layers, x ad.Value) ad.Value {
		features := l.Apply(module, ad.Columns(x, 0, module.Inputs))
		if x.Cols() == module.Inputs {
			return features
		}
		return ad.Concat(features, ad.Columns(x, module.Inputs, x.Cols()))
	}
	return arch, err
}

// isWholeModule reports whether the user's module is all of a network with that many inputs.
func (m *Models) isWholeModule(env envs.Spec, inputs int) bool {
	encoder, _ := features.NewEncoder(env.Observation) // The agent has refused one that is too wide.
	return m.opts.Modules.Headless && inputs == encoder.Width
}

func (m *Models) wholeModule(env envs.Spec, inputs, outputs int) (nn.Network, error) {
	module, err := m.module(env, outputs)
	if err != nil {
		return nil, err
	}
	network, err := nn.Define(func(l *nn.Layers, x ad.Value, _ int) ad.Value { return l.Apply(module, x) })(inputs, outputs)
	if err != nil {
		err = fmt.Errorf("with network_head=false: %w", err)
	}
	return network, err
}
