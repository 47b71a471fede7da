package nn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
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

	tensor              func(netfile.Tensor) ad.Value
	training, askedMode bool
	features            ad.Value
	chosen              embeddedSet // from which a pointer network chooses
	scope               string      // begins the names of the layers made now

	counts      map[string]int // of each kind of layer so far
	size        int64          // of the parameters so far
	parameters  []netfile.Parameter
	customInits map[string]func(values []float32, rng *rand.Rand) // by the parameter's name
}

func newLayers(tensor func(netfile.Tensor) ad.Value, training bool) *Layers {
	return &Layers{tensor: tensor, training: training, counts: map[string]int{}, customInits: map[string]func([]float32, *rand.Rand){}}
}

// Training reports whether the network is being traced for a loss, rather than to act.
func (l *Layers) Training() bool {
	l.askedMode = true
	return l.training
}

// add returns a new parameter, whose first values come from the named initialiser.
func (l *Layers) add(name string, rows, cols int, init string, scale float64) ad.Value {
	t := netfile.Tensor{Name: name, Rows: rows, Cols: cols}
	param := l.tensor(t)
	if l.size += int64(rows) * int64(cols); l.size > maxParams {
		ad.Failf("a network may have at most %d weights", maxParams)
	}
	l.parameters = append(l.parameters, netfile.Parameter{Tensor: t, Init: init, Scale: scale})
	return param
}

// Param returns a new trainable matrix. Init draws its first values, or is nil for zeros.
func (l *Layers) Param(name string, rows, cols int, init func(values []float32, rng *rand.Rand)) ad.Value {
	if init == nil {
		return l.add(name, rows, cols, "", 0)
	}
	l.customInits[name] = init
	return l.add(name, rows, cols, netfile.CustomInit, 0)
}

// Buffer returns a new row that is stored with the parameters but not trained,
// such as a running statistic. Change it with [ad.Assign] when Training.
func (l *Layers) Buffer(name string, cols int, first float32) ad.Value {
	buffer := l.add(name, 1, cols, "constant", float64(first))
	l.parameters[len(l.parameters)-1].Buffer = true
	return ad.Detach(buffer)
}

// Features marks x as what share_features_extractor hands to the value function.
func (l *Layers) Features(x ad.Value) { l.features = x }

// name returns one for the next layer of a kind.
func (l *Layers) name(kind string) string {
	kind = l.scope + kind
	l.counts[kind]++
	return fmt.Sprint(kind, ".", l.counts[kind]-1)
}

func (l *Layers) weightsAndBias(kind string, inputs, outputs int) (weights, bias ad.Value) {
	name, std := l.name(kind), 1/math.Sqrt(float64(inputs))
	switch l.Init {
	case "", "uniform":
		return l.add(name+".weight", inputs, outputs, "uniform", std), l.add(name+".bias", 1, outputs, "uniform", std)
	case "lecun":
		weights = l.add(name+".weight", inputs, outputs, l.Init, std)
	case "orthogonal":
		weights = l.add(name+".weight", inputs, outputs, l.Init, cmp.Or(l.Gain, math.Sqrt2))
	default:
		ad.Failf("unknown initialiser %q; use uniform, lecun or orthogonal", l.Init)
	}
	return weights, l.Param(name+".bias", 1, outputs, nil)
}

// Dense returns x·W + b.
func (l *Layers) Dense(x ad.Value, outputs int) ad.Value {
	weights, bias := l.weightsAndBias("dense", x.Cols(), outputs)
	return ad.Add(ad.MatMul(x, weights), bias)
}

// UnitDense returns x·W, where the incoming weights of each unit have length 1. A learner scales them back
// to that length after each step. Before a normalization layer, that keeps growing weights from slowing learning down.
func (l *Layers) UnitDense(x ad.Value, outputs int) ad.Value {
	return ad.MatMul(x, l.add(l.name("unit_dense")+".weight", x.Cols(), outputs, netfile.UnitInit, 0))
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

// Attention returns multi-head self-attention among the rows of each sample, such as [ad.Entities].
// It ignores the rows where the column present is 0, unless that is the zero Value.
func (l *Layers) Attention(x, present ad.Value, heads int) ad.Value {
	width := x.Cols()
	return l.Dense(ad.Attention(l.Dense(x, width), l.Dense(x, width), l.Dense(x, width), present, heads), width)
}

// Transformer returns a pre-norm transformer encoder layer: x + Attention(LayerNorm(x)),
// and then a [Layers.Residual] with that many hidden units.
func (l *Layers) Transformer(x, present ad.Value, heads, hidden int) ad.Value {
	return l.Residual(ad.Add(x, l.Attention(l.LayerNorm(x), present, heads)), hidden)
}
