package nn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Layers makes the layers of one network. Each call makes new parameters, which
// lie in the network's vector in the order of the calls.
type Layers struct {
	// Init and Gain set the first weights of the layers made from now on. Init is
	// "uniform" (PyTorch's default; also when empty), "lecun" (Flax's) or
	// "orthogonal", which alone has a Gain: √2 if left at 0.
	Init string
	Gain float64
	// BatchEps is what the batch norms made from now on add to a variance: 1e-5 if left at 0.
	BatchEps float64

	tensor              func(ad.Tensor) ad.Value
	training, askedMode bool
	features            ad.Value

	counts  map[string]int // of each kind of layer so far
	size    int            // of the parameters so far
	inits   []func(params []float32, rng *rand.Rand)
	buffers []Span
}

// Span is the parameters from Lo to Hi-1.
type Span struct{ Lo, Hi int }

// Training reports whether the network is being traced for a loss, rather than to act.
func (l *Layers) Training() bool {
	l.askedMode = true
	return l.training
}

// Param returns a new trainable matrix. Init draws its first values, or is nil for zeros.
func (l *Layers) Param(name string, rows, cols int, init func(values []float32, rng *rand.Rand)) ad.Value {
	param, lo := l.tensor(ad.Tensor{Name: name, Rows: rows, Cols: cols}), l.size
	if int64(l.size)+int64(rows)*int64(cols) > maxParams {
		ad.Failf("a network may have at most %d weights", maxParams)
	}
	l.size += rows * cols
	if hi := l.size; init != nil {
		l.inits = append(l.inits, func(params []float32, rng *rand.Rand) { init(params[lo:hi], rng) })
	}
	return param
}

// Buffer returns a new row that is stored with the parameters but not trained,
// such as a running statistic. Change it with [ad.Assign] when Training.
func (l *Layers) Buffer(name string, cols int, first float32) ad.Value {
	l.buffers = append(l.buffers, Span{l.size, l.size + cols})
	return ad.Detach(l.Param(name, 1, cols, filled(first)))
}

func filled(x float32) func([]float32, *rand.Rand) {
	return func(values []float32, _ *rand.Rand) { kernel.Fill(values, x) }
}

// Features marks x as what share_features_extractor hands to the value function.
func (l *Layers) Features(x ad.Value) { l.features = x }

// name returns one for the next layer of a kind.
func (l *Layers) name(kind string) string {
	l.counts[kind]++
	return fmt.Sprint(kind, ".", l.counts[kind]-1)
}

func (l *Layers) weightsAndBias(kind string, inputs, outputs int) (weights, bias ad.Value) {
	init, gain := initializers[l.Init], cmp.Or(l.Gain, math.Sqrt2)
	if init == nil {
		ad.Failf("unknown initialiser %q; use uniform, lecun or orthogonal", l.Init)
	}
	name, lo := l.name(kind), l.size
	weights, bias = l.Param(name+".weight", inputs, outputs, nil), l.Param(name+".bias", 1, outputs, nil)
	l.inits = append(l.inits, func(params []float32, rng *rand.Rand) {
		init(kernel.Dense(inputs, outputs, params[lo:]), params[lo+inputs*outputs:][:outputs], gain, rng)
	})
	return weights, bias
}

// Dense returns x·W + b.
func (l *Layers) Dense(x ad.Value, outputs int) ad.Value {
	weights, bias := l.weightsAndBias("dense", x.Cols(), outputs)
	return ad.Add(ad.MatMul(x, weights), bias)
}

// Conv returns a convolution, with no activation, of images that [ad.AsImage]
// has marked. To keep their size, give it [ad.Pad] of them.
func (l *Layers) Conv(images ad.Value, c Conv) ad.Value {
	layout, ok := images.Image()
	if !ok {
		ad.Failf("%v is not an image; say how it is laid out with ad.AsImage", images)
	}
	if min(c.Filters, c.Height, c.Width, c.Stride) < 1 || c.Height > layout.Height || c.Width > layout.Width || c.Stride > maxParams {
		ad.Failf("the convolution %+v does not fit an image of %d×%d", c, layout.Height, layout.Width)
	}
	weights, bias := l.weightsAndBias("conv", layout.Planes*c.Height*c.Width*layout.Depth, c.Filters)
	return ad.Conv(images, weights, bias, c.Height, c.Width, c.Stride)
}

// Residual returns x + Dense(ReLU(Dense(LayerNorm(x)))), with that many hidden units.
func (l *Layers) Residual(x ad.Value, hidden int) ad.Value {
	return ad.Add(x, l.Dense(ad.ReLU(l.Dense(l.LayerNorm(x), hidden)), x.Cols()))
}
