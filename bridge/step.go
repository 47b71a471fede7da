package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

var errNotStarted = errors.New("call Reset before Step")

// Step implements [envs.Vector]. It rounds an action to the dtype of its
// space, and refuses one that is not finite or is no valid choice.
func (v *vector) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	return v.StepWhile(ctx, actions, func() {})
}

// StepWhile implements [envs.Async].
func (v *vector) StepWhile(ctx context.Context, actions []float64, work func()) ([]envs.Result, error) {
	return v.step(ctx, v.workers, actions, work)
}

// Groups implements [envs.Async]. A group is the envs of a worker.
func (v *vector) Groups() []int {
	sizes := make([]int, len(v.workers))
	for i, w := range v.workers {
		sizes[i] = w.to - w.from
	}
	return sizes
}

// StepGroup implements [envs.Async].
func (v *vector) StepGroup(ctx context.Context, group int, actions []float64) ([]envs.Result, error) {
	if group < 0 || group >= len(v.workers) {
		return nil, fmt.Errorf("there is no group %d among %d", group, len(v.workers))
	}
	return v.step(ctx, v.workers[group:group+1], actions, func() {})
}

// Is implements [envs.Async].
func (v *vector) Is(other envs.Vector) bool { return other == envs.Vector(v) }

// step steps the envs of some neighbouring workers, and touches no other.
func (v *vector) step(ctx context.Context, workers []*worker, actions []float64, work func()) ([]envs.Result, error) {
	if v.games != nil {
		return nil, v.spec.RefuseGame()
	}
	from, to := workers[0].from, workers[len(workers)-1].to
	if err := usable(ctx, workers); err != nil {
		return nil, err
	}
	if !v.started {
		return nil, errNotStarted
	}
	if err := v.codec.CheckActions(actions, to-from); err != nil && from > 0 {
		return nil, fmt.Errorf("in the group that begins with env %d, %w", from, err)
	} else if err != nil {
		return nil, err
	}
	size := len(actions) / (to - from)
	request := func(w *worker) ([]byte, error) {
		return w.encoder.Actions(v.codec, actions[(w.from-from)*size:(w.to-from)*size])
	}
	if err := v.exchange(ctx, workers, request, work); err != nil {
		return nil, err
	}
	return v.results[from:to], nil
}

// exchange sends each worker its step request, calls work, and reads the replies. It replaces a failed worker if it may.
func (v *vector) exchange(ctx context.Context, workers []*worker, request func(*worker) ([]byte, error), work func()) error {
	// Every request goes out before a reply is read, so the workers run together.
	for _, w := range workers {
		frame, err := request(w)
		if err != nil {
			return markBroken(workers, err)
		}
		w.failure = w.send(ctx, wire.TypeStep, frame, v.opts.StepTimeout)
	}
	work()
	deadline := time.Now().Add(v.opts.StepTimeout) // The time that work took does not count against the envs.
	for _, w := range workers {
		w.deadline = deadline
		failure := v.receiveStep(ctx, w)
		if failure == nil {
			continue
		}
		if err := v.restart(ctx, w, failure); err != nil {
			return markBroken(workers, err)
		}
		for i := w.from; i < w.to; i++ {
			if v.games != nil {
				v.games.results[i].Over, v.games.results[i].Skipped = true, true
			} else {
				v.results[i].Skip(v.first[i])
			}
		}
		deadline = time.Now().Add(v.opts.StepTimeout)
	}
	return nil
}

func (v *vector) receiveStep(ctx context.Context, w *worker) error {
	if err := w.await(ctx); err != nil {
		return err
	}
	if v.games != nil {
		return v.readGames(ctx, w, wire.TypeStep)
	}
	if err := w.decoder.Results(v.codec, v.results[w.from:w.to], v.first[w.from:w.to]); err != nil {
		return w.explain(ctx, err)
	}
	for i := w.from; i < w.to; i++ {
		v.elapsed[i]++
		if err := v.check.Step(v.results[i].Step); err != nil {
			return fmt.Errorf("%senv %d, step %d: %w", w.origin(), i, v.elapsed[i], err)
		}
		if v.results[i].Done() {
			v.elapsed[i] = 0
			if err := v.checkFirst(w, i); err != nil {
				return err
			}
		}
	}
	return nil
}
