package algos_test

import (
	"context"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/envs"
)

// spy is an off-policy learner whose update only calls a function.
type spy struct {
	*algos.Models
	loop     *algos.OffPolicy
	explorer algos.Explorer
	learn    func()
}

func (l *spy) Learn() error { l.learn(); return nil }
func (l *spy) Restart()     { l.loop.Restart() }

func (l *spy) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.explorer, l)
}

// watchUpdates takes that many steps of a task, and calls learn in place of each update.
func watchUpdates(t *testing.T, task algotest.Task, s algos.OffPolicySettings, steps int, learn func(*algos.OffPolicy)) {
	t.Helper()
	task.Action, s.NetArch, s.BufferSize = envs.Box([]float64{-1}, []float64{1}), []int{2}, steps
	loop, err := algos.NewOffPolicy(task.Open(t, 1), agent.Design{Algo: "td3", Head: agent.Deterministic}, &s, algos.Options{Steps: steps, Threads: 1})
	algotest.Must(t, err)
	defer loop.Close()
	algotest.Train(t, &spy{loop.Models, loop, nil, func() { learn(loop) }}, steps)
}

func TestTrainEpisodesHoldsUpdatesBack(t *testing.T) {
	s := offpolicy.Default(7)
	s.TrainEpisodes = 2
	got := map[int]int{}
	watchUpdates(t, algotest.Task{Length: 5}, s, 39, func(l *algos.OffPolicy) { got[l.Steps()]++ })
	if want := map[int]int{15: 8, 25: 10, 35: 10}; !maps.Equal(got, want) {
		t.Errorf("the updates at each step are %v, want %v", got, want)
	}
}

func TestNormalizeByReturn(t *testing.T) {
	s := offpolicy.Default(999)
	s.NormalizeReward, s.NormalizeByReturn = true, true
	// The discounted returns are 4 and 4 + 4γ in turn, so their deviation is 2γ.
	for gamma, want := range map[float64]float64{0.5: 4, 0.05: 10} {
		s.Gamma = gamma
		var got []float32
		task := algotest.Task{Length: 2, Reward: func(algotest.Scene, []float64) float64 { return 4 }}
		watchUpdates(t, task, s, 1000, func(l *algos.OffPolicy) { got = slices.Clone(l.Batch.Rewards) })
		if math.Abs(float64(got[0])-want) > 1e-3 {
			t.Errorf("with γ %v a reward is %v, want %v", gamma, got[0], want)
		}
	}
}
