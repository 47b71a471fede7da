package agent_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

func robustAgent(t *testing.T, observation envs.Space) *agent.Agent {
	d := design(agent.Categorical, observation, envs.Discrete(2))
	d.Normalize, d.Robust = true, true
	if len(observation.Shape) > 1 {
		d.ScaledImages = append(d.ScaledImages, agent.Grids(d.Env)[0].Tower)
	}
	return newAgent(t, d)
}

// scaled returns the input that a reading gives in every feature.
func scaled(a *agent.Agent, reading float64) float64 {
	row := slices.Repeat([]float32{float32(reading)}, a.Width())
	a.Normalize(row, row)
	return float64(row[len(row)-1])
}

func TestRobustScalingKeepsReadingsApart(t *testing.T) {
	mixture := func(share float64, odd, usual func(*rand.Rand) float64) func(*rand.Rand) float64 {
		return func(rng *rand.Rand) float64 {
			if rng.Float64() < share {
				return odd(rng)
			}
			return usual(rng)
		}
	}
	between := func(low, high float64) func(*rand.Rand) float64 {
		return func(rng *rand.Rand) float64 { return low + (high-low)*rng.Float64() }
	}
	oneOf := func(values ...float64) func(*rand.Rand) float64 {
		return func(rng *rand.Rand) float64 { return values[rng.IntN(len(values))] }
	}
	spike := func(rng *rand.Rand) float64 { return math.Pow(10, 1+5*rng.Float64()) }
	for name, c := range map[string]struct {
		draw      func(*rand.Rand) float64
		low, high float64 // two readings that must stay apart
	}{
		"a placeholder":                   {mixture(0.05, oneOf(9999), between(0, 1)), 0.1, 0.9},
		"mostly a placeholder":            {mixture(0.95, oneOf(-1e6), between(0, 1)), 0.1, 0.9},
		"the largest float":               {mixture(0.3, oneOf(math.MaxFloat32), between(0, 1)), 0.1, 0.9},
		"two placeholders":                {mixture(0.2, oneOf(-9999, 9999), between(0, 1)), 0.1, 0.9},
		"noisy outliers":                  {mixture(0.25, between(1e4, 2e4), between(0, 1)), 0.1, 0.9},
		"spikes of any size":              {mixture(0.03, spike, between(0, 1)), 0.1, 0.9},
		"a flag with outliers":            {mixture(0.1, between(1e3, 1e4), oneOf(0, 1)), 0, 1},
		"a flag and placeholder":          {mixture(0.3, oneOf(9999), oneOf(0, 1)), 0, 1},
		"levels and close error codes":    {mixture(0.02, oneOf(65534, 65535), oneOf(0, 0, 5)), 0, 5},
		"even levels and error codes":     {mixture(0.02, oneOf(-1e4, -1e4+0.5), oneOf(10, 20)), 10, 20},
		"rare codes and two placeholders": {mixture(0.2, oneOf(9999), mixture(0.02, oneOf(2, 3), oneOf(0))), 2, 3},
		"rare codes":                      {mixture(0.0025, oneOf(2, 3), oneOf(0)), 2, 3},
		"rare large codes":                {mixture(0.0025, oneOf(100, 101), oneOf(0)), 100, 101},
		"rare readings and a placeholder": {mixture(0.2, oneOf(9999), mixture(0.02, between(2, 4), oneOf(0))), 2.2, 3},
		"jitter at rest":                  {mixture(0.05, between(-0.1, 0.1), between(-1e-10, 1e-10)), 0.005, 0.025},
		"an idle sensor":                  {mixture(0.3, between(0, 1), between(-1e-5, 1e-5)), 0.1, 0.9},
		"a placeholder in tiny units":     {mixture(0.05, oneOf(1e-5), between(0, 1e-9)), 1e-10, 9e-10},
		"a rare flag":                     {mixture(0.0005, oneOf(1), oneOf(0)), 0, 1},
		"two noisy levels":                {mixture(0.5, between(-1.001, -1), between(1, 1.001)), -1, 1},
		"tiny units":                      {between(1e-12, 2e-12), 1.1e-12, 1.9e-12},
		"a large offset":                  {between(1e5, 1e5+1), 1e5 + 0.1, 1e5 + 0.9},
	} {
		for _, shape := range [][]int{{1}, {2, 2}} { // a vector, and an image whose pixels share their statistics
			a, rng := robustAgent(t, envs.Box([]float64{-inf}, []float64{inf}, shape...)), rand.New(rand.NewPCG(1, 2))
			row := make([]float32, a.Width())
			for range 40_000 {
				for j := range row {
					row[j] = float32(c.draw(rng))
				}
				a.Observe(row)
			}
			if low, high := scaled(a, c.low), scaled(a, c.high); high-low < 0.7 || max(-low, high) > 5 {
				t.Errorf("%s, shape %v: %v and %v become %.2f and %.2f", name, shape, c.low, c.high, low, high)
			}
		}
	}
}

func TestADefaultValueDoesNotSetTheScaleOfRareOnes(t *testing.T) {
	for _, copies := range []int{1, 8} { // envs that run in step show their rare values together
		a, rng := robustAgent(t, unit(1)), rand.New(rand.NewPCG(1, 2))
		for i := range 200_000 {
			a.Observe([]float32{float32((2 + rng.IntN(2)) * (i / copies % 400 / 399))})
		}
		if gap := scaled(a, 3) - scaled(a, 2); gap < 1.8 {
			t.Errorf("with %d envs, the rare values are %.2f apart", copies, gap)
		}
	}
}

func TestRobustScalingIsStandardForOrdinaryReadings(t *testing.T) {
	a, rng := robustAgent(t, unit(1)), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		a.Observe([]float32{float32(7 + 2*rng.NormFloat64())})
	}
	for _, z := range []float64{-2.5, 0, 1} {
		if got := scaled(a, 7+2*z); math.Abs(got-z) > 0.05 {
			t.Errorf("%v deviations from the mean become %v", z, got)
		}
	}
}

func TestRobustScalingRisesAndStaysSmall(t *testing.T) {
	for _, width := range []int{1, 40} { // wide rows take the kernels
		a := robustAgent(t, unit(width))
		a.Observe(slices.Concat(slices.Repeat([]float32{-0.1}, width), slices.Repeat([]float32{0.1}, width)))
		last := 0.0
		for x := 1e-3; x < 1e37; x *= 1.1 {
			y := scaled(a, x)
			if y <= last || y > 12 || scaled(a, -x) != -y {
				t.Fatalf("%v becomes %v, after %v", x, y, last)
			}
			last = y
		}
		if y := scaled(a, math.MaxFloat32); y < last || y > 12 {
			t.Errorf("the largest float becomes %v", y)
		}
	}
}

func TestAPolicyThatTrainedWithMasksNeedsOne(t *testing.T) {
	d := design(agent.Categorical, unit(1), envs.Discrete(2))
	a := newAgent(t, d)
	a.Encode(make([]float32, 1), envs.Observation{Values: []float64{0}, Mask: []bool{true, false}})
	actor := must(agent.Parse(must(a.Policy().MarshalBinary()))).Actor(0)
	_, err := actor.Act(values(0))
	wantError(t, err, "trained with action masks")
	_, err = actor.Probabilities(values(0))
	wantError(t, err, "trained with action masks")
	must(actor.Act(envs.Observation{Values: []float64{0}, Mask: []bool{true, true}}))
	must(must(a.Policy().ActorFor(d.Env, 0)).Act(values(0)))
}

func TestAWarmStartKeepsTheRobustScaling(t *testing.T) {
	source, rng := robustAgent(t, unit(4)), rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		row := []float32{rng.Float32(), rng.Float32(), rng.Float32(), 0}
		if i%100 == 0 {
			row[1], row[2], row[3] = 9999, -9999, 2+rng.Float32()
		}
		source.Observe(row)
	}
	a := robustAgent(t, unit(4))
	if err := a.StartFrom(must(agent.Parse(must(source.Policy().MarshalBinary())))); err != nil {
		t.Fatal(err)
	}
	row, got, want := []float32{0.2, 0.2, 0.2, 2.5}, make([]float32, 4), make([]float32, 4)
	a.Observe(row)
	a.Normalize(got, row)
	if source.Normalize(want, row); !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-3 }) {
		t.Errorf("got the inputs %v, want %v", got, want)
	}
}
