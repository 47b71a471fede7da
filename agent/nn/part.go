package nn

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// partKind begins the names of the parameters that [Layers.Apply] makes.
const partKind = "module"

// Apply returns the outputs of another network as a layer of this one, with new
// parameters that start as that network's do. It must be data, as one from [Define] is.
func (l *Layers) Apply(part *Module, x ad.Value) ad.Value {
	if part == nil || part.Acting == nil || part.trainingCode != nil {
		ad.Failf("only a network that is data can be a layer; write it with nn.Define")
	}
	function := part.Acting
	if part.Training != nil && l.Training() {
		function = part.Training
	}
	_, _, size := part.Shape()
	prefix, made := l.name(partKind)+".", 0
	return ad.Replay(function, x, func(t netfile.Tensor) ad.Value {
		param, isBuffer := l.add(prefix+t.Name, t.Rows, t.Cols, netfile.CustomInit, 0), part.Parameters[made].Buffer
		if made++; made == 1 { // The part's other tensors follow this one, and all are drawn together.
			l.customInits[prefix+t.Name] = func(first []float32, rng *rand.Rand) { part.Init(first[:size], rng) }
		}
		if l.parameters[len(l.parameters)-1].Buffer = isBuffer; isBuffer {
			return ad.Detach(param)
		}
		return param
	})[0]
}

// TracePart applies only a part of the network to x, as it acts: the last that its definition gave to [Layers.Apply].
func (m *Module) TracePart(part *Module, x ad.Value, p *ad.Params) ad.Value {
	_, _, end := m.Shape()
	for _, t := range slices.Backward(m.Parameters) {
		if strings.HasPrefix(t.Name, partKind+".") {
			break
		}
		end -= t.Rows * t.Cols
	}
	_, _, size := part.Shape()
	return ad.Replay(part.Acting, x, part.tensorsIn(x.Graph(), p, end-size))[0]
}
