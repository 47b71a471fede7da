package algos

import (
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

// Model is a network in training, for use in an [Update].
type Model struct {
	// Params may run past the network's own, as a policy's do for its log σ.
	Params *ad.Params
	// Adam is nil for a target.
	Adam *nn.Adam

	name    string
	network nn.Network
	layered *nn.Layered // nil for a network that differentiates itself
	buffers []nn.Span   // among the parameters
	c       *Collector
	source  *Model                  // of a target
	sees    func(ad.Value) ad.Value // picks an actor's columns of the inputs

	// How the step under way goes.
	skip bool
	err  error
	_    [128]byte // keeps two models' threads off each other's cache lines
}

// NewActor returns a model that trains the collector's agent. Errors use the name.
func (c *Collector) NewActor(name string) *Model {
	m := c.newModel(name, c.Agent.Network(), c.Agent.Params())
	m.sees = c.Agent.Visible
	return m
}

// NewValue returns a model of V(s), sized by net_arch.vf. It has a memory of its own if the agent has one.
func (c *Collector) NewValue() (*Model, error) {
	state := c.memory.Size()
	network, params, err := c.newNetwork(c.criticBuilder(c.settings.NetArchVF), c.width+state, 1+state)
	if err != nil {
		return nil, err
	}
	return c.newModel("value network", network, params), nil
}

// NewValueHead is like [Collector.NewValue] for a value that is computed from
// the features of the agent's network.
func (c *Collector) NewValueHead() (*Model, error) {
	var outputs []int
	arch := nn.Architecture{Hidden: c.settings.NetArchVF, Activation: c.settings.Activation, Init: c.settings.Init, LayerNorm: c.settings.LayerNorm}
	if layered, ok := c.Agent.Network().(*nn.Layered); ok {
		_, signature := layered.Function()
		outputs = signature.Outputs
		if own, ok := layered.Architecture(); ok {
			if arch.Activation = own.Activation; len(own.Hidden) == 0 {
				return nil, errors.New("share_features_extractor has no hidden layer to share; give net_arch one")
			}
		}
	}
	if len(outputs) < 2 {
		return nil, errors.New("share_features_extractor needs a network that marks its features, by nn.Layers.Features")
	}
	return c.buildModel("value network", arch.Build, outputs[1], 1)
}

// NewCritic returns a model of Q(s, a), sized by net_arch.qf.
func (c *Collector) NewCritic(name string) (*Model, error) {
	return c.NewModel(name, ModelDesign{Inputs: c.actionSize, Outputs: 1})
}

// ModelDesign describes a network for [Collector.NewModel].
type ModelDesign struct {
	Sees Sight
	// Inputs counts those that follow the observation.
	Inputs, Outputs int
	// Trunk, if set, changes the built-in network. It has no effect on an Options.Network.
	Trunk Trunk
}

// Sight is how much of the observation a network takes. It also says which setting sizes it.
type Sight int

// The sights.
const (
	// AsCritic is all of it, and net_arch.qf.
	AsCritic Sight = iota
	// AsActor is net_arch.pi. The model is given all of it, and drops what is critic_only.
	AsActor
	// Blind is none of it, and net_arch.
	Blind
)

// NewModel returns a model of any other network that a learner needs. Errors use the name.
func (c *Collector) NewModel(name string, d ModelDesign) (m *Model, err error) {
	env, own, width := c.env.Spec(), c.settings.NetArchQF, c.width
	switch d.Sees {
	case AsActor:
		if env, err = (agent.Design{Env: env, CriticOnly: c.settings.CriticOnly}).Visible(); err != nil {
			return nil, err
		}
		own = c.settings.NetArchPi
		width, _, _ = c.Agent.Network().Shape()
		width -= c.memory.Size()
	case Blind:
		env, own, width = envs.Spec{}, nil, 0
	}
	var change *head
	if d.Trunk != nil {
		change = &head{"the " + name, d.Trunk, denseEnd}
	}
	if m, err = c.buildModel(name, c.builder(env, own, 1, change), width+d.Inputs, d.Outputs); err == nil && d.Sees == AsActor {
		m.sees = c.Agent.Visible
	}
	return m, err
}

func (c *Collector) buildModel(name string, build nn.Builder, inputs, outputs int) (*Model, error) {
	network, params, err := c.newNetwork(build, inputs, outputs)
	if err != nil {
		return nil, err
	}
	return c.newModel(name, network, params), nil
}

func (c *Collector) newModel(name string, network nn.Network, params []float32) *Model {
	layered, _ := network.(*nn.Layered)
	m := &Model{
		Params: ad.NewParams(params), Adam: nn.NewAdam(len(params), c.settings.AdamEps, c.Pool),
		name: name, network: network, layered: layered, c: c,
	}
	if layered != nil {
		m.buffers = layered.Buffers()
	}
	c.gpu.keep(m)
	return m
}

// NewTarget returns a copy of m that lags behind it, by [Update.Follow].
func (m *Model) NewTarget() *Model {
	m.c.Fetch()
	target := &Model{Params: &ad.Params{Values: slices.Clone(m.Params.Values)}, name: m.name, network: m.network, layered: m.layered, c: m.c, source: m, sees: m.sees}
	m.c.gpu.keep(target)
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
	inputs, width, n := m.network.Shape()
	if x.Cols() != inputs {
		ad.Failf("the %s takes batch×%d, not %v", m.name, inputs, x)
	}
	if m.layered != nil {
		return m.layered.Trace(x, m.Params, training)
	}
	return ad.Call(m.network.Bind(m.Params.Values[:n], m.c.Pool), x, x.Graph().Param(m.Params, 0, 1, n), width), ad.Value{}
}

// TrainSequences is [Model.Train] for a network with memory, as [nn.Layered.TraceSequences] is.
func (m *Model) TrainSequences(x, first, keep ad.Value) ad.Value {
	if m.layered == nil {
		ad.Failf("the %s has no memory", m.name)
	}
	if m.sees != nil {
		x = m.sees(x)
	}
	return m.layered.TraceSequences(x, first, keep, m.Params)
}

// State holds the parameters, and the optimiser unless the model is a target.
func (m *Model) State() State { return State{"params": m.Params.Values}.Add("adam", m.AdamState()) }

// AdamState holds the optimiser alone: an actor's parameters are in the collector's state. It is empty for a target.
func (m *Model) AdamState() State {
	if m.Adam == nil {
		return State{}
	}
	return State{"m": m.Adam.M, "v": m.Adam.V, "steps": &m.Adam.Steps}
}

// NewParameter returns a model of one free number, such as SAC's log α. Read it with [Update.Parameter].
func (c *Collector) NewParameter(name string, first float64) *Model {
	return c.newModel(name, nil, []float32{float32(first)})
}
