package agent_test

import (
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

// everyHead returns a design for each head. They observe three numbers and a
// choice from 1 to 2.
func everyHead() (designs []agent.Design) {
	observation := envs.Dict(map[string]envs.Space{
		"angles": envs.Box([]float64{-inf, -1, 0}, []float64{inf, 1, 5}), "gear": from(envs.Discrete(2), 1),
	})
	box, discrete := envs.Box([]float64{10, -3}, []float64{12, 1}), from(envs.Discrete(3), -1)
	for i, action := range []envs.Space{envs.MultiDiscrete(2, 3), box, box, box, discrete, discrete} {
		head := []agent.Head{agent.Categorical, agent.Gaussian, agent.Squashed, agent.Deterministic, agent.QValues, agent.QAtoms}[i]
		d := design(head, observation, action)
		d.Normalize, d.IgnoreMask = i%2 == 1, head == agent.QAtoms
		d.Env.MaxSteps, d.Env.RewardThreshold = 200, new(-1.5)
		d.Env.Args = envs.Args{"g": 3.0, "n": 3, "limit": inf, "name": "wide", "more": []any{nil, true}}
		designs = append(designs, d)
	}
	return designs
}

// varied returns a policy whose parameters and statistics are all unlike their defaults.
func varied(t testing.TB, d agent.Design, hidden ...int) *agent.Policy {
	a, rng := newAgent(t, d, hidden...), rand.New(rand.NewPCG(3, 4))
	for i := range a.Params() {
		a.Params()[i] = rng.Float32() - 0.5
	}
	a.Observe([]float32{1, 2, 3, 0, 1, -2, 0, 4, 1, 0})
	return a.Policy()
}

// play returns the best and a sampled action for many observations of everyHead.
func play(t *testing.T, policy *agent.Policy, seed uint64) (actions []float64) {
	actor, rng := policy.Actor(seed), rand.New(rand.NewPCG(5, 6))
	for range 50 {
		obs := values(3*rng.NormFloat64(), 3*rng.NormFloat64(), 3*rng.NormFloat64(), float64(1+rng.IntN(2)))
		for _, act := range []func(envs.Observation) ([]float64, error){actor.Act, actor.Sample} {
			action, err := act(obs)
			if err != nil {
				t.Error(err)
			}
			actions = append(actions, action...)
		}
	}
	return actions
}

// constant returns an actor whose network always gives outputs; log σ may follow them.
func constant(t *testing.T, d agent.Design, outputs ...float32) *agent.Actor {
	a := newAgent(t, d)
	clear(a.Params())
	copy(a.Params()[len(a.Params())-len(outputs):], outputs)
	return a.Policy().Actor(1)
}

func TestEachHeadReadsItsOutputs(t *testing.T) {
	box, discrete := envs.Box([]float64{10, -3}, []float64{12, 1}), from(envs.Discrete(3), -1)
	for _, c := range []struct {
		head    agent.Head
		action  envs.Space
		outputs []float32
		mask    []bool
		want    []float64
	}{
		{agent.Categorical, discrete, []float32{1, 2, 3}, nil, []float64{1}},
		{agent.Categorical, discrete, []float32{1, 2, 3}, []bool{true, true, false}, []float64{0}},
		{agent.Categorical, envs.MultiDiscrete(2, 3), []float32{9, 1, 0, 0, 1}, nil, []float64{0, 2}},
		{agent.Categorical, envs.MultiBinary(2), []float32{0, 1, 1, 0}, nil, []float64{1, 0}},
		{agent.Gaussian, box, []float32{0.5, -2, 1, 1}, nil, []float64{11.5, -3}},
		{agent.Squashed, box, []float32{0.5, -2, 1, 1}, nil, []float64{11 + math.Tanh(0.5), -1 + 2*math.Tanh(-2)}},
		{agent.Deterministic, box, []float32{0.5, -2}, nil, []float64{11 + math.Tanh(0.5), -1 + 2*math.Tanh(-2)}},
		{agent.QValues, discrete, []float32{-1, -3, -2}, []bool{false, true, true}, []float64{1}},
		// The first has the likeliest atom and the largest logit, but not the best mean.
		{agent.QAtoms, discrete, []float32{0, 9, 0, 0, 0, 1, 1, 0, 0}, nil, []float64{0}},
	} {
		got, err := constant(t, design(c.head, unit(1), c.action), c.outputs...).Act(envs.Observation{Values: []float64{0}, Mask: c.mask})
		if err != nil || !slices.EqualFunc(got, c.want, func(a, b float64) bool { return math.Abs(a-b) < 2e-6 }) {
			t.Errorf("%s of %v: got %v, %v; want %v", c.head, c.outputs, got, err, c.want)
		}
	}
}

func TestSampleFollowsTheDistribution(t *testing.T) {
	const draws = 10_000
	box, oneSigmaUp := envs.Box([]float64{10}, []float64{12}), 0.5*math.Erfc(-1/math.Sqrt2)
	for _, c := range []struct {
		head         agent.Head
		action       envs.Space
		outputs      []float32
		mask         []bool
		limit, below float64
	}{
		{agent.Categorical, envs.Discrete(3), []float32{math.Ln2, 9, 0}, []bool{true, false, true}, 1.5, 2.0 / 3},
		{agent.Gaussian, box, []float32{0.25, -math.Ln2}, nil, 11.75, oneSigmaUp},
		{agent.Squashed, box, []float32{0.25, -math.Ln2}, nil, 11 + math.Tanh(0.75), oneSigmaUp},
	} {
		actor, count := constant(t, design(c.head, unit(1), c.action), c.outputs...), 0.0
		for range draws {
			if action, err := actor.Sample(envs.Observation{Values: []float64{0}, Mask: c.mask}); err != nil {
				t.Fatal(err)
			} else if action[0] < c.limit {
				count++
			}
		}
		if math.Abs(count/draws-c.below) > 0.02 {
			t.Errorf("%s: %v of the actions lie below %v, want %v", c.head, count/draws, c.limit, c.below)
		}
	}
}

func TestActRefusesBadObservations(t *testing.T) {
	d := design(agent.QValues, envs.Tuple(unit(1), envs.Discrete(2)), envs.Discrete(2))
	actor := constant(t, d, 1e30, 1e30, 0, 0, 0, 0, 1, 0)
	for want, obs := range map[string]envs.Observation{
		"has 1 values, but its space has 2": values(0),
		"has NaN at index 0":                values(math.NaN(), 0),
		"must be a finite float32":          values(1e39, 0),
		"has 2 at index 0, outside":         values(0, 2),
		"has 0.5 at index 0, outside":       values(0, 0.5),
		"output is not finite":              values(1e30, 0),
		"has 1 pixels":                      {Values: []float64{0, 0}, Pixels: []uint8{0}},
		"action_mask has 1 entries":         {Values: []float64{0, 0}, Mask: []bool{true}},
		"allows no action":                  {Values: []float64{0, 0}, Mask: []bool{false, false}},
	} {
		_, err := actor.Act(obs)
		wantError(t, err, want)
	}
	if action, err := actor.Act(values(0, 0)); err != nil || action[0] != 0 {
		t.Errorf("afterwards: %v, %v", action, err)
	}
}

func TestAPolicyMayIgnoreMasks(t *testing.T) {
	d := design(agent.QValues, unit(1), envs.Discrete(2))
	d.IgnoreMask = true
	if action, err := constant(t, d, 1, 0).Act(envs.Observation{Values: []float64{0}, Mask: []bool{false, true}}); err != nil || action[0] != 0 {
		t.Errorf("got %v, %v; want the masked action", action, err)
	}
}

func TestActorForLooksDictValuesUpByKey(t *testing.T) {
	d := everyHead()[1]
	policy, reordered := varied(t, d, 8), d.Env
	parts := d.Env.Observation.Parts
	reordered.Observation = envs.Space{Kind: envs.KindDict, Keys: []string{"gear", "angles"}, Parts: []envs.Space{parts[1], parts[0]}}
	actor, err := policy.ActorFor(reordered, 0)
	if err != nil {
		t.Fatal(err)
	}
	got, err := actor.Act(values(2, 0.1, 0.2, 0.3))
	if want, _ := policy.Actor(0).Act(values(0.1, 0.2, 0.3, 2)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestActorForRefusesOtherSpaces(t *testing.T) {
	gear := from(envs.Discrete(2), 1<<30)
	d := design(agent.Gaussian, envs.Dict(map[string]envs.Space{"x": unit(2), "gear": gear}), unit(2))
	policy := newAgent(t, d).Policy()
	for _, parts := range []map[string]envs.Space{
		{"x": unit(2)}, {"y": unit(2), "gear": gear}, {"x": unit(3), "gear": gear}, {"x": unit(2), "gear": gear, "z": unit(1)},
		{"x": unit(2), "gear": from(envs.Discrete(2), 1<<30-1)},
	} {
		_, err := policy.ActorFor(envs.Spec{Observation: envs.Dict(parts), Action: unit(2)}, 0)
		wantError(t, err, "the policy observes")
	}
	for _, action := range []envs.Space{unit(3), envs.Box([]float64{-2}, []float64{1}, 2), envs.MultiBinary(2)} {
		_, err := policy.ActorFor(envs.Spec{Observation: d.Env.Observation, Action: action}, 0)
		wantError(t, err, "the policy acts in")
	}
}

func TestManyGoroutinesShareAPolicy(t *testing.T) {
	for _, d := range everyHead() {
		policy := varied(t, d, 8)
		want := play(t, policy, 7)
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				if !slices.Equal(play(t, policy, 7), want) {
					t.Errorf("%s: actors with one seed differ", d.Head)
				}
			})
		}
		group.Wait()
		samples := slices.Contains([]agent.Head{agent.Categorical, agent.Gaussian, agent.Squashed}, d.Head)
		if slices.Equal(play(t, policy, 8), want) == samples {
			t.Errorf("%s: the seed should matter just where the head samples", d.Head)
		}
	}
}

func TestActingAllocatesNothing(t *testing.T) {
	for _, d := range everyHead() {
		actor, obs := varied(t, d, 64, 64).Actor(0), values(1, 2, 3, 1)
		if d.Env.Action.Kind == envs.KindDiscrete {
			obs.Mask = []bool{true, false, true}
		}
		if n := testing.AllocsPerRun(100, func() {
			_, _ = actor.Act(obs)
			if _, err := actor.Sample(obs); err != nil {
				t.Fatal(err)
			}
		}); n > 0 {
			t.Errorf("%s: acting allocates %v times", d.Head, n)
		}
	}
}

func TestActingLinksNoTrainingCode(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "gymbridge/agent/nn") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, heavy := range []string{"gymbridge/bridge", "gymbridge/py", "gymbridge/algos", "gymbridge/experiment", "gorgonia", "gonum", "net/http"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("package agent imports %s", heavy)
		}
	}
}

// BenchmarkAct takes one action with a 64-64 tanh policy that normalises.
func BenchmarkAct(b *testing.B) {
	for name, d := range map[string]agent.Design{
		"CartPole":    design(agent.Categorical, unit(4), envs.Discrete(2)),
		"HalfCheetah": design(agent.Gaussian, unit(17), unit(6)),
	} {
		b.Run(name, func(b *testing.B) {
			d.Normalize = true
			actor, obs := newAgent(b, d, 64, 64).Policy().Actor(0), values(slices.Repeat([]float64{0.3}, d.Env.Observation.Size())...)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := actor.Act(obs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
