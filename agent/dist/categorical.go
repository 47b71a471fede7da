package dist

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// Categorical is a product of independent choices. An action holds the index of each.
type Categorical struct {
	// Neighbouring choices with equally many options are one group, with a row for each.
	groups []group
}

type group struct {
	logP        ad.Value
	first, size int // among the elements of an action
}

// NewCategorical returns the distribution whose choice i has choices[i]
// options. A row of logits holds those of each choice in turn. Without choices
// there is a single one. To forbid actions, pass ad.Masked logits.
func NewCategorical(logits ad.Value, choices ...int) Categorical {
	if len(choices) == 0 {
		choices = []int{logits.Cols()}
	}
	var c Categorical
	column := 0
	for first := 0; first < len(choices); {
		options, size := choices[first], 1
		for first+size < len(choices) && choices[first+size] == options {
			size++
		}
		logP := ad.LogSoftmax(ad.Reshape(ad.Columns(logits, column, column+size*options), options))
		c.groups = append(c.groups, group{logP, first, size})
		first, column = first+size, column+size*options
	}
	if column != logits.Cols() {
		ad.Failf("choices of %v take %d logits, not %v", choices, column, logits)
	}
	return c
}

// total adds up a column that has a row for each choice of each group.
func (c Categorical) total(term func(i int, g group) ad.Value) ad.Value {
	terms := make([]ad.Value, len(c.groups))
	for i, g := range c.groups {
		terms[i] = ad.Reshape(term(i, g), g.size)
	}
	return ad.RowSum(ad.Concat(terms...))
}

// LogProb implements [Distribution].
func (c Categorical) LogProb(actions ad.Value) ad.Value {
	if last := c.groups[len(c.groups)-1]; actions.Cols() != last.first+last.size {
		ad.Failf("an action has %d indices, so they cannot be %v", last.first+last.size, actions)
	}
	return c.total(func(_ int, g group) ad.Value {
		return ad.Pick(g.logP, ad.Reshape(ad.Columns(actions, g.first, g.first+g.size), 1))
	})
}

// Entropy implements [Distribution].
func (c Categorical) Entropy() ad.Value {
	return ad.Neg(c.total(func(_ int, g group) ad.Value { return ad.RowSum(ad.Mul(ad.Exp(g.logP), g.logP)) }))
}

// Shortfall measures how far the allowed options lie below the floor ε/n that ε-greedy would give each of n.
// It sums floor·log(floor/p) over those below. Unlike the entropy's, its gradient does not vanish with p.
func (c Categorical) Shortfall(epsilon float64) ad.Value {
	return c.total(func(_ int, g group) ad.Value {
		floor, allowed := epsilon/float64(g.logP.Cols()), ad.Less(-1e20, g.logP)
		return ad.Mul(floor, ad.RowSum(ad.Where(allowed, ad.ReLU(ad.Sub(math.Log(floor), g.logP)), 0)))
	})
}

// KL implements [Distribution]. It sums p·(r - 1 - log r) for the ratio r = q/p,
// which equals the usual form and is never negative.
func (c Categorical) KL(other Distribution) ad.Value {
	q := sameKind[Categorical](other)
	if !slices.EqualFunc(c.groups, q.groups, func(a, b group) bool { return a.size == b.size }) {
		ad.Failf("the two distributions have different choices")
	}
	return c.total(func(i int, g group) ad.Value {
		logQ := q.groups[i].logP
		return ad.RowSum(expRemainder(ad.Sub(logQ, g.logP), ad.Exp(g.logP), ad.Exp(logQ)))
	})
}
