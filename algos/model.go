package algos

import (
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Model is a network in training, for use in an [Update].
type Model struct {
	// Params may run past the network's own, as a policy's do for its log σ.
	Params *ad.Params
	// Adam is nil for a target.
	Adam *nn.Adam

	name    string
	network *nn.Module
	buffers []netfile.Span // These parameters are not trained.
	models  *Models
	acts    bool                    // ActorRate applies to it.
	source  *Model                  // A target follows it.
	sees    func(ad.Value) ad.Value // It picks an actor's columns of the inputs.

	// How the step under way goes.
	skip bool
	err  error
	_    [128]byte // This keeps two models' threads off each other's cache lines.
}

// NewActor returns a model that trains the agent. Errors use the name.
func (m *Models) NewActor(name string) *Model {
	actor := m.asActor(m.newModel(name, m.Agent.Module, m.Agent.Params()))
	if m.opts.Modules.AuxLoss != nil && m.aux == nil {
		m.aux = m.newAuxLoss(actor)
	}
	return actor
}

func (m *Models) asActor(model *Model) *Model {
	model.sees, model.acts, m.actors = m.Agent.Visible, true, append(m.actors, model)
	return model
}

// NewValue returns a model of V(s), sized by net_arch.vf. It has a memory of its own if the agent has one.
func (m *Models) NewValue() (*Model, error) {
	env := m.design.ForCritics()
	if m.opts.Modules.Network != nil { // The module takes the observation, and any state follows its features.
		env = m.Spec
	}
	return m.buildModel("value network", m.builder(env, m.settings.NetArchVF, 1, nil), m.width+m.stateSize, 1+m.stateSize)
}

// newHead returns a model that takes the features of the agent's network.
func (m *Models) newHead(name string, d ModelDesign) (*Model, error) {
	arch := m.settings.mlp(m.settings.NetArchVF)
	if m.opts.Modules.Headless {
		return nil, errors.New("share_features_extractor has no features to share, since network_head is false; leave one out")
	} else if m.opts.Modules.Network == nil { // The features come after net_arch.
		arch.Hidden = m.settings.NetArchVF
	}
	if own := m.Agent.Module.Architecture; own != nil && m.opts.Modules.Network == nil {
		if arch.Activation = own.Activation; len(own.Hidden) == 0 {
			return nil, errors.New("share_features_extractor has no hidden layer to share; give net_arch one")
		}
	}
	outputs := m.Agent.Module.Widths
	if len(outputs) < 2 {
		return nil, errors.New("share_features_extractor needs a network that marks its features, by nn.Layers.Features")
	}
	return m.buildModel(name, arch.Build, outputs[1]+d.Inputs, d.Outputs)
}

// NewCritic returns a model of Q(s, a), sized by net_arch.qf.
func (m *Models) NewCritic(name string) (*Model, error) {
	return m.NewModel(name, ModelDesign{Inputs: m.actionSize, Outputs: 1})
}

// ModelDesign describes a network for [Models.NewModel]. Unless one of the three flags
// is set, the network takes the whole observation, and net_arch.qf sizes it.
type ModelDesign struct {
	// Inputs counts those that follow the observation.
	Inputs, Outputs int
	// Trunk, if set, changes the built-in network. It has no effect on an Options.Network.
	Trunk Trunk
	// AsActor makes the network a part of the policy: it ignores what is critic_only, and net_arch.pi sizes it.
	AsActor bool
	// OnFeatures makes it take the features that [Model.Trace] gives for the actor, and net_arch.vf sizes it.
	OnFeatures bool
	// NoObservation makes it take only its other inputs, and net_arch sizes it.
	NoObservation bool
}

// NewModel returns a model of any other network that a learner needs. Errors use the name.
func (m *Models) NewModel(name string, d ModelDesign) (model *Model, err error) {
	env, own, width := m.Spec, m.settings.NetArchQF, m.width
	switch {
	case d.OnFeatures:
		return m.newHead(name, d)
	case d.AsActor:
		if env, err = (agent.Design{Env: env, CriticOnly: m.settings.CriticOnly}).Visible(); err != nil {
			return nil, err
		}
		own = m.settings.NetArchPi
		width, _, _ = m.Agent.Module.Shape()
		width -= m.stateSize
	case d.NoObservation:
		env, own, width = envs.Spec{}, nil, 0
	}
	var change *head
	if d.Trunk != nil {
		change = &head{"the " + name, d.Trunk, denseEnd}
	}
	if model, err = m.buildModel(name, m.builder(env, own, 1, change), width+d.Inputs, d.Outputs); err == nil && d.AsActor {
		m.asActor(model)
	}
	return model, err
}

func (m *Models) buildModel(name string, build nn.Builder, inputs, outputs int) (*Model, error) {
	network, params, err := m.newNetwork(build, inputs, outputs)
	if err != nil {
		return nil, err
	}
	return m.newModel(name, network, params), nil
}

func (m *Models) newModel(name string, network *nn.Module, params []float32) *Model {
	model := &Model{
		Params: ad.NewParams(params), Adam: nn.NewAdam(len(params), m.settings.AdamEps, m.Pool),
		name: name, network: network, models: m,
	}
	if network != nil {
		model.buffers = network.Buffers()
	}
	m.gpu.keep(model)
	return model
}

// NewTarget returns a copy of m that lags behind it, by [Update.Follow].
func (m *Model) NewTarget() *Model {
	m.models.Fetch()
	target := &Model{Params: &ad.Params{Values: slices.Clone(m.Params.Values)}, name: m.name, network: m.network, models: m.models, source: m, sees: m.sees}
	m.models.gpu.keep(target)
	return target
}

// Of applies the network to its inputs, side by side, as it would act.
func (m *Model) Of(inputs ...ad.Value) ad.Value {
	outputs, _ := m.Trace(ad.Concat(inputs...), false)
	return outputs
}

// Train is like [Model.Of] for the loss that trains this network. Layers such as
// batch norm then use the batch's statistics, and update their running ones.
func (m *Model) Train(inputs ...ad.Value) ad.Value {
	outputs, _ := m.Trace(ad.Concat(inputs...), true)
	return outputs
}

// Trace is [Model.Of] or [Model.Train], with the network's features if it marks any.
func (m *Model) Trace(x ad.Value, training bool) (outputs, features ad.Value) {
	if m.network == nil {
		ad.Failf("the %s is a number, not a network; read it with Update.Parameter", m.name)
	}
	if m.sees != nil {
		x = m.sees(x)
	}
	if inputs := m.network.Inputs; x.Cols() != inputs {
		ad.Failf("the %s takes batch×%d, not %v", m.name, inputs, x)
	}
	if c := m.models.critic; c.recording() {
		return c.apply(m, x)
	}
	return m.network.Trace(x, m.Params, training)
}

// TrainSequences is [Model.Train] for a network with memory, as [nn.Module.TraceSequences] is.
func (m *Model) TrainSequences(x, first, keep ad.Value) ad.Value {
	if m.network == nil {
		ad.Failf("the %s has no memory", m.name)
	}
	if m.sees != nil {
		x = m.sees(x)
	}
	return m.network.TraceSequences(x, first, keep, m.Params)
}

// State holds the parameters, and the optimiser unless the model is a target.
func (m *Model) State() State { return State{"params": m.Params.Values}.Add("adam", m.AdamState()) }

// AdamState holds the optimiser alone: an actor's parameters are in the state of its Models. It is empty for a target.
func (m *Model) AdamState() State {
	if m.Adam == nil {
		return State{}
	}
	return State{"m": m.Adam.M, "v": m.Adam.V, "steps": &m.Adam.Steps}
}

// NewParameter returns a model of one free number, such as SAC's log α. Read it with [Update.Parameter].
func (m *Models) NewParameter(name string, first float64) *Model {
	model := m.newModel(name, nil, []float32{float32(first)})
	model.acts = true // Otherwise α would chase an entropy that cannot move.
	return model
}
