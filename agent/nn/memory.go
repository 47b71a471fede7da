package nn

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Memory is a recurrent layer, with a Cell, "lstm" or "gru", of Hidden units. A
// network with one takes its state after its other inputs, and gives the next
// state after its other outputs. The zero value is none.
type Memory = netfile.Memory

// step returns a memory's output and its next state.
func (l *Layers) step(m Memory, x, state ad.Value) (y, next ad.Value) {
	if m.Cell == "gru" {
		h := l.GRU(x.Cols(), m.Hidden)(x, state)
		return h, h
	}
	h, c := l.LSTM(x.Cols(), m.Hidden)(x, ad.Columns(state, 0, m.Hidden), ad.Columns(state, m.Hidden, m.Size()))
	return h, ad.Concat(h, c)
}

// TraceSequences applies a network with a [Memory] to sequences, and returns its
// outputs without the states. Each sample of x has a row for each step; first and
// keep are as in [ad.Sequences].
func (m *Module) TraceSequences(x, first, keep ad.Value, p *ad.Params) ad.Value {
	a := m.Architecture
	if a == nil || a.Memory.Size() == 0 {
		ad.Failf("the network has no memory")
	}
	l := newLayers(m.tensorsIn(x.Graph(), p, 0), false)
	stepwise, head := a.overSteps()
	hidden := stepwise.trunk(l, x, func(x ad.Value) ad.Value {
		c := l.newCell(a.Memory.Cell, x.Cols(), a.Memory.Hidden, map[string]int{"gru": 3, "lstm": 4}[a.Memory.Cell])
		gates := ad.Add(ad.MatMul(x, c.wInput), c.biasInput)
		return ad.Recur(ad.Sequences{LSTM: a.Memory.Cell == "lstm", Gates: gates, First: first, Keep: keep}, c.wHidden, c.biasOfHidden)
	})
	return head(l, hidden, m.Outputs-a.Memory.Size())
}
