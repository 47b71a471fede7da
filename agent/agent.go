// Package agent turns observations into actions. It is the one place that
// converts between an env's raw values and a network's numbers: flattening,
// one-hot encoding, normalisation, masks and action scaling.
//
// To use a trained policy, [Load] it and give each goroutine an [Actor]. An
// [Agent] is a policy in training, for those who write learners.
package agent

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Design is what a policy is made of, apart from its network.
type Design struct {
	// Algo names the learner, for the record.
	Algo string
	Env  envs.Spec
	Head Head
	// Atoms values from VMin to VMax are the support of the [QAtoms] head.
	Atoms      int
	VMin, VMax float64
	// Normalize standardises Box observations by their running statistics.
	Normalize bool
	// ScaleFree takes those statistics without the usual floor under the variance,
	// so that tiny units do as well as any.
	ScaleFree bool
	// Robust keeps outliers and rare values from flattening the other values of a
	// feature, and compresses those that lie far out instead of clipping them.
	Robust bool
	// ScaledImages are standardised by the running statistics of each channel.
	// They are among the [Grids]. A loaded policy has the result as Normalize.
	ScaledImages []nn.Tower
	// IgnoreMask makes the policy act as if the env gave no action masks.
	IgnoreMask bool
	// Memory, if set, makes the policy recurrent. Its network then takes a state after
	// its inputs, and gives the next after its outputs.
	Memory nn.Memory
	// CriticOnly are keys of a Dict observation that the policy does not see. The
	// Env of a [Policy] lacks them.
	CriticOnly []string
}

// model is what an Agent and a Policy have in common.
type model struct {
	design     Design
	encoder    encoder
	decoder    decoder
	normalizer normalizer
	network    nn.Network
	params     []float32 // the network's, then log σ
	sawMask    bool
	// A value v is v·rewardUnit + valueOffset in the env's units. A unit of 0 means 1.
	rewardUnit, valueOffset float64
}

// newModel returns a model without parameters or statistics.
func newModel(design Design, build nn.Builder) (model, error) {
	m := model{design: design}
	if err := design.Env.Validate(); err != nil {
		return m, err
	}
	outputs, err := design.outputs()
	if err != nil {
		return m, err
	}
	m.decoder = newDecoder(design.Env.Action)
	if m.encoder, err = newEncoder(design.Env.Observation); err != nil {
		return m, err
	}
	m.network, err = build.Build(m.encoder.width+design.Memory.Size(), outputs+design.Memory.Size())
	return m, err
}

func (m *model) split() (weights, logStd []float32) {
	_, _, n := m.network.Shape()
	return m.params[:n], m.params[n:]
}

// Agent is a policy that a learner is changing. Observations reach its network
// in two steps, Encode and Normalize, so that a replay buffer can store
// features and normalise them with later statistics. Actions leave it in two,
// Choose and Decode, so that a learner scores what was chosen, not what was
// clipped. All but Encode take any number of rows.
type Agent struct {
	model
	*statistics
	// all encodes the whole observation, which the normalizer covers too.
	all     encoder
	visible visible
	runner  runner
	chooser *chooser
}

// New returns an untrained agent, with log σ = 0 if its head is [Gaussian] or [Mixed].
func New(design Design, build nn.Builder, rng *rand.Rand) (*Agent, error) {
	if err := design.Env.Validate(); err != nil {
		return nil, err
	}
	all, err := newEncoder(design.Env.Observation)
	if err != nil {
		return nil, err
	}
	seen := design
	if seen.Env, err = design.Visible(); err != nil {
		return nil, err
	}
	m, err := newModel(seen, build)
	if err != nil {
		return nil, err
	}
	if err := policyfile.Describe(m.network).Check(); err != nil {
		return nil, err // rather now than when the policy is saved
	}
	for _, image := range design.ScaledImages {
		if !slices.ContainsFunc(Grids(design.Env), func(g Grid) bool { return reflect.DeepEqual(g.Tower, image) }) {
			return nil, errors.New("a scaled image is not among the observation's Grids")
		}
	}
	_, _, n := m.network.Shape()
	m.params = make([]float32, n+policyfile.LogStds(string(design.Head), design.Env.Action))
	weights, _ := m.split()
	m.network.Init(weights, rng)
	a := &Agent{model: m, statistics: &statistics{}, all: all, visible: newVisible(all, m.encoder)}
	a.startStatistics()
	return a.Fork(nil), nil
}

// Network returns the agent's architecture.
func (a *Agent) Network() nn.Network { return a.network }

// Params returns the live parameters: the network's, followed by log σ if the
// head is [Gaussian] or [Mixed].
func (a *Agent) Params() []float32 { return a.params }

// Encode writes the features of a checked observation, [Agent.Width] in
// all. It returns the action mask that applies, if any.
func (a *Agent) Encode(features []float32, obs envs.Observation) []bool {
	a.all.encode(features, obs)
	if a.design.IgnoreMask || obs.Mask == nil {
		return nil
	}
	a.sawMask = true
	return obs.Mask
}

// Choose writes an action for each row of inputs: indices from 0 for discrete
// actions, and then numbers for which [-1, 1] spans the bounds of a Box. It samples
// with rng, or takes the best action if that is nil. Masks may be nil.
func (a *Agent) Choose(actions, inputs []float32, masks []bool, rng *rand.Rand) {
	a.chooser.choose(actions, a.runner.forward(inputs, nil, nil), masks, rng)
}

// ChooseEach is [Agent.Choose] with a random stream for each row, so that no
// row's action depends on the other rows.
func (a *Agent) ChooseEach(actions, inputs []float32, masks []bool, rngs []*rand.Rand) {
	a.Recall(actions, nil, inputs, nil, masks, rngs)
}

// Recall is [Agent.ChooseEach] for an agent with memory. It takes a state for
// each row, and writes the next. The other methods act as at the start of an episode.
func (a *Agent) Recall(actions, next, inputs, states []float32, masks []bool, rngs []*rand.Rand) {
	a.chooser.chooseEach(actions, a.runner.forward(inputs, states, next), masks, rngs)
}

// Fork returns an agent with which another goroutine can act. It shares the
// parameters and the statistics, which must not change while it does. It acts on
// the pool's threads, if that is not nil. Masks that only a fork has encoded do
// not count for this agent's [Policy.UsesMask].
func (a *Agent) Fork(pool *nn.Pool) *Agent {
	_, logStd := a.split()
	fork := *a
	fork.runner, fork.chooser = a.newRunner(pool, a.all.width, a.visible), newChooser(&a.design, logStd)
	return &fork
}

// ForkWith is [Agent.Fork] for an agent whose network the caller runs, as on a GPU.
func (a *Agent) ForkWith(forward func(inputs []float32) (outputs []float32)) *Agent {
	fork := a.Fork(nil)
	fork.runner.pass = forwardOnly{forward: forward}
	return fork
}

type forwardOnly struct {
	nn.Pass
	forward func([]float32) []float32
}

func (p forwardOnly) Forward(inputs []float32) []float32 { return p.forward(inputs) }

// Decode converts chosen actions to what the env takes.
func (a *Agent) Decode(dst []float64, actions []float32) { a.decoder.decode(dst, actions) }

// EncodeAction is the inverse of Decode, for one action that the env takes. It makes the range of the actions final.
func (a *Agent) EncodeAction(dst []float32, action []float64) {
	a.decoder.limit.Fixed = true
	a.decoder.encode(dst, action)
}

// SetRewardUnit says what the learner divides rewards by, so that
// [Actor.Values] can give the env's own units.
func (a *Agent) SetRewardUnit(unit float64) { a.rewardUnit = unit }

// SetValueOffset says how much the learner's values lack, in the env's units,
// because it subtracts an offset from the rewards.
func (a *Agent) SetValueOffset(offset float64) { a.valueOffset = offset }

// Policy returns a frozen copy of the agent.
func (a *Agent) Policy() *Policy {
	m := a.model
	m.params, m.decoder.limit = slices.Clone(m.params), new(*m.decoder.limit)
	for _, vector := range m.normalizer.vectors() {
		*vector = a.visible.append(nil, *vector)
	}
	return &Policy{model: m, check: envs.NewChecker(m.design.Env)}
}

// State returns what a checkpoint must keep, in the form of algos.State.
func (a *Agent) State() map[string]any {
	state := map[string]any{"params": a.params, "saw_mask": &a.sawMask, "action_limit": a.decoder.limit}
	if a.normalizer.mean != nil {
		state["mean"], state["scale"] = a.normalizer.mean, a.normalizer.scale
	}
	if a.normalizer.robust() {
		state["zoom_center"], state["zoom_scale"] = a.normalizer.zoomCenter, a.normalizer.zoomScale
	}
	if a.moments != nil {
		state["moments"] = a.moments
	}
	if len(a.bulks) > 0 {
		state["bulks"] = &a.bulks
	}
	if len(a.channels) > 0 {
		state["channels"] = &a.channels
	}
	return state
}
