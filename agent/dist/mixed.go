package dist

import "github.com/gymbridge/gymbridge/agent/ad"

// Mixed is independent choices and numbers. An action holds the indices, and then the numbers.
type Mixed struct {
	Choices Categorical
	Numbers Gaussian
}

// LogProb implements [Distribution].
func (m Mixed) LogProb(actions ad.Value) ad.Value {
	indices := actions.Cols() - m.Numbers.Mean.Cols()
	return ad.Add(m.Choices.LogProb(ad.Columns(actions, 0, indices)), m.Numbers.LogProb(ad.Columns(actions, indices, actions.Cols())))
}

// Entropy implements [Distribution].
func (m Mixed) Entropy() ad.Value { return ad.Add(m.Choices.Entropy(), m.Numbers.Entropy()) }

// KL implements [Distribution].
func (m Mixed) KL(other Distribution) ad.Value {
	q := sameKind[Mixed](other)
	return ad.Add(m.Choices.KL(q.Choices), m.Numbers.KL(q.Numbers))
}
