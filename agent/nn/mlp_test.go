package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// problem is a network with random parameters, and a batch for it.
type problem struct {
	nn.Network
	activation string
	rows       int
	widths     []int

	params, inputs, dOutputs, direction []float32
}

func newProblem(t testing.TB, activation string, rows int, widths ...int) *problem {
	t.Helper()
	last := len(widths) - 1
	network, err := nn.Architecture{Hidden: widths[1:last], Activation: activation}.Build(widths[0], widths[last])
	if err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	_, _, n := network.Shape()
	p := &problem{
		Network: network, activation: activation, rows: rows, widths: widths, params: make([]float32, n),
		inputs: gradcheck.Normal(rng, rows*widths[0], 2), dOutputs: gradcheck.Normal(rng, rows*widths[last], 1), direction: gradcheck.Normal(rng, n, 1),
	}
	network.Init(p.params, rng)
	return p
}

// reference returns Gorgonia's outputs, and its gradients of seed·outputs.
func (p *problem) reference(t *testing.T, seed []float32) (outputs, dInputs, grads []float64) {
	arguments, rest := []gradcheck.Matrix{gradcheck.Of(p.rows, p.inputs)}, p.params
	for i, out := range p.widths[1:] {
		in := p.widths[i]
		arguments = append(arguments, gradcheck.Of(in, rest[:in*out]), gradcheck.Of(1, rest[in*out:][:out]))
		rest = rest[(in+1)*out:]
	}
	activate := map[string]func(*G.Node) (*G.Node, error){"tanh": G.Tanh, "relu": G.Rectify}[p.activation]
	outputs, gradients := gradcheck.Differentiate(t, func(nodes []*G.Node) *G.Node {
		x := nodes[0]
		ones := gradcheck.Of(p.rows, slices.Repeat([]float32{1}, p.rows)).Add(x.Graph())
		for i := 1; i < len(nodes); i += 2 {
			if i > 1 {
				x = G.Must(activate(x))
			}
			x = G.Must(G.Add(G.Must(G.Mul(x, nodes[i])), G.Must(G.Mul(ones, nodes[i+1]))))
		}
		return x
	}, seed, arguments...)
	return outputs, gradients[0], slices.Concat(gradients[1:]...)
}

// results are all that a pass computes.
type results struct{ outputs, grads, dInputs, tangent []float32 }

func (p *problem) run(pass nn.Pass) results {
	// The NaNs show any element that Backward fails to overwrite.
	nan := []float32{float32(math.NaN())}
	r := results{outputs: slices.Clone(pass.Forward(p.inputs)), grads: slices.Repeat(nan, len(p.params)), dInputs: slices.Repeat(nan, len(p.inputs))}
	if p.direction != nil {
		r.tangent = slices.Clone(pass.(nn.TangentPass).Tangent(p.direction))
	}
	pass.Backward(r.grads, r.dInputs, p.dOutputs)
	return r
}

func (r results) equal(o results) bool {
	return slices.Equal(slices.Concat(r.outputs, r.grads, r.dInputs, r.tangent), slices.Concat(o.outputs, o.grads, o.dInputs, o.tangent))
}

func eachProblem(t *testing.T, check func(t *testing.T, p *problem)) {
	for _, activation := range []string{"tanh", "relu"} {
		// The rows, then the widths: around vectors, tiles and row blocks.
		for _, sizes := range [][]int{
			{1, 1, 1}, {1, 4, 64, 64, 2}, {5, 3, 2}, {2, 1, 7, 1, 3}, {7, 17, 33, 15, 5, 1}, {64, 8, 64, 64, 4},
			{257, 23, 65, 31, 6}, {531, 3, 129, 17, 1}, {37, 300, 130, 3},
		} {
			t.Run(fmt.Sprint(activation, sizes), func(t *testing.T) { check(t, newProblem(t, activation, sizes[0], sizes[1:]...)) })
		}
	}
}

func TestGradientsMatchGorgonia(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		got := p.run(p.Bind(p.params, nil))
		outputs, dInputs, grads := p.reference(t, p.dOutputs)
		gradcheck.Close(t, "outputs", got.outputs, outputs, 1e-5)
		gradcheck.Close(t, "dInputs", got.dInputs, dInputs, 1e-5)
		gradcheck.Close(t, "grads", got.grads, grads, 1e-5)
	})
}

// An element of the tangent is that output's gradient times the direction.
func TestTangentMatchesGorgonia(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		tangent := p.run(p.Bind(p.params, nil)).tangent
		var got []float32
		var want []float64
		for _, output := range []int{0, len(tangent) / 3, len(tangent) / 2, len(tangent) - 1} {
			seed := make([]float32, len(tangent))
			seed[output] = 1
			_, _, grads := p.reference(t, seed)
			slope := 0.0
			for i, g := range grads {
				slope += g * float64(p.direction[i])
			}
			got, want = append(got, tangent[output]), append(want, slope)
		}
		gradcheck.Close(t, "tangent", got, want, 2e-5)
	})
}

// checkThreads compares pools with one thread.
func (p *problem) checkThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	alone := p.run(p.Bind(p.params, nil))
	for _, threads := range []int{2, 3, 7} {
		pool := parallel.New(threads)
		if !p.run(p.Bind(p.params, pool)).equal(alone) {
			t.Errorf("%d threads give other results than one", threads)
		}
		pool.Close()
	}
}

func TestThreadsDoNotChangeResults(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		p.checkThreads(t)
	})
}

func TestBackwardSkipsWhatIsNotAskedFor(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		pass := p.Bind(p.params, nil)
		all := p.run(pass)
		grads := make([]float32, len(p.params))
		pass.Backward(grads, nil, p.dOutputs)
		if !slices.Equal(grads, all.grads) {
			t.Error("the gradient changes when dInputs is nil")
		}
		width := p.widths[0]
		wanted := (width + 2) / 3
		var want []float32
		for row := range slices.Chunk(all.dInputs, width) {
			want = append(want, row[width-wanted:]...)
		}
		got := make([]float32, len(want))
		pass.Backward(nil, got, p.dOutputs)
		gradcheck.Close(t, "the last dInputs", got, gradcheck.Widen(want), 1e-6)
	})
}

func TestPassFollowsTheBatchAndTheParameters(t *testing.T) {
	params := newProblem(t, "tanh", 1, 5, 20, 9, 3).params
	var pass nn.Pass
	for _, rows := range []int{3, 300, 0, 1, 17, 300} {
		p := newProblem(t, "tanh", rows, 5, 20, 9, 3)
		if pass == nil {
			pass = p.Bind(params, nil)
		}
		params[0]++
		if !p.run(pass).equal(p.run(p.Bind(slices.Clone(params), nil))) {
			t.Errorf("at %d rows, a used pass differs from a new one", rows)
		}
	}
}

func TestTrainingStepAllocatesNothing(t *testing.T) {
	p := newProblem(t, "relu", 64, 11, 64, 64, 3)
	pass, adam := p.Bind(p.params, nil).(nn.TangentPass), nn.NewAdam(len(p.params), 1e-8, nil)
	r := p.run(pass)
	if n := testing.AllocsPerRun(10, func() {
		pass.Forward(p.inputs)
		pass.Tangent(p.direction)
		pass.Backward(r.grads, r.dInputs, p.dOutputs)
		adam.Step(p.params, r.grads, 1e-3, 1)
	}); n > 0 {
		t.Errorf("a step allocates %v times", n)
	}
}

func TestBuildRefusesImpossibleNetworks(t *testing.T) {
	for want, build := range map[string]nn.Builder{
		`unknown activation "gelu"`:    nn.Architecture{Activation: "gelu"}.Build,
		`unknown initialiser "xavier"`: nn.Architecture{Activation: "relu", Init: "xavier"}.Build,
		"[3 0] are not possible":       nn.Architecture{Activation: "relu", Hidden: []int{0}}.Build,
		"at most 268435456 weights":    nn.Architecture{Activation: "relu", Hidden: []int{1 << 20, 1 << 20}}.Build,
		"no network was given":         nil,
		"with the 3 and 2 asked for":   func(int, int) (nn.Network, error) { return nn.Architecture{Activation: "relu"}.Build(3, 5) },
	} {
		if _, err := build.Build(3, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
