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

// GameFactory is the [Factory] of a game.
type GameFactory func(args Args) (Game, error)

var registry = struct {
	sync.RWMutex
	factories map[string]any // a Factory or a GameFactory
}{factories: map[string]any{}}

// Register makes a Go env available under id, in place of any earlier one.
func Register(id string, factory Factory) { register(id, factory) }

// RegisterGame is [Register] for a game.
func RegisterGame(id string, factory GameFactory) { register(id, factory) }

func register(id string, factory any) {
	registry.Lock()
	defer registry.Unlock()
	registry.factories[id] = factory
}

func registered(id string) any {
	registry.RLock()
	defer registry.RUnlock()
	return registry.factories[id]
}

// IDs lists the registered envs and games in order. Importing the packages
// envs/classic and envs/games registers the built-in ones.
func IDs() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.factories))
}

// Make returns one copy of a registered env.
func Make(id string, args Args) (Env, error) {
	factory, _ := registered(id).(Factory)
	return makeOne(id, args, factory)
}

// MakeGame returns one copy of a registered game.
func MakeGame(id string, args Args) (Game, error) {
	factory, _ := registered(id).(GameFactory)
	return makeOne(id, args, factory)
}

func makeOne[E member](id string, args Args, factory func(Args) (E, error)) (none E, _ error) {
	if factory == nil {
		switch registered(id).(type) {
		case GameFactory:
			return none, Spec{ID: id}.RefuseGame()
		case Factory:
			return none, fmt.Errorf("%s is an env with one agent, and not a game", id)
		}
		return none, fmt.Errorf("no native env is named %q; there are: %s", id, strings.Join(IDs(), ", "))
	}
	env, err := factory(args.Plain())
	if err != nil {
		return none, fmt.Errorf("%s: %w", id, err)
	}
	return env, nil
}

// MakeVector returns n copies of a registered env, as [NewVector] does. As in
// Gymnasium, the argument max_episode_steps replaces the env's step limit, and
// -1 removes it. The vector of a game is a [GameVector].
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
	// Gymnasium's vector envs do by default. It does not apply to games.
	NextStepReset bool
	// SeedRange, if not 0, keeps the seeds that each copy gets below it.
	SeedRange int
}

// MakeVectorWith is [MakeVector] with options.
func MakeVectorWith(id string, args Args, n int, opts VectorOptions) (Vector, error) {
	if _, isGame := registered(id).(GameFactory); isGame {
		return makeVector(id, args, n, opts, MakeGame, func(c copies[Game]) (Vector, error) { return newGameVector(c) })
	}
	return makeVector(id, args, n, opts, Make, newVector)
}

func makeVector[E member](id string, args Args, n int, opts VectorOptions, open func(string, Args) (E, error), join func(copies[E]) (Vector, error)) (Vector, error) {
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
	makeCopy := func(i int) (E, error) {
		if numbered {
			return open(id, own.forCopy(*opts.FirstIndex+i))
		}
		return open(id, own)
	}
	var copies []E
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
	v, err := join(newCopies(spec, copies, opts, makeCopy))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", id, err), closeAll(copies))
	}
	return v, nil
}
