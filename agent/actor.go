package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/internal/runner"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Actor acts for a policy without allocating. It is cheap to make, and belongs
// to one goroutine. A slice that it returns is valid until its next call.
//
// If the policy has memory, each action moves it on: call [Actor.Reset] when an
// episode starts, and keep each row of a batch to one env.
type Actor struct {
	policy *Policy
	check  *envs.Checker
	runner *runner.Runner
	// These programs give the graph's outputs.
	best, sample, probabilities, values *runner.Program
	// maskInValues means that an observation may hold its own mask.
	maskInValues bool
	// needsMask means that an observation without a mask is a mistake.
	needsMask bool
	stateSize int
	// err says why the actor cannot act at all.
	err error

	scratch []bool
}

func (p *Policy) newActor(env *envs.Spec, encoder features.Encoder, check *envs.Checker, seed uint64) *Actor {
	r := runner.New(p.file, p.file.Graph, encoder)
	r.Forward, r.Streams = p.module.Bind(p.file.Params, nil).Forward, []*rand.Rand{rand.New(rand.NewPCG(seed, 0))}
	return &Actor{
		policy: p, check: check, runner: r, maskInValues: env.MaskSource == envs.MaskFromObservation, stateSize: p.file.Memory.Size(),
		best: r.Program(policyfile.Action), sample: r.Program(policyfile.Sample),
		probabilities: r.Program(policyfile.Probabilities), values: r.Program(policyfile.Values),
	}
}

// Act returns the best action for obs, in the env's own units, among those
// that obs.Mask allows.
//
// If [Policy.UsesMask], a nil mask is an error, unless the observation holds its own
// (see [envs.MaskFromObservation]). To allow every action, give a mask that is all true.
func (a *Actor) Act(obs envs.Observation) ([]float64, error) { return a.run(a.best, obs) }

// Sample is like [Actor.Act], but draws from the policy's distribution. The
// policies of DQN, C51, TD3 and TD7 have none, and give their best action.
func (a *Actor) Sample(obs envs.Observation) ([]float64, error) { return a.run(a.sample, obs) }

// ActBatch is [Actor.Act] for many observations in one pass. It returns their
// actions laid end to end, as an [envs.Vector] takes them.
func (a *Actor) ActBatch(batch []envs.Observation) ([]float64, error) { return a.run(a.best, batch...) }

// SampleBatch is to [Actor.Sample] as [Actor.ActBatch] is to [Actor.Act].
func (a *Actor) SampleBatch(batch []envs.Observation) ([]float64, error) {
	return a.run(a.sample, batch...)
}

// Probabilities returns the chance that [Actor.Sample] has of making each choice
// of a discrete action, laid out as a mask is, for one observation after another.
// It leaves the actor's memory as it is.
func (a *Actor) Probabilities(batch ...envs.Observation) ([]float64, error) {
	if err := cmp.Or(a.err, a.policy.file.Offers(policyfile.Probabilities)); err != nil {
		return nil, err
	}
	return a.run(a.probabilities, batch...)
}

// Values returns the discounted return that the policy expects of each action,
// allowed or not, in the env's own units, for one observation after another.
func (a *Actor) Values(batch ...envs.Observation) ([]float64, error) {
	if err := cmp.Or(a.err, a.policy.file.Offers(policyfile.Values)); err != nil {
		return nil, err
	}
	return a.run(a.values, batch...)
}

// Reset tells an actor that an episode starts, in every row of its batch, and that
// the next batch may have another size. It clears what a policy with memory
// remembers, and does nothing to any other.
func (a *Actor) Reset() { a.runner.States = a.runner.States[:0] }

// ResetRow is [Actor.Reset] for the env in one row of the batch.
func (a *Actor) ResetRow(row int) {
	if size := a.stateSize; row >= 0 && size > 0 && row < len(a.runner.States)/size {
		clear(floats.Row(a.runner.States, row, size))
	}
}

// run checks the batch, and returns the program's results. All but the probabilities move the memory on.
func (a *Actor) run(program *runner.Program, batch ...envs.Observation) ([]float64, error) {
	if a.err != nil || len(batch) == 0 {
		return nil, a.err
	}
	r, maskSize := a.runner, 0
	r.Observations, r.Masks = append(r.Observations[:0], batch...), r.Masks[:0]
	for i := range batch {
		mask, err := a.accept(&batch[i], program != a.values)
		if err != nil && len(batch) > 1 {
			err = fmt.Errorf("row %d: %w", i, err)
		}
		if err != nil {
			return nil, err
		}
		if mask != nil {
			r.Masks, maskSize = append(floats.PadTrue(r.Masks, i*len(mask)), mask...), len(mask)
		}
	}
	r.Masks = floats.PadTrue(r.Masks, len(batch)*maskSize)
	if len(r.States) > 0 && len(r.States) != len(batch)*a.stateSize {
		return nil, fmt.Errorf("the actor remembers %d envs, but got %d observations; call Reset first", len(r.States)/a.stateSize, len(batch))
	}
	_, next := program.Run(len(batch))
	if r.NoEntity {
		return nil, fmt.Errorf("the action mask allows only the padding of %s; allow an entity, or end the episode", a.policy.file.Env.ActionOver)
	} else if !r.Finite {
		return nil, errors.New("the policy's output is not finite; the observation is far outside what it was trained on")
	}
	if next != nil && program != a.probabilities {
		r.States = append(r.States[:0], next...)
	}
	return r.Results, nil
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
