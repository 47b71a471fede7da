package crossq

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var maker = algotest.MakerOf(Default, New)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "crossq", maker, func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.actor.NextNoise, l.loop.LearningRate = *batch, sample.Noise, sample.NextNoise, l.cfg.LearningRate
			if l.actor.Draws != nil {
				copy(l.actor.Draws.Values, sample.Noise)
			}
			algotest.Must(t, l.update())
		}
		return &l.Report, algotest.Gradients{
			"actor": l.actor.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads, "alpha": l.actor.LogAlpha.Params.Grads,
		}
	})
}

// open returns a learner on 2 observed values and 1 action.
func open(t testing.TB, changes string) *learner {
	env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1})}.Open(t, 1)
	return maker.New(t, env, changes, algos.Options{Steps: 1, Threads: 1}).(*learner)
}

// twoRows has states whose first value is 0 on average, and next states whose first value is 10.
func twoRows() algos.Batch {
	return algos.Batch{
		Inputs: []float32{-1, 0, 1, 1}, NextInputs: []float32{9, 0, 11, 1},
		Actions: []float32{0.5, -0.5}, Rewards: []float32{1, 2}, Discounts: []float32{0.9, 0.9},
	}
}

// A network's parameters begin with its first layer's count of batches, running means and running variances.
const batches, firstMean = 0, 1

func TestStatesAndNextStatesAreOneBatch(t *testing.T) {
	l := open(t, "net_arch=[4] batch_norm_momentum=1")
	l.loop.Batch = twoRows()
	algotest.Must(t, l.Learn())
	for _, critic := range l.critics {
		if p := critic.Params.Values; p[batches] != 1 || p[firstMean] != 5 {
			t.Errorf("a critic saw %g batches, the last of mean %g; want 1 of mean 5", p[batches], p[firstMean])
		}
	}
}

// The output's bias moves Q and the target alike. Its gradient is the mean error
// if the target is a constant, and 1 - γ times that if not.
func TestNoGradientGoesThroughTheTarget(t *testing.T) {
	l := open(t, "net_arch=[4] ent_coef=0")
	for _, critic := range l.critics {
		clear(critic.Params.Values)
	}
	l.loop.Batch = twoRows()
	algotest.Must(t, l.Learn())
	for _, critic := range l.critics {
		if got := critic.Params.Grads[len(critic.Params.Grads)-1]; got != -1.5 {
			t.Errorf("the gradient is %g, want -1.5", got)
		}
	}
}

func TestActorLossAndActingUseRunningStatistics(t *testing.T) {
	l := open(t, "net_arch=[4] policy_delay=2")
	l.loop.Batch, l.loop.LearningRate = twoRows(), 1e-3
	for range 4 {
		algotest.Must(t, l.Learn())
	}
	before := slices.Clone(l.actor.Params.Values)
	var alone, together [2]float32
	l.Agent.Choose(together[:], l.loop.Batch.Inputs, nil, nil)
	l.Agent.Choose(alone[:1], l.loop.Batch.Inputs[:2], nil, nil)
	l.Agent.Choose(alone[1:], l.loop.Batch.Inputs[2:], nil, nil)
	if alone != together || alone[0] == alone[1] || !slices.Equal(before, l.actor.Params.Values) {
		t.Errorf("the actions are %v alone and %v together, or acting moved the statistics", alone, together)
	}
	if critic, actor := l.critics[0].Params.Values[batches], before[batches]; critic != 4 || actor != 2 {
		t.Errorf("a critic trained on %g batches and the actor on %g; want 4 and 2, one for each step of its own", critic, actor)
	}
}

// BenchmarkUpdate has the reference settings and HalfCheetah's sizes.
func BenchmarkUpdate(b *testing.B) {
	env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}, 6), Noise: 15}.Open(b, 1)
	l := maker.New(b, env, "", algos.Options{Steps: 1}).(*learner)
	algotest.Train(b, l, 103)
	for b.Loop() {
		algotest.Must(b, l.Learn())
	}
}
