package nn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// entityWidth includes a last column, which is 1 for an entity and 0 for padding.
const entityWidth = 7

func setNetwork(encode func(l *nn.Layers, entities, present ad.Value) ad.Value) nn.Builder {
	return nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		entities := ad.Reshape(x, entityWidth)
		present := ad.Columns(entities, entityWidth-1, entityWidth)
		h := encode(l, entities, present)
		return l.Dense(ad.ReLU(l.Dense(ad.Concat(ad.PoolMean(h, present), ad.PoolMax(h, present)), 64)), outputs)
	})
}

var setNetworks = map[string]nn.Builder{
	"deep sets": setNetwork(func(l *nn.Layers, entities, _ ad.Value) ad.Value {
		return ad.ReLU(l.Dense(ad.ReLU(l.Dense(entities, 64)), 64))
	}),
	"transformer": setNetwork(func(l *nn.Layers, entities, present ad.Value) ad.Value {
		return l.Transformer(l.Transformer(l.Dense(entities, 32), present, 4, 64), present, 4, 64)
	}),
}

// paddedSets returns sets with those numbers of entities, spread over the slots. The other columns of the padding hold junk.
func paddedSets(slots int, counts []int, junk float32) (x []float32) {
	rng, places := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4))
	for _, count := range counts {
		filled := places.Perm(slots)[:count]
		for slot := range slots {
			if slices.Contains(filled, slot) {
				x = append(append(x, gradcheck.Normal(rng, entityWidth-1, 1)...), 1)
			} else {
				x = append(append(x, slices.Repeat([]float32{junk}, entityWidth-1)...), 0)
			}
		}
	}
	return x
}

// learnFromSets returns a plan for a network's outputs and gradient. Each of its samples holds that many sets.
func learnFromSets(t testing.TB, build nn.Builder, x []float32, slots, setsPerSample int) (*ad.Plan, ad.Result, *ad.Params) {
	m, err := build.Build(slots*entityWidth, 3)
	if err != nil {
		t.Fatal(err)
	}
	_, _, size := m.Shape()
	params := ad.NewParams(make([]float32, size))
	m.Init(params.Values, rand.New(rand.NewPCG(5, 6)))
	var outputs ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		y, _ := m.Trace(ad.Reshape(g.Input(&x, setsPerSample*m.Inputs), m.Inputs), params, true)
		outputs = ad.Keep(y)
		ad.Backward(ad.Mean(ad.Square(y)), params)
	})
	if err == nil {
		err = plan.Run()
	}
	if err != nil {
		t.Fatal(err)
	}
	return plan, outputs, params
}

// The padding is NaN, so any layer that computed it would spoil its weights' gradient.
func TestPaddingIsNotComputedAndChangesNoBit(t *testing.T) {
	counts := []int{6, 0, 1, 3, 0, 5}
	for name, build := range setNetworks {
		_, want, wantParams := learnFromSets(t, build, paddedSets(6, counts, 0), 6, 1)
		for _, setsPerSample := range []int{1, 3} {
			_, got, params := learnFromSets(t, build, paddedSets(50, counts, float32(math.NaN())), 50, setsPerSample)
			if !slices.Equal(got.Floats(), want.Floats()) || !slices.Equal(params.Grads, wantParams.Grads) {
				t.Errorf("%s: with more padding and %d sets in a sample, the outputs %v or their gradient differ from %v", name, setsPerSample, got.Floats(), want.Floats())
			}
		}
		if _, empty, params := learnFromSets(t, build, paddedSets(4, []int{0, 0}, 1), 4, 1); !slices.Equal(empty.Floats()[:3], want.Floats()[3:6]) || !slices.Equal(params.Grads, params.Grads) {
			t.Errorf("%s: a batch of empty sets gives %v, or a gradient with NaN", name, empty.Floats())
		}
	}
}

func BenchmarkSets(b *testing.B) {
	for name, build := range setNetworks {
		for _, c := range []struct{ filled, slots, batch int }{{20, 20, 64}, {20, 20, 512}, {6, 6, 64}, {6, 50, 64}, {50, 50, 64}} {
			b.Run(fmt.Sprintf("%s/%d of %d/batch %d", name, c.filled, c.slots, c.batch), func(b *testing.B) {
				plan, _, _ := learnFromSets(b, build, paddedSets(c.slots, slices.Repeat([]int{c.filled}, c.batch), 0), c.slots, 1)
				for b.Loop() {
					_ = plan.Run()
				}
			})
		}
	}
}
