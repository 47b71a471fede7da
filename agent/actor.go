package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Actor acts for a policy without allocating. It is cheap to make, and belongs
// to one goroutine. A slice that it returns is valid until its next call.
//
// If the policy has memory, each action moves it on: call [Actor.Reset] when an
// episode starts, and keep each row of a batch to one env.
type Actor struct {
	policy  *Policy
	encoder encoder
	check   *envs.Checker
	rng     *rand.Rand
	runner  runner
	chooser *chooser
	// maskInValues means that an observation may hold its own mask.
	maskInValues bool
	// needsMask means that an observation without a mask is a mistake.
	needsMask bool

	inputs, chosen []float32
	states, next   []float32 // of a policy with memory; states is empty at the start
	masks, scratch []bool    // masks is empty unless an observation has one
	results        []float64
}

// Act returns the best action for obs, in the env's own units, among those
// that obs.Mask allows.
//
// If [Policy.UsesMask], a nil mask is an error, unless the observation holds its own
// (see [envs.MaskFromObservation]). To allow every action, give a mask that is all true.
func (a *Actor) Act(obs envs.Observation) ([]float64, error) { return a.act(nil, obs) }

// Sample is like [Actor.Act], but draws from the policy's distribution. The
// policies of DQN, C51, TD3 and TD7 have none, and give their best action.
func (a *Actor) Sample(obs envs.Observation) ([]float64, error) { return a.act(a.rng, obs) }

// ActBatch is [Actor.Act] for many observations in one pass. It returns their
// actions laid end to end, as an [envs.Vector] takes them.
func (a *Actor) ActBatch(batch []envs.Observation) ([]float64, error) { return a.act(nil, batch...) }

// SampleBatch is to [Actor.Sample] as [Actor.ActBatch] is to [Actor.Act].
func (a *Actor) SampleBatch(batch []envs.Observation) ([]float64, error) {
	return a.act(a.rng, batch...)
}

func (a *Actor) act(rng *rand.Rand, batch ...envs.Observation) ([]float64, error) {
	outputs, err := a.forward(batch, true)
	if err != nil || len(batch) == 0 {
		return nil, err
	}
	decoder := &a.policy.decoder
	a.chooser.choose(floats.Resize(&a.chosen, len(batch)*decoder.size), outputs, a.masks, rng)
	if !floats.AllFinite(a.chosen) {
		return nil, errNotFinite
	}
	if a.runner.state > 0 {
		a.states, a.next = a.next, a.states
	}
	decoder.decode(floats.Resize(&a.results, len(a.chosen)), a.chosen)
	return a.results, nil
}

// Probabilities returns the chance that [Actor.Sample] has of making each choice
// of a discrete action, laid out as a mask is, for one observation after another.
// It leaves the actor's memory as it is.
func (a *Actor) Probabilities(batch ...envs.Observation) ([]float64, error) {
	if err := a.policy.design.Head.hasProbabilities(a.policy.design.Algo); err != nil {
		return nil, err
	}
	outputs, err := a.forward(batch, true)
	if err != nil || len(batch) == 0 {
		return nil, err
	}
	a.results = a.chooser.appendProbabilities(a.results[:0], outputs, a.masks)
	return a.results, nil
}

// Values returns the discounted return that the policy expects of each action,
// allowed or not, in the env's own units, for one observation after another.
func (a *Actor) Values(batch ...envs.Observation) ([]float64, error) {
	design := &a.policy.design
	if err := design.Head.hasValues(design.Algo); err != nil {
		return nil, err
	}
	values, err := a.forward(batch, false)
	if err != nil || len(batch) == 0 {
		return nil, err
	}
	if design.Head == QAtoms {
		values = a.chooser.meanReturns(values)
	}
	for i := range floats.Resize(&a.results, len(values)) {
		a.results[i] = float64(values[i])*cmp.Or(a.policy.rewardUnit, 1) + a.policy.valueOffset
	}
	return a.results, nil
}

var errNotFinite = errors.New("the policy's output is not finite; the observation is far outside what it was trained on")

// forward returns the network's outputs, and leaves the masks in a.masks. Only a caller that chooses among actions needs them.
func (a *Actor) forward(batch []envs.Observation, chooses bool) ([]float32, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	a.masks = a.masks[:0]
	floats.Resize(&a.inputs, len(batch)*a.encoder.width)
	for i := range batch {
		mask, err := a.accept(&batch[i], chooses)
		if err != nil && len(batch) > 1 {
			err = fmt.Errorf("row %d: %w", i, err)
		}
		if err != nil {
			return nil, err
		}
		if mask != nil {
			a.masks = append(floats.PadTrue(a.masks, i*len(mask)), mask...)
		}
		a.encoder.encode(floats.Row(a.inputs, i, a.encoder.width), batch[i])
	}
	if len(a.masks) > 0 {
		a.masks = floats.PadTrue(a.masks, len(batch)*a.chooser.logits)
	}
	a.policy.normalizer.apply(a.inputs, a.inputs)
	var outputs []float32
	switch size := len(batch) * a.runner.state; {
	case size == 0:
		outputs = a.runner.pass.Forward(a.inputs)
	case len(a.states) > 0 && len(a.states) != size:
		return nil, fmt.Errorf("the actor remembers %d envs, but got %d observations; call Reset first", len(a.states)/a.runner.state, len(batch))
	default:
		outputs = a.runner.forward(a.inputs, a.states, floats.Resize(&a.next, size))
	}
	if !floats.AllFinite(outputs) {
		return nil, errNotFinite
	}
	return outputs, nil
}

// accept checks an observation, and returns the mask that applies.
func (a *Actor) accept(obs *envs.Observation, chooses bool) ([]bool, error) {
	if chooses && a.needsMask && obs.Mask == nil && !a.maskInValues {
		return nil, errors.New("the policy was trained with action masks, and has not learned to avoid forbidden actions; " +
			"set the observation's Mask, with all true to allow every action")
	}
	if a.policy.design.IgnoreMask || obs.Mask == nil && !a.maskInValues {
		return nil, a.check.Observation(envs.Observation{Values: obs.Values, Pixels: obs.Pixels})
	}
	if err := a.check.Observation(*obs); err != nil {
		return nil, err
	}
	mask, err := a.check.MaskOf(*obs, &a.scratch)
	if err == nil && (a.check.Stuck(mask) || mask != nil && len(mask) == 0) {
		err = errors.New("the action mask allows no action; allow one, or end the episode")
	}
	return mask, err
}
