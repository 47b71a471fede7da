package dqn

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "dqn", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.loop.LearningRate = *batch, l.cfg.LearningRate
			algotest.Must(t, l.Learn())
		}
		return &l.Report, algotest.Gradients{"q": l.q.Online.Params.Grads}
	})
}

func TestSchedulesCountTheStepsOfAllEnvs(t *testing.T) {
	const changes = "net_arch=[4] learning_starts=20 train_freq=2 gradient_steps=3 target_update_interval=40 exploration_final_eps=0.2"
	env := algotest.Task{Action: envs.Discrete(2)}.Open(t, 4)
	l := algotest.MakerOf(Default, New).New(t, env, changes, algos.Options{Steps: 160, Threads: 1}).(*learner)
	for _, want := range []struct {
		steps, updates int
		epsilon        float64
		synced         bool
	}{
		{20, 0, 0.8, true}, {36, 24, 0.64, false}, {40, 30, 0.6, true}, {44, 36, 0.56, false}, {200, 270, 0.2, true},
	} {
		algotest.Train(t, l, want.steps)
		synced := slices.Equal(l.q.Target.Params.Values, l.q.Online.Params.Values)
		epsilon := l.Report.Metrics[len(l.Report.Metrics)-1].Value
		if l.q.Online.Adam.Steps != want.updates || math.Abs(epsilon-want.epsilon) > 1e-9 || synced != want.synced {
			t.Errorf("got %d updates, ε = %g and synced = %t; want %+v", l.q.Online.Adam.Steps, epsilon, synced, want)
		}
	}
}

func TestPrioritizedUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "dqn+prioritized", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		priorities := c.ByPriority(t, l.loop, l, l.cfg.OffPolicySettings)
		return &l.Report, algotest.Gradients{"q": l.q.Online.Params.Grads, "priorities": priorities}
	})
}

// Two rows are alike but for their priorities, so the loss shows the weight of the second.
func TestBetaRisesToOne(t *testing.T) {
	const changes = "net_arch=[4] prioritized_replay=true prioritized_replay_beta=0.2 learning_starts=1000"
	l := algotest.MakerOf(Default, New).New(t, algotest.Task{Action: envs.Discrete(2)}.Open(t, 1), changes, algos.Options{Steps: 40, Threads: 1}).(*learner)
	loss := func(priorities ...float32) float64 {
		l.loop.Batch = algos.Batch{
			Inputs: make([]float32, 4), NextInputs: make([]float32, 4), Actions: []float32{0, 0},
			Rewards: []float32{5, 5}, Discounts: []float32{0, 0}, Priorities: priorities,
		}
		l.Report.Metrics, l.loop.LearningRate = nil, 0
		algotest.Must(t, l.Learn())
		return l.Report.Metrics[0].Value
	}
	for _, want := range []struct {
		steps int
		beta  float64
	}{{0, 0.2}, {20, 0.6}, {40, 1}, {60, 1}} {
		algotest.Train(t, l, want.steps)
		if weight := 2*loss(1, 4)/loss(1, 1) - 1; math.Abs(weight-math.Pow(4, -want.beta)) > 1e-5 {
			t.Errorf("at step %d a row of 4 times the priority weighs %g, want 4^-%g", want.steps, weight, want.beta)
		}
	}
}
