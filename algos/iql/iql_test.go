package iql

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

func TestUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "iql", algotest.MakerOf(Default, New), func(t *testing.T, l *learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		for batch, masks := range c.Logged(l.cfg.Gamma) {
			l.Batch, l.Masks, l.LearningRate = batch, masks, l.cfg.LearningRate
			algotest.Must(t, l.Learn())
		}
		return &l.Report, algotest.Gradients{
			"actor": l.actor.Params.Grads, "value": l.value.Params.Grads, "q1": l.critics[0].Params.Grads, "q2": l.critics[1].Params.Grads,
		}
	})
}

// spaces is a vector that cannot step.
type spaces struct {
	envs.Vector
	spec envs.Spec
}

func (s spaces) Spec() envs.Spec { return s.spec }

func see(x float64) envs.Observation { return envs.Observation{Values: []float64{x}} }

// trainOn trains small networks, with the tuned preset's scaling, on 1,000 episodes.
func trainOn(t *testing.T, spec envs.Spec, changes string, episode func(*rand.Rand) demos.Episode) *learner {
	return trainFor(t, 64*1000, spec, changes, episode)
}

func trainFor(t *testing.T, steps int, spec envs.Spec, changes string, episode func(*rand.Rand) demos.Episode) *learner {
	b, rng := demos.NewBuilder(spec), rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		b.Add(episode(rng))
	}
	data, err := b.Data()
	algotest.Must(t, err)
	changes = "net_arch=[32] batch_size=64 learning_rate=1e-2 lr_schedule=linear tau=0.1 reward_scaling=standard normalize_advantage=true " + changes
	l := algotest.MakerOf(Default, New).New(t, spaces{spec: spec}, changes, algos.Options{Steps: steps, Threads: 1}).(*learner)
	algotest.Must(t, l.AddDemos(data))
	algotest.Train(t, l, steps)
	return l
}

func TestValuesGoOnPastATimeoutAndComeInTheDatasUnits(t *testing.T) {
	l := trainOn(t, envs.Spec{Observation: envs.Discrete(2), Action: envs.Discrete(2)}, "gamma=0.5", func(rng *rand.Rand) demos.Episode {
		state := float64(rng.IntN(2))
		return demos.Episode{Observations: []envs.Observation{see(state), see(state)}, Actions: [][]float64{{0}}, Rewards: []float64{1000}, Terminated: state == 1}
	})
	critic, err := l.Policy().Critic()
	algotest.Must(t, err)
	for state, want := range []float64{2000, 1000} {
		got, err := critic.Value(see(float64(state)))
		if algotest.Must(t, err); math.Abs(got[0]-want) > 20 {
			t.Errorf("state %d has the value %v, want %v", state, got, want)
		}
	}
}

func TestTakesARareActionThatPaysLaterInAnyUnits(t *testing.T) {
	for _, unit := range []float64{1e-4, 1e4} {
		l := trainOn(t, envs.Spec{Observation: envs.Discrete(3), Action: envs.Discrete(2)}, "", func(rng *rand.Rand) demos.Episode {
			first := float64(rng.IntN(10) / 9)
			return demos.Episode{
				Observations: []envs.Observation{see(0), see(1 + first), see(0)}, Actions: [][]float64{{first}, {0}},
				Rewards: []float64{-first * unit, (100 + 3*first) * unit}, Terminated: true,
			}
		})
		action, err := l.Policy().Actor(0).Act(see(0))
		if algotest.Must(t, err); action[0] != 1 {
			t.Errorf("with rewards in units of %v, the policy takes the common action", unit)
		}
	}
}

func TestReachesABoundThatTheDataWasClippedAt(t *testing.T) {
	l := trainOn(t, envs.Spec{Observation: envs.Discrete(2), Action: envs.Box([]float64{10}, []float64{30})}, "", func(rng *rand.Rand) demos.Episode {
		action := min(max(15+12*rng.NormFloat64(), 10), 30)
		return demos.Episode{Observations: []envs.Observation{see(0), see(0)}, Actions: [][]float64{{action}}, Rewards: []float64{action}, Terminated: true}
	})
	action, err := l.Policy().Actor(0).Act(see(0))
	if algotest.Must(t, err); action[0] < 28 {
		t.Errorf("the action is %v, want nearly 30", action[0])
	}
}

// The action moves x, and the reward is -x². The log's random actions drift away from 0.
// The best return is -1.3. With an expectile of 0.7, a β of 0.3 stays near the mean action (-40), and one of 3 overshoots (-93).
func TestSteersToZeroFromALogThatDrifts(t *testing.T) {
	play := func(x float64, act func(x float64) float64) (e demos.Episode, total float64) {
		e.Observations = append(e.Observations, see(x))
		for range 20 {
			action := act(x)
			x = min(max(x+action, -8), 8)
			e.Observations, e.Actions, e.Rewards = append(e.Observations, see(x)), append(e.Actions, []float64{action}), append(e.Rewards, -x*x)
			total -= x * x
		}
		return e, total
	}
	spec := envs.Spec{Observation: envs.Box([]float64{-8}, []float64{8}), Action: envs.Box([]float64{-2}, []float64{3})}
	l := trainFor(t, 256*3000, spec, "beta=auto expectile=auto normalize_obs=true net_arch=[32,32] batch_size=256 learning_rate=1e-3 tau=0.03", func(rng *rand.Rand) demos.Episode {
		e, _ := play(10*rng.Float64()-5, func(float64) float64 { return 5*rng.Float64() - 2 })
		return e
	})
	actor, mean := l.Policy().Actor(0), 0.0
	for start := range 10 {
		_, total := play(float64(start)-4.5, func(x float64) float64 {
			action, err := actor.Act(see(x))
			algotest.Must(t, err)
			return action[0]
		})
		mean += total / 10
	}
	if mean < -20 {
		t.Errorf("the mean return is %v, want over -20", mean)
	}
}

func TestAutoBetaLeavesTheSameShareOfRowsWhateverTheTails(t *testing.T) {
	spec := envs.Spec{Observation: envs.Discrete(2), Action: envs.Box([]float64{-1}, []float64{1})}
	l := trainOn(t, spec, "beta=auto net_arch=[2]", func(rng *rand.Rand) demos.Episode {
		return demos.Episode{Observations: []envs.Observation{see(0), see(1)}, Actions: [][]float64{{0}}, Rewards: []float64{rng.Float64()}}
	})
	var weights ad.Result
	update, err := l.Trace(func(u *algos.Update) { weights = ad.Keep(l.weight(u, u.Transitions(&l.Batch).Reward)) })
	algotest.Must(t, err)
	for _, power := range []float64{1, 3, 9} {
		for i := range l.Batch.Rewards {
			l.Batch.Rewards[i] = float32(math.Pow(float64(i-32), power))
		}
		algotest.Must(t, update.Run())
		var sum, squares float64
		for _, w := range weights.Floats() {
			sum, squares = sum+float64(w), squares+float64(w*w)
		}
		if share := sum * sum / squares / 64; !(math.Abs(share-effectiveShare) < 0.03) {
			t.Errorf("advantages to the power %v leave a share of %v", power, share)
		}
	}
}
