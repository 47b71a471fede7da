package algos_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// gaussianCollector returns one whose policy has a mean of 0.6 and a σ of 1.8 in its last number.
func gaussianCollector(t *testing.T, head agent.Head, action envs.Space) (*algos.Collector, *algos.Experience) {
	t.Helper()
	x, err := algos.NewExperience(specWith(action), 1)
	algotest.Must(t, err)
	c, err := algos.NewCollector(noEnv, agent.Design{Head: head}, algos.DefaultSettings(1, "tanh"), algos.Options{Steps: 1, Threads: 1, Experience: x})
	algotest.Must(t, err)
	t.Cleanup(c.Close)
	params := c.Agent.Params()
	params[len(params)-2], params[len(params)-1] = 0.6, float32(math.Log(1.8)) // They are the last bias and log σ, or the last two biases.
	return c, x
}

// taken returns the actions that a learner gets for a recorded one.
func taken(t *testing.T, c *algos.Collector, x *algos.Experience, action ...float64) []float32 {
	t.Helper()
	id, err := x.Record(0, see(0, 0), action)
	algotest.Must(t, errors.Join(err, x.Reward(id, 0), x.End(0, see(0, 0), true)))
	step, err := c.Step(t.Context(), nil)
	algotest.Must(t, err)
	return step.Actions
}

func TestRecordedActionsHaveTheDistributionOfThePolicysSamples(t *testing.T) {
	box := func(low, high float64, dtype string) envs.Space {
		space := envs.Box([]float64{low}, []float64{high})
		space.DType = dtype
		return space
	}
	for name, test := range map[string]struct {
		head   agent.Head
		action envs.Space
		limit  float64
	}{
		"bounded":                {agent.Gaussian, box(-2, 3, "float64"), 0},
		"bounds beyond float32":  {agent.Gaussian, box(-0.7, 0.7, "float32"), 0},
		"one bound":              {agent.Gaussian, box(0, math.Inf(1), "float32"), 0},
		"equal bounds":           {agent.Gaussian, box(1, 1, "float32"), 0},
		"integers":               {agent.Gaussian, box(0, 2, "int64"), 0},
		"a narrowed range":       {agent.Gaussian, box(-100, 100, "float32"), 2},
		"σ from the network":     {agent.Normal, box(-1, 1, "float32"), 0},
		"beside a discrete part": {agent.Mixed, envs.Tuple(box(-1, 1, "float32"), envs.Discrete(3)), 0},
	} {
		t.Run(name, func(t *testing.T) {
			const n, mean, std = 8000, 0.6, 1.8
			c, x := gaussianCollector(t, test.head, test.action)
			c.Agent.LimitActions(test.limit, true)
			actor, decoded := c.Policy().Actor(1), make([]float64, test.action.Size())
			shares := map[float64]float64{-2: 0, -1: 0, -0.6: 0, -0.2: 0, 0: 0, 0.5: 0, 1: 0, 2: 0}
			for range n {
				action, err := actor.Sample(see(0, 0))
				algotest.Must(t, err)
				got := taken(t, c, x, action...)
				c.Agent.Decode(decoded, got)
				for i := range decoded {
					checkNear(t, "the action that the learner takes", decoded[i], action[i], 1e-5)
				}
				for z := range shares {
					if float64(got[len(got)-1]) < mean+z*std {
						shares[z] += 1.0 / n
					}
				}
			}
			for z, share := range shares {
				checkNear(t, fmt.Sprintf("the share below %g σ", z), share, math.Erfc(-z/math.Sqrt2)/2, 0.02)
			}
		})
	}
}

func TestARecordedActionFarFromThePolicyStaysAtItsBound(t *testing.T) {
	c, x := gaussianCollector(t, agent.Gaussian, envs.Box([]float64{-1}, []float64{1}))
	c.Agent.Params()[len(c.Agent.Params())-1] = -10
	for action, want := range map[float64]float64{-1: -1, 1: 1, 7: 1} {
		checkNear(t, fmt.Sprint("the sample behind ", action), taken(t, c, x, action)[0], want, 0)
	}
}

func TestAReplayGetsRecordedActionsAsTheyWere(t *testing.T) {
	c, x := gaussianCollector(t, agent.Gaussian, envs.Box([]float64{-1}, []float64{1}))
	_, err := algos.NewReplay(c, 10)
	algotest.Must(t, err)
	checkNear(t, "the action", taken(t, c, x, 1)[0], 1, 0)
}

// With a reward that ignores the action, scoring clipped actions would shrink σ whenever the advantages are positive.
func TestClippingDoesNotBiasThePolicyGradient(t *testing.T) {
	x, err := algos.NewExperience(specWith(envs.Box([]float64{-1}, []float64{1})), 1)
	algotest.Must(t, err)
	l := makers["reinforce"].New(t, noEnv, "net_arch=[4] learning_rate=0.001", algos.Options{Steps: 1000, Seed: 1, Threads: 1, Experience: x})
	for rng := rand.New(rand.NewPCG(1, 2)); l.Steps() < 1000; drain(t, l) {
		action, err := l.Policy().Actor(rng.Uint64()).Sample(see(0, 0))
		algotest.Must(t, errors.Join(err, x.Reward(record(t, x, 0, see(0, 0), action[0]), 1), x.End(0, see(0, 0), true)))
	}
	params := l.State()["agent.params"].([]float32)
	checkNear(t, "log σ", params[len(params)-1], 0, 0.1)
}
