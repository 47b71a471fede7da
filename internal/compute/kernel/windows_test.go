package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestWindowsMatchGonum(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, s := range shapes(r) {
			if s.k == 0 {
				continue
			}
			a, b, bias := random(t, r, s.m, s.k), random(t, r, s.k, s.n), random(t, r, 1, s.n).Data
			w := Windows{a.Data, Grid(Axis{s.m, a.Stride}), Grid(Axis{s.k, 1})}
			var ab mat.Dense
			ab.Mul(a.exact(), b.exact())

			dst := random(t, r, s.m, s.n)
			before := dst.exact()
			MulAddWindows(dst.Matrix, w, b.Matrix)
			dst.check(t, fmt.Sprint("MulAddWindows ", s), 1e-4, func(i, j int) float64 { return before.At(i, j) + ab.At(i, j) })
			MulWindows(dst.Matrix, w, b.Matrix, nil, Tanh)
			dst.check(t, fmt.Sprint("MulWindows with tanh ", s), 1e-4, func(i, j int) float64 { return math.Tanh(ab.At(i, j)) })
			MulWindows(dst.Matrix, w, b.Matrix, bias, ReLU)
			dst.check(t, fmt.Sprint("MulWindows ", s), 1e-4, func(i, j int) float64 { return max(0, ab.At(i, j)+float64(bias[j])) })

			parts, cut := dst.clone(), r.IntN(s.m+1)
			MulWindows(parts.RowRange(0, cut), Windows{w.Data, w.Rows[:cut], w.Cols}, b.Matrix, bias, ReLU)
			MulWindows(parts.RowRange(cut, s.m), Windows{w.Data, w.Rows[cut:], w.Cols}, b.Matrix, bias, ReLU)
			checkSame(t, fmt.Sprint("MulWindows ", s), dst.Data, parts.Data)
		}
	})
}

func TestWindowsSkipZerosWithTheSameBits(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		const images, side, depth = 3, 12, 13
		data := random(t, r, 1, images*side*side*depth).Data
		for i := range data {
			data[i] = max(data[i], 0)
		}
		corners := Grid(Axis{images, side * side * depth}, Axis{side - 2, side * depth}, Axis{side - 2, depth})
		elements := Grid(Axis{3, side * depth}, Axis{3 * depth, 1})
		for _, w := range []Windows{{data, corners, elements}, {data, elements, corners}} {
			b, got := random(t, r, len(w.Cols), 7*active.lanes), random(t, r, len(w.Rows), 7*active.lanes)
			want := got.clone()
			active.sparseBelow = 0
			MulAddWindows(want, w, b.Matrix)
			active.sparseBelow = 100
			MulAddWindows(got.Matrix, w, b.Matrix)
			got.check(t, "MulAddWindows", 0, func(i, j int) float64 { return float64(want.row(i)[j]) })
		}
	})
}

func TestWindowsPastTheirDataPanic(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	pair, square := Grid(Axis{2, 1}), Dense(2, 2, make([]float32, 4))
	MulAddWindows(square.clone(), Windows{make([]float32, 2), pair, pair}, square)
}
