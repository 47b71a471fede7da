package agent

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
	Low, High    float64
	// HasOutliers reports whether the last estimate left a part of the sample out.
	HasOutliers bool
}

// sampleSize returns the size of each reservoir, which is smaller for a wide observation.
func sampleSize(features int) int { return min(max((1<<20)/max(features, 1), 32), 512) }

func (b *bulk) add(x float32, sampleSize int) {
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

// estimate sets the range to the middle 80% of the sample's main cluster.
func (b *bulk) estimate() {
	values := limitTies(slices.Sorted(slices.Values(b.Sample)))
	// The two shares differ so that a cluster near the threshold does not switch the scale back and forth.
	share := 0.62
	if b.HasOutliers {
		share = 0.52
	}
	cluster := mainCluster(values, share)
	b.HasOutliers = len(cluster) < len(values)
	tail := len(cluster) / 10
	if cluster[tail] == cluster[len(cluster)-1-tail] {
		tail = 0
	}
	low, high := float64(cluster[tail]), float64(cluster[len(cluster)-1-tail])
	// Sampling noise would otherwise keep shifting the inputs under a policy that has converged.
	if math.Abs(low-b.Low)+math.Abs(high-b.High) >= (high-low)/4 {
		b.Low, b.High = low, high
	}
}

// limitTies lets no value fill more than a quarter of a sorted sample. A frequent
// placeholder, such as a sensor's "no reading", is then not taken for the main cluster.
func limitTies(sorted []float32) []float32 {
	most, kept := (len(sorted)+3)/4, sorted[:0]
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

// standardize returns the centre and the scale of a feature with this mean and variance.
// It keeps both if they suit the range, as those of a normal distribution do. Outliers
// cannot pull them far from it, and a rare value cannot make the deviation tiny.
func (b *bulk) standardize(mean, variance float64) (center, scale float32) {
	if width := b.High - b.Low; width > 0 {
		deviation := floats.Clamp(math.Sqrt(variance), 0.25*width, 0.6*width)
		return float32(floats.Clamp(mean, b.Low, b.High)), float32(min(1/deviation, largestScale))
	}
	return float32(mean), inverse(variance, mean)
}

// priorBulk returns a range that agrees with a trained policy's centre and scale.
func priorBulk(center, scale float32) bulk {
	if scale == 0 {
		return bulk{}
	}
	mean, deviation := float64(center), 1/float64(scale)
	return bulk{Changes: priorWeight, Due: 2 * priorWeight, Low: mean - deviation, High: mean + deviation}
}
