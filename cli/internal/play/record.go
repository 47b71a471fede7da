package play

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	episodes []demos.Episode
	ended    []bool // for the envs, whose episodes are the last ones
}

// Unwrap returns the vector inside.
func (r *recorder) Unwrap() envs.Vector { return r.Vector }

func (r *recorder) Reset(ctx context.Context, seeds []uint64) ([]envs.Observation, error) {
	first, err := r.Vector.Reset(ctx, seeds)
	r.ended = make([]bool, len(first))
	for _, obs := range first {
		r.episodes = append(r.episodes, demos.Episode{Observations: []envs.Observation{clone(obs)}})
	}
	return first, err
}

func (r *recorder) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	results, err := r.Vector.Step(ctx, actions)
	for i, result := range results {
		if e, size := &r.episodes[len(r.episodes)-r.Len()+i], len(actions)/r.Len(); !r.ended[i] {
			e.Observations, e.Actions = append(e.Observations, clone(result.Observation)), append(e.Actions, slices.Clone(actions[i*size:][:size]))
			e.Rewards, e.Terminated, r.ended[i] = append(e.Rewards, result.Reward), result.Terminated, result.Done()
		}
	}
	return results, err
}

func clone(obs envs.Observation) (own envs.Observation) {
	own.CopyFrom(obs)
	return own
}

// evaluateAndRecord is [experiment.Evaluate], and writes the episodes at path unless that is empty.
func evaluateAndRecord(ctx context.Context, policy *agent.Policy, env envs.Vector, opts experiment.EvalOptions, path string) (*experiment.Evaluation, error) {
	if path == "" {
		return experiment.Evaluate(ctx, policy, env, opts)
	}
	r := &recorder{Vector: env}
	e, err := experiment.Evaluate(ctx, policy, r, opts)
	if err != nil {
		return nil, err
	}
	err = atomicfile.Create(path, func(w io.Writer) error { return demos.Write(w, r.Spec(), r.episodes[:e.Episodes]) })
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
