package typed_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/typed"
)

// auction pays each agent its bid. The second agent leaves after the first step.
type auction struct{ round int }

type notice struct {
	Round float32 `gym:"low=0,high=1000"`
}

func (*auction) Seed(uint64)               {}
func (*auction) Reset() error              { return nil }
func (a *auction) Observe(int) notice      { return notice{float32(a.round)} }
func (*auction) Snapshot() ([]byte, error) { return nil, nil }
func (*auction) Restore([]byte) error      { return nil }

func (a *auction) Step(bids []int, outcomes []envs.Outcome) error {
	a.round++
	outcomes[0].Reward, outcomes[1] = float64(bids[0]), envs.Outcome{Reward: float64(bids[1]), Terminated: true}
	return nil
}

func TestASimultaneousGameOfStructs(t *testing.T) {
	game, err := typed.WrapSimultaneous(&auction{}, envs.Spec{Agents: []envs.Agent{{Name: "a", Action: envs.Discrete(3)}, {Name: "b", Action: envs.Discrete(9)}}})
	if err != nil {
		t.Fatal(err)
	}
	v, err := envs.NewGameVector(game)
	if _, ok := v.(envs.Snapshotter); !ok {
		t.Fatalf("the vector is a %T (%v)", v, err)
	}
	if _, err := v.ResetGames(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	results, err := v.StepGames(t.Context(), []float64{2, 8})
	if err != nil || results[0].Acting[0].Reward != 2 || results[0].Ended[0].Reward != 8 || results[0].Acting[0].Observation.Values[0] != 1 {
		t.Fatalf("got %+v, %v", results, err)
	}
	bid := []float64{1}
	if n := testing.AllocsPerRun(10, func() { _, err = v.StepGames(t.Context(), bid) }); n > 0 || err != nil { // The bid of the absent agent must be 0.
		t.Errorf("a step allocates %v times (%v)", n, err)
	}
}
