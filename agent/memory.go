package agent

import (
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// runner runs a policy's network on rows of inputs and their states.
type runner struct {
	pass    nn.Pass
	visible visible
	// The widths of a row of inputs, of a state and of the head's outputs.
	width, state, head int

	joined, outputs []float32
}

func (m *model) newRunner(pool *nn.Pool, width int, v visible) runner {
	weights, _ := m.split()
	_, outputs, _ := m.network.Shape()
	state := m.design.Memory.Size()
	return runner{pass: m.network.Bind(weights, pool), visible: v, width: width, state: state, head: outputs - state}
}

// forward returns the head's outputs, and writes the next states, if next is not
// nil. Nil states are those at the start of an episode.
func (r *runner) forward(inputs, states, next []float32) []float32 {
	if r.state == 0 && r.visible == nil {
		return r.pass.Forward(inputs)
	}
	rows := len(inputs) / r.width
	r.joined = r.joined[:0]
	for i := range rows {
		r.joined = append(r.visible.append(r.joined, floats.Row(inputs, i, r.width)), make([]float32, r.state)...)
		copy(r.joined[len(r.joined)-r.state:], floats.Row(states, i, r.state))
	}
	all := r.pass.Forward(r.joined)
	r.outputs = r.outputs[:0]
	for i := range rows {
		row := floats.Row(all, i, r.head+r.state)
		r.outputs = append(r.outputs, row[:r.head]...)
		copy(floats.Row(next, i, r.state), row[r.head:])
	}
	return r.outputs
}

// Reset tells an actor that an episode starts, in every row of its batch, and that
// the next batch may have another size. It clears what a policy with memory
// remembers, and does nothing to any other.
func (a *Actor) Reset() { a.states = a.states[:0] }

// ResetRow is [Actor.Reset] for the env in one row of the batch.
func (a *Actor) ResetRow(row int) {
	if size := a.runner.state; row >= 0 && size > 0 && row < len(a.states)/size {
		clear(floats.Row(a.states, row, size))
	}
}
