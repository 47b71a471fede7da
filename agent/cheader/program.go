package cheader

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// program is C code in the making. Its results lie in buffers, which share the workspace w. The code
// has #N where the offset of buffer N belongs, since that is known only when all its uses are.
type program struct {
	steps   []step
	buffers []*buffer
	// constants has the definition of each array $cN, and indices finds an N by its definition.
	constants []string
	indices   map[string]int
}

type buffer struct{ id, size, offset, lastStep int }

// step is some lines of code. The first buffer that it names may take the place of one in over, if that is not used again.
type step struct {
	code string
	over []*buffer
}

// value is a matrix in a buffer or among the constants. The element in
// row r and column c lies at start + r·down + c·across, so a view needs no copy.
type value struct {
	buffer                          *buffer
	constant                        []float32
	rows, cols, start, down, across int
}

func (v value) size() int { return v.rows * v.cols }

func (v value) isContiguous() bool {
	return (v.rows == 1 || v.down == v.cols) && (v.cols <= 1 || v.across == 1)
}

// isUniform reports whether all the elements lie in one place.
func (v value) isUniform() bool {
	return (v.rows == 1 || v.down == 0) && (v.cols == 1 || v.across == 0)
}

func (v value) columns(from, to int) value {
	v.start, v.cols = v.start+from*v.across, to-from
	return v
}

// shaped gives a contiguous value another shape.
func (v value) shaped(rows, cols int) value {
	v.rows, v.cols, v.down, v.across = rows, cols, cols, 1
	return v
}

func constant(data []float32, rows, cols int) value { return value{constant: data}.shaped(rows, cols) }

// room returns a new buffer.
func (p *program) room(rows, cols int) value {
	p.buffers = append(p.buffers, &buffer{id: len(p.buffers), size: rows * cols})
	return value{buffer: p.buffers[len(p.buffers)-1]}.shaped(rows, cols)
}

// write adds a step. A single step may read and write a buffer, but no two buffers that it names overlap.
func (p *program) write(format string, args ...any) {
	p.steps = append(p.steps, step{code: fmt.Sprintf(format, args...)})
}

// table returns the name of a constant array. Equal arrays are stored once.
func table[T float32 | float64](p *program, s scalar, values []T) string {
	definition := fmt.Sprintf("static const %s $c#[%d] =\n    %s;\n\n", s.cType, len(values), initializer(s, values, len(values)))
	if _, ok := p.indices[definition]; !ok {
		p.indices[definition], p.constants = len(p.constants), append(p.constants, definition)
	}
	return fmt.Sprint("$c", p.indices[definition])
}

// perElement returns an expression for element c of a list, which may have one number for all.
func (p *program) perElement(s scalar, values []float64) string {
	if slices.Min(values) == slices.Max(values) {
		return s.literal(values[0])
	}
	return table(p, s, values) + "[c]"
}

// at returns the element of v that lies at the sum of some terms, counted from its first.
func (p *program) at(v value, terms ...string) string {
	if v.buffer != nil {
		return "w[" + sum(append([]string{fmt.Sprint("#", v.buffer.id), strconv.Itoa(v.start)}, terms...)...) + "]"
	}
	index := sum(append([]string{strconv.Itoa(v.start)}, terms...)...)
	if floats.AllFinite(v.constant) {
		return table(p, float, v.constant) + "[" + index + "]"
	}
	bits := make([]float64, len(v.constant)) // Without math.h, C cannot write an infinity.
	for i, x := range v.constant {
		bits[i] = float64(math.Float32bits(x))
	}
	return "$from_bits(" + table(p, scalars["uint32"], bits) + "[" + index + "])"
}

// pointer returns the address of such an element, in a value that has passed [program.contiguous].
func (p *program) pointer(v value, terms ...string) string { return "&" + p.at(v, terms...) }

// cell returns the element of v in row r and column c.
func (p *program) cell(v value) string {
	if v.isUniform() && v.buffer == nil && floats.AllFinite(v.constant[v.start:][:1]) {
		return float.literal(float64(v.constant[v.start]))
	}
	return p.at(v, times("r", v.down*min(v.rows-1, 1)), times("c", v.across*min(v.cols-1, 1)))
}

// contiguous returns v as plain floats with no gaps, and copies it if it must.
func (p *program) contiguous(v value) value {
	if v.isContiguous() && floats.AllFinite(v.constant) {
		return v.shaped(v.rows, v.cols)
	}
	return p.elementwise("%s", v)
}

func times(variable string, n int) string {
	switch n {
	case 0:
		return "0"
	case 1:
		return variable
	}
	return fmt.Sprint(variable, " * ", n)
}

func sum(terms ...string) string {
	return cmp.Or(strings.Join(slices.DeleteFunc(terms, func(term string) bool { return term == "0" }), " + "), "0")
}

// loop runs the body with a variable from 0 to count-1. The count is a number or an expression.
func loop(variable string, count any, body ...string) string {
	head := fmt.Sprintf("for (ptrdiff_t %s = 0; %[1]s < %v; %[1]s++)", variable, count)
	lines := strings.Join(body, "\n")
	switch {
	case count == 1 && !regexp.MustCompile(`\b`+variable+`\b`).MatchString(lines):
		return lines
	case !strings.Contains(lines, "\n"):
		return head + " " + lines
	}
	return head + " {\n" + indent(lines) + "\n}"
}

func indent(lines string) string { return "    " + strings.ReplaceAll(lines, "\n", "\n    ") }

// fill sets each element of y to an expression of its row r and its column c.
func (p *program) fill(y value, expression string) value {
	if y.size() > 0 {
		p.write("%s", loop("r", y.rows, loop("c", y.cols, p.cell(y)+" = "+expression+";")))
	}
	return y
}

// elementwise applies a formula, which has a verb for each operand, to values of one shape.
func (p *program) elementwise(formula string, operands ...value) value {
	rows, cols := operands[0].rows, operands[0].cols
	y := p.room(rows, cols)
	if y.size() == 0 {
		return y
	}
	// One long loop vectorises better than several short ones.
	flat := !slices.ContainsFunc(operands, func(x value) bool { return !x.isContiguous() && !x.isUniform() })
	var cells []any
	var over []*buffer
	for _, x := range operands {
		inPlace := func(v value) bool { return v.buffer != x.buffer || v.start == 0 && v.isContiguous() }
		if x.buffer != nil && !slices.ContainsFunc(operands, func(v value) bool { return !inPlace(v) }) {
			over = append(over, x.buffer)
		}
		if flat && !x.isUniform() {
			x = x.shaped(1, rows*cols)
		}
		cells = append(cells, p.cell(x))
	}
	if flat {
		y = y.shaped(1, rows*cols)
	}
	p.fill(y, fmt.Sprintf(formula, cells...))
	p.steps[len(p.steps)-1].over = over
	return y.shaped(rows, cols)
}

var bufferMark, constantName = regexp.MustCompile(`#\d+`), regexp.MustCompile(`\$c\d+\[`)

func (p *program) marked(mark string) *buffer {
	id, _ := strconv.Atoi(mark[1:])
	return p.buffers[id]
}

// allocate gives each buffer the first place that is free from its first step to its last. It returns the size of the workspace.
func (p *program) allocate() (size int) {
	for i, s := range p.steps {
		for _, mark := range bufferMark.FindAllString(s.code, -1) {
			p.marked(mark).lastStep = i
		}
	}
	var live []*buffer // in the order of their offsets
	for i, s := range p.steps {
		live = slices.DeleteFunc(live, func(b *buffer) bool { return b.lastStep < i })
		for _, mark := range bufferMark.FindAllString(s.code, -1) {
			b := p.marked(mark)
			if slices.Contains(live, b) {
				continue
			}
			at := slices.IndexFunc(live, func(old *buffer) bool { return old.lastStep == i && slices.Contains(s.over, old) })
			if at >= 0 {
				b.offset = live[at].offset
			} else {
				for at = 0; at < len(live) && b.offset+b.size > live[at].offset; at++ {
					b.offset = max(b.offset, live[at].offset+live[at].size)
				}
			}
			live, size = slices.Insert(live, at, b), max(size, b.offset+b.size)
		}
	}
	return size
}

// code returns the text of some steps, once the buffers have their places.
func (p *program) code(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		if strings.HasSuffix(s.code, "{") || s.code == "}\n" { // A function begins or ends.
			text.WriteString(s.code + "\n")
		} else {
			text.WriteString(indent(s.code) + "\n")
		}
	}
	placed := bufferMark.ReplaceAllStringFunc(text.String(), func(mark string) string { return strconv.Itoa(p.marked(mark).offset) })
	return strings.ReplaceAll(placed, "[0 + ", "[")
}

// constantsOf returns the definitions of the arrays that the code reads.
func (p *program) constantsOf(code string) string {
	var text strings.Builder
	used := constantName.FindAllString(code, -1)
	for i, definition := range p.constants {
		if slices.Contains(used, fmt.Sprintf("$c%d[", i)) {
			text.WriteString(strings.Replace(definition, "#", strconv.Itoa(i), 1))
		}
	}
	return text.String()
}
