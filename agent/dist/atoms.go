package dist

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Atoms are the returns on which a distribution of C51's puts its probabilities.
type Atoms []float32

// NewAtoms returns n ≥ 2 evenly spaced values from low to high.
func NewAtoms(n int, low, high float64) Atoms {
	return policyfile.Support{Atoms: n, Min: low, Max: high}.Returns()
}

// Probabilities takes rows with the logits of one distribution after another,
// such as one for each action, and returns their probabilities in the same places.
func (a Atoms) Probabilities(logits ad.Value) ad.Value {
	return ad.Reshape(ad.Softmax(ad.Reshape(logits, len(a))), logits.Cols())
}

// Means returns the mean of each distribution in a row of probabilities.
func (a Atoms) Means(p ad.Value) ad.Value {
	return ad.Reshape(ad.MatMul(ad.Reshape(p, len(a)), p.Graph().Constant(a, 1)), p.Cols()/len(a))
}
