package td3

import (
	"math"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "td3", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.loop.LearningRate = *batch, sample.NextNoise, l.cfg.LearningRate
			algotest.Must(t, l.update())
		}
		return &l.Report, algotest.Gradients{"actor": l.actor.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads}
	})
}

func TestExplorationIsUniformAndThenScaledToTheHalfRange(t *testing.T) {
	const phase = 2000
	var actions []float32
	task := algotest.Task{Action: envs.Box([]float64{10}, []float64{30}), Reward: func(_ algotest.Scene, action []float64) float64 {
		actions = append(actions, float32(action[0]))
		return 0
	}}
	changes := "net_arch=[4] learning_starts=2000 train_freq=4000"
	l := algotest.MakerOf(Default, New).New(t, task.Open(t, 1), changes, algos.Options{Steps: 1, Threads: 1}).(*learner)
	clear(l.actor.Params.Values)
	algotest.Train(t, l, 2*phase)
	for i, wantStd := range []float64{20 / math.Sqrt(12), 0.1 * 10} {
		if mean, std := floats.MeanStd(floats.Row(actions, i, phase)); math.Abs(mean-20) > wantStd/10 || math.Abs(std-wantStd) > wantStd/10 {
			t.Errorf("the actions of phase %d are %.2f ± %.2f, want 20 ± %.2f", i, mean, std, wantStd)
		}
	}
}
