package classic

import (
	"errors"
	"fmt"
	"image"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

func started(id string, seed uint64) (envs.Env, envs.Observation) {
	env := must(envs.Make(id, nil))
	env.Seed(seed)
	return env, must(env.Reset())
}

func eachEnv(t *testing.T, test func(t *testing.T, id string)) {
	for _, id := range envs.IDs() {
		t.Run(id, func(t *testing.T) { test(t, id) })
	}
}

func TestSeed42StartsWhereGymnasiumDoes(t *testing.T) {
	cartPole, car := []float32{0.027395604, -0.006112156, 0.035859793, 0.019736802}, []float32{-0.4452088, 0}
	want := map[string][]float32{
		"CartPole-v0": cartPole, "CartPole-v1": cartPole,
		"MountainCar-v0": car, "MountainCarContinuous-v0": car,
		"Pendulum-v1": {-0.14995256, 0.9886932, -0.12224312},
		"Acrobot-v1":  {0.99849933, 0.0547638, 0.9999253, -0.012224007, 0.07171959, 0.039473604},
	}
	for id, want := range want {
		_, obs := started(id, 42)
		if !slices.EqualFunc(obs.Values, want, func(a float64, b float32) bool { return near(a, float64(b)) }) {
			t.Errorf("%s: got %v, want %v", id, obs.Values, want)
		}
	}
}

func TestSnapshotResumesEpisodeAndRandomStream(t *testing.T) {
	eachEnv(t, func(t *testing.T, id string) {
		future := func(env envs.Env) (values []float64) {
			for range 5 {
				values = append(values, must(env.Step([]float64{1})).Observation.Values...)
			}
			return append(values, must(env.Reset()).Values...)
		}
		original, _ := started(id, 1)
		must(original.Step([]float64{0}))
		snapshot := must(original.(envs.Snapshotter).Snapshot())
		other, _ := started(id, 2)
		restore := other.(envs.Snapshotter).Restore
		if err := restore(snapshot); err != nil {
			t.Fatal(err)
		}
		for _, damaged := range [][]byte{nil, snapshot[1:], append(snapshot, 0)} {
			if restore(damaged) == nil {
				t.Errorf("restored %d bytes of %d", len(damaged), len(snapshot))
			}
		}
		if got, want := future(other), future(original); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

// oneByOne hides StepCopies from a vector.
type oneByOne struct{ envs.Env }

func TestCopiesStepTogetherAsTheyWouldOneByOne(t *testing.T) {
	eachEnv(t, func(t *testing.T, id string) {
		var together, apart []envs.Env
		for range 3 {
			together, apart = append(together, must(envs.Make(id, nil))), append(apart, oneByOne{must(envs.Make(id, nil))})
		}
		mixed := []envs.Env{must(envs.Make(id, nil)), oneByOne{must(envs.Make(id, nil))}, must(envs.Make(id, nil))}
		play := func(copies []envs.Env) (steps []string) {
			v, random := must(envs.NewVector(copies...)), new(envs.Rand)
			must(v.Reset(t.Context(), []uint64{1, 2, 3}))
			for step := range 210 {
				actions := []float64{float64(random.Uint64() % 2), 1, float64(random.Uint64() % 2)}
				results := must(v.Step(t.Context(), actions))
				steps = append(steps, fmt.Sprint(results))
				if r := &results[0]; step%2 == 0 { // A wrapper may change the results.
					r.Observation.Values, r.Info, r.Truncated = r.Observation.Values[:1], map[string]float64{"x": 1}, true
				}
			}
			_, err := v.Step(t.Context(), []float64{0, math.NaN(), 0})
			return append(steps, fmt.Sprint(err))
		}
		if want := play(apart); !slices.Equal(play(together), want) || !slices.Equal(play(mixed), want) {
			t.Error("the steps differ")
		}
	})
}

func TestSteppingAllocatesNothing(t *testing.T) {
	eachEnv(t, func(t *testing.T, id string) {
		v, ctx, actions := must(envs.MakeVector(id, nil, 2)), t.Context(), []float64{0, 1}
		must(v.Reset(ctx, nil))
		if n := testing.AllocsPerRun(1, func() {
			for range 1100 { // past the end of an episode
				must(v.Step(ctx, actions))
			}
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestBadArgsAndActions(t *testing.T) {
	eachEnv(t, func(t *testing.T, id string) {
		if _, err := envs.Make(id, envs.Args{"render_mode": "human"}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("unknown argument: %v", err)
		}
	})
	if _, err := envs.Make("Pendulum-v1", envs.Args{"g": "moon"}); err == nil || errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("argument of the wrong type: %v", err)
	}
	env, _ := started("CartPole-v1", 0)
	for _, action := range [][]float64{nil, {0, 1}, {-1}, {2}, {0.5}, {math.NaN()}} {
		if _, err := env.Step(action); err == nil || !strings.Contains(err.Error(), "Discrete(2)") {
			t.Errorf("action %v: %v", action, err)
		}
	}
}

func TestPicturesFollowTheState(t *testing.T) {
	eachEnv(t, func(t *testing.T, id string) {
		env, _ := started(id, 0)
		draw := env.(envs.Drawer).Draw
		before := draw()
		if !reflect.DeepEqual(before, draw()) {
			t.Error("one state gave two pictures")
		}
		for range 201 { // far enough for the cart to leave the picture, and odd, so that a bit ends up flipped
			must(env.Step([]float64{1}))
		}
		if after := draw(); after.Bounds() != before.Bounds() || after.Bounds() == (image.Rectangle{}) || reflect.DeepEqual(before, after) {
			t.Error("the picture must keep its size and change its content")
		}
	})
}

func TestSineAndCosine(t *testing.T) {
	var random envs.Rand
	for range 10000 {
		x := random.Uniform(-100, 100)
		if math.Abs(sin(x)-math.Sin(x)) > 3e-16 || math.Abs(cos(x)-math.Cos(x)) > 3e-16 {
			t.Fatalf("at %v: got %v and %v", x, sin(x), cos(x))
		}
	}
	if sin(0) != 0 || cos(0) != 1 || sin(pi) != 1.2246467991473532e-16 || !math.IsNaN(sin(math.Inf(1))) {
		t.Errorf("got %v, %v, %v, %v", sin(0), cos(0), sin(pi), sin(math.Inf(1)))
	}
}

func TestFlippingTheWrongBitsReachesTheGoal(t *testing.T) {
	const n = 15
	env, obs := started("BitFlipping-v0", 1)
	start := slices.Clone(obs.Values)
	for bit := range n {
		if start[bit] == start[n+bit] {
			continue
		}
		step := must(env.Step([]float64{float64(bit)}))
		start[bit], start[2*n+bit] = start[n+bit], start[n+bit]
		reached := slices.Equal(start[:n], start[n:2*n])
		if !slices.Equal(step.Observation.Values, start) || step.Terminated != reached || (step.Reward == 0) != reached || (step.Info["is_success"] == 1) != reached {
			t.Fatalf("flipping bit %d gives %+v, want to see %v", bit, step, start)
		}
	}
	if _, err := envs.Make("BitFlipping-v0", envs.Args{"n_bits": 0}); err == nil {
		t.Error("it takes 0 bits")
	}
}

func BenchmarkStep(b *testing.B) {
	for _, id := range envs.IDs() {
		b.Run(id, func(b *testing.B) {
			v, ctx, action := must(envs.MakeVector(id, nil, 1)), b.Context(), []float64{0}
			must(v.Reset(ctx, nil))
			for b.Loop() {
				action[0] = 1 - action[0]
				must(v.Step(ctx, action))
			}
		})
	}
}
