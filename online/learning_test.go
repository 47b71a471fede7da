package online_test

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/online"
)

// If p is the true probability or density of the drawn actions, the mean of 1/p over those in a region is the size of that region.
func TestProbabilitiesAreThoseOfTheActionsDrawn(t *testing.T) {
	if testing.Short() {
		t.Skip("it draws many actions")
	}
	const draws = 20_000
	box := envs.Box([]float64{0}, []float64{6})
	integers := envs.Space{Kind: envs.KindBox, DType: "int64", Shape: []int{1}, Low: envs.Bounds{0}, High: envs.Bounds{6}}
	mask := []bool{true, false, true, true}
	for _, c := range []struct {
		config online.Config
		action envs.Space
		mask   []bool
	}{
		{with("dqn", "exploration_initial_eps=0.4"), envs.Discrete(4), mask},
		{with("c51", "exploration_initial_eps=0.4"), envs.Discrete(4), nil},
		{with("ppo", "init=uniform"), envs.MultiDiscrete(2, 2), mask},
		{with("ppo", "log_std_init=0"), box, nil},
		{with("ppo", "log_std_init=0"), integers, nil},
		{with("ppo", "log_std_init=0"), envs.Tuple(box, envs.Discrete(2)), []bool{false, true}},
		{with("sac"), box, nil},
		{with("sac"), integers, nil},
		{with("sac", "learning_starts=0"), box, nil},
		{with("sac", "learning_starts=0"), integers, nil},
		{with("td3", "learning_starts=0", "exploration_noise=1"), box, nil},
	} {
		l := open(t, t.TempDir(), envs.Spec{Observation: choice.Observation, Action: c.action}, c.config)
		sizes, continuous := map[[2]float64]float64{}, c.action.Leaves()[0].DType == "float32"
		for range draws {
			d := must(l.Decide("", envs.Observation{Values: []float64{0.5}, Mask: c.mask}))
			var region [2]float64
			if copy(region[:], d.Action); continuous && region[0] > 0 && region[0] < 6 { // A bound is a region of its own.
				region[0] = math.Floor(region[0]) + 0.5
			}
			sizes[region] += 1 / d.Probability / draws
		}
		for region, size := range sizes {
			if math.Abs(size-1) > 0.15 || slices.Equal(c.mask, mask) && region[0] == 1 {
				t.Errorf("%v in %v: the region %v has the size %.2f", c.config, c.action, region, size)
			}
		}
		check(t, l.Close())
	}
}

// control returns the mean return of the last 16 episodes of eight streams.
func control(t *testing.T, algo, id string, steps int) (mean float64) {
	t.Helper()
	const n = 8
	env := must(envs.MakeVector(id, nil, n))
	defer env.Close()
	l := open(t, t.TempDir(), env.Spec(), with(algo))
	obs, returns := slices.Clone(must(env.Reset(t.Context(), envs.Seeds(0, "test", n)))), make([]float64, n)
	var ended []float64
	for round := range steps / n {
		var decisions [n]online.Decision
		var actions []float64
		for i := range obs {
			decisions[i] = must(l.Decide(strconv.Itoa(i), obs[i]))
			actions = append(actions, decisions[i].Action...)
		}
		for i, r := range must(env.Step(t.Context(), actions)) {
			if obs[i], returns[i] = r.Next, returns[i]+r.Reward; r.Done() {
				check(t, l.End(strconv.Itoa(i), r.Observation, r.Terminated))
				ended, returns[i] = append(ended, returns[i]), 0
			}
			check(t, l.Reward(decisions[i].ID, r.Reward))
		}
		if round%32 == 0 {
			check(t, l.Wait(t.Context()))
		}
	}
	for _, r := range ended[len(ended)-16:] {
		mean += r / 16
	}
	return mean
}

func TestTheDefaultsLearnControl(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains for some seconds")
	}
	// Random actions get about 22 on CartPole, and -1200 on Pendulum.
	for _, c := range []struct {
		algo, env string
		steps     int
		least     float64
	}{{"ppo", "CartPole-v1", 24_000, 150}, {"dqn", "CartPole-v1", 24_000, 120}, {"sac", "Pendulum-v1", 11_200, -500}} {
		if got := control(t, c.algo, c.env, c.steps); got < c.least {
			t.Errorf("%s gets %.0f on %s", c.algo, got, c.env)
		}
	}
}

func TestAGaussianPolicyKeepsItsNoise(t *testing.T) {
	l := open(t, t.TempDir(), envs.Spec{Observation: choice.Observation, Action: choice.Observation}, with("ppo", "n_steps=100", "net_arch=8", "log_std_init=-5"))
	play(t, l, 200, func(_ float64, action []float64) float64 { return -action[0] * action[0] })
	if highest := math.Exp(3) / math.Sqrt(2*math.Pi); must(l.Decide("", at(1))).Probability > 1.001*highest {
		t.Error("σ is below the preset's log_std_min")
	}
}

func TestADiscretePolicyKeepsExploringAndFollowsAChange(t *testing.T) {
	l := open(t, t.TempDir(), choice, with("ppo", "n_steps=200", "net_arch=8", "learning_rate=0.01"))
	before := play(t, l, 10_000, paysMatch)
	after := play(t, l, 6000, func(x float64, action []float64) float64 { return paysMatch(-x, action) })
	if before < 0.9 || after < 0.9 || l.Err() != nil {
		t.Errorf("the reward went from %v to %v, with %v", before, after, l.Err())
	}
}

func TestTypedDecisionsHonourMasks(t *testing.T) {
	type view struct {
		Load    float32
		Healthy [3]bool `gym:"mask"`
	}
	l := must(online.OpenTyped[view, int](t.TempDir(), envs.Spec{Action: envs.Discrete(3)}, with("ppo", "n_steps=64")))
	defer l.Close()
	for i := range 300 {
		v := view{Healthy: [3]bool{true, true, true}}
		v.Healthy[i%3] = false
		d := must(l.Decide("a", v))
		if check(t, l.Reward(d.ID, 1)); !v.Healthy[d.Action] {
			t.Fatalf("it took %d, with %v", d.Action, v.Healthy)
		}
	}
	check(t, cmp.Or(l.End("a", view{}, false), l.Wait(t.Context())))
	if s := l.Stats(); s.Steps+s.StaleSteps != 300 {
		t.Errorf("got %+v", s)
	}
}
