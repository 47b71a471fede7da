package typed_test

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

type place struct {
	AchievedGoal, DesiredGoal float32 `gym:"low=0,high=9"`
}

type aimless struct{}

func (aimless) Seed(uint64)                          {}
func (aimless) Reset() (place, error)                { return place{}, nil }
func (aimless) Step(bool) (typed.Step[place], error) { return typed.Step[place]{}, nil }

type aiming struct{ aimless }

func (aiming) ComputeReward(achieved, desired []float64) (float64, bool) {
	return achieved[0] - desired[0], achieved[0] == desired[0]
}

func TestComputeRewardIsPassedOn(t *testing.T) {
	open := func(env typed.Env[place, bool]) (goalenv.Vector, error) {
		wrapped, err := typed.Wrap(env, envs.Spec{})
		if err != nil {
			t.Fatal(err)
		}
		v, err := envs.NewVector(wrapped)
		if err != nil {
			t.Fatal(err)
		}
		return goalenv.Of(v)
	}
	if _, err := open(aimless{}); err == nil {
		t.Error("an env without ComputeReward passes for a goal env")
	}
	g := goalenv.Pairs{Achieved: []float64{1, 2}, Desired: []float64{4, 2}}
	v, err := open(aiming{})
	if err == nil {
		err = v.ComputeRewards(t.Context(), &g)
	}
	if err != nil || !slices.Equal(g.Rewards, []float64{-3, 0}) || !slices.Equal(g.Terminated, []bool{false, true}) {
		t.Errorf("got %+v and %v", g, err)
	}
}
