package gpu

import "math/bits"

// Sum describes sums down the columns of X, which has no gaps.
type Sum struct {
	X Matrix
	// The terms are X·Y if there is a Y. With a row Mean they are (X - Mean)·Y, or else (X - Mean)².
	Y, Mean Buffer
	// Run, if set, is a power of two: each run of that many rows gives a row of the result.
	Run int
	// Average divides by the number of rows.
	Average bool
}

// Sum adds in a tree, which keeps float32's rounding small.
func (p *Program) Sum(dst Buffer, s Sum) {
	const termsPerThread = 16
	x, run, divisor := s.X, s.Run, float32(1)
	if run == 0 {
		run = max(x.Rows, 1)
	}
	if s.Average {
		divisor = float32(x.Rows)
	}
	term := flag(s.Y.len > 0) // as in sums.comp
	if s.Mean.len > 0 {
		term = 3 - term
	}
	width := min(1<<bits.Len(uint(x.Cols-1)), 16)
	level := func(to Buffer, run int, divisor float32) {
		runs := to.len / x.Cols
		p.launch("sums", runs*ceilDiv(x.Cols, width), written(to), x.Data, s.Y, s.Mean, term, x.Rows, x.Cols, run, runs, width, divisor)
	}
	for longest := termsPerThread * 256 / width; run > 2*longest; run = ceilDiv(run, longest) {
		partial := p.Scratch(ceilDiv(x.Rows, longest) * x.Cols)
		level(partial, longest, 1)
		x, s, term = partial.Rows(x.Cols), Sum{}, 0
	}
	level(dst, run, divisor)
}
