// Package vecenv names what this module's own vectors can do beyond [envs.Vector].
package vecenv

import (
	"context"
	"errors"

	"github.com/gymbridge/gymbridge/envs"
)

// Curriculum is implemented by the vectors of packages envs and bridge.
type Curriculum interface {
	// HasCurriculum reports whether the env, or a wrapper of it, takes the training step.
	HasCurriculum() bool
	// SetTrainingStep tells the step to each env that takes it.
	SetTrainingStep(ctx context.Context, step int) error
	// Attributes returns a digest of each attribute of the first env, by its path.
	// A worker gives them only for an env with a curriculum.
	Attributes(ctx context.Context) (map[string]string, error)
}

// Bridged is implemented by the vectors of package bridge, whose envs live in workers.
type Bridged interface {
	envs.Vector
	// Versions returns those of the first worker's interpreter and packages, under names such
	// as "python", "gymnasium" and "mujoco". A server of Go envs gives "go" instead.
	Versions() map[string]string
	// Warnings returns what the user should know about the envs, as found while opening them.
	Warnings() []string
	// Drew reports whether the env's constructor drew random numbers that the task seed fixed.
	Drew() bool
	// NeedsOwnDraws reports whether copies of the env work side by side only without a task seed,
	// as when the constructor draws the name of a file. It opens further copies to find out.
	NeedsOwnDraws(ctx context.Context) bool
	// Reopen replaces the workers that have failed. Call Reset next.
	Reopen(ctx context.Context) error
}

// The errors of bridge.Open may match these, by [errors.Is].
var (
	ErrOneCopy   = errors.New("one copy of the env opens, but not several")
	ErrSameDraws = errors.New("every copy's constructor draws the same random numbers")
)

// As returns the first vector that is a T, among v and those that its Unwrap method leads to.
// If there is none, it returns the zero T.
func As[T any](v envs.Vector) (found T) {
	if found, ok := v.(T); ok {
		return found
	}
	if wrapper, ok := v.(interface{ Unwrap() envs.Vector }); ok {
		return As[T](wrapper.Unwrap())
	}
	return found
}

// AsAsync returns v as an [envs.Async], or nil. A wrapper that only inherits the
// methods does not count, since they would bypass its own Step.
func AsAsync(v envs.Vector) envs.Async {
	if async, ok := v.(envs.Async); ok && async.Is(v) {
		return async
	}
	return nil
}
