package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// normalizer standardises a feature x as (x - mean)·scale, and then clips it or, if
// soft, compresses its tails. The zero value changes nothing.
type normalizer struct {
	mean, scale []float32
	soft        bool
}

// identity returns a normalizer of that width which only limits the features.
func identity(width int, soft bool) normalizer {
	return normalizer{make([]float32, width), slices.Repeat([]float32{1}, width), soft}
}

// A row wider than narrow is worth the kernels, which take it in pieces of this length.
const narrow, piece = 32, 1024

var lowest, highest = slices.Repeat([]float32{-policyfile.ObsClip}, piece), slices.Repeat([]float32{policyfile.ObsClip}, piece)

func (n normalizer) apply(dst, features []float32) {
	if n.mean == nil {
		copy(dst, features)
		return
	}
	width := len(n.mean)
	for row := 0; row < len(features); row += width {
		if width <= narrow {
			for j, mean := range n.mean {
				z := (features[row+j] - mean) * n.scale[j]
				if z*z > policyfile.ObsKnee*policyfile.ObsKnee {
					z = n.limit(z)
				}
				dst[row+j] = z
			}
			continue
		}
		for lo := 0; lo < width; lo += piece {
			hi := min(lo+piece, width)
			x := dst[row+lo : row+hi]
			kernel.Sub(x, features[row+lo:row+hi], n.mean[lo:hi])
			kernel.Times(x, x, n.scale[lo:hi])
			n.limitAll(x)
		}
	}
}

func (n normalizer) limitAll(x []float32) {
	if !n.soft {
		kernel.Max(x, x, lowest[:len(x)])
		kernel.Min(x, x, highest[:len(x)])
		return
	}
	for i, z := range x {
		if z*z > policyfile.ObsKnee*policyfile.ObsKnee {
			x[i] = n.limit(z)
		}
	}
}

// limit takes a standardised value beyond the knee. The soft limit rises as a logarithm
// from there, and as the logarithm of that from ObsClip, so that no input passes 15.
func (n normalizer) limit(z float32) float32 {
	if !n.soft {
		return floats.Clamp(z, -policyfile.ObsClip, policyfile.ObsClip)
	}
	size := min(math.Abs(float64(z)), math.MaxFloat32)
	for _, knee := range [...]float64{policyfile.ObsKnee, policyfile.ObsClip} {
		if size > knee {
			size = knee + math.Log(1+size-knee)
		}
	}
	return float32(math.Copysign(size, float64(z)))
}

// Normalize turns rows of features into network inputs; dst may be features.
func (a *Agent) Normalize(dst, features []float32) { a.normalizer.apply(dst, features) }

// Normalized is [Agent.Normalize] in a formula, for features that are on a GPU.
func (a *Agent) Normalized(features ad.Value) ad.Value {
	n := a.normalizer
	if n.mean == nil {
		return features
	}
	row := func(values []float32) ad.Value {
		return features.Graph().Param(&ad.Params{Values: values}, 0, 1, len(values))
	}
	z := ad.Mul(ad.Sub(features, row(n.mean)), row(n.scale))
	if !n.soft {
		return ad.Clamp(z, -policyfile.ObsClip, policyfile.ObsClip)
	}
	size := ad.Min(ad.Abs(z), math.MaxFloat32)
	for _, knee := range [...]float64{policyfile.ObsKnee, policyfile.ObsClip} {
		size = ad.Add(ad.Min(size, knee), ad.Log(ad.Max(ad.Sub(size, knee-1), 1)))
	}
	return ad.Where(ad.Less(z, 0), ad.Neg(size), size)
}
