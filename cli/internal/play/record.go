package play

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// recorder keeps the first episode of each env after each Reset, which are those that an evaluation counts.
type recorder struct {
	envs.Vector
	builder *demos.Builder
	stored  int // episodes in the builder
	// These have an entry for each env, since the latest Reset. The episodes reuse the memory of those before.
	episodes []demos.Episode
	ended    []bool
}

// Unwrap returns the vector inside.
func (r *recorder) Unwrap() envs.Vector { return r.Vector }

func (r *recorder) Reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	r.builder.Add(r.episodes...)
	r.stored += len(r.episodes)
	first, err := r.Vector.Reset(ctx, seeds)
	r.episodes, r.ended = r.episodes[:0], make([]bool, len(first))
	for _, obs := range first {
		e := extend(&r.episodes)
		*e = demos.Episode{Observations: e.Observations[:0], Actions: e.Actions[:0], Rewards: e.Rewards[:0]}
		extend(&e.Observations).CopyFrom(obs)
	}
	return first, err
}

func (r *recorder) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	results, err := r.Vector.Step(ctx, actions)
	for i := range results {
		if e, result, size := &r.episodes[i], &results[i], len(actions)/r.Len(); !r.ended[i] {
			extend(&e.Observations).CopyFrom(result.Observation)
			action := extend(&e.Actions)
			*action = append((*action)[:0], actions[i*size:][:size]...)
			e.Rewards, e.Terminated, r.ended[i] = append(e.Rewards, result.Reward), result.Terminated, result.Done()
		}
	}
	return results, err
}

// extend adds an item to a list, and returns it. The item still holds what an earlier use of the list left there.
func extend[T any](list *[]T) *T {
	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	return &(*list)[n]
}

// evaluateAndRecord is [experiment.Evaluate], and writes the episodes at path unless that is empty.
func evaluateAndRecord(ctx context.Context, policy *agent.Policy, env envs.Vector, opts experiment.EvalOptions, path string) (*experiment.Evaluation, error) {
	if path == "" {
		return experiment.Evaluate(ctx, policy, env, opts)
	}
	r := &recorder{Vector: env, builder: demos.NewBuilder(env.Spec())}
	e, err := experiment.Evaluate(ctx, policy, r, opts)
	if err != nil {
		return nil, err
	}
	err = atomicfile.Create(path, r.builder.Add(r.episodes[:e.Episodes-r.stored]...).Write)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s was made by another process while the episodes were played; record to another file", path)
	}
	return e, err
}

// checkRecording tells, before any episode is played, why they could not be saved.
func checkRecording(path string) error {
	if path == "" {
		return nil
	}
	if !strings.EqualFold(filepath.Ext(path), ".npz") {
		return usage.Errorf("--record writes an .npz; give %s that ending", path)
	}
	if _, err := os.Lstat(path); err == nil {
		return usage.Errorf("%s exists already; remove it, or record to another file", path)
	}
	return usage.Mark(atomicfile.Check(path))
}
