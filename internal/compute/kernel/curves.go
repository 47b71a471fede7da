package kernel

import "math"

// Erf sets dst to the error function of x, within 4e-7. Here and in the rest of this file, dst may be an input.
func Erf(dst, x []float32) { erf(dst, like(dst, x)) }

// GELU sets dst = x·Φ(x), where Φ is the standard normal distribution function.
func GELU(dst, x []float32) { gelu(dst, like(dst, x)) }

// GELUSlope sets dst = dy·GELU'(x).
func GELUSlope(dst, dy, x []float32) { geluSlope(dst, like(dst, dy), like(dst, x)) }

// Sigmoid sets dst = 1/(1 + e⁻ˣ). It takes an x below -80 as -80, so that no result is denormal.
func Sigmoid(dst, x []float32) { sigmoid(dst, like(dst, x)) }

// The loops below are the portable path, and define the assembly routines.

func normalCDF(x float32) float64 { return math.Erfc(float64(-x)/math.Sqrt2) / 2 }

func erfGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Erf(float64(v)))
	}
}

func geluGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = v * float32(normalCDF(v))
	}
}

func geluSlopeGeneric(dst, a, b []float32) {
	combine(dst, a, b, func(dy, x float32) float32 {
		density := math.Exp(float64(-x*x)/2) / (math.Sqrt2 * math.SqrtPi)
		return dy * float32(normalCDF(x)+float64(x)*density)
	})
}

func sigmoidGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(1 / (1 + math.Exp(float64(min(-v, 80)))))
	}
}
