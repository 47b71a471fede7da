// Package floats holds the small slice helpers that the learners share.
package floats

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Resize gives *buffer length n, allocating only if it has to grow, and returns
// it. The contents are unspecified.
func Resize[T any](buffer *[]T, n int) []T {
	if cap(*buffer) < n {
		*buffer = make([]T, n, max(n, 2*cap(*buffer)))
	}
	*buffer = (*buffer)[:n]
	return *buffer
}

// Row returns row i of a matrix with the given width, or nil if it is empty.
func Row[T any](matrix []T, i, width int) []T {
	if len(matrix) == 0 {
		return nil
	}
	return matrix[i*width : (i+1)*width]
}

// Mean returns the mean of x.
func Mean(x []float32) float64 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v)
	}
	return sum / float64(len(x))
}

// MeanStd returns the mean and the sample deviation (0 for a single value).
func MeanStd(x []float32) (mean, std float64) {
	mean = Mean(x)
	squares := 0.0
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	return mean, math.Sqrt(squares / float64(max(len(x)-1, 1)))
}

// Finite reports whether x is neither NaN nor infinite.
func Finite[T float32 | float64](x T) bool { return math.Abs(float64(x)) <= math.MaxFloat64 }

// AllFinite reports whether every element of x is finite.
func AllFinite(x []float32) bool {
	if len(x) >= 64 && Finite(kernel.Dot(x, x)) { // Only a sum that is not finite needs a closer look.
		return true
	}
	for _, v := range x {
		if !Finite(v) {
			return false
		}
	}
	return true
}

// Clamp limits x to [low, high]. NaN stays NaN.
func Clamp[T float32 | float64](x, low, high T) T {
	if x < low {
		return low
	}
	if x > high {
		return high
	}
	return x
}

// ArgMax returns the index of the first largest value that mask allows. A nil
// mask allows all.
func ArgMax(values []float32, mask []bool) int {
	best := -1
	for i, v := range values {
		if (mask == nil || mask[i]) && (best < 0 || v > values[best]) {
			best = i
		}
	}
	return max(best, 0)
}

// FillNormal fills dst with standard normal draws.
func FillNormal(dst []float32, rng *rand.Rand) {
	for i := range dst {
		dst[i] = float32(rng.NormFloat64())
	}
}

// PadTrue extends masks to length n with entries that allow their action.
func PadTrue(masks []bool, n int) []bool {
	for len(masks) < n {
		masks = append(masks, true)
	}
	return masks
}
