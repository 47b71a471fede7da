package algos

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// critic is the formula that [agent.Policy.Critic] reads, recorded as one network.
type critic struct {
	formula      func(x ad.Value) ad.Value
	actionInputs int
	units        func() reward.Units

	// The first policy records the network. Its Graph stays nil if a part of it is not data.
	network *policyfile.Network
	// tensors has the live values of each of its tensors, by name.
	tensors map[string][]float32
	models  []*Model
	// While the formula is recorded, param makes a tensor, and made has those that it has made.
	param func(netfile.Tensor) ad.Value
	made  map[string]ad.Value
}

// SetValue gives the learner's policies a critic, for [agent.Policy.Critic]. The formula applies models to a batch of
// inputs, and gives the values that [OnPolicy.Estimate] takes. With memory, a state follows both, as for [Models.NewValue].
func (o *OnPolicy) SetValue(formula func(obs ad.Value) ad.Value) {
	o.critic = &critic{formula: formula, units: o.Rewards.Units}
}

// SetQ gives the learner's policies a critic of Box actions, for [agent.Policy.Critic]. The
// formula applies models to the observations and actions of [Transitions], and gives one column.
func (m *Models) SetQ(formula func(obs, action ad.Value) ad.Value) {
	m.critic = &critic{actionInputs: m.actionSize, units: m.replayUnits}
	m.critic.formula = func(x ad.Value) ad.Value {
		action := ad.Sub(ad.Columns(x, m.width, x.Cols()), m.critic.tensor(actionCenter, 1, m.actionSize))
		action = ad.Mul(action, m.critic.tensor(actionScale, 1, m.actionSize))
		return formula(ad.Columns(x, 0, m.width), ad.Clamp(action, -1, 1))
	}
}

// These tensors take an action from the env's units to the critics'.
const actionCenter, actionScale = "action.center", "action.scale"

func (m *Models) replayUnits() reward.Units {
	if m.offPolicy == nil {
		return reward.Units{Scale: 1}
	}
	return m.offPolicy.Rewards.Units()
}

// frozenPolicy returns a copy of the agent, together with its critic if it has one.
func (m *Models) frozenPolicy() *agent.Policy {
	if head := m.design.Head; head == agent.QValues || head == agent.QAtoms { // The policy has the values itself.
		if offsets := m.replayUnits().StepOffsets; offsets != nil {
			return m.Agent.PolicyWith(&policyfile.Policy{Critic: policyfile.Critic{StepOffsets: offsets}})
		}
	}
	c := m.critic
	if c != nil && c.network == nil {
		c.record(m.width+m.stateSize+c.actionInputs, 1+m.stateSize)
	}
	if c == nil || c.network.Graph == nil {
		return m.Agent.Policy()
	}
	units := c.units()
	file := &policyfile.Policy{
		Network: *c.network, RewardUnit: units.Scale, ValueOffset: units.Offset,
		Critic: policyfile.Critic{ActionInputs: c.actionInputs, TakesState: m.design.State != nil, StepOffsets: units.StepOffsets},
	}
	inputs := []envs.Space{m.design.ForCritics().Observation}
	if c.actionInputs > 0 {
		inputs = append(inputs, m.Spec.Action)
		c.tensors[actionCenter], c.tensors[actionScale] = actionUnits(m.Agent.Decoder)
	}
	file.Env.Observation = envs.Tuple(inputs...)
	for _, model := range c.models {
		if m.gpu.keeps {
			m.gpu.device.Fetch(model.Params.Values)
		}
	}
	var parts [][]float32
	for _, t := range c.network.Graph.Tensors() {
		parts = append(parts, c.tensors[t.Name])
	}
	file.Params = slices.Concat(parts...)
	return m.Agent.PolicyWith(file)
}

// actionUnits returns what takes each element of an action to the range from -1 to 1, as (action - center)·scale.
func actionUnits(d *features.Decoder) (center, scale []float32) {
	for _, leaf := range d.Leaves {
		for j := range leaf.Elements {
			middle, radius := leaf.Scale(j, d.Limit.Size)
			if center, scale = append(center, float32(middle)), append(scale, 0); radius > 0 {
				scale[len(scale)-1] = float32(1 / radius)
			}
		}
	}
	return center, scale
}

func (c *critic) record(inputs, outputs int) {
	c.network, c.tensors, c.made = &policyfile.Network{}, map[string][]float32{}, map[string]ad.Value{}
	function, _, err := ad.Record(inputs, false, func(x ad.Value, param func(netfile.Tensor) ad.Value) []ad.Value {
		c.param = param
		return []ad.Value{c.formula(x)}
	})
	if c.param, c.made = nil, nil; err == nil {
		*c.network = policyfile.Describe(netfile.Description{Inputs: inputs, Outputs: outputs, Acting: function})
	}
}

// recording reports whether the formula is being recorded. The critic may be nil.
func (c *critic) recording() bool { return c != nil && c.param != nil }

// apply is [Model.Trace] while the formula is recorded.
func (c *critic) apply(m *Model, x ad.Value) (outputs, features ad.Value) {
	if m.network.Acting == nil {
		ad.Failf("the %s cannot be stored", m.name)
	}
	if !slices.Contains(c.models, m) {
		c.models = append(c.models, m)
	}
	number, values := slices.Index(c.models, m), m.Params.Values
	results := append(ad.Replay(m.network.Acting, x, func(t netfile.Tensor) ad.Value {
		name, size := fmt.Sprint(number, ".", t.Name), t.Rows*t.Cols
		c.tensors[name], values = values[:size], values[size:]
		return c.tensor(name, t.Rows, t.Cols)
	}), ad.Value{})
	return results[0], results[1]
}

func (c *critic) tensor(name string, rows, cols int) ad.Value {
	if _, ok := c.made[name]; !ok {
		c.made[name] = c.param(netfile.Tensor{Name: name, Rows: rows, Cols: cols})
	}
	return c.made[name]
}
