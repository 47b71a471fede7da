// Package agent turns observations into actions.
//
// To use a trained policy, [Load] it and give each goroutine an [Actor]. A policy
// is one graph, which takes the env's raw values and gives actions in the env's
// units. An [Agent] is a policy in training, which you need only to write a learner.
package agent

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/internal/runner"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Agent is a policy that a learner is changing.
//
// Observations reach its network in two steps, Encode and Normalize, so that a replay
// buffer can store features and normalise them with later statistics. Observe adds
// features to those statistics. Actions leave it in two steps, Choose and Decode, so
// that a learner scores what was chosen, not what was clipped. EncodeAction undoes
// Decode. All but Encode and EncodeAction take any number of rows.
type Agent struct {
	// Module is the network. Its parameters are the first of [Agent.Params].
	Module *nn.Module
	// A value v that the learner estimates is v·RewardUnit + ValueOffset in the env's
	// units, which [Actor.Values] gives. A RewardUnit of 0 means 1.
	RewardUnit, ValueOffset float64

	// An agent shares these with its forks.
	*features.Scaler
	*features.Decoder
	params []float32

	design  Design           // with the env as the policy sees it
	encoder features.Encoder // of the whole observation
	visible visible
	sawMask bool
	// chosen is the set that the env's ActionOver names, or has no rows. Its mask is written to mask.
	chosen features.Set
	mask   []bool

	runner       *runner.Runner
	best, sample *runner.Program
	stream       [1]*rand.Rand
}

// New returns an untrained agent, with log σ = 0 if its head is [Gaussian] or [Mixed].
func New(design Design, build nn.Builder, rng *rand.Rand) (*Agent, error) {
	if err := design.Env.Validate(); err != nil {
		return nil, err
	}
	a := &Agent{design: design, Decoder: features.NewDecoder(design.Env.Action)}
	var err error
	if a.encoder, err = features.NewEncoder(design.Env.Observation); err != nil {
		return nil, err
	}
	a.chosen, _ = a.encoder.SetOf(design.Env.ActionOver)
	if a.design.Env, err = design.Visible(); err != nil {
		return nil, err
	}
	inputs, outputs, err := a.design.file().Widths()
	if err != nil {
		return nil, err
	}
	if a.Module, err = build.Build(inputs, outputs); err != nil {
		return nil, err
	}
	scaling, err := design.scaling()
	if err = cmp.Or(a.Module.CheckCost(), err); err != nil { // rather now than when the policy is saved
		return nil, err
	}
	whole, err := features.NewEncoder(design.ForCritics().Observation)
	if err != nil {
		return nil, err
	}
	a.Scaler, a.visible = features.NewScaler(whole, scaling), newVisible(a.encoder, a.design.Env.Observation)
	a.encoder.Width = whole.Width
	a.design.Normalize = a.Scaling.Scalars
	_, _, n := a.Module.Shape()
	a.params = make([]float32, n+policyfile.LogStds(string(design.Head), design.Env.Action))
	a.Module.Init(a.params[:n], rng)
	return a.Fork(nil), nil
}

// Params returns the live parameters: the network's, followed by log σ if the
// head is [Gaussian] or [Mixed].
func (a *Agent) Params() []float32 { return a.params }

// Width returns that of a row of features. The network takes fewer if some are for critics only.
func (a *Agent) Width() int { return a.encoder.Width }

// Encode writes the features of a checked observation, [Agent.Width] in
// all. It returns the action mask that applies, if any, which is valid until its next call.
// That mask also forbids the choice of an entity that is padding.
func (a *Agent) Encode(features []float32, obs envs.Observation) []bool {
	a.encoder.Encode(features, &obs)
	if a.design.IgnoreMask {
		obs.Mask = nil
	} else if obs.Mask != nil {
		a.sawMask = true
	}
	if a.chosen.Rows == 0 {
		return obs.Mask
	}
	a.mask = a.chosen.MaskPadding(a.mask, obs.Mask, features, a.design.Env.Action.Choices(0))
	return a.mask
}

// Choose writes an action for each row of inputs: indices from 0 for discrete
// actions, and then numbers for which [-1, 1] spans the bounds of a Box. It samples
// with rng, or takes the best action if that is nil. Masks may be nil.
func (a *Agent) Choose(actions, inputs []float32, masks []bool, rng *rand.Rand) {
	var rngs []*rand.Rand
	if a.stream[0] = rng; rng != nil {
		rngs = a.stream[:]
	}
	a.Recall(actions, nil, inputs, nil, masks, rngs)
}

// Recall is [Agent.Choose] with a random stream for each row, so that no row's action
// depends on the other rows. An agent with memory also takes a state for each row, and
// writes the next. Nil states are those at the start of an episode, and next may be nil.
func (a *Agent) Recall(actions, next, inputs, states []float32, masks []bool, rngs []*rand.Rand) {
	r, program := a.runner, a.sample
	if rngs == nil {
		program = a.best
	}
	r.Inputs, r.States, r.Masks, r.Streams = inputs, states, masks, rngs
	chosen, nextStates := program.Run(len(inputs) / a.encoder.Width)
	copy(actions, chosen)
	copy(next, nextStates)
}

// Fork returns an agent with which another goroutine can act. It shares the
// parameters and the statistics, which must not change while it does. It acts on
// the pool's threads, if that is not nil. Masks that only a fork has encoded do
// not count for this agent's [Policy.UsesMask].
func (a *Agent) Fork(pool *ad.Pool) *Agent {
	return a.ForkWith(a.Module.Bind(a.params, pool).Forward)
}

// ForkWith is [Agent.Fork] for an agent whose network the caller runs, as on a GPU.
func (a *Agent) ForkWith(forward func(inputs []float32) (outputs []float32)) *Agent {
	fork, file := *a, a.file(a.params)
	fork.runner = runner.New(file, file.ChoiceGraph(a.encoder.Width, a.visible), a.encoder)
	fork.runner.Forward, fork.mask = forward, nil
	fork.best, fork.sample = fork.runner.Program(policyfile.Action), fork.runner.Program(policyfile.Sample)
	return &fork
}

// file describes the agent, with those parameters and as yet no statistics.
func (a *Agent) file(params []float32) *policyfile.Policy {
	f := a.design.file()
	_, _, n := a.Module.Shape()
	f.Network, f.Params, f.LogStd = policyfile.Describe(a.Module.Description), params[:n], params[n:]
	return f
}

// Policy returns a frozen copy of the agent.
func (a *Agent) Policy() *Policy {
	f := a.file(slices.Clone(a.params))
	var vectors [][]float32
	for _, vector := range a.Vectors() {
		vectors = append(vectors, a.visible.of(vector))
	}
	f.Normalizer, f.Normalize, f.Robust = features.NewNormalizer(vectors...), len(vectors) > 0, len(vectors) > 2
	if f.ActionLimit = a.Limit.Size; a.design.Head == QValues || a.design.Head == QAtoms {
		f.RewardUnit, f.ValueOffset = a.RewardUnit, a.ValueOffset
	}
	if a.sawMask && !a.design.IgnoreMask {
		f.Mask = policyfile.MaskUsed
	}
	f.Compile()
	return newPolicy(f, a.design, a.Module)
}

// State returns what a checkpoint must keep, in the form of algos.State.
func (a *Agent) State() map[string]any {
	state := a.Statistics()
	state["params"], state["saw_mask"], state["action_limit"] = a.params, &a.sawMask, &a.Limit
	return state
}
