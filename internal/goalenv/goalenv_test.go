package goalenv_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// counting pays the distance to the goal, and wrongly counts the calls in its own state.
type counting struct {
	envs.Env
	calls byte
}

func (*counting) Spec() envs.Spec {
	goal := envs.Box([]float64{0}, []float64{9})
	return envs.Spec{Observation: envs.Dict(map[string]envs.Space{goalenv.AchievedGoal: goal, goalenv.DesiredGoal: goal}), Action: envs.Discrete(2)}
}

func (c *counting) ComputeReward(achieved, desired []float64) (float64, bool) {
	c.calls++
	return achieved[0] - desired[0], achieved[0] == desired[0]
}

func (c *counting) Snapshot() ([]byte, error)     { return []byte{c.calls}, nil }
func (c *counting) Restore(snapshot []byte) error { c.calls = snapshot[0]; return nil }

type opaque struct{ envs.Vector }

type transparent struct{ envs.Vector }

func (w transparent) Unwrap() envs.Vector { return w.Vector }

func TestAGoEnvComputesRewardsAndStaysUnchanged(t *testing.T) {
	env := new(counting)
	v, err := envs.NewVector(env)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := goalenv.Of(opaque{v}); !errors.As(err, new(goalenv.NoGoalsError)) {
		t.Errorf("a wrapper without Unwrap gives %v", err)
	}
	goals, err := goalenv.Of(transparent{v})
	if err != nil {
		t.Fatal(err)
	}
	p := &goalenv.Pairs{Achieved: []float64{1, 2}, Desired: []float64{4, 2}, Rewards: []float64{7}}
	if err := goals.ComputeRewards(t.Context(), p); err != nil || !slices.Equal(p.Rewards, []float64{-3, 0}) || !slices.Equal(p.Terminated, []bool{false, true}) {
		t.Errorf("got %+v and %v", p, err)
	}
	for want, p := range map[string]*goalenv.Pairs{
		"1 achieved and 0 desired": {Achieved: []float64{1}},
		"2 infos for 1 pairs":      {Achieved: []float64{1}, Desired: []float64{1}, Infos: make([][]byte, 2)},
		"it must be finite":        {Achieved: []float64{math.NaN()}, Desired: []float64{1}},
	} {
		if err := goals.ComputeRewards(t.Context(), p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if env.calls != 0 {
		t.Errorf("the env that trains has counted %d calls", env.calls)
	}
}
