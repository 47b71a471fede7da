package gpu

import "math"

// The operations of arrays.comp.
const (
	takeElements = iota
	addElementsBack
	repeatRows
	sumRuns
	maxRuns
	toFirstMaximum
	toAllMaxima
	multiplyEach
)

func (p *Program) arrays(op int, dst, a, b Buffer, sizes Products) {
	p.launch("arrays", groupsFor(dst.len), written(dst), a, b, op, dst.len, sizes.Rows, sizes.Inner, sizes.Cols, flag(sizes.TransposeA), flag(sizes.TransposeB))
}

// table returns a buffer that holds some indices for as long as the program lasts.
func (p *Program) table(indices []int32) Buffer {
	bits, table := make([]float32, len(indices)), p.Scratch(len(indices))
	for i, index := range indices {
		bits[i] = math.Float32frombits(uint32(index))
	}
	p.d.Write(table, bits)
	return table
}

// Take sets each row of dst to those columns of the same row of x.
func (p *Program) Take(dst Buffer, x Matrix, columns []int32) {
	p.arrays(takeElements, dst, x.Data, p.table(columns), Products{Inner: x.Cols, Cols: len(columns)})
}

// AddBack is the transpose of Take: it sets each element of dst to the sum of those of x that would be taken from it.
func (p *Program) AddBack(dst Matrix, x Buffer, columns []int32) {
	// The terms of column j are those that the table lists from table[j] up to table[j+1].
	table := make([]int32, dst.Cols+1+len(columns))
	table[0] = int32(dst.Cols + 1)
	for _, j := range columns {
		table[j]++
	}
	for j := range dst.Cols {
		table[j+1] += table[j]
	}
	for i := len(columns) - 1; i >= 0; i-- {
		table[columns[i]]--
		table[table[columns[i]]] = int32(i)
	}
	p.arrays(addElementsBack, dst.Data, x, p.table(table), Products{Inner: len(columns), Cols: dst.Cols})
}

// Repeat makes a run of that many rows of each row of x.
func (p *Program) Repeat(dst Matrix, x Buffer, rows int) {
	p.arrays(repeatRows, dst.Data, x, Buffer{}, Products{Rows: rows, Cols: dst.Cols})
}

// Reduce makes one row of each run of that many rows of x: their sum, or else their maximum.
func (p *Program) Reduce(dst Matrix, x Buffer, rows int, maximum bool) {
	p.arrays(sumRuns+flag(maximum), dst.Data, x, Buffer{}, Products{Rows: rows, Cols: dst.Cols})
}

// MaxGradient hands each element of dy to the first maximum of its run of x, or shares it among all the maxima.
func (p *Program) MaxGradient(dst Matrix, x, dy Buffer, rows int, share bool) {
	p.arrays(toFirstMaximum+flag(share), dst.Data, x, dy, Products{Rows: rows, Cols: dst.Cols})
}

// Products describes those of matrices of Rows × Inner and Inner × Cols, either of which may be stored transposed.
type Products struct {
	Rows, Inner, Cols      int
	TransposeA, TransposeB bool
}

// MultiplyEach multiplies each of the small matrices of a by the matching one of b.
func (p *Program) MultiplyEach(dst, a, b Buffer, sizes Products) {
	p.arrays(multiplyEach, dst, a, b, sizes)
}
