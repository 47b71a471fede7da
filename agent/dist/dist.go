// Package dist provides probability distributions over actions and returns, written
// with package ad. Each distribution covers a batch, and its methods return one row for each sample.
package dist

import (
	"github.com/gymbridge/gymbridge/agent/ad"
)

// Distribution is what a policy gradient needs of a policy.
type Distribution interface {
	LogProb(actions ad.Value) ad.Value
	Entropy() ad.Value
	// KL returns KL(this ‖ other), for another of the same kind.
	KL(other Distribution) ad.Value
}

// expRemainder returns weight·(eˣ - 1 - x), given weight·eˣ. Near 0 it takes the
// series, since the small divergence of a trust region would drown in rounding.
func expRemainder(x, weight, weightedExp ad.Value) ad.Value {
	small := ad.Clamp(x, -0.05, 0.05)
	series := ad.Mul(ad.Square(small), ad.Add(0.5, ad.Mul(small, ad.Add(1.0/6, ad.Mul(small, 1.0/24)))))
	return ad.Where(ad.Less(ad.Abs(x), 0.05), ad.Mul(weight, series), ad.Sub(weightedExp, ad.Mul(weight, ad.Add(1, x))))
}

func sameKind[D Distribution](other Distribution) D {
	d, ok := other.(D)
	if !ok {
		ad.Failf("it needs another %T, not a %T", d, other)
	}
	return d
}
