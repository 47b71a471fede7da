package tune

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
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

// propose returns places in the unit cube, the most promising first. The trials
// that have ended are ranked best first. Those under way count as poor, which
// keeps trials that go side by side apart.
func (s space) propose(random *rand.Rand, ranked, underWay [][]float64) [][]float64 {
	n := int(math.Ceil(goodShare * float64(len(ranked))))
	good, rest := s.parzen(ranked[:n]), s.parzen(slices.Concat(ranked[n:], underWay))
	drawn, poorness := make([][]float64, candidates), make([]float64, candidates)
	for i := range drawn {
		drawn[i] = good.draw(random)
		poorness[i] = rest.logDensity(drawn[i]) - good.logDensity(drawn[i])
	}
	order := make([]int, candidates)
	floats.ArgsortStable(poorness, order)
	proposals := make([][]float64, candidates)
	for i, candidate := range order {
		proposals[i] = drawn[candidate]
	}
	return proposals
}

// uniform draws a place anywhere in the cube.
func (s space) uniform(random *rand.Rand) []float64 { return s.parzen(nil).draw(random) }

// parzen is an even mixture of kernels: one about each centre, and a flat one
// that keeps the search looking everywhere.
type parzen struct {
	space   space
	centres [][]float64
	// width is a kernel's deviation, and stray its chance of drawing a category at random.
	width, stray float64
}

func (s space) parzen(centres [][]float64) parzen {
	n := float64(len(centres) + 1)
	flat := slices.Repeat([]float64{math.NaN()}, len(s))
	// Scott's rule, but wider while there are few centres to go by.
	width := max(0.2*math.Pow(n, -1/float64(len(s)+4)), 1/(2*n))
	return parzen{s, append(slices.Clip(centres), flat), width, 1 / n}
}

// isFlat tells of a kernel that says nothing of a dimension, since its trial lay outside it.
func isFlat(centre float64) bool { return !(centre >= 0 && centre <= 1) }

func (p parzen) draw(random *rand.Rand) []float64 {
	x := slices.Clone(p.centres[random.IntN(len(p.centres))])
	for i, centre := range x {
		switch categorical := p.space[i].categories() > 0; {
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
			case d.categories() == 0:
				bell := distuv.Normal{Mu: centre, Sigma: p.width}
				logs[k] += bell.LogProb(x[i]) - math.Log(bell.CDF(1)-bell.CDF(0))
			case d.value(x[i]) == d.value(centre):
				logs[k] += math.Log(p.stray + (1-p.stray)*float64(d.categories()))
			default:
				logs[k] += math.Log(p.stray)
			}
		}
	}
	return floats.LogSumExp(logs) - math.Log(float64(len(logs)))
}
