package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func exactGELU(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }

func exactGELUSlope(x float64) float64 {
	return math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
}

func TestCurvesFarFromZero(t *testing.T) {
	x := []float32{nan, 1e30, -1e30, 100, -100}
	for v := float32(-12); v < 12; v += 0.001 {
		x = append(x, v)
	}
	ones := slices.Repeat([]float32{1}, len(x))
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for _, c := range []struct {
			name      string
			run       func(dst, x []float32)
			exact     func(float64) float64
			tolerance float64
		}{
			{"Erf", Erf, math.Erf, 4e-7},
			{"GELU", GELU, exactGELU, 1e-6},
			{"GELUSlope", func(dst, x []float32) { GELUSlope(dst, ones, x) }, exactGELUSlope, 4e-7},
			{"Sigmoid", Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 2e-7},
		} {
			got := slices.Clone(x)
			c.run(got, got)
			for i, y := range got {
				want := c.exact(float64(x[i]))
				if math.IsNaN(want) != math.IsNaN(float64(y)) || math.Abs(float64(y)-want) > c.tolerance*max(1, want) {
					t.Fatalf("%s(%v) = %v, want %v", c.name, x[i], y, want)
				}
			}
		}
	})
}
