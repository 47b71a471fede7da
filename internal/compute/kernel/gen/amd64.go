package main

import (
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	compiler "github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is AVX2 or AVX-512. The register after a description's last is scratch,
// and on AVX2 the next holds the tail's mask.
type x86 struct {
	*build.Context
	isa
	*table
	tail gp
}

var (
	avx2   = isa{name: "AVX2", lanes: 8, regs: 14, panel: 2, strip: 12, sparseBelow: 60}
	avx512 = isa{name: "AVX512", lanes: 16, regs: 31, panel: 4, strip: 8}

	general = []reg.Register{
		reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI,
		reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14,
	}
)

func newX86(s isa, t *table) backend { return &x86{Context: build.NewContext(), isa: s, table: t} }

func (x *x86) assembly() []byte {
	x.StaticGlobal("constants")
	x.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, words := range *x.table {
		for i := 0; i < x.lanes; i += 2 {
			x.AppendDatum(operand.U64(uint64(words[i+1])<<32 | uint64(words[i])))
		}
	}
	file, err := x.Result()
	check(err)
	file.Includes = append(file.Includes, "go_asm.h")
	check(compiler.Compile.Execute(file))
	text, err := printer.NewGoAsm(printer.Config{Name: "gen"}).Print(file)
	check(err)
	return text
}

func (x *x86) wide() bool    { return x.lanes == 16 }
func (x *x86) scratch() vec  { return vec(x.regs) }
func xmm(v vec) reg.Register { return reg.Vector.Lookup(reg.Index(v), reg.S128) }

func (x *x86) emit(o op, operands ...any) {
	instruction := &ir.Instruction{Opcode: string(x.broadcasting(o, operands))}
	for _, v := range operands {
		instruction.Operands = append(instruction.Operands, x.operand(v))
	}
	x.Instruction(instruction)
}

// broadcasting returns the form of o that reads one word of a constant whose lanes are all equal.
// The linker aligns the table to only 32 bytes, so in half of all builds each read of a whole
// AVX-512 vector would cross a cache line, and tanh would take twice as long.
func (x *x86) broadcasting(o op, operands []any) op {
	uniform := slices.ContainsFunc(operands, func(operand any) bool {
		v, isVec := operand.(vec)
		return isVec && v < 0 && len(slices.Compact(slices.Clone((*x.table)[v.tableIndex()][:]))) == 1
	})
	switch {
	case !x.wide() || !uniform || o == "LEAQ":
		return o
	case o == move:
		return "VBROADCASTSS"
	}
	return o + ".BCST"
}

func (x *x86) operand(v any) operand.Op {
	switch v := v.(type) {
	case gp:
		return general[v]
	case int:
		return operand.I32(v)
	case field:
		return operand.Mem{Symbol: operand.Symbol{Name: "block_" + string(v)}, Base: general[0]}
	case addr:
		if v.index == noIndex {
			return operand.Mem{Base: general[v.base], Disp: v.offset}
		}
		return operand.Mem{Base: general[v.base], Index: general[v.index], Scale: 1, Disp: v.offset}
	case vec:
		switch {
		case v < 0:
			return operand.NewDataAddr(operand.NewStaticSymbol("constants"), v.tableIndex()*4*x.lanes)
		case x.wide():
			return reg.Vector.Lookup(reg.Index(v), reg.S512)
		}
		return reg.Vector.Lookup(reg.Index(v), reg.S256)
	}
	return v.(operand.Op)
}

// inRegister is for the operands that cannot come from memory.
func (x *x86) inRegister(v vec) vec {
	if v >= 0 {
		return v
	}
	x.emit(move, v, x.scratch())
	return x.scratch()
}

func (x *x86) begin(name string, signature *gotypes.Signature) {
	x.Function(name)
	x.Attributes(attr.NOSPLIT)
	x.Signature(signature)
}

func (x *x86) end()              { x.VZEROUPPER(); x.RET() }
func (x *x86) label(name string) { x.Label(name) }
func (x *x86) jump(label string) { x.JMP(operand.LabelRef(label)) }

func (x *x86) branch(cond op, label string) {
	x.Instruction(&ir.Instruction{
		Opcode: string(cond), Operands: []operand.Op{operand.LabelRef(label)}, IsBranch: true, IsConditional: true,
	})
}

func (x *x86) jumpIf(a gp, cond op, source any, label string) {
	x.emit("CMPQ", a, source)
	x.branch(cond, label)
}

func (x *x86) do(o op, d gp, source any)       { x.emit(o, source, d) }
func (x *x86) load(d vec, from addr)           { x.emit(move, from, d) }
func (x *x86) store(to addr, v vec)            { x.emit(move, v, to) }
func (x *x86) storeScalar(to addr, v vec)      { x.emit("VMOVSS", xmm(v), to) }
func (x *x86) splatArg(d vec, arg operand.Mem) { x.emit("VBROADCASTSS", arg, d) }
func (x *x86) result(arg operand.Mem, v vec)   { x.emit("VMOVSS", xmm(v), arg) }
func (x *x86) tableAddr(d gp, constant vec)    { x.emit("LEAQ", constant, d) }
func (x *x86) loadScalar(d vec, from addr)     { x.emit("VBROADCASTSS", from, d) }
func (x *x86) addScaled(d, scalar, v vec)      { x.fma(d, 1, scalar, v, d) }

func (x *x86) storeWord(to addr, word gp) { x.emit(set, word, to) }

// takeLowestBit needs no BMI1: without it, TZCNT runs as BSF, which gives the same here.
func (x *x86) takeLowestBit(d, bits gp) {
	x.emit("TZCNTQ", bits, d)
	x.emit("LEAQ", at(bits, -1), reg.R15)
	x.emit("ANDQ", reg.R15, bits)
}

func (x *x86) unequalLanes(d gp, a, b vec) {
	const notEqual = 4
	low := general[d].(reg.GP).As32()
	if x.wide() {
		x.emit("VCMPPS", notEqual, b, a, reg.K2)
		x.emit("KMOVW", reg.K2, low)
	} else {
		x.emit("VCMPPS", notEqual, b, a, a)
		x.emit("VMOVMSKPS", a, low)
	}
}

func (x *x86) mask() any {
	if x.wide() {
		return reg.K1
	}
	return x.scratch() + 1
}

func (x *x86) setTail(n gp) {
	x.tail = n
	x.emit("VMOVQ", n, xmm(x.scratch()))
	x.emit("VPBROADCASTD", xmm(x.scratch()), x.scratch())
	x.emit("VPCMPGTD", x.entry([16]uint32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}), x.scratch(), x.mask())
}

func (x *x86) loadTail(d vec, from addr) {
	if x.wide() {
		x.emit("VMOVUPS.Z", from, x.mask(), d)
	} else {
		x.emit("VMASKMOVPS", from, x.mask(), d)
	}
}

func (x *x86) storeTail(to addr, v vec) {
	if x.wide() {
		x.emit(move, v, x.mask(), to)
		return
	}
	// AVX2's masked store is microcoded on AMD; plain stores of 8, 4, 2 and 1 are not.
	next := operand.Mem{Base: reg.R15}
	piece := func(floats int, store op, from any, rest ...any) {
		skip := newLabel("skip")
		x.emit("TESTQ", floats, x.tail)
		x.branch(equal, skip)
		x.emit(store, from, next)
		if rest != nil {
			x.emit(rest[0].(op), rest[1:]...)
			x.emit(plus, 4*floats, reg.R15)
		}
		x.label(skip)
	}
	x.emit("LEAQ", to, reg.R15)
	piece(8, move, v)
	piece(4, move, xmm(v), op("VEXTRACTF128"), 1, v, xmm(v))
	piece(2, "VMOVSD", xmm(v), op("VMOVHLPS"), xmm(v), xmm(v), xmm(v))
	piece(1, "VMOVSS", xmm(v))
}

func (x *x86) loadBytes(d vec, from addr) { x.emit("VPMOVZXBD", from, d) }

func (x *x86) storeBytes(to addr, v vec) {
	if x.wide() {
		x.emit("VPMOVDB", v, to)
		return
	}
	x.emit("VEXTRACTI128", 1, v, xmm(x.scratch()))
	x.emit("VPACKUSDW", xmm(x.scratch()), xmm(v), xmm(v))
	x.emit("VPACKUSWB", xmm(v), xmm(v), xmm(v))
	x.emit("VMOVQ", xmm(v), to)
}

func (x *x86) loadQuad(d vec, quad int, from addr) {
	switch {
	case quad == 0:
		x.emit(move, from, xmm(d))
	case x.wide():
		x.emit("VINSERTF32X4", quad, from, d, d)
	default:
		x.emit("VINSERTF128", quad, from, d, d)
	}
}

func (x *x86) apply(o op, d, a, b vec) {
	switch o {
	case move, sqrt, toFloat:
		x.emit(o, b, d)
	case shiftUp, shiftDown:
		x.emit(o, 23, b, d)
	default:
		x.emit(o, b, x.inRegister(a), d)
	}
}

func (x *x86) fma(d vec, sign int, a, b, c vec) {
	name := map[int]op{1: "VFMADD", -1: "VFNMADD"}[sign]
	if d == c {
		x.emit(name+"231PS", b, a, d)
		return
	}
	if d != a {
		x.emit(move, a, d)
	}
	x.emit(name+"213PS", c, x.inRegister(b), d)
}

func (x *x86) zeroWhere(d, a, b vec) {
	const notLessOrEqual = 0x16
	if x.wide() {
		x.emit("VCMPPS", notLessOrEqual, b, x.inRegister(a), reg.K2)
		x.emit("VMOVAPS.Z", d, reg.K2, d)
	} else {
		x.emit("VCMPPS", notLessOrEqual, b, x.inRegister(a), x.scratch())
		x.emit(and, x.scratch(), d, d)
	}
}

func (x *x86) reduce(o op, v vec) {
	const swapHalves, swapNeighbours = 0x4e, 0xb1
	fold := func(shuffle op, operands ...any) {
		x.emit(shuffle, append(operands, x.scratch())...)
		x.emit(o, x.scratch(), v, v)
	}
	if x.wide() {
		fold("VSHUFF32X4", swapHalves, v, v)
		fold("VSHUFF32X4", swapNeighbours, v, v)
	} else {
		fold("VPERM2F128", 1, v, v)
	}
	fold("VPERMILPS", swapHalves, v)
	fold("VPERMILPS", swapNeighbours, v)
}
