package ad_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

const inputWidth = 5

// problem is a random function, with a point at which to differentiate it.
type problem struct {
	*generator
	output            *expression
	x                 []float32
	params, direction [2][]float32
}

func newProblem(seed uint64, rows int) *problem {
	r := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	r.made = []*expression{{inputWidth, func(t *tracing) ad.Value { return t.x }, func(v *evaluation) matrix { return v.x }}}
	for range 3 + r.IntN(10) {
		r.grow()
	}
	p := &problem{generator: r, output: add(r.dense(r.made[len(r.made)-1], 3), r.dense(r.earlier(), 3)), x: gradcheck.Normal(r.Rand, rows*inputWidth, 1)}
	for i := range p.params {
		n := r.size(i) + 70 // some that nothing reads
		p.params[i], p.direction[i] = gradcheck.Normal(r.Rand, n, 0.3), gradcheck.Normal(r.Rand, n, 1)
	}
	return p
}

// run traces the output, its tangent, and the gradients of a loss. It returns
// them in the order of the names, and a way to compute them again.
func (p *problem) run(t *testing.T, trace func(func(*ad.Graph)) (*ad.Plan, error)) (results [][]float32, plan *ad.Plan) {
	tr := &tracing{memo: map[*expression]ad.Value{}}
	for i, values := range p.params {
		tr.params[i] = &ad.Params{Values: values, Grads: slices.Repeat([]float32{float32(math.NaN())}, len(values))}
	}
	var output, tangent, dx ad.Result
	plan, err := trace(func(g *ad.Graph) {
		tr.g, tr.x = g, g.Input(&p.x, inputWidth)
		y := tr.of(p.output)
		loss := ad.Add(ad.Mean(ad.Square(y)), ad.Sum(ad.Columns(y, 1, 2)))
		for _, p := range tr.params { // a graph may use neither, which Backward would refuse
			loss = ad.Add(loss, ad.Mul(0, g.Param(p, 0, 1, 1)))
		}
		output, dx = ad.Keep(y), ad.Keep(ad.Grad(loss, tr.x))
		tangent = ad.Keep(ad.Add(ad.Tangent(y, tr.params[0], p.direction[0]), ad.Tangent(y, tr.params[1], p.direction[1])))
		ad.Backward(loss, tr.params[:]...)
	})
	must(t, err)
	must(t, plan.Run())
	return [][]float32{output.Floats(), tangent.Floats(), dx.Floats(), tr.params[0].Grads, tr.params[1].Grads}, plan
}

// reference returns the outputs and the loss, after moving the inputs and the parameters by h times some steps.
func (p *problem) reference(h float64, dx []float32, dParams [2][]float32) (outputs []float64, loss float64) {
	moved := func(values, step []float32) []float64 {
		wide := gradcheck.Widen(values)
		for i, d := range step {
			wide[i] += h * float64(d)
		}
		return wide
	}
	v := &evaluation{matrix{moved(p.x, dx)}.reshape(inputWidth), [2][]float64{moved(p.params[0], dParams[0]), moved(p.params[1], dParams[1])}, map[*expression]matrix{}}
	outputs = slices.Concat(v.of(p.output)...)
	for i, y := range outputs {
		if loss += y * y / float64(len(outputs)); i%3 == 1 {
			loss += y
		}
	}
	return outputs, loss
}

func (p *problem) checkSlope(t *testing.T, name string, gradient, step, dx []float32, dParams [2][]float32) {
	const h = 1e-7
	_, ahead := p.reference(h, dx, dParams)
	_, behind := p.reference(-h, dx, dParams)
	got, size := 0.0, 1e-2
	for i, d := range step {
		term := float64(gradient[i]) * float64(d)
		got, size = got+term, size+math.Abs(term)
	}
	if want := (ahead - behind) / (2 * h); !(math.Abs(got-want) <= 1e-4*size) {
		t.Errorf("the slope along %s is %g, want %g", name, got, want)
	}
}

func eachSeed(t *testing.T, seeds uint64, test func(t *testing.T, seed uint64)) {
	if testing.Short() {
		seeds /= 5
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, seed) })
	}
}

func alone(f func(*ad.Graph)) (*ad.Plan, error) { return ad.Trace(nil, f) }

func TestRandomGraphsMatchFiniteDifferences(t *testing.T) {
	eachSeed(t, 300, func(t *testing.T, seed uint64) {
		p := newProblem(seed, 2+int(seed%7))
		got, _ := p.run(t, alone)
		const h = 1e-7
		outputs, _ := p.reference(0, nil, p.direction)
		gradcheck.Close(t, "outputs", got[0], outputs, 1e-4)
		tangent, _ := p.reference(h, nil, p.direction)
		behind, _ := p.reference(-h, nil, p.direction)
		for i := range tangent {
			tangent[i] = (tangent[i] - behind[i]) / (2 * h)
		}
		gradcheck.Close(t, "tangent", got[1], tangent, 1e-4)

		dx := gradcheck.Normal(p.Rand, len(p.x), 1)
		p.checkSlope(t, "the inputs", got[2], dx, dx, [2][]float32{})
		for network, tensors := range p.tensors {
			for _, span := range append(tensors, [2]int{p.size(network), len(p.params[network])}) {
				var step [2][]float32
				step[network] = slices.Concat(make([]float32, span[0]), p.direction[network][span[0]:span[1]])
				p.checkSlope(t, fmt.Sprint("parameters ", network, span), got[3+network], step[network], nil, step)
			}
		}
	})
}

func TestRandomGraphsGiveTheSameBytesOnAnyThreadsAndAllocateNothing(t *testing.T) {
	ad.ShareEverything(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	same := func(a, b []float32) bool {
		return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
	}
	eachSeed(t, 100, func(t *testing.T, seed uint64) {
		p := newProblem(seed, []int{1, 17, 45, 130, 531}[seed%5])
		want, _ := p.run(t, alone)
		for _, threads := range []int{1, 2, 5} {
			split, _ := p.run(t, func(f func(*ad.Graph)) (*ad.Plan, error) { return ad.TraceSplit(threads, f) })
			pool := parallel.New(threads)
			shared, plan := p.run(t, func(f func(*ad.Graph)) (*ad.Plan, error) { return ad.Trace(pool, f) })
			if !slices.EqualFunc(split, want, same) || !slices.EqualFunc(shared, want, same) {
				t.Errorf("%d threads give other bytes than one", threads)
			}
			pool.Close()

			all := p.x
			shortAndLong := func() {
				for _, p.x = range [2][]float32{all[:inputWidth], all} {
					must(t, plan.Run())
				}
			}
			n := testing.AllocsPerRun(1, shortAndLong)
			// The kernels' pool may gain a buffer for each thread. Any other allocation shows in every try.
			for tries := threads; n > 0 && tries > 0; tries-- {
				n = testing.AllocsPerRun(1, shortAndLong)
			}
			if n > 0 && !underRaceDetector() {
				t.Errorf("a run on %d threads allocates %g times", threads, n)
			}
			if !slices.EqualFunc(shared, want, same) {
				t.Errorf("on %d threads, a shorter batch in between changes the results", threads)
			}
		}
	})
}

// underRaceDetector matters because a sync.Pool then drops buffers at random, and the kernels allocate new ones.
func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}
