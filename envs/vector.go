package envs

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"maps"
)

// NewVector returns a Vector that steps the given copies of one env in turn.
// It is a [Renderer], and a [Snapshotter] if they all are.
func NewVector(copies ...Env) (Vector, error) {
	if len(copies) == 0 {
		return nil, errors.New("a vector needs at least one env")
	}
	return newVector(copies[0].Spec(), copies, VectorOptions{}, nil)
}

func newVector(spec Spec, copies []Env, opts VectorOptions, makeCopy func(i int) (Env, error)) (Vector, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	n := len(copies)
	v := &vector{
		spec: spec, envs: copies, check: NewChecker(spec), action: make([]float64, spec.Action.Size()),
		elapsed: make([]int, n), first: make([]Observation, n), results: make([]Result, n),
		opts: opts, makeCopy: makeCopy, seeds: make([]uint64, n), idle: make([]bool, n),
	}
	for _, env := range copies {
		if _, ok := env.(Snapshotter); !ok {
			return v, nil
		}
	}
	return snapshotVector{v}, nil
}

type vector struct {
	spec    Spec
	envs    []Env
	check   *Checker
	started bool
	action  []float64 // a copy, since an env may change what it is handed
	elapsed []int     // steps in each env's episode
	first   []Observation
	results []Result

	opts         VectorOptions
	makeCopy     func(i int) (Env, error)
	seeds        []uint64 // the latest of each env
	idle         []bool   // the env skips its next step
	trainingStep *int
}

func (v *vector) Spec() Spec { return v.spec }
func (v *vector) Len() int   { return len(v.envs) }

func (v *vector) Reset(ctx context.Context, seeds []uint64) ([]Observation, error) {
	if seeds != nil && len(seeds) != len(v.envs) {
		return nil, fmt.Errorf("got %d seeds for %d envs", len(seeds), len(v.envs))
	}
	for i := range v.envs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if seeds != nil {
			v.seed(i, seeds[i])
		}
		if err := v.restart(i, v.reset(i)); err != nil {
			return nil, err
		}
	}
	clear(v.idle)
	v.started = true
	return v.first, nil
}

func (v *vector) seed(i int, seed uint64) {
	if v.seeds[i] = seed; v.opts.SeedRange > 0 {
		seed %= uint64(v.opts.SeedRange)
	}
	v.envs[i].Seed(seed)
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
	size := len(v.action)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !v.started:
		return nil, errors.New("call Reset before Step")
	case len(actions) != size*len(v.envs):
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
		err = v.restart(i, fmt.Errorf("env %d, step %d: %w", i, v.elapsed[i], err))
		result.Skip(v.first[i])
		return err
	}
	step.Truncated = step.Truncated || v.elapsed[i] == v.spec.MaxSteps
	result.CopyFrom(step)
	result.Next, result.Skipped = result.Observation, false
	if !step.Done() {
		return nil
	}
	err = v.restart(i, v.reset(i))
	result.Next, v.idle[i] = v.first[i], v.opts.NextStepReset
	return err
}

// restart replaces env i after a failure, if it may, and begins an episode in the new one.
func (v *vector) restart(i int, failure error) error {
	for failure != nil && v.opts.Restart != nil && v.opts.Restart(failure) {
		_ = closeAll(v.envs[i : i+1]) // Its failure is known already.
		env, err := v.makeCopy(i)
		if v.envs[i] = env; err != nil {
			failure = fmt.Errorf("env %d, restart: %w", i, err)
			continue
		}
		v.seed(i, Seeds(v.seeds[i], "restart", 1)[0]) // The old seed would replay the failure.
		v.tell(env)
		failure = v.reset(i)
	}
	return failure
}

func (v *vector) HasCurriculum() bool {
	_, ok := v.envs[0].(Curriculum)
	return ok
}

// SetTrainingStep tells each env that is a [Curriculum].
func (v *vector) SetTrainingStep(_ context.Context, step int) error {
	if v.HasCurriculum() {
		v.trainingStep = new(step)
		for _, env := range v.envs {
			v.tell(env)
		}
	}
	return nil
}

func (v *vector) tell(env Env) {
	if curriculum, ok := env.(Curriculum); ok && v.trainingStep != nil {
		curriculum.SetTrainingStep(*v.trainingStep)
	}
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

// FirstEnv returns the first copy as its author wrote it, without the wrapper of package typed.
func (v *vector) FirstEnv() any {
	if wrapper, ok := v.envs[0].(interface{ TypedEnv() any }); ok {
		return wrapper.TypedEnv()
	}
	return v.envs[0]
}

func (v *vector) Render(context.Context) (image.Image, error) {
	if drawer, ok := v.FirstEnv().(Drawer); ok {
		return drawer.Draw(), nil
	}
	return nil, fmt.Errorf("%T cannot draw itself; give it a Draw method (see envs.Drawer)", v.FirstEnv())
}

func (v *vector) Close() error { return closeAll(v.envs) }

func closeAll(copies []Env) error {
	var errs []error
	for _, env := range copies {
		if closer, ok := env.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
