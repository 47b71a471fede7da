package search

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// The tree-structured Parzen estimator (Bergstra et al. 2011) fits one density
// l to the best trials and another, g, to the rest. It draws candidates from l,
// and takes the one with the highest l/g. Each density here is over all the
// dimensions at once, so it can learn that settings go together.
const (
	// The trials before so many have ended are drawn at random.
	startupTrials = 10
	goodShare     = 0.15
	candidates    = 24
)

// Suggest returns a point that has not been tried, or nil if it finds none. The points of
// the trials that have ended are ranked best first. Without tpe, it draws at random.
func (s Space) Suggest(random *rand.Rand, tpe bool, ranked, underWay []values.Point) values.Point {
	var proposals [][]float64
	if tpe && len(ranked) >= startupTrials {
		proposals = s.propose(random, seq.Map(ranked, s.Places), seq.Map(underWay, s.Places))
	}
	tried := slices.Concat(ranked, underWay)
	for i := range 100 + 20*len(tried) {
		if i == len(proposals) {
			proposals = append(proposals, s.uniform(random))
		}
		point := s.At(proposals[i])
		if !slices.ContainsFunc(tried, func(other values.Point) bool { return maps.Equal(other, point) }) {
			return point
		}
	}
	return nil
}

// propose returns places in the unit cube, the most promising first. Trials
// under way count as poor, which keeps parallel trials apart.
func (s Space) propose(random *rand.Rand, ranked, underWay [][]float64) [][]float64 {
	n := int(math.Ceil(goodShare * float64(len(ranked))))
	good, rest := s.parzen(ranked[:n]), s.parzen(slices.Concat(ranked[n:], underWay))
	drawn, poorness := make([][]float64, candidates), make([]float64, candidates)
	for i := range drawn {
		drawn[i] = good.draw(random)
		poorness[i] = rest.logDensity(drawn[i]) - good.logDensity(drawn[i])
	}
	order := make([]int, candidates)
	floats.ArgsortStable(poorness, order)
	return seq.Map(order, func(candidate int) []float64 { return drawn[candidate] })
}

// uniform draws a place anywhere in the cube.
func (s Space) uniform(random *rand.Rand) []float64 { return s.parzen(nil).draw(random) }

// parzen is an even mixture of kernels: one about each centre, and a flat one
// that keeps the search looking everywhere.
type parzen struct {
	space   Space
	centres [][]float64
	// width is a kernel's deviation, and stray its chance of drawing a category at random.
	width, stray float64
}

func (s Space) parzen(centres [][]float64) parzen {
	n := float64(len(centres) + 1)
	flat := slices.Repeat([]float64{math.NaN()}, len(s))
	// Scott's rule, but wider while there are few centres to go by.
	width := max(0.2*math.Pow(n, -1/float64(len(s)+4)), 1/(2*n))
	return parzen{s, append(slices.Clip(centres), flat), width, 1 / n}
}

// isFlat reports whether a kernel says nothing about a dimension, because its trial lay outside it.
func isFlat(centre float64) bool { return !(centre >= 0 && centre <= 1) }

func (p parzen) draw(random *rand.Rand) []float64 {
	x := slices.Clone(p.centres[random.IntN(len(p.centres))])
	for i, centre := range x {
		switch categorical := p.space[i].categorical(); {
		case isFlat(centre) || categorical && random.Float64() < p.stray:
			x[i] = random.Float64()
		case !categorical:
			for x[i] = -1; x[i] < 0 || x[i] > 1; {
				x[i] = centre + p.width*random.NormFloat64()
			}
		}
	}
	return x
}

func (p parzen) logDensity(x []float64) float64 {
	logs := make([]float64, len(p.centres))
	for k, centres := range p.centres {
		for i, centre := range centres {
			d := p.space[i]
			switch {
			case isFlat(centre):
			case !d.categorical():
				bell := distuv.Normal{Mu: centre, Sigma: p.width}
				logs[k] += bell.LogProb(x[i]) - math.Log(bell.CDF(1)-bell.CDF(0))
			case d.value(x[i]) == d.value(centre):
				logs[k] += math.Log(p.stray + (1-p.stray)*float64(len(d.Choices)))
			default:
				logs[k] += math.Log(p.stray)
			}
		}
	}
	return floats.LogSumExp(logs) - math.Log(float64(len(logs)))
}
