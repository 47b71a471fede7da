// Package netfile holds a network as data, in the JSON that docs/formats.md
// describes. Package ad records and runs its functions, and package nn makes
// and initialises its parameters.
package netfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
)

// Description is all that training needs to know of a network.
type Description struct {
	Inputs  int `json:"inputs"`
	Outputs int `json:"outputs"`
	// Parameters lie end to end in the network's vector, in this order.
	Parameters []Parameter `json:"parameters"`
	// Acting computes the outputs, and then the features if the network marks
	// any. It is nil for a network that differentiates itself.
	Acting *Function `json:"acting"`
	// Training replaces Acting in a loss. It is nil unless the network differs there, as batch norm does.
	// It may also have the primitives sum, dot, rows, column_sum, centred_sums, standardize_columns,
	// sort and assign, which only Go reads.
	Training *Function `json:"training,omitempty"`
}

// Shape returns the width of an input row and of an output row, and the number of parameters.
func (d *Description) Shape() (inputs, outputs, params int) {
	for _, p := range d.Parameters {
		params += p.Rows * p.Cols
	}
	return d.Inputs, d.Outputs, params
}

// Span is the elements of a vector from Lo to Hi-1.
type Span struct{ Lo, Hi int }

// Buffers returns the parts of the parameter vector that are not trained.
func (d *Description) Buffers() (spans []Span) {
	for span, p := range d.Spans() {
		if p.Buffer {
			spans = append(spans, span)
		}
	}
	return spans
}

// Spans yields each parameter with its part of the parameter vector.
func (d *Description) Spans() iter.Seq2[Span, Parameter] {
	return func(yield func(Span, Parameter) bool) {
		var span Span
		for _, p := range d.Parameters {
			if span = (Span{span.Hi, span.Hi + p.Rows*p.Cols}); !yield(span, p) {
				return
			}
		}
	}
}

// OutputLayer returns where the weights and the bias lie of the dense layer that gives the first
// output. It reports false unless that layer has one column and no activation, and nothing else reads it or its parameters.
func (d *Description) OutputLayer() (weights, bias Span, ok bool) {
	if d.Acting == nil {
		return weights, bias, false
	}
	weights, bias, ok = d.Acting.outputLayer()
	if d.Training != nil {
		w, b, inTraining := d.Training.outputLayer()
		ok = ok && inTraining && w == weights && b == bias
	}
	return weights, bias, ok
}

func (f *Function) outputLayer() (weights, bias Span, ok bool) {
	reads, spans, lo := make([]int, len(f.Nodes)), make([]Span, len(f.Nodes)), 0
	for i, n := range f.Nodes {
		if t := (Tensor{}); n.Op == "tensor" && n.DecodeArgs(&t) == nil {
			spans[i], lo = Span{lo, lo + t.Rows*t.Cols}, lo+t.Rows*t.Cols
		}
		for _, operand := range n.In {
			reads[operand]++
		}
	}
	for _, output := range f.Outputs {
		reads[output]++
	}
	at := f.Outputs[0]
	for f.Nodes[at].Op == "concat" && reads[at] == 1 {
		at = f.Nodes[at].In[0]
	}
	layer := f.Nodes[at]
	if layer.Op != "dense" || layer.Args != nil || len(layer.In) != 3 {
		return weights, bias, false
	}
	w, b := layer.In[1], layer.In[2]
	return spans[w], spans[b], reads[at] == 1 && reads[w] == 1 && reads[b] == 1 && spans[w] != (Span{}) && spans[b].Hi-spans[b].Lo == 1
}

// Tensor is a named matrix.
type Tensor struct {
	Name string `json:"name"`
	Rows int    `json:"rows"`
	Cols int    `json:"cols"`
}

// Parameter is a tensor of a network, and how it starts.
type Parameter struct {
	Tensor
	// Init names the initialiser, and Scale is its one setting. An empty Init gives zeros.
	// Scale is the value for "constant", the bound for "uniform", the deviation of a truncated
	// normal for "lecun", and the gain for "orthogonal". See also [UnitInit] and [CustomInit].
	Init  string  `json:"init,omitempty"`
	Scale float64 `json:"scale,omitempty"`
	// Buffer marks a tensor that is stored but not trained, such as a running statistic.
	Buffer bool `json:"buffer,omitempty"`
}

// CustomInit is the Init of a parameter whose first values come from Go code, which no file can hold.
const CustomInit = "custom"

// UnitInit is the Init of weights whose columns have length 1, at first and after each training step.
const UnitInit = "unit"

// Memory is a recurrent layer. A network with one takes its state after its
// other inputs, and gives the next state after its other outputs. The zero value is none.
type Memory struct {
	// Cell is "lstm" or "gru".
	Cell   string `json:"cell"`
	Hidden int    `json:"hidden"`
}

// Size returns the width of the state: h, and for an LSTM then c. The state is 0 when an episode starts.
func (m Memory) Size() int { return m.Hidden * map[string]int{"lstm": 2, "gru": 1}[m.Cell] }

// Function is a function of one batch and some tensors.
type Function struct {
	Nodes []Node `json:"nodes"`
	// Outputs are indices into Nodes.
	Outputs []int `json:"outputs"`
}

// Node applies a primitive to earlier nodes.
type Node struct {
	Op   string          `json:"op"`
	In   []int           `json:"in,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
}

// DecodeArgs reads the node's arguments into a struct, and refuses any that the struct lacks.
func (n Node) DecodeArgs(into any) error {
	if len(n.Args) == 0 || string(n.Args) == "null" {
		n.Args = []byte("{}")
	}
	decoder := json.NewDecoder(bytes.NewReader(n.Args))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Tensors lists those that the function reads, in the order of its nodes.
func (f *Function) Tensors() (tensors []Tensor) {
	for _, n := range f.Nodes {
		if t := (Tensor{}); n.Op == "tensor" && n.DecodeArgs(&t) == nil { // running the function refuses a bad node
			tensors = append(tensors, t)
		}
	}
	return tensors
}

// The limits of a function, for one sample. They keep a damaged file from exhausting its reader.
const (
	MaxNodes        = 4096
	maxMultiplyAdds = 1 << 34
	maxFloats       = 1 << 26
	// The limits on the cost are for each started block of this many inputs, so that a large image can have its convolutions.
	inputBlock = 1 << 20
	tooLarge   = "the network is too large: a policy file allows %d %s"
)

// CheckLength refuses a function that has too many nodes. A tensor is not an operation.
func (f *Function) CheckLength() error {
	operands, tensors := 0, 0
	for _, n := range f.Nodes {
		if operands += len(n.In); n.Op == "tensor" {
			tensors++
		}
	}
	if len(f.Nodes)-tensors > MaxNodes || max(operands, tensors) > 4*MaxNodes {
		return fmt.Errorf(tooLarge, MaxNodes, "operations, with four operands on average")
	}
	return nil
}

// Cost is what one sample takes, in all the steps of a function together.
type Cost struct {
	InputWidth   int // on which the limits depend
	Floats       int
	MultiplyAdds int64
}

// CheckCost refuses a function that is too costly for a policy file.
func (c Cost) CheckCost() error {
	switch blocks := int64(1 + (c.InputWidth-1)/inputBlock); {
	case int64(c.Floats) > blocks*maxFloats:
		return fmt.Errorf(tooLarge, blocks*maxFloats, "numbers in the results for one sample")
	case c.MultiplyAdds > blocks*maxMultiplyAdds:
		return fmt.Errorf(tooLarge, blocks*maxMultiplyAdds, "multiply-adds for one sample")
	}
	return nil
}

// Signature is what tracing a function finds out about it.
type Signature struct {
	// Widths are those of its outputs.
	Widths []int
	Cost
}
