package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

// arm is NEON, written as text because avo knows only x86. R16 is scratch, R17
// points to the constants, and V30 and V31 are scratch.
type arm struct {
	bytes.Buffer
	*table
	tail gp
}

var neon = isa{name: "NEON", lanes: 4, regs: 30, panel: 4, strip: 16}

func newARM(_ isa, t *table) backend { return &arm{table: t} }

type encoding struct {
	name string
	bits uint32
}

// Go's assembler lacks most vector float instructions, so they go in as words.
var encodings = map[op]encoding{
	move: {"mov", 0x4ea01c00}, add: {"fadd", 0x4e20d400}, sub: {"fsub", 0x4ea0d400},
	mul: {"fmul", 0x6e20dc00}, div: {"fdiv", 0x6e20fc00},
	minimum: {"fmin", 0x4ea0f400}, maximum: {"fmax", 0x4e20f400},
	and: {"and", 0x4e201c00}, xor: {"eor", 0x6e201c00},
	zipLow: {"zip1", 0x4e803800}, zipHigh: {"zip2", 0x4e807800},
	subInt: {"sub", 0x6ea08400}, sqrt: {"fsqrt", 0x6ea1f800}, toFloat: {"scvtf", 0x4e21d800},
	shiftUp: {"shl #23", 0x4f375400}, shiftDown: {"sshr #23", 0x4f290400},
}

func (m *arm) emit(format string, args ...any) { fmt.Fprintf(m, "\t"+format+"\n", args...) }

func (m *arm) word(e encoding, registers ...vec) {
	bits, names := e.bits, ""
	for i, v := range registers {
		bits |= uint32(v) << []int{0, 5, 16}[i]
		names += fmt.Sprintf(" v%d", v)
	}
	m.emit("WORD $%#08x // %s%s", bits, e.name, names)
}

func (m *arm) assembly() []byte {
	m.WriteString("\n")
	for i, words := range *m.table {
		for half := range 2 {
			fmt.Fprintf(m, "DATA constants<>+%d(SB)/8, $0x%08x%08x\n", 16*i+8*half, words[2*half+1], words[2*half])
		}
	}
	fmt.Fprintf(m, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 16*len(*m.table))
	return append([]byte(generated+"#include \"go_asm.h\"\n#include \"textflag.h\"\n"), m.Bytes()...)
}

func (m *arm) begin(name string, signature *gotypes.Signature) {
	fmt.Fprintf(m, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, signature, signature.Bytes())
	m.emit("MOVD $constants<>(SB), R17")
}

func (m *arm) end()              { m.emit("RET") }
func (m *arm) label(name string) { fmt.Fprintf(m, "\n%s:\n", name) }
func (m *arm) jump(label string) { m.emit("B %s", label) }

// source returns an operand, which only a move may take from memory.
func (m *arm) source(o op, v any) string {
	var memory string
	switch v := v.(type) {
	case gp:
		return fmt.Sprintf("R%d", v)
	case int:
		return fmt.Sprintf("$%d", v)
	case field:
		memory = fmt.Sprintf("block_%s(R0)", v)
	case addr:
		memory = v.address()
	case operand.Mem:
		memory = v.Asm()
	}
	if o == set {
		return memory
	}
	m.emit("MOVD %s, R16", memory)
	return "R16"
}

func (m *arm) jumpIf(a gp, cond op, source any, label string) {
	m.emit("CMP %s, R%d", m.source(cond, source), a)
	m.emit("B%s %s", cond[1:], label)
}

func (m *arm) do(o op, d gp, source any) {
	name := map[op]string{set: "MOVD", plus: "ADD", minus: "SUB", times: "MUL", shift: "LSL"}[o]
	m.emit("%s %s, R%d", name, m.source(o, source), d)
}

// address returns an operand. NEON adds an index or an offset, never both.
func (a addr) address() string {
	if a.index != noIndex {
		return fmt.Sprintf("(R%d)(R%d)", a.base, a.index)
	}
	return fmt.Sprintf("%d(R%d)", a.offset, a.base)
}

func (m *arm) load(d vec, from addr)            { m.emit("FMOVQ %s, F%d", from.address(), d) }
func (m *arm) store(to addr, v vec)             { m.emit("FMOVQ F%d, %s", v, to.address()) }
func (m *arm) storeScalar(to addr, v vec)       { m.emit("FMOVS F%d, %s", v, to.address()) }
func (m *arm) loadQuad(d vec, _ int, from addr) { m.load(d, from) }
func (m *arm) loadScalar(d vec, from addr)      { m.emit("FMOVS %s, F%d", from.address(), d) }
func (m *arm) addScaled(d, scalar, v vec)       { m.word(encoding{"fmla lane 0", 0x4f801000}, d, v, scalar) }
func (m *arm) result(arg operand.Mem, v vec)    { m.emit("FMOVS F%d, %s", v, arg.Asm()) }
func (m *arm) tableAddr(d gp, constant vec)     { m.emit("ADD $%d, R17, R%d", 16*constant.tableIndex(), d) }
func (m *arm) setTail(n gp)                     { m.tail = n }

func (m *arm) storeWord(to addr, word gp) { m.emit("MOVD R%d, %s", word, to.address()) }

func (m *arm) takeLowestBit(d, bits gp) {
	m.emit("RBIT R%d, R%d", bits, d)
	m.emit("CLZ R%d, R%[1]d", d)
	m.emit("SUB $1, R%d, R16", bits)
	m.emit("AND R16, R%d", bits)
}

func (m *arm) unequalLanes(d gp, a, b vec) {
	m.word(encoding{"fcmeq", 0x4e20e400}, a, a, b)
	m.word(encoding{"bic", 0x4e601c00}, a, m.inRegister(m.entry([16]uint32{1, 2, 4, 8}), 30), a)
	m.emit("VADDV V%d.S4, V%[1]d", a)
	m.emit("VMOV V%d.S[0], R%d", a, d)
}

func (m *arm) splatArg(d vec, arg operand.Mem) {
	m.emit("FMOVS %s, F%d", arg.Asm(), d)
	m.emit("VDUP V%d.S[0], V%[1]d.S4", d)
}

func (m *arm) loadBytes(d vec, from addr) {
	m.loadScalar(d, from)
	m.word(encoding{"uxtl 8h", 0x2f08a400}, d, d)
	m.word(encoding{"uxtl 4s", 0x2f10a400}, d, d)
}

func (m *arm) storeBytes(to addr, v vec) {
	m.word(encoding{"xtn 4h", 0x0e612800}, v, v)
	m.word(encoding{"xtn 8b", 0x0e212800}, v, v)
	m.storeScalar(to, v)
}

// partial moves the tail's floats, for want of masks, by the first of three
// forms that fits: one float, a pair and perhaps a third, or all four.
func (m *arm) partial(a addr, v vec, whole, third string) {
	two, four, done := newLabel("two"), newLabel("four"), newLabel("done")
	m.emit("TBNZ $2, R%d, %s", m.tail, four)
	m.emit("TBNZ $1, R%d, %s", m.tail, two)
	m.emit(whole, "S", a.address(), v)
	m.jump(done)
	m.label(two)
	m.emit(whole, "D", a.address(), v)
	m.emit("TBZ $0, R%d, %s", m.tail, done)
	m.emit("ADD $%d, R%d, R16", a.offset+8, a.base)
	m.emit(third, v)
	m.jump(done)
	m.label(four)
	m.emit(whole, "Q", a.address(), v)
	m.label(done)
}

func (m *arm) loadTail(d vec, from addr) {
	m.partial(from, d, "FMOV%s %s, F%d", "VLD1 (R16), V%d.S[2]")
}
func (m *arm) storeTail(to addr, v vec) {
	m.partial(to, v, "FMOV%s F%[3]d, %[2]s", "VST1 V%d.S[2], (R16)")
}

// inRegister loads a constant into scratch.
func (m *arm) inRegister(v, scratch vec) vec {
	if v >= 0 {
		return v
	}
	m.load(scratch, at(17, 16*v.tableIndex()))
	return scratch
}

func (m *arm) apply(o op, d, a, b vec) {
	switch o {
	case move:
		if b = m.inRegister(b, d); b != d {
			m.word(encodings[o], d, b, b)
		}
	case sqrt, toFloat, shiftUp, shiftDown:
		m.word(encodings[o], d, b)
	default:
		m.word(encodings[o], d, m.inRegister(a, 30), m.inRegister(b, 31))
	}
}

func (m *arm) fma(d vec, sign int, a, b, c vec) {
	sum := d
	if d == a || d == b {
		sum = 30
	}
	m.apply(move, sum, c, c)
	if a < 0 {
		a, b = b, a
	}
	m.word(map[int]encoding{1: {"fmla", 0x4e20cc00}, -1: {"fmls", 0x4ea0cc00}}[sign], sum, a, m.inRegister(b, 31))
	m.apply(move, d, sum, sum)
}

func (m *arm) zeroWhere(d, a, b vec) {
	m.word(encoding{"fcmge", 0x6e20e400}, 30, m.inRegister(b, 31), m.inRegister(a, 30))
	m.word(encoding{"bic", 0x4e601c00}, d, d, 30)
}

func (m *arm) reduce(o op, v vec) {
	for range 2 {
		m.word(map[op]encoding{add: {"faddp", 0x6e20d400}, maximum: {"fmaxp", 0x6e20f400}}[o], v, v, v)
	}
}
