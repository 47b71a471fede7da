package envs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Factory makes one copy of an env. For an argument that it does not know it
// returns an error that wraps [errors.ErrUnsupported] (see [Args.Read]).
type Factory func(args Args) (Env, error)

var registry = struct {
	sync.RWMutex
	factories map[string]Factory
}{factories: map[string]Factory{}}

// Register makes a Go env available under id, in place of any earlier one.
func Register(id string, factory Factory) {
	registry.Lock()
	defer registry.Unlock()
	registry.factories[id] = factory
}

// IDs lists the registered envs in order. Importing package envs/classic
// registers the classic-control ones.
func IDs() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.factories))
}

// Make returns one copy of a registered env.
func Make(id string, args Args) (Env, error) {
	registry.RLock()
	factory := registry.factories[id]
	registry.RUnlock()
	if factory == nil {
		return nil, fmt.Errorf("no native env is named %q; there are: %s", id, strings.Join(IDs(), ", "))
	}
	env, err := factory(args.Plain())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return env, nil
}

// MakeVector returns n copies of a registered env, as [NewVector] does. As in
// Gymnasium, the argument max_episode_steps replaces the env's step limit, and
// -1 removes it.
func MakeVector(id string, args Args, n int) (Vector, error) {
	return MakeVectorWith(id, args, n, VectorOptions{})
}

// VectorOptions are the options of [MakeVectorWith].
type VectorOptions struct {
	// FirstIndex, if set, numbers the copies from there on. Each gets its number
	// in place of "{index}" in its arguments.
	FirstIndex *int
	// Restart, if set, is asked whether to replace a copy that has failed. If so,
	// the step that failed is [Result.Skipped].
	Restart func(failure error) bool
	// NextStepReset makes each copy skip the step after an episode's end, as
	// Gymnasium's vector envs do by default.
	NextStepReset bool
	// SeedRange, if not 0, keeps the seeds that each copy gets below it.
	SeedRange int
}

// MakeVectorWith is [MakeVector] with options.
func MakeVectorWith(id string, args Args, n int, opts VectorOptions) (Vector, error) {
	const limitKey = "max_episode_steps"
	if n < 1 {
		return nil, errors.New("a vector needs at least one env")
	}
	limit, own := 0, maps.Clone(args)
	delete(own, limitKey)
	if value := args.Plain()[limitKey]; value != nil {
		if !assign(&limit, value) || limit < 1 && limit != -1 {
			return nil, fmt.Errorf("%s is %v; give a positive whole number, or -1 for no limit", limitKey, value)
		}
	}
	numbered := opts.FirstIndex != nil && own.Numbered()
	makeCopy := func(i int) (Env, error) {
		if numbered {
			return Make(id, own.forCopy(*opts.FirstIndex+i))
		}
		return Make(id, own)
	}
	var copies []Env
	for i := range n {
		env, err := makeCopy(i)
		if err != nil {
			return nil, errors.Join(err, closeAll(copies))
		}
		copies = append(copies, env)
	}
	spec := copies[0].Spec()
	spec.ID, spec.Args, spec.Numbered, spec.SeedRange = id, args, numbered, max(opts.SeedRange, 0)
	if limit != 0 {
		spec.MaxSteps = max(limit, 0)
	}
	v, err := newVector(spec, copies, opts, makeCopy)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", id, err), closeAll(copies))
	}
	return v, nil
}
