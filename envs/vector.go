package envs

import (
	"context"
	"errors"
	"fmt"
	"maps"
)

// NewVector returns a Vector that steps the given copies of one env in turn.
// It is a [Renderer], and a [Snapshotter] if they all are.
func NewVector(copies ...Env) (Vector, error) {
	if len(copies) == 0 {
		return nil, errors.New("a vector needs at least one env")
	}
	return newVector(newCopies(copies[0].Spec(), copies, VectorOptions{}, nil))
}

func newVector(c copies[Env]) (Vector, error) {
	if c.spec.IsGame() {
		return nil, errors.New("the spec has Agents, which an Env cannot have; see envs.Game")
	}
	if err := c.spec.Validate(); err != nil {
		return nil, err
	}
	n := c.Len()
	v := &vector{
		copies: c, check: NewChecker(c.spec), action: make([]float64, c.spec.Action.Size()),
		first: make([]Observation, n), results: make([]Result, n), idle: make([]bool, n),
	}
	if c.canSnapshot() {
		return snapshotVector{v}, nil
	}
	return v, nil
}

type vector struct {
	copies[Env]
	check   *Checker
	action  []float64 // a copy, since an env may change what it is handed
	first   []Observation
	results []Result
	idle    []bool // the env skips its next step
}

func (v *vector) Reset(ctx context.Context, seeds []uint64) ([]Observation, error) {
	if err := v.resetAll(ctx, seeds, v.reset); err != nil {
		return nil, err
	}
	clear(v.idle)
	return v.first, nil
}

func (v *vector) reset(i int) error {
	obs, err := v.envs[i].Reset()
	if err == nil {
		err = v.check.Observation(obs)
	}
	if err != nil {
		return fmt.Errorf("env %d, reset: %w", i, err)
	}
	v.first[i].CopyFrom(obs)
	v.elapsed[i] = 0
	return nil
}

func (v *vector) Step(ctx context.Context, actions []float64) ([]Result, error) {
	if err := v.ready(ctx); err != nil {
		return nil, err
	}
	size := len(v.action)
	if len(actions) != size*len(v.envs) {
		return nil, fmt.Errorf("got %d action values for %d envs that take %d each", len(actions), len(v.envs), size)
	}
	for i := range v.envs {
		copy(v.action, actions[i*size:])
		if err := v.step(i, &v.results[i]); err != nil {
			return nil, err
		}
	}
	return v.results, nil
}

func (v *vector) step(i int, result *Result) error {
	if v.idle[i] {
		v.idle[i] = false
		result.Skip(v.first[i])
		return nil
	}
	v.elapsed[i]++
	step, err := v.envs[i].Step(v.action)
	if err == nil {
		err = v.check.Step(step)
	}
	if err != nil {
		err = v.restart(i, fmt.Errorf("env %d, step %d: %w", i, v.elapsed[i], err), v.reset)
		result.Skip(v.first[i])
		return err
	}
	step.Truncated = step.Truncated || v.elapsed[i] == v.spec.MaxSteps
	result.CopyFrom(step)
	result.Next, result.Skipped = result.Observation, false
	if !step.Done() {
		return nil
	}
	err = v.restart(i, v.reset(i), v.reset)
	result.Next, v.idle[i] = v.first[i], v.opts.NextStepReset
	return err
}

// CopyFrom makes s a deep copy of src, in the memory that s has.
func (s *Step) CopyFrom(src Step) {
	s.Observation.CopyFrom(src.Observation)
	s.Reward, s.Terminated, s.Truncated = src.Reward, src.Terminated, src.Truncated
	s.GoalInfo = append(s.GoalInfo[:0], src.GoalInfo...)
	if s.Info == nil {
		s.Info = maps.Clone(src.Info)
		return
	}
	clear(s.Info)
	maps.Copy(s.Info, src.Info)
}
