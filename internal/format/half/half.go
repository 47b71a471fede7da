// Package half reads the 16-bit floats that some files hold.
package half

import "math"

// Float returns the number that the bits of a float16 stand for, or NaN if that is not finite.
func Float(bits uint16) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch exponent {
	case 0:
		return sign * math.Ldexp(fraction, -24)
	case 31:
		return math.NaN()
	}
	return sign * math.Ldexp(1024+fraction, exponent-25)
}
