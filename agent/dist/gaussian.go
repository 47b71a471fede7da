package dist

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

var halfLog2Pi = 0.5 * math.Log(2*math.Pi)

// Gaussian is a diagonal normal distribution. LogStd is a batch like Mean, or one row for all.
type Gaussian struct{ Mean, LogStd ad.Value }

// logNormalizer is the log of the density's denominator.
func (g Gaussian) logNormalizer() ad.Value {
	if g.LogStd.Cols() != g.Mean.Cols() {
		ad.Failf("the mean is %v, but log σ is %v", g.Mean, g.LogStd)
	}
	return ad.Add(ad.RowSum(g.LogStd), float64(g.Mean.Cols())*halfLog2Pi)
}

// logDensity is that at z deviations from the mean.
func (g Gaussian) logDensity(z ad.Value) ad.Value {
	return ad.Sub(ad.Mul(-0.5, ad.RowSum(ad.Square(g.asWide(z)))), g.logNormalizer())
}

// asWide keeps a single column from being repeated to fit the mean.
func (g Gaussian) asWide(x ad.Value) ad.Value {
	if x.Cols() != g.Mean.Cols() {
		ad.Failf("the mean is %v, so a draw cannot be %v", g.Mean, x)
	}
	return x
}

func (g Gaussian) standardize(x ad.Value) ad.Value {
	return ad.Mul(ad.Sub(g.asWide(x), g.Mean), ad.Exp(ad.Neg(g.LogStd)))
}

// LogProb implements [Distribution].
func (g Gaussian) LogProb(actions ad.Value) ad.Value { return g.logDensity(g.standardize(actions)) }

// Entropy implements [Distribution]. It is one number if LogStd is one row.
func (g Gaussian) Entropy() ad.Value { return ad.Add(g.logNormalizer(), float64(g.Mean.Cols())/2) }

// KL implements [Distribution]: ½·Σ (z² + ρ - 1 - log ρ), for the ratio ρ of the variances.
func (g Gaussian) KL(other Distribution) ad.Value {
	q := sameKind[Gaussian](other)
	logRatio := ad.Mul(2, ad.Sub(g.LogStd, q.LogStd))
	spread := expRemainder(logRatio, logRatio.Graph().Constant([]float32{1}, 1), ad.Exp(logRatio))
	return ad.Mul(0.5, ad.Add(ad.RowSum(ad.Square(q.standardize(g.Mean))), ad.RowSum(spread)))
}

// Sample returns mean + σ·noise for standard normal noise, and its log
// probability. Gradients pass through both: the reparameterisation trick.
func (g Gaussian) Sample(noise ad.Value) (actions, logProb ad.Value) {
	return ad.Add(g.Mean, ad.Mul(ad.Exp(g.LogStd), noise)), g.logDensity(noise)
}

// Squashed is the distribution of tanh(u) for a Gaussian u, as in SAC.
type Squashed struct{ u Gaussian }

// NewSquashed takes rows that hold the means of u, and then as many log σ, which it clamps to [-20, 2].
func NewSquashed(outputs ad.Value) Squashed {
	n := outputs.Cols() / 2
	return Squashed{Gaussian{ad.Columns(outputs, 0, n), ad.Clamp(ad.Columns(outputs, n, outputs.Cols()), policyfile.MinLogStd, policyfile.MaxLogStd)}}
}

// Squash returns the distribution of tanh(u) for u from g, with no limits on log σ.
func (g Gaussian) Squash() Squashed { return Squashed{g} }

// Sample is like [Gaussian.Sample]. The change of variables subtracts
// log(1 - tanh²u), as 2·(log 2 - |u| - log(1 + exp(-2|u|))), which stays finite
// where tanh has rounded to ±1.
func (s Squashed) Sample(noise ad.Value) (actions, logProb ad.Value) {
	u, logProbU := s.u.Sample(noise)
	size := ad.Abs(u)
	halfLogSlope := ad.Sub(math.Ln2, ad.Add(size, ad.Log(ad.Add(1, ad.Exp(ad.Mul(-2, size))))))
	return ad.Tanh(u), ad.Sub(logProbU, ad.Mul(2, ad.RowSum(halfLogSlope)))
}
