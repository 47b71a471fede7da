package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

type (
	// gp is a general register, numbered from 0 to 12.
	gp int
	// vec is a vector register or, if negative, an entry in the table of constants.
	vec int
	// addr is the address base + index + offset, in bytes.
	addr struct {
		base, index gp
		offset      int
	}
	// field is the named word in the block that register 0 points to.
	field string
	// op is an operation, by its x86 name.
	op string
)

const noIndex gp = -1

func at(base gp, offset int) addr { return addr{base, noIndex, offset} }

// Operations on general registers.
const (
	set   op = "MOVQ"
	plus  op = "ADDQ"
	minus op = "SUBQ"
	times op = "IMULQ"
	shift op = "SHLQ"
)

// Conditions.
const (
	equal   op = "JEQ"
	unequal op = "JNE"
	less    op = "JLT"
	atLeast op = "JGE"
	atMost  op = "JLE"
	greater op = "JGT"
)

// Operations on vectors, d = a op b. The unary ones ignore a. A NaN in b
// survives minimum and maximum. The zips interleave within groups of four.
const (
	move      op = "VMOVUPS"
	add       op = "VADDPS"
	sub       op = "VSUBPS"
	mul       op = "VMULPS"
	div       op = "VDIVPS"
	minimum   op = "VMINPS"
	maximum   op = "VMAXPS"
	and       op = "VANDPS"
	xor       op = "VXORPS"
	zipLow    op = "VUNPCKLPS"
	zipHigh   op = "VUNPCKHPS"
	subInt    op = "VPSUBD"
	sqrt      op = "VSQRTPS"
	toFloat   op = "VCVTDQ2PS"
	shiftUp   op = "VPSLLD" // by the 23 bits of a mantissa
	shiftDown op = "VPSRAD"
)

// isa is what the descriptions need to know of an instruction set.
type isa struct {
	name  string
	lanes int // floats in a vector
	regs  int // vector registers at a description's disposal
	panel int // vectors across a tile of six rows
	strip int // vectors across a tile of one row
	// sparseBelow is the percentage of nonzeros below which sparse beats multiply, or 0 if nobody has timed it.
	// To skip zeros on another path, set it to the percentage at which the kernel's BenchmarkSparse breaks even.
	sparseBelow int
}

// machine is an instruction set, as far as the kernels use one.
type machine interface {
	begin(name string, signature *gotypes.Signature)
	end()

	label(name string)
	jump(label string)
	// The source of these two is a gp, an int, a field, an addr or an argument.
	jumpIf(a gp, cond op, source any, label string)
	do(o op, d gp, source any)
	storeWord(to addr, word gp)
	// takeLowestBit clears the lowest set bit of bits, and sets d to its place.
	takeLowestBit(d, bits gp)

	load(d vec, from addr)
	store(to addr, v vec)
	storeScalar(to addr, v vec)
	// setTail makes loadTail and storeTail touch n floats, 1 ≤ n ≤ lanes. The
	// register must keep its value. loadTail zeroes the other lanes, and
	// storeTail destroys v.
	setTail(n gp)
	loadTail(d vec, from addr)
	storeTail(to addr, v vec)
	// loadQuad fills lanes 4·quad to 4·quad+3. Quad 0 comes first.
	loadQuad(d vec, quad int, from addr)
	// These widen a byte to an integer in each lane, and narrow it back, which destroys v.
	loadBytes(d vec, from addr)
	storeBytes(to addr, v vec)
	splatArg(d vec, arg operand.Mem)
	result(arg operand.Mem, v vec)
	tableAddr(d gp, constant vec)

	apply(o op, d, a, b vec)
	// fma sets d = c + sign·a·b.
	fma(d vec, sign int, a, b, c vec)
	// loadScalar loads one float for addScaled, which adds scalar·v to d.
	loadScalar(d vec, from addr)
	addScaled(d, scalar, v vec)
	// zeroWhere clears the lanes of d in which a ≤ b.
	zeroWhere(d, a, b vec)
	// unequalLanes sets a bit of d for each lane in which a ≠ b. It destroys a.
	unequalLanes(d gp, a, b vec)
	// reduce leaves the sum or maximum of v's lanes in all of them.
	reduce(o op, v vec)
}

// table holds constants, each as wide as the widest vector.
type table [][16]uint32

func (t *table) entry(words [16]uint32) vec {
	if !slices.Contains(*t, words) {
		*t = append(*t, words)
	}
	return vec(-1 - slices.Index(*t, words))
}

func (t *table) bits(word uint32) vec {
	return t.entry([16]uint32(slices.Repeat([]uint32{word}, 16)))
}

func (t *table) float(x float32) vec { return t.bits(math.Float32bits(x)) }

func (v vec) tableIndex() int { return int(-1 - v) }

var labels int

func newLabel(name string) string {
	labels++
	return fmt.Sprint(name, labels)
}

// writer describes routines to one machine.
type writer struct {
	machine
	isa
	*table
	signature *gotypes.Signature
}

func (w *writer) bytes() int { return 4 * w.lanes }

func resolve(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	check(err)
	return basic.Addr
}

func (w *writer) arg(name string) operand.Mem { return resolve(w.signature.Params().Lookup(name)) }
func (w *writer) base(name string) operand.Mem {
	return resolve(w.signature.Params().Lookup(name).Base())
}
func (w *writer) len(name string) operand.Mem {
	return resolve(w.signature.Params().Lookup(name).Len())
}

// repeat runs body and takes step from n, for as long as n ≥ step.
func (w *writer) repeat(n gp, step int, body func()) {
	again, done := newLabel("again"), newLabel("done")
	w.jumpIf(n, less, step, done)
	w.label(again)
	body()
	w.do(minus, n, step)
	w.jumpIf(n, atLeast, step, again)
	w.label(done)
}

func (w *writer) loadPart(d vec, from addr, tail bool) {
	if tail {
		w.loadTail(d, from)
	} else {
		w.load(d, from)
	}
}

func (w *writer) storePart(to addr, v vec, tail bool) {
	if tail {
		w.storeTail(to, v)
	} else {
		w.store(to, v)
	}
}
