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
	v.stepper, _ = c.envs[0].(copyStepper)
	values := make([]float64, n*v.check.values) // One block keeps the observations close in the cache.
	for i := range v.results {
		v.results[i].Observation.Values, values = values[:v.check.values:v.check.values], values[v.check.values:]
	}
	if c.canSnapshot() {
		return snapshotVector{v}, nil
	}
	return v, nil
}

// copyStepper is an [Env] that steps many copies of itself faster than a call for each would.
// The envs of package classic do.
type copyStepper interface {
	// StepCopies steps each copy that is not to be skipped, and writes its values, reward and
	// flags into its result. If it cannot step them all, it steps none and returns false.
	StepCopies(copies []Env, actions []float64, skip []bool, results []Result) bool
}

type vector struct {
	copies[Env]
	stepper copyStepper // nil if the env is not one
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
	stepped := v.stepper != nil && v.stepper.StepCopies(v.envs, actions, v.idle, v.results)
	for i := range v.results {
		r := &v.results[i]
		if v.idle[i] {
			v.idle[i] = false
			r.Skip(v.first[i])
			continue
		}
		v.elapsed[i]++
		var err error
		if !stepped {
			err = v.step(i, actions[i*size:], &r.Step)
		} else if r.Info != nil || r.Observation.Mask != nil || r.Observation.Pixels != nil {
			r.Info, r.Observation.Mask, r.Observation.Pixels = nil, nil, nil // The caller has added these.
		}
		if err == nil && !v.check.isPlain(&r.Step) {
			err = v.check.Step(r.Step)
		}
		r.Truncated = r.Truncated || v.elapsed[i] == v.spec.MaxSteps
		r.Next, r.Skipped = r.Observation, false
		if err != nil || r.Done() {
			if err := v.endEpisode(i, err); err != nil {
				return nil, err
			}
		}
	}
	return v.results, nil
}

func (v *vector) step(i int, action []float64, dst *Step) error {
	copy(v.action, action)
	step, err := v.envs[i].Step(v.action)
	dst.copyFrom(&step)
	return err
}

// endEpisode resets env i, or replaces it if its step has failed.
func (v *vector) endEpisode(i int, failure error) error {
	if failure != nil {
		err := v.restart(i, fmt.Errorf("env %d, step %d: %w", i, v.elapsed[i], failure), v.reset)
		v.results[i].Skip(v.first[i])
		return err
	}
	err := v.restart(i, v.reset(i), v.reset)
	v.results[i].Next, v.idle[i] = v.first[i], v.opts.NextStepReset
	return err
}

// CopyFrom makes s a deep copy of src, in the memory that s has.
func (s *Step) CopyFrom(src Step) { s.copyFrom(&src) }

func (s *Step) copyFrom(src *Step) {
	s.Observation.CopyFrom(src.Observation)
	s.Reward, s.Terminated, s.Truncated = src.Reward, src.Terminated, src.Truncated
	s.GoalInfo = append(s.GoalInfo[:0], src.GoalInfo...)
	if s.Info != nil {
		clear(s.Info)
		maps.Copy(s.Info, src.Info)
	} else if src.Info != nil {
		s.Info = maps.Clone(src.Info)
	}
}
