package agent_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

var inf = math.Inf(1)

func unit(n int) envs.Space { return envs.Box([]float64{-1}, []float64{1}, n) }

// from shifts the choices of a discrete space to begin at starts.
func from(space envs.Space, starts ...float64) envs.Space {
	high := make(envs.Bounds, len(starts))
	for i, start := range starts {
		high[i] = space.High.At(i) + start
	}
	space.Low, space.High = starts, high
	return space
}

func as(dtype string, space envs.Space) envs.Space {
	space.DType = dtype
	return space
}

func design(head agent.Head, observation, action envs.Space) agent.Design {
	d := agent.Design{Algo: "test", Head: head, Env: envs.Spec{ID: "Test-v0", Observation: observation, Action: action}}
	if head == agent.QAtoms {
		d.Atoms, d.VMin, d.VMax = 3, -1, 1
	}
	return d
}

func newAgent(t testing.TB, d agent.Design, hidden ...int) *agent.Agent {
	t.Helper()
	a, err := agent.New(d, nn.Architecture{Hidden: hidden, Activation: "tanh"}.Build, rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func values(x ...float64) envs.Observation { return envs.Observation{Values: x} }

func TestEncode(t *testing.T) {
	nested := envs.Dict(map[string]envs.Space{
		"view": envs.Image(1, 2), "arm": envs.Tuple(envs.Discrete(2), envs.Image(1, 1), unit(1)), "z": envs.MultiBinary(1),
	})
	for _, c := range []struct {
		space envs.Space
		obs   envs.Observation
		want  []float32
	}{
		{envs.Box([]float64{-1}, []float64{1}, 2, 2), values(1, 2, -3, 0.5), []float32{1, 2, -3, 0.5}},
		{as("uint8", envs.Box([]float64{0}, []float64{255}, 2)), values(255, 3), []float32{255, 3}},
		{envs.Discrete(3), values(2), []float32{0, 0, 1}},
		{from(envs.Discrete(3), -1), values(-1), []float32{1, 0, 0}},
		{from(envs.MultiDiscrete(2, 1, 3), 5, 0, -2), values(6, 0, -1), []float32{0, 1, 1, 0, 1, 0}},
		{envs.MultiBinary(3), values(1, 0, 1), []float32{1, 0, 1}},
		{envs.Image(1, 3), envs.Observation{Pixels: []uint8{0, 51, 255}}, []float32{0, 0.2, 1}},
		{nested, envs.Observation{Values: []float64{0, 7, 1}, Pixels: []uint8{51, 255, 0}}, []float32{1, 0, 0.2, 7, 1, 0, 1}},
	} {
		a := newAgent(t, design(agent.Categorical, c.space, envs.Discrete(2)))
		inputs, _, _ := a.Module.Shape()
		got := slices.Repeat([]float32{9}, inputs)
		if a.Encode(got, c.obs); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.space, got, c.want)
		}
	}
}

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		space  envs.Space
		chosen []float32
		want   []float64
	}{
		{envs.Box([]float64{10, -3}, []float64{12, 1}), []float32{-1, 1, 0, 0.5, 7, -7}, []float64{10, 1, 11, 0, 12, -3}},
		{envs.Box([]float64{0, -inf, -math.MaxFloat32}, []float64{inf, 2, math.MaxFloat32}), []float32{-5, -5, -5, 5, 5, 5}, []float64{0, -5, -5, 5, 2, 5}},
		{envs.Box([]float64{0.1}, []float64{0.7}), []float32{-1, 1}, []float64{float64(float32(0.1)), float64(float32(0.7))}},
		{envs.Box([]float64{4}, []float64{4}), []float32{0.3}, []float64{4}},
		{as("int32", envs.Box([]float64{0}, []float64{10})), []float32{-0.25, 0.25, 3}, []float64{4, 6, 10}},
		{from(envs.Discrete(3), -1), []float32{0, 2}, []float64{-1, 1}},
		{from(envs.MultiDiscrete(2, 3), 5, -2), []float32{1, 0, 0, 2}, []float64{6, -2, 5, 0}},
		{envs.MultiBinary(2), []float32{1, 0}, []float64{1, 0}},
	} {
		head := agent.Categorical
		if c.space.Kind == envs.KindBox {
			head = agent.Gaussian
		}
		got := make([]float64, len(c.chosen))
		if newAgent(t, design(head, unit(1), c.space)).Decode(got, c.chosen); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.space, got, c.want)
		}
	}
}

func TestNormalizeStandardisesOnlyBoxValues(t *testing.T) {
	d := design(agent.Categorical, envs.Tuple(unit(2), envs.Discrete(2), envs.MultiBinary(1), envs.Image(1, 1)), envs.Discrete(2))
	d.Normalize = true
	a := newAgent(t, d)
	a.Observe(slices.Repeat([]float32{1, -10, 1, 0, 1, 0.2, 5, 10, 0, 1, 1, 0.4}, 100))
	got := []float32{7, 5, 1, 0, 1, 0.2, 1e30, -1e30, 0, 1, 0, 1}
	a.Normalize(got, got)
	gradcheck.Close(t, "inputs", got, []float64{2, 0.5, 1, 0, 1, 0.2, 10, -10, 0, 1, 0, 1}, 1e-6)
}

func TestPolicyIsAFrozenCopyOfTheAgent(t *testing.T) {
	d := design(agent.Gaussian, unit(2), envs.Box([]float64{10}, []float64{12}))
	d.Normalize = true
	a, obs := newAgent(t, d, 8), values(4, -2)
	a.Observe([]float32{1, 2, 9, -4})
	inputs, chosen, want := make([]float32, 2), make([]float32, 1), make([]float64, 1)
	a.Encode(inputs, obs)
	a.Normalize(inputs, inputs)
	a.Choose(chosen, inputs, nil, nil)
	a.Decode(want, chosen)

	policy := a.Policy()
	clear(a.Params())
	a.Observe([]float32{100, 100})
	if got, err := policy.Actor(0).Act(obs); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestChooseTakesBatches(t *testing.T) {
	for _, d := range everyHead() {
		a, size := newAgent(t, d, 8), d.Env.Action.Size()
		inputs, _, _ := a.Module.Shape()
		batch := gradcheck.Normal(rand.New(rand.NewPCG(3, 4)), 9*inputs, 3)
		together, alone := make([]float32, 9*size), make([]float32, 9*size)
		a.Choose(together, batch, nil, nil)
		for row := range 9 {
			a.Choose(alone[row*size:][:size], batch[row*inputs:][:inputs], nil, nil)
		}
		if !slices.Equal(together, alone) {
			t.Errorf("%s: a batch gives %v, and its rows %v", d.Head, together, alone)
		}
	}
}

func TestNewRefusesWhatDoesNotFit(t *testing.T) {
	noSupport := design(agent.QAtoms, unit(1), envs.Discrete(2))
	noSupport.VMax = inf
	for want, d := range map[string]agent.Design{
		"needs discrete actions":            design(agent.Categorical, unit(1), unit(1)),
		"needs Discrete actions":            design(agent.QValues, unit(1), envs.MultiBinary(2)),
		"needs Box actions":                 design(agent.Gaussian, unit(1), envs.Discrete(2)),
		"element 1 of":                      design(agent.Squashed, unit(1), envs.Box([]float64{0, 0}, []float64{1, inf})),
		"both discrete parts and Boxes":     design(agent.Mixed, unit(1), envs.Tuple(envs.Discrete(2))),
		`unknown head ""`:                   design("", unit(1), unit(1)),
		"finite v_min below v_max":          noSupport,
		"more than 16777216 network inputs": design(agent.Gaussian, envs.Discrete(1<<25), unit(1)),
		"network outputs":                   design(agent.QValues, unit(1), envs.Discrete(1<<25)),
		"observation space":                 design(agent.Gaussian, envs.Space{}, unit(1)),
	} {
		_, err := agent.New(d, nn.Architecture{Activation: "relu"}.Build, nil)
		wantError(t, err, want)
	}
}
