package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// Isolation says when each copy of an env gets a process, or a connection, of its own.
type Isolation string

// The kinds of isolation. The zero value means IsolateNever.
const (
	IsolateNever  Isolation = "never"
	IsolateAlways Isolation = "always"
	// IsolateAuto does so if a second copy cannot open in a process, or unless
	// a short trial shows that two there leave each other alone.
	IsolateAuto Isolation = "auto"
)

// ErrOneCopy matches, by [errors.Is], the failure to open several copies of an env that opens alone.
var ErrOneCopy = errors.New("one copy of the env opens, but not several")

// errHangsAlone marks a worker that hung before it had made its first copy, as it would in every further try.
var errHangsAlone = errors.New("the env hangs")

// openIsolating is openWorkers for [IsolateAuto] and [IsolateAlways].
func openIsolating(ctx context.Context, opts Options, workers int) (*Vector, error) {
	v, err := openWorkers(ctx, opts, workers)
	if err == nil {
		return v.isolateIfDisturbed(ctx)
	}
	if opts.Envs == 1 || errors.Is(err, ErrSetup) || ctx.Err() != nil || errors.Is(err, errHangsAlone) {
		return nil, err
	}
	single := opts
	single.Envs, single.Seeds, single.Stderr = 1, opts.Seeds[:min(len(opts.Seeds), 1)], io.Discard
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
		"give it its number, as in --env-arg 'rank={index}'", err, ErrOneCopy)
}

// isolateIfDisturbed has the fullest worker try two of its copies. It closes v if it fails.
func (v *Vector) isolateIfDisturbed(ctx context.Context) (*Vector, error) {
	w := v.workers[len(v.workers)-1]
	if !slices.Contains(w.requests, wire.TypeProbe) {
		return v, nil
	}
	var disturbed *bool
	// Training will meet any failure of the env itself, and report it.
	if err := w.call(ctx, wire.TypeProbe, nil, &disturbed, v.opts.StepTimeout); errors.Is(err, ErrSetup) || ctx.Err() != nil {
		_ = v.Close()
		return nil, cmp.Or(err, ctx.Err())
	}
	if disturbed != nil && !*disturbed {
		// The trial must leave no trace in the envs that train.
		if err := v.replace(ctx, w); err != nil {
			_ = v.Close()
			return nil, err
		}
		return v, nil
	}
	_ = v.Close()
	reason, fix := "copies of the env in one process disturb each other", "isolate=always spares the trial"
	if disturbed == nil {
		reason = "copies of the env in one process may disturb each other (it did not repeat under one seed in a trial)"
		fix = "if they share no state, isolate=never saves memory"
	}
	apart, err := openWorkers(ctx, v.opts, v.opts.Envs)
	if err != nil {
		return nil, fmt.Errorf("%w\nEach copy was to get a process of its own, since %s; %s", err, reason, fix)
	}
	apart.warn(reason + ", so each gets a process of its own; " + fix)
	return apart, nil
}
