package ppo

import (
	"cmp"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var maker = algotest.MakerOf(Default, New)

func TestUpdateMatchesPyTorch(t *testing.T) { algotest.Parity(t, "ppo", maker, updateOnTape) }

func TestUpdateWithCriticOnlyMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "ppo on a Dict", func(env envs.Vector, changes string, opts algos.Options) (algos.Learner, error) {
		return maker(inThreeKeys{env}, changes, opts)
	}, updateOnTape)
}

func updateOnTape(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
	c.Collect(t, l.loop, &l.cfg.RolloutSettings)
	l.loop.LearningRate, l.clipRange, l.clipRangeVF = l.cfg.LearningRate, l.cfg.ClipRange, *cmp.Or(l.cfg.ClipRangeVF, &l.cfg.ClipRange)
	algotest.Must(t, l.Learn())
	return &l.Report, algotest.Gradients{"policy": l.pi.Params.Grads, "value": l.value.Params.Grads}
}

// inThreeKeys shows each of an env's three numbers under a key of its own.
type inThreeKeys struct{ envs.Vector }

func (v inThreeKeys) Spec() envs.Spec {
	spec, number := v.Vector.Spec(), envs.Box([]float64{-2}, []float64{2})
	spec.Observation = envs.Dict(map[string]envs.Space{"a": number, "b": number, "c": number})
	return spec
}
