package estimate_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/estimate"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// task is an env whose state is its observation. It ends at the spec's step limit, or when step says so.
type task struct {
	spec  envs.Spec
	reset func(*rand.Rand) envs.Observation
	step  func(r *rand.Rand, state, action []float64) (next envs.Observation, reward float64, terminated bool)
}

// behaviour returns an action and its probability, or 0 to log none.
type behaviour func(*rand.Rand, envs.Observation) (action []float64, probability float64)

func values(x ...float64) envs.Observation { return envs.Observation{Values: x} }

func box(bound float64) envs.Space { return envs.Box([]float64{-bound}, []float64{bound}, 1) }

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// bandit has three arms, of which the context's sign forbids one.
func bandit() task {
	observe := func(r *rand.Rand) envs.Observation {
		x := r.NormFloat64()
		return envs.Observation{Values: []float64{x, float64(r.IntN(2))}, Mask: []bool{true, true, x > 0}}
	}
	space := envs.Dict(map[string]envs.Space{"x": box(10), "y": envs.Discrete(2)})
	return task{envs.Spec{Observation: space, Action: envs.Discrete(3)}, observe, func(r *rand.Rand, s, a []float64) (envs.Observation, float64, bool) {
		return observe(r), 3*a[0]*a[0] + s[1] + (a[0]-1)*s[0] + r.NormFloat64(), true
	}}
}

func anyArm(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
	arms := 2
	if obs.Mask[2] {
		arms = 3
	}
	return []float64{float64(r.IntN(arms))}, 1 / float64(arms)
}

// ring has twelve cells and never terminates. Action 0 pays 1 and moves one cell on, and action 1 pays nothing and moves two.
func ring(limit int) task {
	spec := envs.Spec{Observation: envs.Discrete(12), Action: envs.Discrete(2), MaxSteps: limit}
	return task{spec, func(*rand.Rand) envs.Observation { return values(0) }, func(r *rand.Rand, s, a []float64) (envs.Observation, float64, bool) {
		return values(math.Mod(s[0]+1+a[0], 12)), (1-a[0])*(1+s[0]/4) + r.NormFloat64()/4, false
	}}
}

func coin(r *rand.Rand, _ envs.Observation) ([]float64, float64) {
	return []float64{float64(r.IntN(2))}, 0
}

// slider costs the squares of a position and of the push that moves it.
func slider() task {
	spec := envs.Spec{Observation: box(100), Action: box(1), MaxSteps: 10}
	return task{spec, func(r *rand.Rand) envs.Observation { return values(r.NormFloat64()) }, func(r *rand.Rand, s, a []float64) (envs.Observation, float64, bool) {
		return values(0.7*s[0] + 0.3*a[0] + 0.1*r.NormFloat64()), -s[0]*s[0] - 4*a[0]*a[0], false
	}}
}

func push(mean, std float64) behaviour {
	return func(r *rand.Rand, _ envs.Observation) ([]float64, float64) {
		return []float64{min(max(mean+std*r.NormFloat64(), -1), 1)}, 0
	}
}

// switches is a bandit that pays for each number of its action.
func switches(action envs.Space) task {
	observe := func(r *rand.Rand) envs.Observation { return values(r.NormFloat64()) }
	return task{envs.Spec{Observation: box(10), Action: action}, observe, func(r *rand.Rand, s, a []float64) (envs.Observation, float64, bool) {
		return observe(r), s[0] + 4*a[0] - 6*a[1], true
	}}
}

func twoCoins(r *rand.Rand, _ envs.Observation) ([]float64, float64) {
	return []float64{float64(r.IntN(2)), float64(r.IntN(2))}, 0.25
}

func pushAndCoin(r *rand.Rand, _ envs.Observation) ([]float64, float64) {
	return []float64{2*r.Float64() - 1, float64(r.IntN(2))}, 0.25
}

// play returns episodes, each cut off after that many steps.
func (k task) play(episodes, steps int, act behaviour) (played []demos.Episode) {
	r := rand.New(rand.NewPCG(1, uint64(episodes)))
	for range episodes {
		e := demos.Episode{Observations: []envs.Observation{k.reset(r)}}
		for t := 0; t < steps && !e.Terminated; t++ {
			action, probability := act(r, e.Observations[t])
			next, reward, terminated := k.step(r, e.Observations[t].Values, action)
			e.Observations, e.Actions, e.Rewards, e.Terminated = append(e.Observations, next), append(e.Actions, action), append(e.Rewards, reward), terminated
			if probability > 0 {
				e.Probabilities = append(e.Probabilities, probability)
			}
		}
		played = append(played, e)
	}
	return played
}

func (k task) write(dir string, episodes []demos.Episode) string {
	path := filepath.Join(dir, "log.npz")
	file := must(os.Create(path))
	if err := errors.Join(demos.NewBuilder(k.spec).Add(episodes...).Write(file), file.Close()); err != nil {
		panic(err)
	}
	return path
}

// policy returns one whose network gives these outputs everywhere.
func (k task) policy(head agent.Head, outputs ...float32) *agent.Policy {
	a := must(agent.New(agent.Design{Algo: "ppo", Env: k.spec, Head: head}, nn.Architecture{Activation: "tanh"}.Build, rand.New(rand.NewPCG(0, 0))))
	_, _, size := a.Module.Shape()
	clear(a.Params())
	copy(a.Params()[size-len(outputs):], outputs)
	return a.Policy()
}

// truth is the mean return of real episodes.
func (k task) truth(policy *agent.Policy, r *estimate.Result) (mean float64) {
	const episodes = 5000
	actor, steps := policy.Actor(1), r.StepLimit
	if steps == 0 {
		steps = 60
	}
	for _, e := range k.play(episodes, steps, func(_ *rand.Rand, obs envs.Observation) ([]float64, float64) {
		if r.Stochastic {
			return must(actor.Sample(obs)), 0
		}
		return must(actor.Act(obs)), 0
	}) {
		for t, reward := range e.Rewards {
			mean += math.Pow(r.Gamma, float64(t)) * reward / episodes
		}
	}
	return mean
}

func TestIntervalsHoldTheTruthAndNotTheLoggedReturn(t *testing.T) {
	noProbabilities := func(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
		action, _ := anyArm(r, obs)
		return action, 0
	}
	wrongProbabilities := func(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
		action, _ := anyArm(r, obs)
		return action, 0.9
	}
	fairCoin := func(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
		action, _ := coin(r, obs)
		return action, 0.5
	}
	arms, slow := bandit().policy(agent.Categorical, 0, 1, 2), ring(0).policy(agent.Categorical, 1, 0)
	bits, mixed := switches(envs.MultiBinary(2)), switches(envs.Tuple(box(1), envs.Discrete(2)))
	for _, c := range []struct {
		name            string
		task            task
		policy          *agent.Policy
		act             behaviour
		episodes, steps int
		opts            estimate.Options
		method          string
	}{
		{"bandit", bandit(), arms, anyArm, 1000, 1, estimate.Options{}, "doubly_robust"},
		{"bandit, sampled", bandit(), arms, anyArm, 1000, 1, estimate.Options{Stochastic: true}, "doubly_robust"},
		{"bandit without probabilities", bandit(), arms, noProbabilities, 1000, 1, estimate.Options{}, "fqe"},
		{"bandit with wrong probabilities", bandit(), arms, wrongProbabilities, 1000, 1, estimate.Options{}, "fqe"},
		{"step limit", ring(15), ring(15).policy(agent.Categorical, 1, 0), fairCoin, 300, 15, estimate.Options{}, "fqe"},
		{"limit of the log, sampled", ring(0), slow, fairCoin, 600, 4, estimate.Options{Stochastic: true}, "doubly_robust"},
		{"discounted", ring(0), slow, coin, 60, 60, estimate.Options{Gamma: 0.8}, "fqe"},
		{"bits, sampled", bits, bits.policy(agent.Categorical, 0, 1, 2, 0), twoCoins, 500, 1, estimate.Options{Stochastic: true}, "doubly_robust"},
		{"mixed", mixed, mixed.policy(agent.Mixed, 1, 0, 0.3), pushAndCoin, 500, 1, estimate.Options{}, "fqe"},
		{"box", slider(), slider().policy(agent.Gaussian, 0), push(0.2, 0.6), 300, 10, estimate.Options{}, "fqe"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := must(estimate.Run(t.Context(), c.policy, c.task.write(t.TempDir(), c.task.play(c.episodes, c.steps, c.act)), c.opts))
			truth, got := c.task.truth(c.policy, r), r.Estimate
			if got == nil || r.Method != c.method {
				t.Fatalf("got %+v, want an estimate by %s", r, c.method)
			}
			t.Logf("%+v, truth %v, logged %v, coverage %v", *got, truth, r.Logged.Value, r.Coverage)
			// One 95% interval in twenty misses by design, so this allows three standard errors in place of two.
			if math.Abs(got.Value-truth) > 1.5*(got.High-got.Value) || r.Logged.Value > got.Low && r.Logged.Value < got.High {
				t.Errorf("got %+v for a true value of %v and a logged one of %v", *got, truth, r.Logged.Value)
			}
		})
	}
}

func TestItDeclinesWhereTheLogCannotTell(t *testing.T) {
	firstArms := func(r *rand.Rand, _ envs.Observation) ([]float64, float64) { return []float64{float64(r.IntN(2))}, 0.5 }
	// This log mostly does what the policy does, but never in cell 1, which the policy always passes.
	oneGap := func(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
		if obs.Values[0] == 1 || r.IntN(4) == 0 {
			return []float64{1}, 0
		}
		return []float64{0}, 0
	}
	for _, c := range []struct {
		name            string
		task            task
		policy          *agent.Policy
		act             behaviour
		episodes, steps int
		reason          string
	}{
		{"an arm that was never pulled", bandit(), bandit().policy(agent.Categorical, 0, 1, 2), firstArms, 600, 1, "covers only"},
		{"one state lacks the action", ring(12), ring(12).policy(agent.Categorical, 1, 0), oneGap, 150, 12, "covers only"},
		{"pushes the other way", slider(), slider().policy(agent.Gaussian, -0.5), push(0.5, 0.1), 100, 10, "covers only"},
		{"no exploration", slider(), slider().policy(agent.Gaussian, 0.45), push(0.5, 0), 100, 10, "covers only"},
		{"few episodes", ring(12), ring(12).policy(agent.Categorical, 1, 0), coin, 5, 12, "at least 20"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := must(estimate.Run(t.Context(), c.policy, c.task.write(t.TempDir(), c.task.play(c.episodes, c.steps, c.act)), estimate.Options{}))
			if r.Estimate != nil || r.FQE.Estimate != nil || r.DoublyRobust != nil && r.DoublyRobust.Estimate != nil || r.Logged == nil || !strings.Contains(r.Reason, c.reason) {
				t.Errorf("got %+v, want no figure but the logged one, and a reason with %q", r, c.reason)
			}
		})
	}
}

func TestThreadsDoNotChangeTheResult(t *testing.T) {
	k := bandit()
	policy, log := k.policy(agent.Categorical, 0, 1, 2), k.write(t.TempDir(), k.play(300, 1, anyArm))
	one := must(estimate.Run(t.Context(), policy, log, estimate.Options{Threads: 1, Stochastic: true}))
	if three := must(estimate.Run(t.Context(), policy, log, estimate.Options{Threads: 3, Stochastic: true})); one.Estimate == nil || !reflect.DeepEqual(one, three) {
		t.Errorf("one thread gives %+v, and three give %+v", one, three)
	}
}

func TestRefusals(t *testing.T) {
	k := ring(0)
	policy := k.policy(agent.Categorical, 1, 0)
	var uneven []demos.Episode
	for steps := range 30 {
		uneven = append(uneven, k.play(1, 1+steps, coin)...)
	}
	log, memory := k.write(t.TempDir(), uneven), nn.Memory{Cell: "gru", Hidden: 2}
	recurrent := must(agent.New(agent.Design{Env: k.spec, Head: agent.Categorical, Memory: memory}, nn.Architecture{Activation: "tanh", Memory: memory}.Build, rand.New(rand.NewPCG(0, 0))))
	for want, c := range map[string]struct {
		policy *agent.Policy
		gamma  float64
	}{"no policy": {nil, 0}, "gamma is 2": {policy, 2}, "gamma below 1": {policy, 1}, "memory": {recurrent.Policy(), 0}, "log.npz": {bandit().policy(agent.Categorical), 0}} {
		if _, err := estimate.Run(t.Context(), c.policy, log, estimate.Options{Gamma: c.gamma}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := estimate.Run(ctx, policy, log, estimate.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
}
