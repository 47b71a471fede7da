package trpo

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/envs"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "trpo", maker, func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		c.Collect(t, l.loop, &l.cfg.RolloutSettings)
		fisher := make([]float32, len(l.pi.Params.Values))
		algotest.Must(t, l.pi.Estimate(l.baseline, 1))
		_, err := l.pi.Freeze()
		algotest.Must(t, errors.Join(err, l.differentiate.Run(), l.dampedFisher(fisher, c.Gradients["policy"])))

		l.loop.LearningRate = l.cfg.LearningRate
		algotest.Must(t, l.Learn())
		gradients := algotest.Gradients{"policy": l.gradient, "fisher": fisher, "natural": l.direction}
		if net, ok := l.baseline.(*pg.FittedValues); ok {
			gradients["value"] = net.Params.Grads
		}
		return &l.Report, gradients
	})
}

var maker = algotest.MakerOf(Default, New)

func TestFailedLineSearchIsRolledBackLoggedAndCounted(t *testing.T) {
	task := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}), Length: 1}
	aimsAtZero := task
	aimsAtZero.Reward = func(_ algotest.Scene, action []float64) float64 { return -action[0] * action[0] }
	for _, c := range []struct {
		task            algotest.Task
		changes, reason string
	}{
		{aimsAtZero, "target_kl=10 line_search_max_iter=2", "stays over target_kl"},
		{aimsAtZero, "target_kl=1e-30", "the loss does not fall"},
		{aimsAtZero, "target_kl=1e30", "KL divergence is not finite"},
		{task, "baseline=linear", "the natural gradient is zero"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			l := maker.New(t, c.task.Open(t, 1), "n_steps=200 net_arch=[8] "+c.changes, algos.Options{Steps: 600, Threads: 1}).(*learner)
			before := slices.Clone(l.pi.Params.Values)
			log := algotest.Train(t, l, 600)
			if !slices.Equal(l.pi.Params.Values, before) {
				t.Error("the weights have changed")
			}
			if len(log.Notes) != 3 || !strings.Contains(log.Notes[2], c.reason) {
				t.Errorf("the notes are %q", log.Notes)
			}
			for name, want := range map[string][]float64{
				"trpo/line_search_failures": {1, 2, 3}, "trpo/line_search_success": {0, 0, 0}, "losses/loss_change": {0, 0, 0}, "losses/mean_kl": {0, 0, 0},
			} {
				if !slices.Equal(log.Metrics[name], want) {
					t.Errorf("%s is %v, want %v", name, log.Metrics[name], want)
				}
			}
		})
	}
}

func TestValuesKeepTheirMeaningWhenTheirUnitsMove(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(2), Length: 4, Reward: func(_ algotest.Scene, action []float64) float64 { return action[0] }}
	l := maker.New(t, task.Open(t, 1), "n_steps=200 net_arch=[8] normalize_reward=true robust_reward=true", algos.Options{Steps: 600, Threads: 1}).(*learner)
	algotest.Train(t, l, 600)
	predictedReturns := func() []float32 {
		values, err := l.baseline.Values()
		algotest.Must(t, err)
		values = slices.Clone(values)
		l.loop.Rewards.ToReturns(values)
		return values
	}
	before := predictedReturns()
	_, unit := l.loop.Rewards.ValueUnits()
	l.loop.Rollout.Rewards[50] = -1000
	algotest.Must(t, l.pi.Estimate(l.baseline, 1))
	if _, grown := l.loop.Rewards.ValueUnits(); grown < 10*unit {
		t.Fatalf("the unit went from %v to %v", unit, grown)
	}
	for i, after := range predictedReturns() {
		if math.Abs(float64(after-before[i])) > 1e-3 {
			t.Fatalf("the value of row %d went from %v to %v", i, before[i], after)
		}
	}
}

// reverseOnly hides its network's forward-mode derivatives.
type reverseOnly struct{ nn.Network }

func (n reverseOnly) Bind(params []float32, pool *ad.Pool) nn.Pass {
	return struct{ nn.Pass }{n.Network.Bind(params, pool)}
}

func TestNetworkWithoutForwardModeIsRefused(t *testing.T) {
	build := func(inputs, outputs int) (nn.Network, error) {
		network, err := nn.Architecture{Activation: "tanh"}.Build(inputs, outputs)
		return reverseOnly{network}, err
	}
	_, err := maker(algotest.Task{Action: envs.Discrete(2)}.Open(t, 1), "", algos.Options{Steps: 1, Network: build})
	if err == nil || !strings.Contains(err.Error(), "use ppo") {
		t.Errorf("got the error %v", err)
	}
}
