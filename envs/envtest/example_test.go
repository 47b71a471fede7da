package envtest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/envtest"
)

// short declares two numbers and gives one.
type short struct{}

func (short) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{0, 0}, []float64{1, 1}), Action: envs.Discrete(2)}
}
func (short) Seed(uint64)                       {}
func (short) Reset() (envs.Observation, error)  { return envs.Observation{Values: []float64{0}}, nil }
func (short) Step([]float64) (envs.Step, error) { return envs.Step{}, nil }

// printer stands in for the *testing.T of a test, and prints its failures.
type printer struct{ testing.TB }

func (printer) Helper()                  {}
func (printer) Context() context.Context { return context.Background() }
func (printer) Log(...any)               {}
func (printer) Error(args ...any)        { fmt.Println(args...) }

func ExampleCheck() {
	t := printer{}
	envtest.Check(t, func(envs.Args) (envs.Env, error) { return short{}, nil }, nil)
	// Output: env 0, reset: observation has 1 values, but its space has 2
}
