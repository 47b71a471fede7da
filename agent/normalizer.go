package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// normalizer standardises a feature x as (x - mean)·scale, and clips it. The zero value changes nothing.
//
// A robust one compresses the tails instead. Where outliers have flattened a feature's ordinary
// values, it also adds a bounded term that zooms in on those. Both kinds of value then stay apart,
// which matters because no statistic can tell which of them the task depends on.
type normalizer struct{ mean, scale, zoomCenter, zoomScale []float32 }

// identity returns a normalizer of that width which only limits the features.
func identity(width int, robust bool) normalizer {
	n := normalizer{mean: make([]float32, width), scale: slices.Repeat([]float32{1}, width)}
	if robust {
		n.zoomCenter, n.zoomScale = make([]float32, width), make([]float32, width)
	}
	return n
}

func (n normalizer) robust() bool { return n.zoomCenter != nil }

// vectors returns pointers to the statistics, which are nil where they do not apply.
func (n *normalizer) vectors() [4]*[]float32 {
	return [...]*[]float32{&n.mean, &n.scale, &n.zoomCenter, &n.zoomScale}
}

// A row wider than narrow is worth the kernels, which take it in pieces of this length.
const narrow, piece = 32, 1024

var lowest, highest = slices.Repeat([]float32{-policyfile.ObsClip}, piece), slices.Repeat([]float32{policyfile.ObsClip}, piece)

func (n normalizer) apply(dst, features []float32) {
	width := len(n.mean)
	if width == 0 {
		copy(dst, features)
	}
	for lo := 0; lo < width; lo += piece {
		hi := min(lo+piece, width)
		mean, scale := n.mean[lo:hi], n.scale[lo:hi]
		byElement := n.robust() && (width <= narrow || slices.ContainsFunc(n.zoomScale[lo:hi], func(k float32) bool { return k > 0 }))
		for row := 0; row < len(features); row += width {
			y, x := dst[row+lo:row+hi], features[row+lo:row+hi]
			switch {
			case byElement:
				centers, zooms := n.zoomCenter[lo:hi], n.zoomScale[lo:hi]
				for j, x := range x {
					if y[j] = compress((x - mean[j]) * scale[j]); zooms[j] > 0 {
						y[j] += saturate((x - centers[j]) * zooms[j])
					}
				}
			case width <= narrow:
				for j, x := range x {
					y[j] = floats.Clamp((x-mean[j])*scale[j], -policyfile.ObsClip, policyfile.ObsClip)
				}
			default:
				kernel.Sub(y, x, mean)
				kernel.Times(y, y, scale)
				n.limit(y)
			}
		}
	}
}

func (n normalizer) limit(z []float32) {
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
	if z*z <= policyfile.FirstKnee*policyfile.FirstKnee {
		return z
	}
	return compressTail(z)
}

// compressTail grows as a logarithm beyond the first knee, and as the logarithm of that beyond the second.
func compressTail(z float32) float32 {
	size := min(math.Abs(float64(z)), math.MaxFloat32)
	for _, knee := range [...]float64{policyfile.FirstKnee, policyfile.SecondKnee} {
		if size > knee {
			size = knee + math.Log(1+size-knee)
		}
	}
	return float32(math.Copysign(size, float64(z)))
}

// saturate has slope 1 at 0, and stays within ±2.
func saturate(z float32) float32 {
	z = floats.Clamp(z, -policyfile.ZoomClip, policyfile.ZoomClip)
	return z / float32(math.Sqrt(float64(1+z*z/4)))
}

// Normalize turns rows of features into network inputs; dst may be features.
func (a *Agent) Normalize(dst, features []float32) { a.normalizer.apply(dst, features) }

// Normalized is [Agent.Normalize] in a formula, for features that are on a GPU.
func (a *Agent) Normalized(features ad.Value) ad.Value {
	standardize := func(mean, scale []float32) ad.Value {
		row := func(x []float32) ad.Value { return features.Graph().Param(&ad.Params{Values: x}, 0, 1, len(x)) }
		return ad.Mul(ad.Sub(features, row(mean)), row(scale))
	}
	compress := func(z ad.Value) ad.Value {
		size := ad.Min(ad.Abs(z), math.MaxFloat32)
		for _, knee := range [...]float64{policyfile.FirstKnee, policyfile.SecondKnee} {
			size = ad.Add(ad.Min(size, knee), ad.Log(ad.Max(ad.Sub(size, knee-1), 1)))
		}
		return ad.Where(ad.Less(z, 0), ad.Neg(size), size)
	}
	switch n := a.normalizer; {
	case n.mean == nil:
		return features
	case n.robust():
		z := ad.Clamp(standardize(n.zoomCenter, n.zoomScale), -policyfile.ZoomClip, policyfile.ZoomClip)
		return ad.Add(compress(standardize(n.mean, n.scale)), ad.Div(z, ad.Sqrt(ad.Add(1, ad.Mul(0.25, ad.Square(z))))))
	default:
		return ad.Clamp(standardize(n.mean, n.scale), -policyfile.ObsClip, policyfile.ObsClip)
	}
}
