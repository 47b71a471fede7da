package dist

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Atoms are the returns on which a categorical value distribution, as in C51, puts its probabilities.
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

// Project moves each atom z to reward + discount·z, and shares its probability p between the two atoms around that.
// Mass that falls outside goes to an edge, and the two columns of lost tell how much fell below and above.
func (a Atoms) Project(p, reward, discount ad.Value) (targets, lost ad.Value) {
	low, high := float64(a[0]), float64(a[len(a)-1])
	lowest := ad.Div(ad.Add(reward, ad.Mul(ad.Sub(discount, 1), low)), (high-low)/float64(len(a)-1)) // The unit is one atom.
	return ad.Project(p, lowest, discount)
}
