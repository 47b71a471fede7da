// Package adapt changes what a vector of envs shows: it stacks frames, marks
// sets of entities, and takes action masks from the observation.
package adapt

import (
	"context"
	"errors"
	"fmt"
	"image"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// Options say what to change.
type Options struct {
	// Frames is how many to stack, or 0.
	Frames int
	// Padding is [envs.Spec.FramePadding].
	Padding []float64
	// MaskKey takes a mask from the observation where the env gives no other, and
	// OnlyMaskKey also where it does.
	MaskKey, OnlyMaskKey bool
	Sets                 envs.Sets
}

// Vector returns the adapted vector. It is an [envs.Async] or an
// [envs.Snapshotter] if inner is, and closing it closes inner.
func Vector(inner envs.Vector, opts Options) (envs.Vector, error) {
	spec, err := opts.Sets.Apply(inner.Spec())
	if err != nil {
		return nil, err
	}
	if opts.Frames == 0 && !opts.MaskKey && !opts.OnlyMaskKey && reflect.DeepEqual(spec, inner.Spec()) {
		return inner, nil
	}
	v := &view{Vector: inner, spec: spec, opts: opts, copies: make([]seen, inner.Len()), results: make([]envs.Result, inner.Len())}
	if opts.Frames > 0 {
		if v.spec.FrameStack = opts.Frames; len(spec.Observation.Sets()) == 0 { // Validate refuses to stack a set.
			v.spec.Observation = stackSpace(v.spec.Observation, opts.Frames)
		}
	}
	if size := inner.Spec().Observation.Size(); len(opts.Padding) > 1 && len(opts.Padding) != size {
		return nil, fmt.Errorf("the policy pads its frames with %d values, but an observation has %d", len(opts.Padding), size)
	}
	if opts.MaskKey {
		v.spec.MaskSource = envs.MaskFromObservation
	}
	if err := v.spec.Validate(); err != nil {
		return nil, err
	}
	v.stack, v.check = newStack(inner.Spec().Observation, v.spec.Observation, opts.Padding), envs.NewChecker(v.spec)
	if async := vecenv.AsAsync(inner); async != nil {
		return newAsyncView(v, async), nil
	}
	if snapshotter, ok := inner.(envs.Snapshotter); ok {
		return &snapshotView{v, snapshotter}, nil
	}
	return v, nil
}

type view struct {
	envs.Vector
	spec    envs.Spec
	opts    Options
	stack   stack
	check   *envs.Checker
	copies  []seen
	results []envs.Result
}

// seen is what one env shows now, and what it showed as its last episode ended.
type seen struct {
	now, last         envs.Observation
	nowMask, lastMask []bool
}

func (v *view) Spec() envs.Spec { return v.spec }

// Unwrap returns the vector inside.
func (v *view) Unwrap() envs.Vector { return v.Vector }

func (v *view) Reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	first, err := v.Vector.Reset(ctx, seeds)
	shown := make([]envs.Observation, len(first))
	for i := 0; i < len(first) && err == nil; i++ {
		c := &v.copies[i]
		v.stack.fill(&c.now, first[i])
		shown[i], err = v.masked(i, c.now, first[i].Mask, &c.nowMask)
	}
	return shown, err
}

func (v *view) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	results, err := v.Vector.Step(ctx, actions)
	return v.adapt(0, results, err)
}

// adapt takes the results of the envs from first on.
func (v *view) adapt(first int, results []envs.Result, err error) ([]envs.Result, error) {
	for j := 0; j < len(results) && err == nil; j++ {
		i, given := first+j, &results[j]
		c, r := &v.copies[i], &v.results[i]
		*r = *given
		if v.stack.push(&c.now, given.Observation); given.Done() {
			c.last.CopyFrom(c.now)
			v.stack.fill(&c.now, given.Next)
		}
		r.Next, err = v.masked(i, c.now, given.Next.Mask, &c.nowMask)
		if r.Observation = r.Next; given.Done() && !given.Skipped && err == nil {
			r.Observation, err = v.masked(i, c.last, given.Observation.Mask, &c.lastMask)
		}
		if r.Done() && v.check.Stuck(r.Next.Mask) && slices.Equal(given.Next.Values, given.Observation.Values) {
			r.Next.Mask = floats.PadTrue(nil, len(r.Next.Mask)) // it only stands in, until a vector env's next step resets this copy
		}
	}
	if err != nil {
		return nil, err
	}
	return v.results[first:][:len(results)], nil
}

func (v *view) masked(env int, obs envs.Observation, given []bool, scratch *[]bool) (_ envs.Observation, err error) {
	if obs.Mask = given; v.opts.OnlyMaskKey {
		obs.Mask = nil
	}
	if obs.Mask, err = v.check.MaskOf(obs, scratch); err != nil {
		err = fmt.Errorf("env %d: %w", env, err)
	}
	return obs, err
}

func (v *view) Render(ctx context.Context) (image.Image, error) {
	if renderer, ok := v.Vector.(envs.Renderer); ok {
		return renderer.Render(ctx)
	}
	return nil, errors.ErrUnsupported
}

type asyncView struct {
	*view
	inner  envs.Async
	firsts []int // the first env of each group
}

func newAsyncView(v *view, inner envs.Async) *asyncView {
	a, first := &asyncView{view: v, inner: inner}, 0
	for _, size := range inner.Groups() {
		a.firsts, first = append(a.firsts, first), first+size
	}
	return a
}

func (a *asyncView) Groups() []int         { return a.inner.Groups() }
func (a *asyncView) Is(v envs.Vector) bool { return v == envs.Vector(a) }

func (a *asyncView) StepWhile(ctx context.Context, actions []float64, work func()) ([]envs.Result, error) {
	results, err := a.inner.StepWhile(ctx, actions, work)
	return a.adapt(0, results, err)
}

func (a *asyncView) StepGroup(ctx context.Context, group int, actions []float64) ([]envs.Result, error) {
	results, err := a.inner.StepGroup(ctx, group, actions)
	if err != nil {
		return nil, err
	}
	return a.adapt(a.firsts[group], results, nil)
}
