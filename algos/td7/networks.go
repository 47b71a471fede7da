package td7

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// avgL1Norm divides each row by its mean absolute value.
func avgL1Norm(x ad.Value) ad.Value {
	return ad.Mul(x, ad.Div(1, ad.Max(ad.Div(ad.RowSum(ad.Abs(x)), x.Cols()), 1e-8)))
}

func hidden(arch nn.Architecture, l *nn.Layers, x ad.Value, activate func(ad.Value) ad.Value) ad.Value {
	for _, width := range arch.Hidden {
		x = activate(arch.Linear(l, x, width))
	}
	return x
}

// encoderTrunk is that of both z(s) and z(s, a).
func encoderTrunk(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
	return hidden(arch, l, arch.Convolve(l, x), ad.ELU)
}

// join passes raw inputs through one normalised linear layer, and sets the embeddings beside them.
func join(arch nn.Architecture, l *nn.Layers, raw, embeddings ad.Value) ad.Value {
	return ad.Concat(avgL1Norm(l.Dense(arch.Convolve(l, raw), arch.Hidden[0])), embeddings)
}

// actorTrunk begins with the frozen copy of z(s), so that a policy is one network.
// That copy's parameters come first and get no gradient. Its output is the features.
func (cfg Config) actorTrunk(arch nn.Architecture, l *nn.Layers, obs ad.Value) ad.Value {
	zs := ad.Detach(avgL1Norm(l.Dense(encoderTrunk(arch, l, obs), cfg.EmbeddingSize)))
	l.Features(zs)
	return hidden(arch, l, join(arch, l, obs, zs), arch.Activate)
}

// criticTrunk takes s, a, z(s, a) and z(s).
func (cfg Config) criticTrunk(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
	raw := x.Cols() - 2*cfg.EmbeddingSize
	return hidden(arch, l, join(arch, l, ad.Columns(x, 0, raw), ad.Columns(x, raw, x.Cols())), ad.ELU)
}
