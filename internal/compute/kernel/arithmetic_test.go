package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

func TestArithmeticAtEveryLength(t *testing.T) {
	cases := map[string]struct {
		run  func(dst, a, b []float32)
		want func(a, b float64) float64
	}{
		"Add":     {Add, func(a, b float64) float64 { return a + b }},
		"Sub":     {Sub, func(a, b float64) float64 { return a - b }},
		"Times":   {Times, func(a, b float64) float64 { return a * b }},
		"Div":     {Div, func(a, b float64) float64 { return a / b }},
		"Min":     {Min, math.Min},
		"Max":     {Max, math.Max},
		"Gate":    {func(d, a, b []float32) { Gate(d, b, a, b) }, func(a, b float64) float64 { return b * max(0, math.Copysign(1, a-b)) }},
		"Fill":    {func(d, _, _ []float32) { Fill(d, 7) }, func(_, _ float64) float64 { return 7 }},
		"Sqrt":    {func(d, a, _ []float32) { Times(d, a, a); Sqrt(d, d) }, func(a, _ float64) float64 { return math.Abs(a) }},
		"Rectify": {func(d, a, _ []float32) { Rectify(d, a) }, func(a, _ float64) float64 { return max(a, 0) }},
	}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for n := range 9*active.lanes + 2 {
			dst, a, b := random(t, r, 1, n), random(t, r, 1, n).Data, random(t, r, 1, n).Data
			for name, c := range cases {
				c.run(dst.Data, a, b)
				dst.check(t, fmt.Sprint(name, n), 2e-7, func(_, j int) float64 { return c.want(float64(a[j]), float64(b[j])) })
			}
		}
	})
}

// A clamp that swallowed a NaN would hide that training has diverged.
func TestMinAndMaxKeepNaNAndInfinity(t *testing.T) {
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		a, b, got := []float32{nan, 1, inf, -inf}, []float32{1, nan, 1, 1}, make([]float32, 4)
		if Min(got, a, b); fmt.Sprint(got) != "[NaN NaN 1 -Inf]" {
			t.Errorf("the minima are %v", got)
		}
		if Max(got, a, b); fmt.Sprint(got) != "[NaN NaN +Inf 1]" {
			t.Errorf("the maxima are %v", got)
		}
	})
}

func TestRoutinesOnDenseRows(t *testing.T) {
	const rows, eps = 3, 0.01
	standardized := func(row []float64, j int) float64 {
		mean, variance := stat.PopMeanVariance(row, nil)
		if len(row) == 1 {
			return 0
		}
		return (row[j] - mean) / math.Sqrt(variance+eps)
	}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for cols := 1; cols < 6*active.lanes+3; cols++ {
			vector := func(n int) []float32 { return random(t, r, 1, n).Data }
			dst, x, dy, gain, bias := random(t, r, 1, rows*cols), vector(rows*cols), vector(rows*cols), vector(cols), vector(cols)
			row := func(m []float32, at int) []float64 { return slices.Clone(widen(m[at/cols*cols:][:cols])) }

			ScaleShift(dst.Data, x, gain, bias, ReLU)
			dst.check(t, fmt.Sprint("ScaleShift ", cols), 1e-6, func(_, i int) float64 { return float64(max(0, x[i]*gain[i%cols]+bias[i%cols])) })
			ScaleShift(dst.Data, x, gain, nil, Tanh)
			dst.check(t, fmt.Sprint("ScaleShift, no bias ", cols), 1e-6, func(_, i int) float64 { return math.Tanh(float64(x[i] * gain[i%cols])) })

			scratch := vector(rows*cols + rows)
			LogSoftmax(dst.Data, x, cols, scratch)
			dst.check(t, fmt.Sprint("LogSoftmax ", cols), 1e-6, func(_, i int) float64 { return float64(x[i]) - floats.LogSumExp(row(x, i)) })
			RowSums(scratch[:rows], x)
			Spread(dst.Data, scratch[:rows])
			dst.check(t, fmt.Sprint("RowSums and Spread ", cols), 1e-5, func(_, i int) float64 { return floats.Sum(row(x, i)) })
			from, to, dots := random(t, r, 5, cols), random(t, r, 5, cols), random(t, r, 5, rows)
			Copy(to.Matrix, from.Matrix)
			to.check(t, fmt.Sprint("Copy ", cols), 0, func(i, j int) float64 { return float64(from.row(i)[j]) })
			DotRows(dots.Matrix, from.Matrix, Dense(rows, cols, x))
			dots.check(t, fmt.Sprint("DotRows ", cols), 1e-5, func(i, j int) float64 { return floats.Dot(widen(from.row(i)), row(x, j*cols)) })

			column := func(m []float32, at int) []float64 {
				return widen([]float32{m[at%cols], m[cols+at%cols], m[2*cols+at%cols]})
			}
			copy(dst.Data, x)
			SoftmaxDown(dst.Data, cols)
			dst.check(t, fmt.Sprint("SoftmaxDown ", cols), 1e-6, func(_, i int) float64 { return math.Exp(float64(x[i]) - floats.LogSumExp(column(x, i))) })
			copy(dst.Data, dy)
			SoftmaxDownSlope(dst.Data, x, cols)
			dst.check(t, fmt.Sprint("SoftmaxDownSlope ", cols), 1e-6, func(_, i int) float64 {
				return float64(x[i]) * (float64(dy[i]) - floats.Dot(column(x, i), column(dy, i)))
			})

			Standardize(dst.Data, x, cols, eps)
			dst.check(t, fmt.Sprint("Standardize ", cols), 1e-5, func(_, i int) float64 { return standardized(row(x, i), i%cols) })
			StandardizeSlope(dst.Data, x, dy, cols, eps)
			dst.check(t, fmt.Sprint("StandardizeSlope ", cols), 1e-5, func(_, i int) float64 {
				const h = 1e-6
				ahead, behind := row(x, i), row(x, i)
				for j, d := range row(dy, i) {
					ahead[j], behind[j] = ahead[j]+h*d, behind[j]-h*d
				}
				return (standardized(ahead, i%cols) - standardized(behind, i%cols)) / (2 * h)
			})
		}
	})
}
