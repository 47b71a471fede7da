package xqc

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var maker = algotest.MakerOf(Default, New)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "xqc", maker, func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.actor.NextNoise, l.loop.LearningRate = *batch, sample.Noise, sample.NextNoise, l.cfg.LearningRate
			algotest.Must(t, l.update())
		}
		return &l.Report, algotest.Gradients{
			"actor": l.actor.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads, "alpha": l.actor.LogAlpha.Params.Grads,
		}
	})
}

var oneAction = envs.Box([]float64{-1}, []float64{1})

func TestHiddenUnitsHaveWeightsOfLengthOneBeforeAndAfterTraining(t *testing.T) {
	task := algotest.Task{Action: oneAction, Length: 5, Reward: func(_ algotest.Scene, action []float64) float64 { return action[0] }}
	l := maker.New(t, task.Open(t, 1), "net_arch=[8,8] learning_starts=10 batch_size=8 learning_rate=0.1", algos.Options{Steps: 40, Threads: 1}).(*learner)
	check := func() (all []float32) {
		for span, p := range l.Agent.Module.Spans() {
			for unit := 0; strings.HasPrefix(p.Name, "unit_dense") && unit < p.Cols; unit++ {
				squares := 0.0
				for at := span.Lo + unit; at < span.Hi; at += p.Cols {
					w := l.actor.Params.Values[at]
					squares, all = squares+float64(w*w), append(all, w)
				}
				if math.Abs(squares-1) > 1e-5 {
					t.Errorf("at step %d, unit %d of %s has the squared length %g", l.Steps(), unit, p.Name, squares)
				}
			}
		}
		return all
	}
	before := check()
	algotest.Train(t, l, 40)
	if slices.Equal(before, check()) {
		t.Error("training has moved no weight")
	}
}

// The actor's weights are 0 and it never learns, so an action changes only with its noise.
func TestNoiseLastsAtLeastNStepsWithProbabilityOneOverN(t *testing.T) {
	const steps, longest = 12_000, 4
	var reached [longest + 2]float64
	action, length := 0.0, 0
	task := algotest.Task{Action: oneAction, Reward: func(_ algotest.Scene, a []float64) float64 {
		if a[0] != action {
			action, length = a[0], 0
		}
		length = min(length+1, longest+1)
		reached[length]++
		return 0
	}}
	l := maker.New(t, task.Open(t, 1), "net_arch=[4] learning_starts=0 train_freq=12000 exploration_repeat=4", algos.Options{Steps: steps, Threads: 1}).(*learner)
	clear(l.actor.Params.Values)
	algotest.Train(t, l, steps)
	for n, want := range []float64{1, 1.0 / 2, 1.0 / 3, 1.0 / 4, 0} {
		if got := reached[n+1] / reached[1]; !(math.Abs(got-want) < 0.02) {
			t.Errorf("the share of draws that last %d steps is %.3f, want %.3f", n+1, got, want)
		}
	}
}

func TestTheEntropyFollowsItsFallingTarget(t *testing.T) {
	const steps = 3000
	task := algotest.Task{Action: oneAction, Length: 1, Reward: func(_ algotest.Scene, a []float64) float64 { return -a[0] * a[0] }}
	for decay, want := range map[string]float64{"0": -0.5, "1": -1.5} {
		changes := "net_arch=[16] layer_norm=true n_atoms=21 learning_starts=50 batch_size=32 gradient_steps=1 policy_delay=1 learning_rate=0.005 entropy_decay=" + decay
		log := algotest.Train(t, maker.New(t, task.Open(t, 1), changes, algos.Options{Steps: steps, Threads: 1}), steps)
		got := 0.0
		for _, entropy := range log.Metrics["losses/entropy"][steps-250:] {
			got += entropy / 200
		}
		if !(math.Abs(got-want) < 0.25) {
			t.Errorf("with entropy_decay=%s the entropy ends at %.2f, want %g", decay, got, want)
		}
	}
}

func TestRefusesSettingsThatItCannotFollow(t *testing.T) {
	for change, words := range map[*Config]string{
		changed(func(c *Config) { c.NormalizeReward = false }):  "normalize_reward=true",
		changed(func(c *Config) { c.NormalizeByReturn = true }): "normalize_by_return=false",
		changed(func(c *Config) { c.BatchSize = 1 }):            "batch_size of 2",
	} {
		if _, err := New(algotest.Task{Action: oneAction}.Open(t, 1), *change, algos.Options{Steps: 1}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("the error is %v, want one with %q", err, words)
		}
	}
}

func changed(change func(*Config)) *Config {
	cfg := Default()
	change(&cfg)
	return &cfg
}
