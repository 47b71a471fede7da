// Package envtest checks, from a Go test, that an env or a game keeps the contract of
// package envs. It runs the checks of `gymbridge check`.
package envtest

import (
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// Check plays the envs that factory makes from args with random valid actions,
// for a few seconds. It fails t if one
//   - has malformed spaces, returns an error or panics;
//   - returns a wrong size, a number that is not finite, or a mask that allows nothing;
//   - has an observation that never changes, an action that changes nothing, or episodes that a reset does not restart;
//   - gives other results for the same seed and actions; or
//   - is an [envs.Snapshotter] whose snapshot misses some state.
//
// It logs what may only hinder learning, such as observations outside their bounds.
func Check(t testing.TB, factory envs.Factory, args envs.Args) {
	t.Helper()
	check(t, func() (envs.Vector, error) {
		env, err := factory(args)
		if err != nil {
			return nil, err
		}
		return envs.NewVector(env)
	})
}

// CheckGame is [Check] for a game. It also fails t if the game gives a turn or a reward to an
// agent that is not in it, or drops an agent without ending it.
func CheckGame(t testing.TB, factory envs.GameFactory, args envs.Args) {
	t.Helper()
	check(t, func() (envs.Vector, error) {
		game, err := factory(args)
		if err != nil {
			return nil, err
		}
		return envs.NewGameVector(game)
	})
}

func check(t testing.TB, open func() (envs.Vector, error)) {
	t.Helper()
	report, err := conformance.Check(t.Context(), open)
	if err != nil {
		t.Error(err)
	}
	for _, warning := range report.Warnings {
		t.Log("warning:", warning)
	}
	for _, violation := range report.Violations {
		t.Error(violation)
	}
	if report.Deterministic != nil && !*report.Deterministic {
		t.Error("the env is not deterministic under a seed")
	}
}
