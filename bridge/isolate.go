package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// The values of [Options.Isolate].
const isolateNever, isolateAlways, isolateAuto = "never", "always", "auto"

// trialAllowance is added to the step timeout for a trial, which takes many steps.
const trialAllowance = 2 * time.Second

// errHangsAlone marks a worker that hung before it had made its first copy, as it would in every further try.
var errHangsAlone = errors.New("the env hangs")

// openIsolating is openWorkers for isolate=auto and isolate=always.
func openIsolating(ctx context.Context, opts Options, workers int) (*vector, error) {
	v, err := openWorkers(ctx, opts, workers)
	if err == nil {
		return v.isolateIfDisturbed(ctx)
	}
	if opts.Envs == 1 || errors.Is(err, ErrSetup) || ctx.Err() != nil || errors.Is(err, errHangsAlone) {
		return nil, err
	}
	single := opts.oneCopy()
	single.Stderr = io.Discard
	one, oneErr := openWorkers(ctx, single, 1)
	if oneErr != nil {
		return nil, err
	}
	_ = one.Close()
	if one.opened.Batch > 0 {
		return openWorkers(ctx, opts, 1)
	}
	if workers < opts.Envs {
		if v, err = openWorkers(ctx, opts, opts.Envs); err == nil {
			v.warn("a second copy of the env cannot open in one process, so each gets a process of its own; isolate=always spares the try")
			return v, nil
		}
	}
	return nil, fmt.Errorf("%w\n%w. If it allows only one, give --envs 1. If each needs a port or a file of its own, "+
		"give it its number, as in --env-arg 'rank={index}'", err, vecenv.ErrOneCopy)
}

// isolateIfDisturbed has the fullest worker try two of its copies. It closes v if it fails.
func (v *vector) isolateIfDisturbed(ctx context.Context) (*vector, error) {
	w := v.workers[len(v.workers)-1]
	if !w.takes(wire.TypeProbe) {
		return v, nil
	}
	disturbed := v.probe(ctx, w)
	if disturbed != nil && !*disturbed {
		return v, nil
	}
	const inVector = "Make it an AsyncVectorEnv, or name the single env; if the copies share no state, set isolate=never"
	if v.opened.Batch > 0 && disturbed == nil && ctx.Err() == nil {
		v.warn("the copies in the vector env may disturb each other (in a trial, one failed or did not repeat under one seed). " + inVector)
		return v, nil
	}
	if _ = v.Close(); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if v.opened.Batch > 0 {
		return nil, usage.Errorf("the copies in the vector env %s disturb each other. %s", v.opts.Env, inVector)
	}
	reason, fix := "copies of the env in one process disturb each other", "isolate=always spares the trial"
	if disturbed == nil {
		reason = "copies of the env in one process may disturb each other (in a trial, it failed or did not repeat under one seed)"
		fix = "if they share no state, isolate=never saves memory"
	}
	apart, err := openWorkers(ctx, v.opts, v.opts.Envs)
	if err != nil {
		return nil, fmt.Errorf("%w\nEach copy was to get a process of its own, since %s; %s", err, reason, fix)
	}
	apart.unrepeatable = disturbed == nil
	apart.warn(reason + ", so each gets a process of its own; " + fix)
	return apart, nil
}

// probe returns whether two of a worker's copies disturb each other, or nil if there is no telling.
func (v *vector) probe(ctx context.Context, w *worker) (disturbed *bool) {
	w.tried = true
	_ = w.call(ctx, wire.TypeProbe, nil, &disturbed, v.opts.StepTimeout+trialAllowance) // Training will hit the same failure and report it.
	return disturbed
}

// checkOneTask refuses an env if two copies play differently from one seed, though each repeats itself.
func (v *vector) checkOneTask(ctx context.Context) error {
	last := v.workers[len(v.workers)-1]
	holders := []*worker{last}
	if last.to-last.from == 1 {
		// Two machines may round differently.
		other := v.workers[slices.IndexFunc(v.workers, func(w *worker) bool { return w.url == last.url })]
		if other == last {
			return nil
		}
		holders = append(holders, other)
	}
	var traces [][]uint32
	for _, w := range holders {
		if v.unrepeatable || !w.takes(wire.TypeTrace) {
			return nil
		}
		var own [][]uint32
		w.tried = true
		seeds := envs.Seeds(uint64(w.from), "trace", 2/len(holders))
		if err := w.call(ctx, wire.TypeTrace, seeds, &own, v.opts.StepTimeout+trialAllowance); err != nil || len(own) != len(seeds) {
			return ctx.Err() // Training will hit the same failure and report it.
		}
		traces = append(traces, own...)
	}
	if n := min(len(traces[0]), len(traces[1])); slices.Equal(traces[0][:n], traces[1][:n]) {
		return nil
	}
	return usage.Errorf("two copies of %s play differently from the same seed, so they are different tasks. "+
		"Draw the task in the constructor, from self.np_random, NumPy, random or PyTorch, and not from the clock or os.urandom. "+
		"If the copies are meant to differ, add --set task_seed=none", v.opts.Env)
}

// replaceTried leaves no trace of the trials in the envs that train.
func (v *vector) replaceTried(ctx context.Context) error {
	v.opts.Seeds = slices.Clone(v.opts.Seeds)
	return v.eachWorker(func(_ int, w *worker) error {
		if !w.tried {
			return nil
		}
		err := v.replace(ctx, w)
		if err == nil || v.opts.TaskSeed != nil || v.opts.Seeds == nil || v.opened.Batch > 0 {
			return err
		}
		// The tried copies may have left files under the names that they drew, so try other seeds.
		copy(v.opts.Seeds[w.from:], envs.Seeds(v.opts.Seeds[w.from], "renew", w.to-w.from))
		return v.replace(ctx, w)
	})
}

// Drew implements [vecenv.Bridged].
func (v *vector) Drew() bool { return v.opened.Drew }

// NeedsOwnDraws implements [vecenv.Bridged].
func (v *vector) NeedsOwnDraws(ctx context.Context) bool {
	// A worker offers a trace only for a single env of the user's, whose copies are meant to be one task.
	if !v.Drew() || !v.workers[0].takes(wire.TypeTrace) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, v.opts.StepTimeout) // A further copy may wait for a lock.
	defer cancel()
	coexist := func(taskSeed *int) bool {
		opts := v.opts
		opts.Envs, opts.Seeds, opts.Stderr, opts.TaskSeed = 2, nil, io.Discard, taskSeed
		pair, err := openWorkers(ctx, opts, 1)
		if err != nil {
			return false
		}
		defer pair.Close()
		disturbed := pair.probe(ctx, pair.workers[0])
		return disturbed != nil && !*disturbed
	}
	return !coexist(v.opts.TaskSeed) && coexist(nil)
}
