package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Architecture describes the built-in network: convolutions over any images,
// and then dense layers, the last of them linear.
type Architecture struct {
	// Towers are convolutions over the images among the inputs, in their order.
	// The first dense layer takes what they give, and then the other inputs.
	Towers []Tower
	// Entities encodes the sets among the inputs. What it gives follows what the Towers give.
	Entities SetEncoder
	// Encoder, if set, turns the inputs into features in place of the Towers and Entities.
	Encoder func(l *Layers, x ad.Value) ad.Value
	// Hidden holds the width of each hidden layer.
	Hidden []int
	// Activation is "tanh" or "relu".
	Activation string
	// Init is "uniform" (PyTorch's default; also when empty), "lecun" (Flax's)
	// or "orthogonal" (gain √2, and HeadGain for the last layer).
	Init string
	// HeadGain is 1 if left at 0.
	HeadGain float64
	// LayerNorm puts a layer norm before the activation of each hidden layer.
	LayerNorm bool
	// Extractor is how many of the hidden layers come before the [Layers.Features].
	Extractor int
	// Memory, if set, follows the inputs, or with Towers the extractor.
	Memory Memory
}

// Conv is a convolution without padding. In a [Tower], a ReLU follows it.
type Conv struct {
	Filters int `json:"filters"`
	// Height and Width are those of a filter.
	Height int `json:"height"`
	Width  int `json:"width"`
	Stride int `json:"stride"`
}

// Tower is a stack of convolutions over one image. The image is the inputs from
// Offset on, as an array of Planes × Height × Width × Depth, and has
// Planes × Depth channels: so they may come first, last or both. Each
// convolution gives one plane, whose depth is its filters.
type Tower struct {
	Offset int    `json:"offset"`
	Planes int    `json:"planes"`
	Height int    `json:"height"`
	Width  int    `json:"width"`
	Depth  int    `json:"depth"`
	Convs  []Conv `json:"convs"`
}

// Image returns the tower's image among the inputs x.
func (t Tower) Image(x ad.Value) ad.Value {
	layout := ad.Image{Planes: t.Planes, Height: t.Height, Width: t.Width, Depth: t.Depth}
	return ad.AsImage(ad.Columns(x, t.Offset, t.Offset+t.size()), layout)
}

// size is 0 if the image is impossible.
func (t Tower) size() int {
	total := 1
	for _, side := range []int{t.Planes, t.Height, t.Width, t.Depth} {
		if side < 1 || side > maxParams/total {
			return 0
		}
		total *= side
	}
	return total
}

var activations = map[string]func(ad.Value) ad.Value{"tanh": ad.Tanh, "relu": ad.ReLU}

// Build is a [Builder]. Its network is a [Module], with weights of inputs × outputs
// and then the biases for each layer in turn.
func (a Architecture) Build(inputs, outputs int) (Network, error) {
	if activations[a.Activation] == nil {
		return nil, fmt.Errorf("unknown activation %q; use tanh or relu", a.Activation)
	}
	if a.Extractor < 0 || a.Extractor > len(a.Hidden) {
		return nil, fmt.Errorf("the extractor cannot have %d of the %d hidden layers", a.Extractor, len(a.Hidden))
	}
	if size := a.Memory.Size(); a.Memory != (Memory{}) && (size < 1 || size >= min(inputs, outputs)) {
		return nil, fmt.Errorf("a network of %d inputs and %d outputs cannot have the memory %+v, whose state is among both", inputs, outputs, a.Memory)
	}
	a = a.clone()
	m, err := Define(a.define).Build(inputs, outputs)
	if err != nil {
		return nil, err
	}
	m.Architecture = &a
	return m, nil
}

func (a Architecture) define(l *Layers, x ad.Value, outputs int) ad.Value {
	size := a.Memory.Size()
	if size == 0 {
		return a.head(l, a.Trunk(l, x), outputs)
	}
	var next ad.Value
	inputs := x.Cols() - size
	hidden := a.trunk(l, ad.Columns(x, 0, inputs), func(features ad.Value) (y ad.Value) {
		y, next = l.step(a.Memory, features, ad.Columns(x, inputs, x.Cols()))
		return y
	})
	return ad.Concat(a.head(l, hidden, outputs-size), next)
}

// Trunk applies the convolutions and the hidden layers, for a [Definition] with
// an end of its own. It leaves out any Memory.
func (a Architecture) Trunk(l *Layers, x ad.Value) ad.Value {
	return a.trunk(l, x, func(x ad.Value) ad.Value { return x })
}

func (a Architecture) trunk(l *Layers, x ad.Value, remember func(ad.Value) ad.Value) ad.Value {
	x = a.Convolve(l, x)
	checkWidths(slices.Concat([]int{x.Cols()}, a.Hidden))
	l.Features(x)
	beforeMemory := 0
	if len(a.Towers) > 0 {
		beforeMemory = a.Extractor
	}
	for i := 0; ; i++ {
		if i == beforeMemory {
			x = remember(x)
		}
		if i == len(a.Hidden) {
			return x
		}
		if x = a.Activate(a.Linear(l, x, a.Hidden[i])); i < a.Extractor {
			l.Features(x)
		}
	}
}

// Linear is a hidden layer before its activation: a dense layer, and any layer norm.
func (a Architecture) Linear(l *Layers, x ad.Value, width int) ad.Value {
	if x = l.Dense(x, width); a.LayerNorm {
		return l.LayerNorm(x)
	}
	return x
}

// Activate applies the activation.
func (a Architecture) Activate(x ad.Value) ad.Value {
	if activations[a.Activation] == nil {
		ad.Failf("unknown activation %q; use tanh or relu", a.Activation)
	}
	return activations[a.Activation](x)
}

func (a Architecture) head(l *Layers, x ad.Value, outputs int) ad.Value {
	if scores, present, ok := a.Pointer(l, x, outputs); ok {
		return ad.Flatten(ad.ZeroPadding(scores, present))
	}
	checkWidths([]int{x.Cols(), outputs})
	l.Gain = a.headGain()
	return l.Dense(x, outputs)
}

func (a Architecture) headGain() float64 { return cmp.Or(a.HeadGain, 1) }

// Convolve returns what the towers and the sets give, followed by the inputs that are in none.
// A network begins with it, so it also sets the Init of l.
func (a Architecture) Convolve(l *Layers, x ad.Value) ad.Value {
	if l.Init = a.Init; a.Encoder != nil {
		return a.Encoder(l, x)
	}
	a.Entities.check(x.Cols())
	var towers, plain []ad.Value
	read, taken := 0, a.Entities.spans()
	slices.SortFunc(taken, func(a, b netfile.Span) int { return a.Lo - b.Lo })
	passOn := func(upTo int) {
		for read < upTo {
			gap := netfile.Span{Lo: upTo, Hi: upTo}
			if len(taken) > 0 && taken[0].Lo < upTo {
				gap, taken = taken[0], taken[1:]
			}
			if read < gap.Lo {
				plain = append(plain, ad.Columns(x, read, gap.Lo))
			}
			read = gap.Hi
		}
	}
	for i, t := range a.Towers {
		if t.size() == 0 || t.Offset < read || t.Offset > x.Cols()-t.size() {
			ad.Failf("tower %d must read an image among the %d inputs, after that of the tower before", i, x.Cols())
		}
		if len(t.Convs) == 0 {
			ad.Failf("tower %d: it needs a convolution", i)
		}
		passOn(t.Offset)
		image := t.Image(x)
		for _, c := range t.Convs {
			image = ad.ReLU(l.Conv(image, c))
		}
		towers, read = append(towers, image), t.Offset+t.size()
	}
	passOn(x.Cols())
	return ad.Concat(slices.Concat(towers, a.Entities.pool(l, x, slices.Concat(towers, plain)), plain)...)
}

func checkWidths(widths []int) {
	var weights int64 // which cannot overflow on a 32-bit system
	for i, out := range widths[1:] {
		in := widths[i]
		if weights += (int64(in) + 1) * int64(out); min(in, out) < 1 || max(in, out) > maxParams || weights > maxParams {
			ad.Failf("layers of %v are not possible: each needs a unit, and all together at most %d weights", widths, maxParams)
		}
	}
}

func (a Architecture) clone() Architecture {
	a.Hidden, a.Towers = slices.Clone(a.Hidden), slices.Clone(a.Towers)
	a.Entities.Sets, a.Entities.Hidden = slices.Clone(a.Entities.Sets), slices.Clone(a.Entities.Hidden)
	for i := range a.Towers {
		a.Towers[i].Convs = slices.Clone(a.Towers[i].Convs)
	}
	return a
}
