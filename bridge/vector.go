package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"maps"
	"sync"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// vector is what [Open] returns. Its envs live in workers.
type vector struct {
	spec      envs.Spec
	opts      Options
	opened    wire.Opened // the first worker's reply
	warnings  []string
	connect   connectFunc
	poll      bool
	workers   []*worker
	rewardEnv *rewardEnv // nil before the first ComputeRewards
	codec     *wire.Codec
	check     *envs.Checker
	games     *games // nil unless the env is a game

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
func (v *vector) Spec() envs.Spec { return v.spec }

// Len returns the number of envs.
func (v *vector) Len() int { return len(v.results) }

// Versions implements [vecenv.Bridged].
func (v *vector) Versions() map[string]string { return maps.Clone(v.opened.Versions) }

// eachWorker calls f for all workers side by side, and returns the first one's error. The copies of an env tend to fail alike.
func (v *vector) eachWorker(f func(i int, w *worker) error) error {
	errs := make([]error, len(v.workers))
	var group sync.WaitGroup
	for i, w := range v.workers {
		group.Go(func() { errs[i] = f(i, w) })
	}
	group.Wait()
	return cmp.Or(errs...)
}

// askFirst makes a request about the first env.
func (v *vector) askFirst(ctx context.Context, t wire.Type, reply any) error {
	if err := usable(ctx, v.workers); err != nil {
		return err
	}
	return markBroken(v.workers, v.workers[0].call(ctx, t, nil, reply, v.opts.StepTimeout))
}

func usable(ctx context.Context, workers []*worker) error {
	for _, w := range workers {
		if w.broken != nil {
			return w.broken
		}
	}
	return ctx.Err()
}

// markBroken marks workers whose requests and replies may be out of step.
func markBroken(workers []*worker, err error) error {
	for _, w := range workers {
		w.broken = err
	}
	return err
}

// Reset implements [envs.Vector].
func (v *vector) Reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	if v.games != nil {
		return nil, v.spec.RefuseGame()
	}
	if err := v.reset(ctx, seeds); err != nil {
		return nil, err
	}
	return v.first, nil
}

func (v *vector) reset(ctx context.Context, seeds []uint64) error {
	if err := usable(ctx, v.workers); err != nil {
		return err
	}
	if seeds != nil && len(seeds) != v.Len() {
		return fmt.Errorf("got %d seeds for %d envs", len(seeds), v.Len())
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
		if err := v.restart(ctx, w, v.receiveReset(ctx, w)); err != nil {
			return markBroken(v.workers, err)
		}
	}
	v.started = true
	return nil
}

func (v *vector) receiveReset(ctx context.Context, w *worker) error {
	if err := w.await(ctx); err != nil {
		return err
	}
	if v.games != nil {
		return v.readGames(ctx, w, wire.TypeReset)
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

// HasCurriculum implements [vecenv.Curriculum].
func (v *vector) HasCurriculum() bool { return v.workers[0].takes(wire.TypeTrainingStep) }

// SetTrainingStep calls set_training_step on each env or wrapper that has that
// method, and on each Go env of a server that is an [envs.Curriculum].
func (v *vector) SetTrainingStep(ctx context.Context, step int) error {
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
		// Where a restart is allowed, The next step reports the failure, so that the episodes are truncated..
		if w.failure = w.await(ctx); w.failure != nil && v.opts.Restart == nil {
			return markBroken(v.workers, w.failure)
		}
	}
	return nil
}

func (v *vector) checkFirst(w *worker, i int) error {
	if err := v.check.Observation(v.first[i]); err != nil {
		return fmt.Errorf("%senv %d, reset: %w", w.origin(), i, err)
	}
	return nil
}

// Render draws the first env. It needs [Options.Render].
func (v *vector) Render(ctx context.Context) (img image.Image, err error) {
	if !v.opts.Render || !v.started {
		return nil, errors.New("to render, open the envs with Options.Render and call Reset")
	}
	var picture wire.Picture
	if err := v.askFirst(ctx, wire.TypeRender, &picture); err != nil {
		return nil, err
	}
	if img, err = picture.Image(); err != nil {
		return nil, fmt.Errorf("%s: %w", v.workers[0], err)
	}
	return img, nil
}

// Attributes implements [vecenv.Curriculum].
func (v *vector) Attributes(ctx context.Context) (digests map[string]string, err error) {
	if v.workers[0].takes(wire.TypeAttributes) {
		err = v.askFirst(ctx, wire.TypeAttributes, &digests)
	}
	return digests, err
}

// Close has every env closed, interrupting any that is busy, and ends the
// workers. It reports what went wrong in closing, not earlier failures.
func (v *vector) Close() error {
	extra := make(chan error)
	go func() { extra <- v.rewardEnv.close() }()
	err := v.eachWorker(func(_ int, w *worker) error { return w.close() })
	_ = markBroken(v.workers, errClosed)
	return cmp.Or(err, <-extra)
}
