package features

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// The constants of a [Normalizer].
const (
	// ObsClip bounds a standardised feature, unless the normalizer is robust.
	ObsClip = 10
	// FirstKnee is where a robust normalizer starts to compress a feature. It does so once more beyond SecondKnee.
	FirstKnee  = 3
	SecondKnee = 5
	// ZoomClip keeps the square of its zoom term finite.
	ZoomClip = 1e6
)

// Normalizer standardises a feature x as (x - ObsMean)·ObsScale, and clips it. The zero value changes nothing.
//
// A robust one has the zoom's vectors too, and compresses the tails instead. Where outliers have
// flattened a feature's ordinary values, it also adds a bounded term that zooms in on those. Both kinds
// of value then stay apart, which matters because no statistic can tell which of them the task depends on.
type Normalizer struct {
	ObsMean, ObsScale, ZoomCenter, ZoomScale []float32
	// The padding of the Sets stays zero.
	Sets []Set
}

// NewNormalizer takes none, two or four vectors, in the order of the fields.
func NewNormalizer(vectors ...[]float32) Normalizer {
	var all [4][]float32
	copy(all[:], vectors)
	return Normalizer{ObsMean: all[0], ObsScale: all[1], ZoomCenter: all[2], ZoomScale: all[3]}
}

// Vectors undoes [NewNormalizer].
func (n *Normalizer) Vectors() [][]float32 {
	switch {
	case n.robust():
		return [][]float32{n.ObsMean, n.ObsScale, n.ZoomCenter, n.ZoomScale}
	case n.ObsMean != nil:
		return [][]float32{n.ObsMean, n.ObsScale}
	}
	return nil
}

// Identity returns a normalizer of that width which only limits the features.
func Identity(width int, robust bool) Normalizer {
	n := Normalizer{ObsMean: make([]float32, width), ObsScale: slices.Repeat([]float32{1}, width)}
	if robust {
		n.ZoomCenter, n.ZoomScale = make([]float32, width), make([]float32, width)
	}
	return n
}

func (n *Normalizer) robust() bool { return n.ZoomCenter != nil }

// A row wider than narrow is worth the kernels, which take it in pieces of this length.
const narrow, piece = 32, 1024

var lowest, highest = slices.Repeat([]float32{-ObsClip}, piece), slices.Repeat([]float32{ObsClip}, piece)

// Normalize turns rows of features into network inputs; dst may be features.
func (n *Normalizer) Normalize(dst, features []float32) {
	width := len(n.ObsMean)
	if width == 0 {
		copy(dst, features)
	} else if n.Sets != nil {
		n.normalizeSets(dst, features)
		return
	}
	for lo := 0; lo < width; lo += piece {
		hi := min(lo+piece, width)
		mean, scale := n.ObsMean[lo:hi], n.ObsScale[lo:hi]
		byElement := n.robust() && (width <= narrow || slices.ContainsFunc(n.ZoomScale[lo:hi], func(k float32) bool { return k > 0 }))
		for row := 0; row < len(features); row += width {
			y, x := dst[row+lo:row+hi], features[row+lo:row+hi]
			switch {
			case byElement:
				centers, zooms := n.ZoomCenter[lo:hi], n.ZoomScale[lo:hi]
				for j, x := range x {
					if y[j] = compress((x - mean[j]) * scale[j]); zooms[j] > 0 {
						y[j] += saturate((x - centers[j]) * zooms[j])
					}
				}
			case width <= narrow:
				for j, x := range x {
					y[j] = floats.Clamp((x-mean[j])*scale[j], -ObsClip, ObsClip)
				}
			default:
				kernel.Sub(y, x, mean)
				kernel.Times(y, y, scale)
				n.limit(y)
			}
		}
	}
}

func (n *Normalizer) limit(z []float32) {
	if !n.robust() {
		kernel.Max(z, z, lowest[:len(z)])
		kernel.Min(z, z, highest[:len(z)])
		return
	}
	for i, x := range z {
		z[i] = compress(x)
	}
}

// compress keeps z within ±10 without merging values. It is small enough to be inlined.
func compress(z float32) float32 {
	if z*z <= FirstKnee*FirstKnee {
		return z
	}
	return compressTail(z)
}

// compressTail grows as a logarithm beyond the first knee, and as the logarithm of that beyond the second.
func compressTail(z float32) float32 {
	size := min(math.Abs(float64(z)), math.MaxFloat32)
	for _, knee := range [...]float64{FirstKnee, SecondKnee} {
		if size > knee {
			size = knee + math.Log(1+size-knee)
		}
	}
	return float32(math.Copysign(size, float64(z)))
}

// saturate has slope 1 at 0, and stays within ±2.
func saturate(z float32) float32 {
	z = floats.Clamp(z, -ZoomClip, ZoomClip)
	return z / float32(math.Sqrt(float64(1+z*z/4)))
}
