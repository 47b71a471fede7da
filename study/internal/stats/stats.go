// Package stats judges the scores of a few runs, with the estimators of
// Agarwal et al. (2021), "Deep reinforcement learning at the edge of the
// statistical precipice". Samples must be finite and not empty. Resampling is
// seeded and sorts first, so the same scores in any order give the same result.
package stats

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"
)

// Resamples is the number of draws behind the reports' intervals and tests.
const Resamples = 20000

// The verdicts on one group of scores against another.
const (
	Better      = "better"
	Worse       = "worse"
	WithinNoise = "within the noise"
	TooFewSeeds = "too few seeds to say"
)

// significance is the p-value below which a single comparison counts.
const significance = 0.05

// Judge tests whether the scores x are higher than y, as one of several comparisons.
// It divides the significance level by their number (Bonferroni), since any one could be lucky.
func Judge(x, y []float64, comparisons int) (pValue float64, verdict string) {
	switch pValue = PValue(x, y, Resamples); {
	case TooFew(len(x), len(y), comparisons):
		return pValue, TooFewSeeds
	case pValue >= significance/float64(comparisons):
		return pValue, WithinNoise
	case Improvement(x, y, 1).Value > 0.5:
		return pValue, Better
	}
	return pValue, Worse
}

// TooFew reports whether samples of n and m scores are too small for [Judge] to find any difference.
func TooFew(n, m, comparisons int) bool {
	return min(n, m) < 3 || SmallestPValue(n, m) >= significance/float64(comparisons)
}

// Estimate is a statistic with its 95% percentile bootstrap interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// IQM estimates the interquartile mean: the mean without the lowest and the
// highest quarter of the scores, each rounded down to whole runs.
func IQM(scores []float64, resamples int) Estimate {
	return bootstrap(resamples, func(samples [][]float64) float64 { return iqm(samples[0]) }, scores)
}

// Gain estimates the [IQM] of x less that of y.
func Gain(x, y []float64, resamples int) Estimate {
	return bootstrap(resamples, func(samples [][]float64) float64 { return iqm(samples[0]) - iqm(samples[1]) }, x, y)
}

func iqm(sorted []float64) float64 {
	return stat.Mean(sorted[len(sorted)/4:len(sorted)-len(sorted)/4], nil)
}

// Improvement estimates the probability that a run of x beats a run of y. A tie counts half.
func Improvement(x, y []float64, resamples int) Estimate {
	return bootstrap(resamples, func(samples [][]float64) float64 {
		return wins(samples[0], samples[1]) / float64(len(x)*len(y))
	}, x, y)
}

// wins counts the pairs in which a score beats a rival. Both are sorted.
func wins(scores, rivals []float64) float64 {
	below, upTo, halves := 0, 0, 0
	for _, score := range scores {
		for upTo < len(rivals) && rivals[upTo] <= score {
			upTo++
		}
		for below < upTo && rivals[below] < score {
			below++
		}
		halves += below + upTo
	}
	return float64(halves) / 2
}

// PValue returns how often chance alone would part x and y as far as they are:
// a two-sided Mann-Whitney test by permutation, which stays valid with ties.
// A bootstrap interval cannot tell this, being too narrow for a few runs.
func PValue(x, y []float64, resamples int) float64 {
	pool := slices.Concat(sorted(x), sorted(y))
	rivals := sorted(pool)
	ranks := make([]float64, len(pool)) // centred on zero
	for i := range pool {
		ranks[i] = wins(pool[i:i+1], rivals) - float64(len(pool))/2
	}
	distance := func() float64 { return math.Abs(floats.Sum(ranks[:len(x)])) }
	observed, asFar, random := distance(), 1, newRandom()
	for range resamples {
		random.Shuffle(len(ranks), func(i, j int) { ranks[i], ranks[j] = ranks[j], ranks[i] })
		if distance() >= observed {
			asFar++
		}
	}
	return float64(asFar) / float64(resamples+1)
}

// SmallestPValue returns the [PValue] of samples of these sizes that do not overlap.
func SmallestPValue(n, m int) float64 {
	return 2 * math.Exp(-combin.LogGeneralizedBinomial(float64(n+m), float64(n)))
}

// bootstrap resamples each sample on its own. The statistic gets them sorted.
func bootstrap(resamples int, statistic func([][]float64) float64, samples ...[]float64) Estimate {
	var originals, drawn [][]float64
	var counts [][]int
	for _, sample := range samples {
		originals, drawn = append(originals, sorted(sample)), append(drawn, sorted(sample))
		counts = append(counts, make([]int, len(sample)))
	}
	value, values, random := statistic(drawn), make([]float64, resamples), newRandom()
	for r := range values {
		for s, original := range originals {
			resample(drawn[s], original, counts[s], random)
		}
		values[r] = statistic(drawn)
	}
	slices.Sort(values)
	return Estimate{value, stat.Quantile(0.025, stat.Empirical, values, nil), stat.Quantile(0.975, stat.Empirical, values, nil)}
}

// resample fills drawn with draws from sorted, in order. It sorts them by counting the draws of each index.
func resample(drawn, sorted []float64, counts []int, random *rand.Rand) {
	clear(counts)
	for range sorted {
		counts[random.IntN(len(sorted))]++
	}
	drawn = drawn[:0]
	for i, score := range sorted {
		for range counts[i] {
			drawn = append(drawn, score)
		}
	}
}

// Median returns the middle value, or the lower of the middle two.
func Median(x []float64) float64 { return stat.Quantile(0.5, stat.Empirical, sorted(x), nil) }

func sorted(x []float64) []float64 { return slices.Sorted(slices.Values(x)) }

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }
