package gpu

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Recurrence is a recurrent cell over a batch of sequences, as package ad lays it out.
type Recurrence struct {
	LSTM  bool // or else a GRU
	Steps int
	// Records and Keep have a row for each step of each sequence.
	Records, Weights Matrix
	Keep             Buffer
}

// The operations of cells.comp.
const (
	beginStep = iota
	takeStep
	undoStep
)

// at views some columns of step t of each sequence.
func (r Recurrence) at(m Matrix, t, from, cols int) Matrix {
	return m.Data.Rows(r.Steps*m.Cols).ColRange(t*m.Cols+from, t*m.Cols+from+cols)
}

func (r Recurrence) launch(p *Program, op, t int, records, given, state, gradients any) {
	units := r.Weights.Rows
	n := r.Records.Rows / r.Steps * units
	p.launch("cells", groupsFor(n), records, r.Keep, given, state, gradients, op, flag(r.LSTM), n, units, r.Steps, t)
}

// Recur fills the records, given what the inputs add to the gates.
func (p *Program) Recur(r Recurrence, gates, bias Buffer, first Matrix) {
	records, state := written(r.Records.Data), first.Cols
	for t := range r.Steps {
		r.launch(p, beginStep, t, records, Buffer{}, first.Data, Buffer{})
		h := r.at(r.Records, t, state, r.Weights.Rows)
		p.Multiply(r.at(r.Records, t, 2*state, r.Weights.Cols), h.Plain(), r.Weights.Plain(), WithBias(bias, kernel.Identity))
		r.launch(p, takeStep, t, records, gates, Buffer{}, Buffer{})
	}
}

// RecurGradient is backpropagation through time, given the gradient of each h.
func (p *Program) RecurGradient(dst Matrix, r Recurrence, dy Buffer) {
	units, gates := r.Weights.Rows, r.Weights.Cols
	state := (1 + flag(r.LSTM)) * units
	dStates := p.Scratch(dst.Rows / r.Steps * state).Rows(state)
	for t := r.Steps - 1; t >= 0; t-- {
		r.launch(p, undoStep, t, r.Records.Data, dy, written(dStates.Data), written(dst.Data))
		if t > 0 {
			p.Multiply(dStates.ColRange(0, units), r.at(dst, t, dst.Cols-gates, gates).Plain(), r.Weights.Plain().T(), Accumulating)
		}
	}
}
