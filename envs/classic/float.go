package classic

import (
	"math"
	"math/big"
	"sync"
)

// A balanced pole multiplies an error in the last bit by 10¹⁶ within one
// episode. So the equations keep Gymnasium's order of operations, and round
// where it does.

// pi is typed, so that constants made from it round at each operation.
const pi float64 = math.Pi

// mul rounds its product. A bare a*b + c may become one fused instruction,
// which rounds once where Python rounds twice.
func mul(a, b float64) float64 { return float64(a * b) }

// single rounds x to float32.
func single(x float64) float64 { return float64(float32(x)) }

func clip(x, low, high float64) float64 { return min(max(x, low), high) }

// pair is the unevaluated sum hi + lo, good for about 106 bits.
type pair struct{ hi, lo float64 }

// exactSum returns a + b with its rounding error.
func exactSum(a, b float64) pair {
	hi := a + b
	bPart := hi - a
	return pair{hi, (a - (hi - bPart)) + (b - bPart)}
}

const (
	sectors  = 512
	sectorHi = 2 * pi / sectors
	sectorLo = 2 * 1.2246467991473532e-16 / sectors // from π - float64(π)
)

// sines holds the sine at the start of each sector of the circle.
var (
	sines     [sectors]pair
	sinesOnce sync.Once
)

func fillSines() {
	number := func(x float64) *big.Float { return big.NewFloat(x).SetPrec(160) }
	// Halve a right angle down to one sector: 2cos(a/2) = √(2 + 2cos a).
	twiceCos := number(0)
	for n := 4; n < sectors; n *= 2 {
		twiceCos.Sqrt(twiceCos.Add(twiceCos, number(2)))
	}
	// Walk down from the top: sin(a-d) = 2cos d·sin a - sin(a+d).
	table := &sines
	above, sin := number(0).Quo(twiceCos, number(2)), number(1)
	for k := sectors / 4; k > 0; k-- {
		hi, _ := sin.Float64()
		lo, _ := number(0).Sub(sin, number(hi)).Float64()
		table[k], table[sectors/2-k] = pair{hi, lo}, pair{hi, lo}
		table[sectors/2+k], table[sectors-k] = pair{-hi, -lo}, pair{-hi, -lo}
		below := number(0).Mul(twiceCos, sin)
		above, sin = sin, below.Sub(below, above)
	}
}

// sin and cos round correctly in all but rare cases, as the C library behind
// NumPy does. Those of package math often miss the last bit, and differ from
// one processor to another.
func sin(x float64) float64 { sine, _ := sincos(x); return sine }
func cos(x float64) float64 { _, cosine := sincos(x); return cosine }

// sincos splits its angle into a whole number of sectors, a, and a rest, r:
// sin(a+r) = sin a + r·cos a + sin a·(cos r - 1) + cos a·(sin r - r).
// The cosine is the sine a quarter of a turn later.
func sincos(x float64) (sine, cosine float64) {
	sinesOnce.Do(fillSines)
	k := math.RoundToEven(x * (1 / sectorHi))
	r := exactSum(math.FMA(-k, sectorHi, x), mul(-k, sectorLo))
	rr := mul(r.hi, r.hi)
	cosRest := mul(rr, -1.0/2+mul(rr, 1.0/24-mul(rr, 1.0/720)))
	sinRest := r.lo + mul(r.hi*rr, -1.0/6+mul(rr, 1.0/120-mul(rr, 1.0/5040)))

	var both [2]float64
	for quarter := range both {
		i := int(k) + quarter*sectors/4
		s, c := &sines[i&(sectors-1)], &sines[(i+sectors/4)&(sectors-1)]
		slope := mul(c.hi, r.hi)
		sum := exactSum(s.hi, slope)
		small := sum.lo + s.lo + math.FMA(c.hi, r.hi, -slope) + mul(c.lo, r.hi)
		both[quarter] = sum.hi + (small + mul(c.hi, sinRest) + mul(s.hi, cosRest))
	}
	return both[0], both[1]
}
