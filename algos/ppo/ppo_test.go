package ppo

import (
	"cmp"
	"math"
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

func TestALongRolloutIsScoredOnASample(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(3), Noise: 2, Limit: 8, Reward: func(_ algotest.Scene, action []float64) float64 { return action[0] }}
	for _, memory := range []string{"", " recurrent=gru lstm_hidden_size=4"} {
		l := maker.New(t, task.Open(t, 4), "n_steps=3072 n_epochs=1 batch_size=512 learning_rate=0.01 net_arch=[8]"+memory, algos.Options{Steps: 1e6, Threads: 1}).(*learner)
		got := algotest.Train(t, l, 1).Metrics
		want, err := l.pi.Score()
		algotest.Must(t, err)
		kl, loss := got["losses/mean_kl"][0], got["losses/loss_after"][0]
		if kl == want.KL || math.Abs(kl/want.KL-1) > 0.05 || math.Abs(loss/want.Loss-1) > 0.1 {
			t.Errorf("the KL is %g and the loss %g, but on all rows they are %g and %g", kl, loss, want.KL, want.Loss)
		}
	}
}
