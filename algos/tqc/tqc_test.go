package tqc

import (
	"fmt"
	"testing"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var maker = algotest.MakerOf(Default, New)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "tqc", maker, func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.actor.NextNoise, l.loop.LearningRate = *batch, sample.Noise, sample.NextNoise, l.cfg.LearningRate
			if l.actor.Draws != nil {
				copy(l.actor.Draws.Values, sample.Noise)
			}
			algotest.Must(t, l.update.Run())
		}
		gradients := algotest.Gradients{"actor": l.actor.Params.Grads, "alpha": l.actor.LogAlpha.Params.Grads}
		for i, critic := range l.critics {
			gradients[fmt.Sprint("q", i+1)] = critic.Params.Grads
		}
		return &l.Report, gradients
	})
}

// open returns a learner on 2 observed values and 1 action.
func open(t testing.TB, changes string) *learner {
	env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1})}.Open(t, 1)
	return maker.New(t, env, changes, algos.Options{Steps: 1, Threads: 1}).(*learner)
}

// The targets say 1, 2 and 30, 40. Dropping from the pool leaves 1, 2, and dropping from each 1, 30.
func TestQuantilesArePooledBeforeTheyAreDropped(t *testing.T) {
	l := open(t, "net_arch=[] n_quantiles=2 top_quantiles_to_drop_per_net=1 ent_coef=0")
	for i, biases := range [][]float32{{40, 30}, {1, 2}} {
		clear(l.critics[i].Params.Values)
		clear(l.targets[i].Params.Values)
		copy(l.targets[i].Params.Values[3*2:], biases)
	}
	l.loop.Batch = algos.Batch{Inputs: []float32{0, 0}, NextInputs: []float32{0, 0}, Actions: []float32{0}, Rewards: []float32{0}, Discounts: []float32{1}}
	algotest.Must(t, l.Learn())
	var log algotest.Log
	// The critics say 0, so the Huber losses are 0.5 and 1.5, and the levels average ½.
	if log.Add(&l.Report); log.Metrics["losses/qf_loss"][0] != 0.5 {
		t.Errorf("the loss is %v, want 0.5", log.Metrics["losses/qf_loss"])
	}
}

func TestQuantilesOfTheReturnAreLearned(t *testing.T) {
	task := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}), Length: 1, Reward: func(s algotest.Scene, _ []float64) float64 {
		return []float64{-10, 20, 20, 20}[s.Total%4]
	}}
	const steps = 2000
	changes := "net_arch=[8] n_quantiles=4 learning_rate=0.05 lr_schedule=linear batch_size=64"
	l := maker.New(t, task.Open(t, 1), changes, algos.Options{Steps: steps, Seed: 1, Threads: 1}).(*learner)
	algotest.Train(t, l, steps)
	network, err := nn.Architecture{Hidden: []int{8}, Activation: "relu"}.Build(3, 4)
	algotest.Must(t, err)
	got := network.Bind(l.critics[0].Params.Values, nil).Forward([]float32{1, 0, 0})
	for i, want := range []float32{-10, 20, 20, 20} {
		if got[i] < want-1.5 || got[i] > want+1.5 { // the Huber loss draws each up to 1 towards the others
			t.Fatalf("the quantiles are %v, want -10, 20, 20, 20", got)
		}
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
