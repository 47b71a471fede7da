package agent

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/structs"
)

// TypedActor is an [Actor] whose observations are Go values of type O, and whose
// actions are of type A. It too acts without allocating, and belongs to one
// goroutine.
type TypedActor[O, A any] struct {
	*Actor
	codec *structs.Codec[O, A]

	// The codec takes pointers, which would move local variables to the heap.
	obs     O
	flat    []envs.Observation
	actions []A
}

// NewTypedActor is like [Policy.Actor], for observations and actions that are
// structs, arrays, numbers or bools. The policy may come from any env, in Go or
// Python. Fields are matched with a Dict by name, and with any other space in
// order; docs/structs.md has the rules and the tags. If O or A does not match
// the policy, the error names the field. O may also be the type of the typed env
// that it trained on, with the fields that were for critics only.
func NewTypedActor[O, A any](policy *Policy, seed uint64) (*TypedActor[O, A], error) {
	if err := policy.single(); err != nil {
		return nil, err
	}
	env := policy.file.Env
	actor, codec, err := matchTypes[O, A](policy, seed)
	if err == nil && policy.UsesMask() && !codec.HasMask() && env.MaskSource != envs.MaskFromObservation {
		err = errors.New(`it was trained with action masks; give the observation an array of bools with the tag gym:"mask"`)
	}
	if err != nil {
		return nil, fmt.Errorf("the types do not match the policy: %w", err)
	}
	a := &TypedActor[O, A]{Actor: actor, codec: codec}
	a.reserve(1)
	return a, nil
}

// matchTypes matches O with what the policy sees, or else with the space that O
// declares, if that has only keys of the critics more.
func matchTypes[O, A any](policy *Policy, seed uint64) (*Actor, *structs.Codec[O, A], error) {
	env := policy.file.Env
	codec, err := structs.New[O, A](env.Observation, env.Action)
	if err == nil || len(policy.file.CriticOnly) == 0 {
		return policy.Actor(seed), codec, err
	}
	if whole, _ := structs.New[O, A](envs.Space{}, env.Action); whole != nil {
		env.Observation = whole.Observation
		if actor, _ := policy.ActorFor(env, seed); actor != nil {
			return actor, whole, nil
		}
	}
	return nil, nil, err
}

// reserve makes room for a batch of n.
func (a *TypedActor[O, A]) reserve(n int) {
	for len(a.flat) < n {
		a.flat, a.actions = append(a.flat, a.codec.NewObservation()), append(a.actions, *new(A))
	}
}

// Act returns the best action for obs, as [Actor.Act] does.
func (a *TypedActor[O, A]) Act(obs O) (A, error) {
	return firstAction(a.decode(a.Actor.ActBatch(a.encode(obs))))
}

// Sample draws an action for obs, as [Actor.Sample] does.
func (a *TypedActor[O, A]) Sample(obs O) (A, error) {
	return firstAction(a.decode(a.Actor.SampleBatch(a.encode(obs))))
}

// ActBatch is [TypedActor.Act] for many observations in one pass. The slice is
// valid until the actor's next call.
func (a *TypedActor[O, A]) ActBatch(batch []O) ([]A, error) {
	return a.decode(a.Actor.ActBatch(a.encode(batch...)))
}

// SampleBatch is to [TypedActor.Sample] as [TypedActor.ActBatch] is to [TypedActor.Act].
func (a *TypedActor[O, A]) SampleBatch(batch []O) ([]A, error) {
	return a.decode(a.Actor.SampleBatch(a.encode(batch...)))
}

// Probabilities is [Actor.Probabilities] for observations of type O.
func (a *TypedActor[O, A]) Probabilities(batch ...O) ([]float64, error) {
	return a.Actor.Probabilities(a.encode(batch...)...)
}

// Values is [Actor.Values] for observations of type O.
func (a *TypedActor[O, A]) Values(batch ...O) ([]float64, error) {
	return a.Actor.Values(a.encode(batch...)...)
}

func (a *TypedActor[O, A]) encode(batch ...O) []envs.Observation {
	a.reserve(len(batch))
	for i := range batch {
		a.obs = batch[i]
		a.codec.Encode(a.flat[i], &a.obs)
	}
	return a.flat[:len(batch)]
}

// decode takes the results of the embedded actor: actions laid end to end.
func (a *TypedActor[O, A]) decode(flat []float64, err error) ([]A, error) {
	if err != nil {
		return nil, err
	}
	size := a.codec.Action.Size()
	actions := a.actions[:len(flat)/size]
	for i := range actions {
		if err := a.codec.Decode(&actions[i], floats.Row(flat, i, size)); err != nil {
			return nil, err
		}
	}
	return actions, nil
}

func firstAction[A any](actions []A, err error) (none A, _ error) {
	if err != nil {
		return none, err
	}
	return actions[0], nil
}
