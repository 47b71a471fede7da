package bridge

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const redialEvery = 250 * time.Millisecond

// restart replaces a worker after a failure, if it may, and begins episodes in the new one.
func (v *vector) restart(ctx context.Context, w *worker, failure error) error {
	for failure != nil && ctx.Err() == nil && v.opts.Restart != nil && v.opts.Restart(failure) {
		for i := w.from; i < w.to; i++ {
			v.seeds[i] = envs.Seeds(v.seeds[i], "restart", 1)[0] // The old seed would replay the failure.
		}
		if failure = v.replace(ctx, w); errors.Is(failure, ErrSetup) {
			break // Another attempt would fail the same way.
		} else if failure == nil {
			failure = w.ask(ctx, wire.TypeReset, v.seeds[w.from:w.to], v.opts.StepTimeout)
		}
		if failure == nil {
			failure = v.receiveReset(ctx, w)
		}
	}
	return failure
}

// Reopen implements [vecenv.Bridged].
func (v *vector) Reopen(ctx context.Context) error {
	v.started = false
	for _, w := range v.workers {
		if errors.Is(w.broken, errClosed) {
			return errClosed
		}
		if w.broken != nil {
			if err := v.replace(ctx, w); err != nil {
				return markBroken(v.workers, err)
			}
		}
	}
	return nil
}

// replace gives a worker a new process or connection, with new copies of the env.
func (v *vector) replace(ctx context.Context, w *worker) error {
	_ = w.close() // Its envs have failed or were only for a trial, so errors do not matter.
	reply, err := v.start(ctx, w)
	// A server may be on its way back.
	for deadline := time.Now().Add(v.opts.StepTimeout); w.link == nil && w.url != "" && time.Now().Before(deadline); {
		if waitFor(ctx.Done(), redialEvery); ctx.Err() != nil || errors.Is(err, ErrSetup) {
			break
		}
		reply, err = v.start(ctx, w)
	}
	if err != nil {
		return err
	}
	spec, err := v.specOf(w, reply)
	if err == nil && (!reflect.DeepEqual(spec, v.spec) || reply.Batch != v.opened.Batch) {
		err = usage.Errorf("the env has changed: it was %s, but %s now has %s", describe(v.spec), w, describe(spec))
	}
	if err == nil && v.trainingStep != nil {
		err = w.call(ctx, wire.TypeTrainingStep, *v.trainingStep, new(any), v.opts.StepTimeout)
	}
	return err
}
