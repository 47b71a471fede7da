package online

import (
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/structs"
)

// Typed is a [Learner] whose observations are Go values of type O, and whose actions are of type A.
type Typed[O, A any] struct {
	*Learner
	codec   *structs.Codec[O, A]
	buffers sync.Pool
}

// TypedDecision is a [Decision] with an action of type A.
type TypedDecision[A any] struct {
	ID          uint64
	Action      A
	Probability float64
}

// buffer holds what the codec points to, since local variables would move to the heap.
type buffer[O, A any] struct {
	obs    O
	flat   envs.Observation
	action A
}

// OpenTyped is [Open] for observations and actions that are structs, arrays, numbers or bools, as
// docs/structs.md describes. A space that the spec leaves out comes from O or A. One that it gives must suit the type.
func OpenTyped[O, A any](dir string, spec envs.Spec, config Config) (*Typed[O, A], error) {
	codec, err := structs.New[O, A](spec.Observation, spec.Action)
	if err != nil {
		return nil, usage.Mark(err)
	}
	spec.Observation, spec.Action = codec.Observation, codec.Action
	l, err := Open(dir, spec, config)
	if err != nil {
		return nil, err
	}
	return &Typed[O, A]{l, codec, sync.Pool{New: func() any { return &buffer[O, A]{flat: codec.NewObservation()} }}}, nil
}

func (t *Typed[O, A]) encode(obs O) *buffer[O, A] {
	b := t.buffers.Get().(*buffer[O, A])
	b.obs = obs
	t.codec.Encode(b.flat, &b.obs)
	return b
}

// Decide is [Learner.Decide] for an observation of type O.
func (t *Typed[O, A]) Decide(stream string, obs O) (TypedDecision[A], error) {
	b := t.encode(obs)
	defer t.buffers.Put(b)
	d, err := t.Learner.Decide(stream, b.flat)
	if err == nil {
		err = t.codec.Decode(&b.action, d.Action)
	}
	if err != nil {
		return TypedDecision[A]{}, err
	}
	return TypedDecision[A]{d.ID, b.action, d.Probability}, nil
}

// End is [Learner.End] for an observation of type O.
func (t *Typed[O, A]) End(stream string, final O, terminated bool) error {
	b := t.encode(final)
	defer t.buffers.Put(b)
	return t.Learner.End(stream, b.flat, terminated)
}
