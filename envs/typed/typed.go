// Package typed turns an env whose observations and actions are Go values into
// an [envs.Env]. The Go types and their field tags define the spaces:
//
//	type Reading struct {
//		Speed  float32       `gym:"low=0,high=50"`    // a Box
//		Gear   int           `gym:"n=5,start=1"`      // Discrete, from 1 to 5
//		Wet    bool                                   // Discrete(2)
//		Camera [64][64]uint8 `gym:"front_camera"`     // an image, under that key
//		Legal  [3]bool       `gym:"mask"`             // the actions allowed now
//		Driver string        `gym:"-"`                // left out
//	}
//
// A struct is a Dict whose keys are its fields' names in snake_case. The same
// types work with a trained policy, through agent.NewTypedActor. docs/structs.md
// has all the rules.
package typed

import (
	"io"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/structs"
)

// Env is like [envs.Env], with observations of type O and actions of type A.
type Env[O, A any] interface {
	// Seed restarts the env's random stream. Resets continue that stream.
	Seed(seed uint64)
	Reset() (O, error)
	Step(action A) (Step[O], error)
}

// Step is what one action led to, as in [envs.Step].
type Step[O any] struct {
	Observation           O
	Reward                float64
	Terminated, Truncated bool
	Info                  map[string]float64
}

// Wrap returns env as an [envs.Env] with the given spec, which allocates nothing
// in a step. A space that the spec leaves out comes from O or A. One that it
// gives must suit the type: give it for a plain int, which has no tag, or for
// bounds that depend on the env's arguments.
//
// If env is an [envs.Snapshotter], [envs.Drawer], [envs.Curriculum] or
// [io.Closer], so is the result. If it is an [envs.GoalEnv], a Vector finds that.
func Wrap[O, A any](env Env[O, A], spec envs.Spec) (envs.Env, error) {
	codec, err := structs.New[O, A](spec.Observation, spec.Action)
	if err != nil {
		return nil, err
	}
	spec.Observation, spec.Action = codec.Observation, codec.Action
	w := &wrapper[O, A]{env: env, spec: spec, codec: codec, flat: codec.NewObservation()}

	// Callers ask by type assertion whether an env can do these two.
	snapshotter, canSnapshot := env.(envs.Snapshotter)
	drawer, canDraw := env.(envs.Drawer)
	switch {
	case canSnapshot && canDraw:
		return struct {
			*wrapper[O, A]
			envs.Snapshotter
			envs.Drawer
		}{w, snapshotter, drawer}, nil
	case canSnapshot:
		return struct {
			*wrapper[O, A]
			envs.Snapshotter
		}{w, snapshotter}, nil
	case canDraw:
		return struct {
			*wrapper[O, A]
			envs.Drawer
		}{w, drawer}, nil
	}
	return w, nil
}

type wrapper[O, A any] struct {
	env   Env[O, A]
	spec  envs.Spec
	codec *structs.Codec[O, A]

	// The codec takes pointers, which would move local variables to the heap.
	step   Step[O]
	action A
	flat   envs.Observation
}

func (w *wrapper[O, A]) Spec() envs.Spec  { return w.spec }
func (w *wrapper[O, A]) Seed(seed uint64) { w.env.Seed(seed) }

func (w *wrapper[O, A]) Reset() (_ envs.Observation, err error) {
	if w.step.Observation, err = w.env.Reset(); err != nil {
		return envs.Observation{}, err
	}
	w.codec.Encode(w.flat, &w.step.Observation)
	return w.flat, nil
}

func (w *wrapper[O, A]) Step(action []float64) (_ envs.Step, err error) {
	if err := w.codec.Decode(&w.action, action); err != nil {
		return envs.Step{}, err
	}
	if w.step, err = w.env.Step(w.action); err != nil {
		return envs.Step{}, err
	}
	s := &w.step
	w.codec.Encode(w.flat, &s.Observation)
	return envs.Step{Observation: w.flat, Reward: s.Reward, Terminated: s.Terminated, Truncated: s.Truncated, Info: s.Info}, nil
}

func (w *wrapper[O, A]) SetTrainingStep(step int) {
	if env, ok := w.env.(envs.Curriculum); ok {
		env.SetTrainingStep(step)
	}
}

func (w *wrapper[O, A]) Close() error {
	if closer, ok := w.env.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// TypedEnv lets a Vector find the optional methods of the env inside.
func (w *wrapper[O, A]) TypedEnv() any { return w.env }
