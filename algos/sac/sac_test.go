package sac

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "sac", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.actor.NextNoise, l.loop.LearningRate = *batch, sample.Noise, sample.NextNoise, l.cfg.LearningRate
			if l.actor.Draws != nil {
				copy(l.actor.Draws.Values, sample.Noise)
			}
			algotest.Must(t, l.update.Run())
		}
		return &l.Report, algotest.Gradients{
			"actor": l.actor.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads, "alpha": l.actor.LogAlpha.Params.Grads,
		}
	})
}

// At u = ±50, tanh has rounded to ±1, and log(1 - tanh²u) is 2·log 2 - 100.
func TestSaturatedActionsStayFinite(t *testing.T) {
	env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}, 2)}.Open(t, 1)
	l := algotest.MakerOf(Default, New).New(t, env, "net_arch=[4]", algos.Options{Steps: 1, Threads: 1}).(*learner)
	clear(l.actor.Params.Values)
	biases := len(l.actor.Params.Values) - 4 // two means, then two log σ
	copy(l.actor.Params.Values[biases:], []float32{50, -50})
	zeros := []float32{0, 0}
	l.actor.Noise, l.actor.NextNoise, l.loop.LearningRate = zeros, zeros, 1e-3
	l.loop.Batch = algos.Batch{Inputs: zeros, NextInputs: zeros, Actions: zeros, Rewards: []float32{0}, Discounts: []float32{0.99}}
	algotest.Must(t, l.update.Run())

	// The bonus is -α·log π, and α is 1.
	want := 2 * (-math.Log(2*math.Pi)/2 - (2*math.Ln2 - 100))
	if got := -l.bonus.Float(); !(math.Abs(got-want) < 1e-3) {
		t.Errorf("the log probability is %g, want %g", got, want)
	}
	if got, want := l.actor.Params.Grads[biases:], []float32{2, -2, -1, -1}; !slices.Equal(got, want) || !floats.AllFinite(l.actor.Params.Values) {
		t.Errorf("the gradient in the outputs is %v, want %v and finite weights", got, want)
	}
}
