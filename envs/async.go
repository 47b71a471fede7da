package envs

import "context"

// Async is a [Vector] whose envs run apart from the caller, as those in worker
// processes do. Learners use it to wait less; it changes none of their results.
// They do not use it through a wrapper, since that would bypass the wrapper's Step.
type Async interface {
	Vector
	// StepWhile is Step, and calls work once while the envs are busy. If the step
	// cannot begin, it fails without calling work.
	StepWhile(ctx context.Context, actions []float64, work func()) ([]Result, error)
	// Groups returns the sizes of the groups, in the order of their envs. A group
	// steps together, and need not wait for the others.
	Groups() []int
	// StepGroup is Step for the envs of one group. Calls for different groups may
	// overlap, and one that fails leaves the other groups sound.
	StepGroup(ctx context.Context, group int, actions []float64) ([]Result, error)
	// Is reports whether v is this very Vector, and not one that embeds it.
	Is(v Vector) bool
}
