package envs_test

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

// scenario shows its seed.
type scenario struct{ seed uint64 }

func (s *scenario) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Discrete(10), Action: envs.Discrete(2)}
}
func (s *scenario) Seed(seed uint64)                  { s.seed = seed }
func (s *scenario) Step([]float64) (envs.Step, error) { return envs.Step{}, nil }
func (s *scenario) Reset() (envs.Observation, error) {
	return envs.Observation{Values: []float64{float64(s.seed)}}, nil
}

func TestSeedRange(t *testing.T) {
	envs.Register("Scenario", func(envs.Args) (envs.Env, error) { return &scenario{}, nil })
	vector, err := envs.MakeVectorWith("Scenario", nil, 2, envs.VectorOptions{SeedRange: 10})
	if err != nil {
		t.Fatal(err)
	}
	first, err := vector.Reset(t.Context(), []uint64{1234, 7})
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Concat(first[0].Values, first[1].Values); !slices.Equal(got, []float64{4, 7}) {
		t.Errorf("the envs got the seeds %v", got)
	}
}
