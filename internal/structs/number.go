package structs

import (
	"math"
	"reflect"
	"unsafe"
)

// number is a Go type that an element may have.
type number struct {
	dtype     string  // NumPy's name for it
	low, high float64 // the values that it holds
	// load and store copy to and from an array whose first element is at p.
	load  func(dst []float64, p unsafe.Pointer)
	store func(p unsafe.Pointer, src []float64)
}

func (n *number) isBool() bool  { return n.dtype == "bool" }
func (n *number) isFloat() bool { return math.IsInf(n.high, 1) }

var numbers = map[reflect.Kind]*number{
	reflect.Bool:    {"bool", 0, 1, load[uint8], store[uint8]}, // a bool is a byte that is 0 or 1
	reflect.Int:     newNumber[int]("int64", math.MinInt, math.MaxInt),
	reflect.Int8:    newNumber[int8]("int8", math.MinInt8, math.MaxInt8),
	reflect.Int16:   newNumber[int16]("int16", math.MinInt16, math.MaxInt16),
	reflect.Int32:   newNumber[int32]("int32", math.MinInt32, math.MaxInt32),
	reflect.Int64:   newNumber[int64]("int64", math.MinInt64, math.MaxInt64),
	reflect.Uint:    newNumber[uint]("uint64", 0, math.MaxUint),
	reflect.Uint8:   newNumber[uint8]("uint8", 0, math.MaxUint8),
	reflect.Uint16:  newNumber[uint16]("uint16", 0, math.MaxUint16),
	reflect.Uint32:  newNumber[uint32]("uint32", 0, math.MaxUint32),
	reflect.Uint64:  newNumber[uint64]("uint64", 0, math.MaxUint64),
	reflect.Float32: newNumber[float32]("float32", math.Inf(-1), math.Inf(1)),
	reflect.Float64: newNumber[float64]("float64", math.Inf(-1), math.Inf(1)),
}

type numeric interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func newNumber[T numeric](dtype string, low, high float64) *number {
	return &number{dtype, low, high, load[T], store[T]}
}

func load[T numeric](dst []float64, p unsafe.Pointer) {
	for i, x := range unsafe.Slice((*T)(p), len(dst)) {
		dst[i] = float64(x)
	}
}

func store[T numeric](p unsafe.Pointer, src []float64) {
	dst := unsafe.Slice((*T)(p), len(src))
	for i, x := range src {
		dst[i] = T(x)
	}
}
