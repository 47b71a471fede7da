package bridge

import (
	"context"
	"io"
	"slices"

	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// ErrSameDraws matches, by [errors.Is], the failure of a constructor whose random numbers [Options.TaskSeed] fixed.
var ErrSameDraws = vecenv.ErrSameDraws

// Drew reports whether the env's constructor drew random numbers that [Options.TaskSeed] fixed.
func (v *Vector) Drew() bool { return v.opened.Drew }

// NeedsOwnDraws reports whether copies of the env work side by side only without
// [Options.TaskSeed], as when the constructor draws the name of a file. It opens further copies to find out.
func (v *Vector) NeedsOwnDraws(ctx context.Context) bool {
	// A worker offers a trace for a single env of the user's, whose copies are to be one task.
	if !v.Drew() || !slices.Contains(v.workers[0].requests, wire.TypeTrace) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, v.opts.StepTimeout) // a further copy may wait for a lock
	defer cancel()
	same := v.opts
	same.Envs, same.Seeds, same.Stderr = 2, nil, io.Discard
	own := same
	own.TaskSeed = nil
	return !coexist(ctx, same) && coexist(ctx, own)
}

// coexist reports whether copies open in one worker, and leave each other alone there.
func coexist(ctx context.Context, opts Options) bool {
	v, err := openWorkers(ctx, opts, 1)
	if err != nil {
		return false
	}
	disturbed := v.probe(ctx, v.workers[0])
	_ = v.Close()
	return disturbed != nil && !*disturbed
}
