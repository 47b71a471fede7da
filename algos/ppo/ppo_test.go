package ppo

import (
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "ppo", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		c.Collect(t, l.Collector, &l.Rollout)
		l.learningRate, l.clipDecay = l.cfg.LearningRate, 1
		algotest.Must(t, l.update())
		return &l.Report, algotest.Gradients{"policy": l.Pi.Grads, "value": l.value.Grads}
	})
}
