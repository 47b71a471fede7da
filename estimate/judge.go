package estimate

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	minEpisodes = 20
	minCoverage = 0.9
	// Each estimator needs this many effective episodes. Importance weights have heavy tails, so they need more.
	minEffectiveFQE = 10
	minEffectiveDR  = 100
	// maxBlindness bounds how much of a value may come from where the log has no data.
	maxBlindness = 10
	// The weights add up to the discounted length of the policy's episodes. This is how far that may pass what is possible.
	maxOvershoot = 1.2
	// All the fits lean towards the logged return, so their disagreement misses that bias.
	// The interval allows for it with this share of the distance between the two.
	shrinkage = 0.1
)

// judge gives the estimates that the fits support, and the reasons for withholding the others.
func (r *Result) judge(l *log, fits []*fit) {
	weights := make([]float64, len(l.rows))
	for _, f := range fits {
		floats.AddScaled(weights, 1.0/folds, f.weights)
	}
	r.Coverage = l.coverage(weights, l.avoided(fits))
	r.FQE = l.fittedQ(fits, weights, r.Coverage)
	if l.ratios != nil {
		robust, rough := l.doublyRobust(fits, r.Coverage)
		if x := r.FQE.Estimate; x != nil && rough != nil && (x.High < rough.Low || x.Low > rough.High) {
			r.FQE.Estimate, r.FQE.Reason = nil, "the logged probabilities contradict the fitted Q function, as if the logging policy had seen more than the observation"
		}
		r.DoublyRobust = &robust
	}
	switch {
	case r.DoublyRobust != nil && r.DoublyRobust.Estimate != nil: // This one is right even if Q is not.
		r.Estimate, r.Method = r.DoublyRobust.Estimate, "doubly_robust"
	case r.FQE.Estimate != nil:
		r.Estimate, r.Method = r.FQE.Estimate, "fqe"
	default:
		r.Reason = r.FQE.Reason
	}
}

// fittedQ is the mean of the fits' values. Its variance has two parts: the sampling
// error, from the weighted residuals of held-out episodes, and the fits' disagreement.
func (l *log) fittedQ(fits []*fit, weights []float64, coverage float64) Estimator {
	var values, blindness, masses []float64
	for _, f := range fits {
		values, blindness = append(values, f.value), append(blindness, f.blindness)
	}
	for _, e := range l.episodes {
		masses = append(masses, floats.Sum(weights[e.lo:e.hi]))
	}
	value, disagreement := stat.MeanVariance(values, nil)
	_, variance := l.corrected(fits, weights)
	e := Estimator{EffectiveEpisodes: effectiveSize(masses)}
	switch length := floats.Sum(weights) / float64(l.starts); {
	case e.EffectiveEpisodes < minEffectiveFQE:
		e.Reason = fewEpisodes(e.EffectiveEpisodes, minEffectiveFQE)
	case stat.Mean(blindness, nil) > maxBlindness:
		e.Reason = "the value depends on states or actions beyond those in the log"
	case length > maxOvershoot*l.horizon() || length < 1/maxOvershoot:
		e.Reason = "the fitted Q function is unsound: it gives the policy's episodes an impossible length"
	}
	margin := quantile(e.EffectiveEpisodes) * math.Sqrt(variance+disagreement)
	if logged := l.loggedReturn(); logged != nil {
		margin += shrinkage * math.Abs(value-logged.Value)
	}
	return l.conclude(e, value, margin, coverage)
}

// horizon is the discounted length of an episode that never terminates.
func (l *log) horizon() float64 {
	switch {
	case !l.timed:
		return 1 / (1 - l.gamma)
	case l.gamma == 1:
		return float64(l.limit)
	}
	return (1 - math.Pow(l.gamma, float64(l.limit))) / (1 - l.gamma)
}

// doublyRobust is the estimator of Jiang and Li (2016), with Q functions that have not seen the episodes that they correct.
// Where it has too few episodes to answer, it may still give a rough interval to check the other by.
func (l *log) doublyRobust(fits []*fit, coverage float64) (_ Estimator, rough *Interval) {
	weights := make([]float64, len(l.rows))
	var products []float64
	for _, e := range l.episodes {
		if !l.rows[e.lo].first {
			continue
		}
		product, discount := 1.0, 1.0
		for i := e.lo; i < e.hi && l.rows[i].acted && discount > negligible; i++ {
			product *= l.ratios[i]
			weights[i], discount = discount*product, discount*l.gamma
		}
		products = append(products, product)
	}
	value, variance := l.corrected(fits, weights)
	e := Estimator{EffectiveEpisodes: effectiveSize(products)}
	// The weights average 1 if the probabilities are right, and the log could have taken all the policy's actions.
	mean, std := stat.MeanStdDev(products, nil)
	sound := math.Abs(mean-1) <= 0.01+4*std/math.Sqrt(float64(len(products)))
	margin := quantile(e.EffectiveEpisodes) * math.Sqrt(variance)
	if sound && e.EffectiveEpisodes >= minEpisodes {
		rough = around(value, margin)
	}
	switch {
	case e.EffectiveEpisodes < minEffectiveDR:
		e.Reason = fewEpisodes(e.EffectiveEpisodes, minEffectiveDR)
	case !sound:
		e.Reason = fmt.Sprintf("the importance weights average %.2f in place of 1, so the probabilities are wrong or the log never takes some of the policy's actions", mean)
	}
	return l.conclude(e, value, margin, coverage), rough
}

// corrected returns the mean over episodes of Q(s₀, π) + Σ w·δ, each by the fit that held it out, and the variance of that mean.
func (l *log) corrected(fits []*fit, weights []float64) (mean, variance float64) {
	var terms, starts []float64
	for fold, f := range fits {
		episodes, _, _ := l.fold(fold)
		for _, e := range episodes {
			term, start := floats.Dot(weights[e.lo:e.hi], f.residuals[e.lo-f.lo:e.hi-f.lo]), 0.0
			if l.rows[e.lo].first {
				term, start = term+f.values[e.lo-f.lo], 1
			}
			terms, starts = append(terms, term), append(starts, start)
		}
	}
	n := float64(l.starts)
	mean = floats.Sum(terms) / n
	floats.AddScaled(terms, -mean, starts)
	return mean, floats.Dot(terms, terms) / (n * (n - 1))
}

// conclude gives an estimator its interval, unless it has a reason against that, or a check that both share finds one.
func (l *log) conclude(e Estimator, value, margin, coverage float64) Estimator {
	low, high := l.returnRange()
	// Nothing is known of the steps that are not covered, so they may be as good or as bad as any.
	margin += (1 - coverage) * (high - low) / 2
	switch {
	case coverage < minCoverage:
		e.Reason = fmt.Sprintf("the log covers only %.0f%% of what the policy does, and %.0f%% is needed", math.Floor(100*coverage), 100*minCoverage)
	case e.Reason != "":
	case math.IsNaN(value+margin) || 2*margin > max(high-low, math.Abs(value)/10):
		e.Reason = "the interval would be wider than the range of the logged returns"
	default:
		e.Estimate = around(value, margin)
	}
	return e
}

// returnRange returns the least and the greatest logged return, or those from any row on if no episode is complete.
func (l *log) returnRange() (low, high float64) {
	returns := l.returns()
	if len(returns) < 2 {
		returns = l.returnsToGo()
	}
	return slices.Min(returns), slices.Max(returns)
}

func fewEpisodes(effective float64, needed int) string {
	return fmt.Sprintf("the policy resembles too few of the logged episodes: they count as %.0f, and %d are needed", math.Floor(effective), needed)
}

// effectiveSize is Kish's: the number of equal weights that would be as precise.
func effectiveSize(weights []float64) float64 {
	sum := floats.Sum(weights)
	if size := sum * sum / floats.Dot(weights, weights); sum > 0 && size > 0 && !math.IsInf(size, 0) {
		return size
	}
	return 0
}

// quantile is the number of standard errors in half of a 95% interval, for a mean of n samples.
func quantile(n float64) float64 { return distuv.StudentsT{Sigma: 1, Nu: max(n-1, 1)}.Quantile(0.975) }

func around(value, margin float64) *Interval { return &Interval{value, value - margin, value + margin} }
