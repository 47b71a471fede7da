package td7

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var maker = algotest.MakerOf(Default, New)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "td7", maker, func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, sample := range c.Replay(t, l.loop.Collector, l.cfg.OffPolicySettings) {
			l.loop.Batch, l.actor.Noise, l.loop.LearningRate = *batch, sample.NextNoise, l.cfg.LearningRate
			algotest.Must(t, l.update())
		}
		return &l.Report, algotest.Gradients{
			"actor": l.actor.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads,
			"encoder": l.encoder.Params.Grads, "predictor": l.predictor.Params.Grads, "priorities": l.priorities.Floats(),
		}
	})
}

// open returns a learner on 2 observed values and 1 action.
func open(t testing.TB, changes string) *learner {
	env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1})}.Open(t, 1)
	return maker.New(t, env, changes, algos.Options{Steps: 1, Threads: 1}).(*learner)
}

const tiny = "net_arch=[4] embedding_size=3 batch_size=4 learning_starts=10 learning_rate=0.01 "

func TestCopiesLagOneAndTwoIntervals(t *testing.T) {
	l := open(t, tiny+"target_update_interval=5")
	n := len(l.encoder.Params.Values)
	weights := func(encoder, predictor *algos.Model) []float32 {
		return slices.Concat(encoder.Params.Values[:n], predictor.Params.Values)
	}
	frozen := weights(l.encoder, l.predictor)
	for older := frozen; l.updates < 16; {
		if algotest.Train(t, l, l.Steps()+1); l.updates > 0 && l.updates%5 == 0 {
			if older, frozen = frozen, weights(l.encoder, l.predictor); slices.Equal(older, frozen) {
				t.Fatal("the encoder does not learn")
			}
		}
		if !slices.Equal(weights(l.actor.Model, l.frozenPredictor), frozen) || !slices.Equal(weights(l.targetActor, l.targetPredictor), older) {
			t.Fatalf("after %d updates, a copy is not that of its time", l.updates)
		}
	}
}

func TestNextValuesAreClippedToTheTargetsBeforeTheLastCopy(t *testing.T) {
	l := open(t, tiny+"target_update_interval=2")
	l.loop.Batch = algos.Batch{Inputs: []float32{1, 0}, NextInputs: []float32{0, 1}, Actions: []float32{0}, Discounts: []float32{0.5}}
	for i, step := range []struct{ reward, next, want float32 }{{2, 100, 2}, {4, 100, 4}, {10, 100, 10 + 2}, {0, 100, 2}, {0, 100, 6}, {0, -100, 1}} {
		for _, target := range l.targets {
			clear(target.Params.Values)
			target.Params.Values[len(target.Params.Values)-1] = step.next
		}
		l.loop.Batch.Rewards = []float32{step.reward}
		if algotest.Must(t, l.Learn()); l.y.Floats()[0] != step.want {
			t.Errorf("target %d is %g, want %g", i, l.y.Floats()[0], step.want)
		}
	}
}

// One step in ten pays 1000. Its priority is 1000^0.4 ≈ 16 and the others' 1, so it fills 64% of a batch.
func TestRowsAreDrawnByTheirErrors(t *testing.T) {
	task := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}), Length: 1, Reward: func(s algotest.Scene, _ []float64) float64 {
		return 1000 * float64(s.Total%10/9)
	}}
	l := maker.New(t, task.Open(t, 1), tiny+"learning_rate=1e-9 batch_size=2000 learning_starts=500", algos.Options{Steps: 1, Threads: 1}).(*learner)
	algotest.Train(t, l, 504)
	share := 0.0
	for _, reward := range l.loop.Batch.Rewards {
		share += float64(reward) / 1000 / 2000
	}
	if share < 0.59 || share > 0.69 {
		t.Errorf("those steps are %.2f of a batch, want 0.64", share)
	}
}

// The best action is 0, and the actor starts where tanh is flat.
func TestThePenaltyFreesASaturatedActor(t *testing.T) {
	task := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}), Length: 1, Reward: func(_ algotest.Scene, action []float64) float64 {
		return -action[0] * action[0]
	}}
	for coef, stuck := range map[string]bool{"0": true, "1e-3": false} {
		changes := tiny + "net_arch=[16] batch_size=32 buffer_size=500 preactivation_coef=" + coef
		l := maker.New(t, task.Open(t, 1), changes, algos.Options{Steps: 1, Threads: 1}).(*learner)
		l.actor.Params.Values[len(l.actor.Params.Values)-1] = 20
		algotest.Train(t, l, 2000)
		if q := l.meanQ.Float(); (q < -0.5) != stuck {
			t.Errorf("with a weight of %s, the replay's actions are worth %g", coef, q)
		}
	}
}
