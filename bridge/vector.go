package bridge

import (
	"context"
	"errors"
	"fmt"
	"image"
	"maps"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// Vector is an [envs.Async] and [envs.Renderer] whose envs live in workers.
// A cancelled context interrupts a call, after which only Close is of use.
type Vector struct {
	spec     envs.Spec
	opts     Options
	opened   wire.Opened // the first worker's reply
	warnings []string
	connect  connectFunc
	poll     bool
	workers  []*worker
	judge    *judge // nil before the first ComputeRewards
	codec    *wire.Codec
	check    *envs.Checker

	unrepeatable bool // the env did not repeat in a trial
	started      bool
	elapsed      []int    // steps in each env's episode
	seeds        []uint64 // the latest of each env
	trainingStep *int
	first        []envs.Observation
	results      []envs.Result
}

var errClosed = errors.New("the envs are closed")

// Spec describes the env. Its ID is resolved, so that it opens the same env later.
func (v *Vector) Spec() envs.Spec { return v.spec }

// Len returns the number of envs.
func (v *Vector) Len() int { return len(v.results) }

// Versions returns those of the first worker's interpreter and packages, under
// names such as "python", "gymnasium", "numpy" and "mujoco". A server of Go envs
// gives "go" instead.
func (v *Vector) Versions() map[string]string { return maps.Clone(v.opened.Versions) }

func usable(ctx context.Context, workers []*worker) error {
	for _, w := range workers {
		if w.broken != nil {
			return w.broken
		}
	}
	return ctx.Err()
}

// spoil marks workers whose requests and replies may be out of step.
func spoil(workers []*worker, err error) error {
	for _, w := range workers {
		w.broken = err
	}
	return err
}

// Reset implements [envs.Vector].
func (v *Vector) Reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	if err := usable(ctx, v.workers); err != nil {
		return nil, err
	}
	if seeds != nil && len(seeds) != v.Len() {
		return nil, fmt.Errorf("got %d seeds for %d envs", len(seeds), v.Len())
	}
	copy(v.seeds, seeds)
	for _, w := range v.workers {
		var own []uint64
		if seeds != nil {
			own = seeds[w.from:w.to]
		}
		w.failure = w.ask(ctx, wire.TypeReset, own, v.opts.StepTimeout)
	}
	for _, w := range v.workers {
		if err := v.outlive(ctx, w, v.receiveReset(ctx, w)); err != nil {
			return nil, spoil(v.workers, err)
		}
	}
	v.started = true
	return v.first, nil
}

func (v *Vector) receiveReset(ctx context.Context, w *worker) error {
	if err := w.await(ctx); err != nil {
		return err
	}
	if err := w.decoder.Observations(v.codec, v.first[w.from:w.to]); err != nil {
		return w.explain(ctx, err)
	}
	clear(v.elapsed[w.from:w.to])
	for i := w.from; i < w.to; i++ {
		if err := v.checkFirst(w, i); err != nil {
			return err
		}
	}
	return nil
}

// HasCurriculum reports whether the env or a wrapper takes [Vector.SetTrainingStep].
func (v *Vector) HasCurriculum() bool {
	return slices.Contains(v.opened.Requests, wire.TypeTrainingStep)
}

// SetTrainingStep calls set_training_step on each env or wrapper that has that
// method, and on each Go env of a server that is an [envs.Curriculum].
func (v *Vector) SetTrainingStep(ctx context.Context, step int) error {
	if !v.HasCurriculum() {
		return nil
	}
	if err := usable(ctx, v.workers); err != nil {
		return err
	}
	v.trainingStep = new(step)
	for _, w := range v.workers {
		w.failure = w.ask(ctx, wire.TypeTrainingStep, step, v.opts.StepTimeout)
	}
	for _, w := range v.workers {
		// Where a restart is allowed, the next step fails in its place, and so cuts the episodes off.
		if w.failure = w.await(ctx); w.failure != nil && v.opts.Restart == nil {
			return spoil(v.workers, w.failure)
		}
	}
	return nil
}

func (v *Vector) checkFirst(w *worker, i int) error {
	if err := v.check.Observation(v.first[i]); err != nil {
		return fmt.Errorf("%senv %d, reset: %w", w.origin(), i, err)
	}
	return nil
}

// Render draws the first env. It needs [Options.Render].
func (v *Vector) Render(ctx context.Context) (img image.Image, err error) {
	if err := usable(ctx, v.workers); err != nil {
		return nil, err
	}
	if !v.opts.Render || !v.started {
		return nil, errors.New("to render, open the envs with Options.Render and call Reset")
	}
	w := v.workers[0]
	var picture wire.Picture
	if err := w.call(ctx, wire.TypeRender, nil, &picture, v.opts.StepTimeout); err != nil {
		return nil, spoil(v.workers, err)
	}
	if img, err = picture.Image(); err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	return img, nil
}

// Close has every env closed, interrupting any that is busy, and ends the
// workers. It reports what went wrong in closing, not earlier failures.
func (v *Vector) Close() error {
	errs := make([]error, len(v.workers)+1)
	var group sync.WaitGroup
	group.Go(func() { errs[len(v.workers)] = v.judge.close() })
	for i, w := range v.workers {
		group.Go(func() { errs[i] = w.close() })
	}
	group.Wait()
	_ = spoil(v.workers, errClosed)
	for _, err := range errs {
		if err != nil {
			return err // the copies of an env tend to fail alike
		}
	}
	return nil
}

// Attributes returns a digest of each attribute of the first env, by its path. It is nil
// unless the env has a curriculum, and for a server of an earlier release.
func (v *Vector) Attributes(ctx context.Context) (digests map[string]string, err error) {
	if !slices.Contains(v.opened.Requests, wire.TypeAttributes) {
		return nil, nil
	}
	if err := usable(ctx, v.workers); err != nil {
		return nil, err
	}
	if err := v.workers[0].call(ctx, wire.TypeAttributes, nil, &digests, v.opts.StepTimeout); err != nil {
		return nil, spoil(v.workers, err)
	}
	return digests, nil
}
