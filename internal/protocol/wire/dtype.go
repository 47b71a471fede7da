package wire

import (
	"encoding/binary"
	"math"
	"slices"
)

// dtype converts between float64s and elements in little-endian bytes.
// Both functions take a dst of the right size.
type dtype struct {
	size  int
	load  func(dst []float64, src []byte)
	store func(dst []byte, src []float64)
}

// appendValues appends the n elements with which src begins.
func (t *dtype) appendValues(dst []float64, src []byte, n int) []float64 {
	dst = slices.Grow(dst, n)[:len(dst)+n]
	t.load(dst[len(dst)-n:], src)
	return dst
}

func (t *dtype) appendBytes(dst []byte, src []float64) []byte {
	n := len(src) * t.size
	dst = slices.Grow(dst, n)[:len(dst)+n]
	t.store(dst[len(dst)-n:], src)
	return dst
}

var le = binary.LittleEndian

var dtypes = map[string]dtype{
	"float64": {
		8,
		func(dst []float64, src []byte) {
			for i := range dst {
				dst[i] = floatAt(src, i)
			}
		},
		func(dst []byte, src []float64) {
			for i, x := range src {
				le.PutUint64(dst[8*i:], math.Float64bits(x))
			}
		},
	},
	"float32": {
		4,
		func(dst []float64, src []byte) {
			for i := range dst {
				dst[i] = float64(math.Float32frombits(le.Uint32(src[4*i:])))
			}
		},
		func(dst []byte, src []float64) {
			for i, x := range src {
				le.PutUint32(dst[4*i:], math.Float32bits(float32(x)))
			}
		},
	},
	"float16": {
		2,
		func(dst []float64, src []byte) {
			for i := range dst {
				dst[i] = fromHalf(le.Uint16(src[2*i:]))
			}
		},
		func(dst []byte, src []float64) {
			for i, x := range src {
				le.PutUint16(dst[2*i:], toHalf(x))
			}
		},
	},
	"bool":   integer[uint8](1, 0, 1),
	"uint8":  integer[uint8](1, 0, math.MaxUint8),
	"uint16": integer[uint16](2, 0, math.MaxUint16),
	"uint32": integer[uint32](4, 0, math.MaxUint32),
	"uint64": integer[uint64](8, 0, math.MaxUint64),
	"int8":   integer[int8](1, math.MinInt8, math.MaxInt8),
	"int16":  integer[int16](2, math.MinInt16, math.MaxInt16),
	"int32":  integer[int32](4, math.MinInt32, math.MaxInt32),
	"int64":  integer[int64](8, math.MinInt64, math.MaxInt64),
}

// floatAt returns element i of an array of float64s.
func floatAt(src []byte, i int) float64 { return math.Float64frombits(le.Uint64(src[8*i:])) }

// integer returns a dtype that stores the nearest whole number in its range.
func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](size int, lowest, highest T) dtype {
	load := func(dst []float64, src []byte) {
		for i := range dst {
			dst[i] = float64(min(T(word(src[i*size:])), highest))
		}
	}
	store := func(dst []byte, src []float64) {
		for i, x := range src {
			n := lowest
			if x = math.RoundToEven(x); x >= float64(highest) {
				n = highest
			} else if x > float64(lowest) {
				n = T(x)
			}
			for j := range size {
				dst[i*size+j] = byte(uint64(n) >> (8 * j))
			}
		}
	}
	return dtype{size, load, store}
}

// word returns the first 8 bytes of src, padded with zeros.
func word(src []byte) uint64 {
	if len(src) < 8 {
		var padded [8]byte
		copy(padded[:], src)
		return le.Uint64(padded[:])
	}
	return le.Uint64(src)
}

// An IEEE half has a sign, 5 bits of exponent and 10 of fraction.
const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
	halfNaN      = 0x7e00
)

func fromHalf(bits uint16) float64 {
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	var x float64
	switch {
	case exponent == 0:
		x = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		x = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		x = math.Inf(1)
	default:
		return math.NaN()
	}
	if bits&halfSign != 0 {
		return -x
	}
	return x
}

func toHalf(x float64) uint16 {
	sign, size := uint16(math.Float64bits(x)>>48)&halfSign, math.Abs(x)
	switch {
	case math.IsNaN(x):
		return halfNaN
	case size >= 1<<16:
		return sign | halfInfinity
	}
	// Subnormals share the spacing of the lowest exponent. A fraction that
	// rounds up carries into the exponent, as it should.
	exponent := max(math.Ilogb(size), -14)
	return sign | uint16((exponent+14)<<10+int(math.RoundToEven(math.Ldexp(size, 10-exponent))))
}
