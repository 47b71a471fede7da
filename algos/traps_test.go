package algos_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

// countingNetwork notes the rows of every forward pass.
type countingNetwork struct {
	nn.Network
	rows *[]int
}

type countingPass struct {
	nn.TangentPass
	rows *[]int
}

func (n countingNetwork) Bind(params []float32, pool *ad.Pool) nn.Pass {
	return countingPass{n.Network.Bind(params, pool).(nn.TangentPass), n.rows}
}

func (p countingPass) Forward(inputs []float32) []float32 {
	outputs := p.TangentPass.Forward(inputs)
	*p.rows = append(*p.rows, len(outputs))
	return outputs
}

func TestValuesAreComputedInOneBatch(t *testing.T) {
	forEach(t, onPolicy[1:], func(t *testing.T, name string) {
		var rows []int
		build := func(inputs, outputs int) (nn.Network, error) {
			network, err := nn.Architecture{Activation: "tanh"}.Build(inputs, outputs)
			if isCritic := outputs == 1; isCritic {
				network = countingNetwork{network, &rows}
			}
			return network, err
		}
		env := algotest.Task{Action: usualAction(name), Limit: 10}.Open(t, 1)
		algotest.Train(t, makers[name].New(t, env, small[name], algos.Options{Steps: 1, Threads: 1, Network: build}), 1)
		// 32 steps, 3 truncated episodes and 1 unfinished; the rest is training.
		if rows[0] != 32+3+1 || slices.Min(rows) < 32 {
			t.Errorf("the value network ran on batches of %v", rows)
		}
	})
}

// trainedWeights returns a copy of all that a learner's optimisers change.
func trainedWeights(l algos.Learner) map[string][]float32 {
	weights := map[string][]float32{}
	for name, value := range l.State() {
		if strings.HasSuffix(name, ".params") || name == "alpha.log" {
			weights[name] = slices.Clone(value.([]float32))
		}
	}
	return weights
}

func TestAdamEpsReachesEveryOptimiser(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		for eps, wantMove := range map[string]bool{"1e-8": true, "1e9": false} {
			task := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Length: 5}
			l := newSmall(t, name, task.Open(t, 1), 1000, "adam_eps="+eps)
			before := trainedWeights(l)
			algotest.Train(t, l, 110)
			for key, after := range trainedWeights(l) {
				moved := !slices.EqualFunc(before[key], after, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-3 })
				byLineSearch, hasStatistics := name == "trpo" && key == "agent.params", name == "crossq" && key != "alpha.log"
				if hasStatistics { // those move by themselves, so look at the last bias
					moved = math.Abs(float64(before[key][len(after)-1]-after[len(after)-1])) >= 1e-3
				}
				if !byLineSearch && moved != wantMove {
					t.Errorf("with adam_eps=%s, %s moved: %t", eps, key, moved)
				}
			}
		}
	})
}

func TestFirstNaNStopsTrainingAndIsNamed(t *testing.T) {
	for _, c := range []struct {
		learners    []string
		key, source string
	}{
		{onPolicy, "agent.params", "the policy"},
		{onPolicy[1:3], "baseline.params", "the value estimate"},
		{onPolicy[3:], "value.params", "the value estimate"},
		{qLearners, "agent.params", "Q-network"},
		{qLearners, "q.target", "Q-network"},
		{twins, "agent.params", "the policy's action"},
		{twins, "q1.params", "first critic"},
		{[]string{"sac", "td3", "tqc", "td7"}, "q2.params", "second critic"},
		{[]string{"crossq"}, "q2.params", "critic"}, // each critic is in the other's target
	} {
		forEach(t, c.learners, func(t *testing.T, name string) {
			task := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Length: 5}
			l := newSmall(t, name, task.Open(t, 1), 1000, "")
			algotest.Train(t, l, 110)
			poisoned := l.State()[c.key].([]float32)
			for i := range poisoned {
				poisoned[i] = float32(math.NaN())
			}
			_, err := l.Iterate(t.Context())
			if checkError(t, err, c.source); !errors.Is(err, algos.ErrNotFinite) {
				t.Errorf("a NaN in %s gave %v, want ErrNotFinite", c.key, err)
			}
		})
	}
}

func TestDivergenceNeverPassesForAGoodIteration(t *testing.T) {
	for _, rate := range []string{"1e20", "1e300"} {
		forEach(t, all, func(t *testing.T, name string) {
			task := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Length: 5}
			l := newSmall(t, name, task.Open(t, 1), 1000, "activation_fn=relu learning_rate="+rate)
			for l.Steps() < 1000 {
				if _, err := l.Iterate(t.Context()); errors.Is(err, algos.ErrNotFinite) {
					return
				}
				for key, weights := range trainedWeights(l) {
					if slices.ContainsFunc(weights, func(w float32) bool { return math.IsNaN(float64(w - w)) }) {
						t.Fatalf("at step %d, %s is not finite, and a checkpoint would keep that", l.Steps(), key)
					}
				}
			}
			t.Errorf("learning_rate=%s went unnoticed", rate)
		})
	}
}

func TestCancellingStopsAnIteration(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		task := algotest.Task{Action: usualAction(name), Reward: func(algotest.Scene, []float64) float64 {
			cancel()
			return 0
		}}
		l := newSmall(t, name, task.Open(t, 1), 1000, "")
		if _, err := l.Iterate(ctx); !errors.Is(err, context.Canceled) || l.Steps() != 1 {
			t.Errorf("got %v after %d steps, want a cancellation after 1", err, l.Steps())
		}
	})
}
