package nn

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Set is a set of entities among a network's inputs: Rows rows of Cols inputs, from
// Offset on. The last input of a row is 1 for an entity, and a row of padding is all zero.
type Set struct{ Offset, Rows, Cols int }

// Entities returns the set's rows among the inputs x, and a column that is 1 for those that are not padding.
func (s Set) Entities(x ad.Value) (entities, present ad.Value) {
	rows := ad.Reshape(ad.Columns(x, s.Offset, s.span().Hi), s.Cols)
	return ad.Columns(rows, 0, s.Cols-1), ad.Columns(rows, s.Cols-1, s.Cols)
}

func (s Set) span() netfile.Span { return netfile.Span{Lo: s.Offset, Hi: s.Offset + s.Rows*s.Cols} }

// SetEncoder turns each of its Sets into features that depend neither on the order
// of the entities nor on the number of slots. The zero value has none.
type SetEncoder struct {
	Sets []Set
	// Hidden holds the widths of the ReLU layers that all the entities of a set share. It is 64, 64 if empty.
	Hidden []int
	// Attention lets the entities of a set attend to each other after those layers.
	Attention bool
	// If Actions is not 0, that many actions choose from Sets[Chosen]. A network that has
	// equally many outputs for each action then computes them from that action's entity.
	Actions, Chosen int
	// The network does not read the inputs from MaskFrom to MaskTo-1, which hold a mask of those actions.
	MaskFrom, MaskTo int
}

// embeddedSet has a row of features for each slot of a set.
type embeddedSet struct{ entities, present ad.Value }

// spans returns the inputs that the encoder accounts for.
func (e SetEncoder) spans() (spans []netfile.Span) {
	for _, set := range e.Sets {
		spans = append(spans, set.span())
	}
	if e.MaskTo > e.MaskFrom {
		spans = append(spans, netfile.Span{Lo: e.MaskFrom, Hi: e.MaskTo})
	}
	return spans
}

// pool returns the features of each set. Every entity also sees the context, which is the rest of the inputs.
func (e SetEncoder) pool(l *Layers, x ad.Value, context []ad.Value) (pooled []ad.Value) {
	hidden := e.Hidden
	if len(hidden) == 0 {
		hidden = []int{64, 64}
	}
	for i, set := range e.Sets {
		l.scope = "entity_"
		entities, present := set.Entities(x)
		h := l.Dense(entities, hidden[0])
		if len(context) > 0 {
			h = ad.Add(h, ad.Repeat(l.project("context", ad.Concat(context...), hidden[0]), h))
		}
		h = ad.ReLU(h)
		for _, width := range hidden[1:] {
			h = ad.ReLU(l.Dense(h, width))
		}
		if e.Attention {
			l.scope = "attention_"
			h = l.Transformer(h, present, attentionHeads(h.Cols()), h.Cols())
		}
		if e.Actions > 0 && i == e.Chosen {
			l.chosen = embeddedSet{h, present}
		}
		// A sum would leave the trained range on a larger set. In its place the mean is scaled by
		// the logarithm of the count, which is about 2 for a small set.
		mean, logCount := ad.PoolMean(h, present), ad.Log(ad.Add(ad.PoolSum(present, ad.Value{}), 1))
		pooled = append(pooled, ad.Mul(mean, ad.Mul(logCount, 0.5)), mean, ad.PoolMax(h, present), ad.Sub(logCount, 2))
	}
	l.scope = ""
	return pooled
}

// project is a dense layer of another name.
func (l *Layers) project(kind string, x ad.Value, outputs int) ad.Value {
	weights, bias := l.weightsAndBias(kind, x.Cols(), outputs)
	return ad.Add(ad.MatMul(x, weights), bias)
}

// attentionHeads returns 4, or as many as divide the width.
func attentionHeads(width int) int { return min(width&-width, 4) }

// Pointer returns the outputs for each entity from which the actions choose, given what the trunk
// gives, and a column that is 0 for padding. It reports false if the network is no pointer network.
func (a Architecture) Pointer(l *Layers, h ad.Value, outputs int) (scores, present ad.Value, ok bool) {
	chosen, e := l.chosen, a.Entities
	if chosen.entities == (ad.Value{}) || outputs%e.Actions != 0 {
		return scores, present, false
	}
	l.Gain, l.scope = 0, "pointer_"
	width := chosen.entities.Cols()
	joint := ad.ReLU(ad.Add(l.Dense(chosen.entities, width), ad.Repeat(l.Dense(h, width), chosen.entities)))
	l.Gain, l.scope = a.headGain(), ""
	return l.Dense(joint, outputs/e.Sets[e.Chosen].Rows), chosen.present, true
}

// overSteps returns the architecture and its head for samples that have a row for each step.
// Pooling takes all the rows of a sample, so the layers on either side of the memory go through [Layers.eachRow].
func (a Architecture) overSteps() (_ Architecture, head func(l *Layers, h ad.Value, outputs int) ad.Value) {
	if len(a.Entities.Sets) == 0 {
		return a, a.head
	}
	var chosen []ad.Value // Its entities and their presence, each in one row.
	stepwise := a
	stepwise.Encoder = func(l *Layers, x ad.Value) ad.Value {
		results := l.eachRow(x, func(x ad.Value) []ad.Value {
			features := a.Convolve(l, x)
			if a.Entities.Actions == 0 {
				return []ad.Value{features}
			}
			return []ad.Value{features, ad.Flatten(ad.ZeroPadding(l.chosen.entities, l.chosen.present)), ad.Flatten(l.chosen.present)}
		})
		chosen = results[1:]
		return results[0]
	}
	return stepwise, func(l *Layers, h ad.Value, outputs int) ad.Value {
		return l.eachRow(ad.Concat(append([]ad.Value{h}, chosen...)...), func(x ad.Value) []ad.Value {
			if len(chosen) > 0 {
				slots, end := chosen[1].Cols(), h.Cols()+chosen[0].Cols()
				l.chosen = embeddedSet{ad.Reshape(ad.Columns(x, h.Cols(), end), chosen[0].Cols()/slots), ad.Reshape(ad.Columns(x, end, x.Cols()), 1)}
			}
			return []ad.Value{a.head(l, ad.Columns(x, 0, h.Cols()), outputs)}
		})[0]
	}
}

// eachRow applies some layers to each row of x as if it were a sample of its own, as replaying a stored function does.
func (l *Layers) eachRow(x ad.Value, layers func(x ad.Value) []ad.Value) []ad.Value {
	outer := l.tensor
	f, _, err := ad.Record(x.Cols(), false, func(x ad.Value, tensor func(netfile.Tensor) ad.Value) []ad.Value {
		l.tensor = tensor
		return layers(x)
	})
	if l.tensor = outer; err != nil {
		ad.Failf("%v", err)
	}
	return ad.Replay(f, x, outer)
}

func (e SetEncoder) check(inputs int) {
	fits := func(s Set) bool {
		return s.Offset >= 0 && s.Rows > 0 && s.Cols > 1 && s.Rows <= (inputs-s.Offset)/s.Cols
	}
	if slices.ContainsFunc(e.Sets, func(s Set) bool { return !fits(s) }) {
		ad.Failf("the sets %+v must lie among the %d inputs", e.Sets, inputs)
	}
	if e.Actions != 0 && (e.Chosen < 0 || e.Chosen >= len(e.Sets) || e.Actions < 0 || e.Actions%e.Sets[e.Chosen].Rows != 0) {
		ad.Failf("%d actions cannot choose from set %d of %+v", e.Actions, e.Chosen, e.Sets)
	}
}
