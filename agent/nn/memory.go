package nn

import "github.com/gymbridge/gymbridge/agent/ad"

// Memory is a recurrent layer. A network with one takes its state after its
// other inputs, and gives the next state after its other outputs. The zero value is none.
type Memory struct {
	// Cell is "lstm" or "gru".
	Cell   string `json:"cell"`
	Hidden int    `json:"hidden"`
}

// Size returns the width of the state: h, and for an LSTM then c. It is 0 at the start of an episode.
func (m Memory) Size() int { return m.Hidden * map[string]int{"lstm": 2, "gru": 1}[m.Cell] }

// step returns the layer's output and its next state.
func (m Memory) step(l *Layers, x, state ad.Value) (y, next ad.Value) {
	if m.Cell == "gru" {
		h := l.GRU(x.Cols(), m.Hidden)(x, state)
		return h, h
	}
	h, c := l.LSTM(x.Cols(), m.Hidden)(x, ad.Columns(state, 0, m.Hidden), ad.Columns(state, m.Hidden, m.Size()))
	return h, ad.Concat(h, c)
}

// run is step for whole sequences, with the same parameters.
func (m Memory) run(l *Layers, x, first, keep ad.Value) ad.Value {
	recur, gates := ad.LSTM, 4
	if m.Cell == "gru" {
		recur, gates = ad.GRU, 3
	}
	c := l.newCell(m.Cell, x.Cols(), m.Hidden, gates)
	return recur(ad.Sequences{Gates: ad.Add(ad.MatMul(x, c.wInput), c.biasInput), First: first, Keep: keep}, c.wHidden, c.biasOfHidden)
}

// TraceSequences applies a network with a [Memory] to sequences, and returns its
// outputs without the states. Each sample of x has a row for each step; first and
// keep are as in [ad.Sequences].
func (n *Layered) TraceSequences(x, first, keep ad.Value, p *ad.Params) ad.Value {
	if n.arch == nil || n.arch.Memory.Size() == 0 {
		ad.Failf("the network has no memory")
	}
	a, l := n.arch, &Layers{tensor: n.tensorsIn(x.Graph(), p), counts: map[string]int{}}
	return a.head(l, a.trunk(l, x, func(x ad.Value) ad.Value { return a.Memory.run(l, x, first, keep) }), n.outputs-a.Memory.Size())
}
