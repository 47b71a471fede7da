package nn

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// cell has the weights of a recurrent cell, laid out as PyTorch's are, but transposed.
type cell struct {
	hidden                  int
	wInput, wHidden         ad.Value
	biasInput, biasOfHidden ad.Value
}

func (l *Layers) newCell(kind string, inputs, hidden, gates int) cell {
	name, bound := l.name(kind), 1/math.Sqrt(float64(hidden))
	param := func(part string, rows int) ad.Value {
		return l.add(name+"."+part, rows, gates*hidden, "uniform", bound)
	}
	return cell{hidden, param("weight_ih", inputs), param("weight_hh", hidden), param("bias_ih", 1), param("bias_hh", 1)}
}

func (c cell) project(x, h ad.Value) (fromInput, fromHidden ad.Value) {
	return ad.Add(ad.MatMul(x, c.wInput), c.biasInput), ad.Add(ad.MatMul(h, c.wHidden), c.biasOfHidden)
}

func (c cell) gate(all ad.Value, i int) ad.Value { return ad.Columns(all, i*c.hidden, (i+1)*c.hidden) }

// GRU returns a gated recurrent unit (Cho et al., 2014): a step from an input
// and a state to the next state. All calls of it share its weights.
func (l *Layers) GRU(inputs, hidden int) func(x, h ad.Value) ad.Value {
	c := l.newCell("gru", inputs, hidden, 3)
	return func(x, h ad.Value) ad.Value {
		fromX, fromH := c.project(x, h)
		reset := ad.Sigmoid(ad.Add(c.gate(fromX, 0), c.gate(fromH, 0)))
		update := ad.Sigmoid(ad.Add(c.gate(fromX, 1), c.gate(fromH, 1)))
		candidate := ad.Tanh(ad.Add(c.gate(fromX, 2), ad.Mul(reset, c.gate(fromH, 2))))
		return ad.Add(candidate, ad.Mul(update, ad.Sub(h, candidate)))
	}
}

// LSTM is like [Layers.GRU] for a long short-term memory, whose state is an
// output h and a memory c.
func (l *Layers) LSTM(inputs, hidden int) func(x, h, c ad.Value) (nextH, nextC ad.Value) {
	weights := l.newCell("lstm", inputs, hidden, 4)
	return func(x, h, c ad.Value) (ad.Value, ad.Value) {
		gates := ad.Add(weights.project(x, h))
		input, forget := ad.Sigmoid(weights.gate(gates, 0)), ad.Sigmoid(weights.gate(gates, 1))
		candidate, output := ad.Tanh(weights.gate(gates, 2)), ad.Sigmoid(weights.gate(gates, 3))
		c = ad.Add(ad.Mul(forget, c), ad.Mul(input, candidate))
		return ad.Mul(output, ad.Tanh(c)), c
	}
}
