package features

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// bulk tracks the range in which a feature's ordinary values lie, so that outliers
// and rare values do not set its scale. Its fields are exported for checkpoints.
type bulk struct {
	// Sample is a reservoir sample of the values that differed from the one before.
	// A value that is nearly always the same therefore fills at most half of it.
	Sample []float32
	Last   float32
	// Changes counts those values. The range is estimated again when it reaches Due.
	Changes, Due uint64
	// Common is the value that most rows have, if one does, and Lead is its lead in a majority vote.
	// The sample can miss it: envs that run in step all show their rare values together.
	Common float32
	Lead   uint64
	// The range is from Low to High, which move towards the last estimate.
	Low, High, TargetLow, TargetHigh float64
	// HasOutliers reports whether the last estimate left a part of the sample out.
	HasOutliers bool
}

// sampleSize returns the size of each reservoir, which is smaller for a wide observation.
func sampleSize(features int) int { return min(max((1<<20)/max(features, 1), 32), 512) }

func (b *bulk) add(x float32, sampleSize int) {
	if b.Lead == 0 || x == b.Common {
		b.Common, b.Lead = x, b.Lead+1
	} else {
		b.Lead--
	}
	if x == b.Last && b.Changes > 0 {
		return
	}
	b.Last = x
	b.Changes++
	if len(b.Sample) < sampleSize {
		b.Sample = append(b.Sample, x)
	} else if slot, _ := bits.Mul64(hash(b.Changes), b.Changes); slot < uint64(sampleSize) {
		b.Sample[slot] = x
	}
	// The range moves ever more slowly, as a running mean does. A jump would shift the inputs
	// under a policy whose learning rate may have run out.
	rate := 1 / float64(b.Changes)
	b.Low, b.High = b.Low+rate*(b.TargetLow-b.Low), b.High+rate*(b.TargetHigh-b.High)
	if b.Changes >= b.Due {
		b.Due = b.Changes + b.Changes/3 + 1
		b.estimate()
	}
}

// hash stands in for a random number, so that the statistics need no generator.
func hash(n uint64) uint64 {
	hi, lo := bits.Mul64(n*0x9e3779b97f4a7c15, n^0xd1b54a32d192ed03)
	return (hi ^ lo) * 0x94d049bb133111eb
}

// estimate sets the range from the sample. A repeated value may be a placeholder, such as a
// sensor's "no reading", or a level of a flag. The sample is read both ways, and the narrower range wins
// unless it lies among the outliers.
func (b *bulk) estimate() {
	// The two shares differ so that a cluster near the threshold does not switch the scale back and forth.
	share := 0.62
	if b.HasOutliers {
		share = 0.52
	}
	values := slices.Sorted(slices.Values(b.Sample))
	distinct := b.withoutPlaceholder(values)
	values = limitTies(values, (len(values)+3)/4)
	common, varied := mainCluster(values, share), mainCluster(distinct, share)
	low, high := middle(common)
	b.HasOutliers = len(common) < len(values)
	// Among the distinct values, a few rare error codes can outnumber the common levels.
	amongOutliers := varied[0] > common[len(common)-1] || varied[len(varied)-1] < common[0]
	if from, to := middle(varied); to-from < high-low && !amongOutliers {
		low, high, b.HasOutliers = from, to, len(varied) < len(distinct)
	}
	// An early guess, or one from before the outliers were known, is too far off to move from.
	const early, farOff = 256, 8
	b.TargetLow, b.TargetHigh = low, high
	if b.Changes < early || max(high, b.High)-min(low, b.Low) > farOff*min(high-low, b.High-b.Low) {
		b.Low, b.High = low, high
	}
}

// middle returns the range of the middle 80% of sorted values, or of all if those are equal.
func middle(sorted []float32) (low, high float64) {
	tail := len(sorted) / 10
	if sorted[tail] == sorted[len(sorted)-1-tail] {
		tail = 0
	}
	return float64(sorted[tail]), float64(sorted[len(sorted)-1-tail])
}

// withoutPlaceholder returns the distinct sorted values. It leaves out one that fills
// a large part of the sample or of all rows, if at least two others remain.
func (b *bulk) withoutPlaceholder(sorted []float32) []float32 {
	distinct, many := slices.Compact(slices.Clone(sorted)), max(2*len(sorted)/5, 8)
	placeholder, found := b.Common, b.Lead > b.Changes
	for i := 0; i+many < len(sorted) && !found; i++ {
		placeholder, found = sorted[i], sorted[i] == sorted[i+many]
	}
	if !found || len(distinct) <= 2 {
		return distinct
	}
	return slices.DeleteFunc(distinct, func(x float32) bool { return x == placeholder })
}

// limitTies keeps at most so many copies of each sorted value.
func limitTies(sorted []float32, most int) []float32 {
	kept := sorted[:0]
	for _, x := range sorted {
		if len(kept) < most || kept[len(kept)-most] != x {
			kept = append(kept, x)
		}
	}
	return kept
}

// mainCluster finds the shortest run of sorted values that holds a share of them and
// is not one value repeated. It extends that run until it meets a gap of ten times its width.
func mainCluster(sorted []float32, share float64) []float32 {
	width := func(lo, hi int) float64 { return float64(sorted[hi]) - float64(sorted[lo]) }
	n, lo, hi := int(math.Ceil(share*float64(len(sorted)))), 0, len(sorted)-1
	for i := 0; i+n <= len(sorted); i++ {
		if w := width(i, i+n-1); w > 0 && w < width(lo, hi) {
			lo, hi = i, i+n-1
		}
	}
	for {
		switch gap := 10 * width(lo, hi); {
		case lo > 0 && width(lo-1, lo) <= gap:
			lo--
		case hi+1 < len(sorted) && width(hi, hi+1) <= gap:
			hi++
		default:
			return sorted[lo : hi+1]
		}
	}
}

// leastSpan is how far apart the ends of the range are at least, as inputs. Plain
// standardisation sets those of a normal distribution 2.6 apart, and those of a fair coin 2.
const leastSpan = 2

// adjust takes a feature's mean and 1/deviation. It lowers that scale if rare values would blow
// up, and gives the zoom whatever slope the range still lacks. A normal distribution needs neither.
func (b *bulk) adjust(mean, plainScale float32) (scale, zoomCenter, zoomScale float32) {
	if b.High == b.Low || plainScale == 0 {
		return plainScale, 0, 0
	}
	farthest := max(b.High-float64(mean), float64(mean)-b.Low)
	scale = min(plainScale, float32(FirstKnee/farthest))
	return scale, float32((b.Low + b.High) / 2), float32(floats.Clamp(leastSpan/(b.High-b.Low)-float64(scale), 0, largestScale))
}

// priorBulk returns a range that leaves feature j as a trained policy scales it.
func priorBulk(n Normalizer, j int) bulk {
	if !n.robust() || n.ObsScale[j] == 0 {
		return bulk{}
	}
	center, radius := float64(n.ObsMean[j]), leastSpan/float64(n.ObsScale[j])
	if n.ZoomScale[j] > 0 {
		center, radius = float64(n.ZoomCenter[j]), leastSpan/2/(float64(n.ObsScale[j])+float64(n.ZoomScale[j]))
	}
	low, high := center-radius, center+radius
	return bulk{Changes: priorWeight, Due: 2 * priorWeight, Low: low, High: high, TargetLow: low, TargetHigh: high}
}
