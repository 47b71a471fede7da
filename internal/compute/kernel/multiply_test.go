package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

type shape struct{ m, n, k int }

// shapes reach every tile of the active path, and every way of cutting and packing.
func shapes(r *rand.Rand) []shape {
	all := []shape{
		{0, 5, 3}, {5, 0, 3}, {7, 9, 0}, {1, 1, 1}, {13, 70, 1}, {64, 2, 100}, {300, 6, 17}, {530, 3, 4},
		{2, 70, 600}, {30, 83, 261}, {26, 270, 23}, {25, 6, 256}, {49, 64, 64}, {100, 13, 20},
		{25, 150, 256}, {3, 21, 520}, {9, 1, 16}, {9, 1, 77}, {5, 2, 64}, {5, 2, 256}, {4, 3, 39}, {4, 4, 100},
	}
	for rows := 1; rows <= 15; rows++ {
		for cols := active.lanes; cols <= active.panel; cols += max(active.lanes, active.panel/4) {
			all = append(all, shape{rows, cols, 1 + r.IntN(9)}, shape{rows, cols - r.IntN(active.lanes) + active.panel, 5})
		}
	}
	for cols := 1; cols <= active.strip+active.lanes; cols += 1 + cols/17*2 {
		all = append(all, shape{1 + r.IntN(fewRows), cols, 1 + r.IntN(9)})
	}
	return all
}

func activate(x float64, act Activation) float64 {
	return []float64{Identity: x, ReLU: max(x, 0), Tanh: math.Tanh(x)}[act]
}

func slope(y float64, act Activation) float64 {
	return []float64{Identity: 1, ReLU: max(0, math.Copysign(1, y)), Tanh: 1 - y*y}[act]
}

// form is one multiply on random inputs. run computes the part of it that starts at row i and column j.
type form struct {
	run  func(dst Matrix, i, j int)
	want func(i, j int) float64
}

// Zeros is the share of the left operand that is 0.
func forms(t *testing.T, r *rand.Rand, s shape, dst Matrix, zeros float64) map[string]form {
	a, at := random(t, r, s.m, s.k), random(t, r, s.k, s.m)
	for i := range s.m {
		for k := range s.k {
			if r.Float64() < zeros {
				a.row(i)[k], at.row(k)[i] = 0, 0
			}
		}
	}
	b, bt := random(t, r, s.k, s.n), random(t, r, s.n, s.k)
	y, bias := random(t, r, s.m, s.n), random(t, r, 1, s.n).Data
	var ab, atb, abt mat.Dense
	ab.Mul(a.exact(), b.exact())
	atb.Mul(at.exact().T(), b.exact())
	abt.Mul(a.exact(), bt.exact().T())
	before := dst.exact()

	dense := Dense(s.k, s.n, guarded(t, s.k*s.n))
	for i := range s.k {
		copy(dense.row(i), b.row(i))
	}

	all := map[string]form{
		"Mul by a dense b": {
			func(d Matrix, i, j int) {
				Mul(d, a.RowRange(i, i+d.Rows), dense.ColRange(j, j+d.Cols), bias[j:], Identity)
			},
			func(i, j int) float64 { return ab.At(i, j) + float64(bias[j]) },
		},
		"Mul without bias": {
			func(d Matrix, i, j int) { Mul(d, a.RowRange(i, i+d.Rows), b.ColRange(j, j+d.Cols), nil, Identity) },
			ab.At,
		},
		"MulAdd": {
			func(d Matrix, i, j int) { MulAdd(d, a.RowRange(i, i+d.Rows), b.ColRange(j, j+d.Cols)) },
			func(i, j int) float64 { return before.At(i, j) + ab.At(i, j) },
		},
		"MulTransA": {
			func(d Matrix, i, j int) { MulTransA(d, at.ColRange(i, i+d.Rows), b.ColRange(j, j+d.Cols)) },
			atb.At,
		},
		"MulAddTransA": {
			func(d Matrix, i, j int) { MulAddTransA(d, at.ColRange(i, i+d.Rows), b.ColRange(j, j+d.Cols)) },
			func(i, j int) float64 { return before.At(i, j) + atb.At(i, j) },
		},
	}
	for _, act := range []Activation{Identity, ReLU, Tanh} {
		all[fmt.Sprint("Mul ", act)] = form{
			func(d Matrix, i, j int) { Mul(d, a.RowRange(i, i+d.Rows), b.ColRange(j, j+d.Cols), bias[j:], act) },
			func(i, j int) float64 { return activate(ab.At(i, j)+float64(bias[j]), act) },
		}
		all[fmt.Sprint("MulTransB ", act)] = form{
			func(d Matrix, i, j int) {
				MulTransB(d, a.RowRange(i, i+d.Rows), bt.RowRange(j, j+d.Cols), y.RowRange(i, i+d.Rows).ColRange(j, j+d.Cols), act)
			},
			func(i, j int) float64 { return abt.At(i, j) * slope(float64(y.row(i)[j]), act) },
		}
	}
	return all
}

func TestMultipliesMatchGonumHoweverSplit(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, s := range shapes(r) {
			dst := random(t, r, s.m, s.n)
			before := dst.clone()
			rowCuts := []int{0, min(1, s.m), max(min(1, s.m), r.IntN(s.m+1)), s.m}
			colCuts := []int{0, r.IntN(s.n + 1), s.n}
			for name, f := range forms(t, r, s, before, 0) {
				what := fmt.Sprintf("%s %+v", name, s)
				copy(dst.Data, before.Data)
				f.run(dst.Matrix, 0, 0)
				dst.check(t, what, 1e-6+1e-7*float64(s.k), f.want)

				parts := before.clone()
				for i, top := range rowCuts[:3] {
					for j, left := range colCuts[:2] {
						f.run(parts.RowRange(top, rowCuts[i+1]).ColRange(left, colCuts[j+1]), top, left)
					}
				}
				checkSame(t, what, dst.Data, parts.Data)
			}
		}
	})
}

func TestSumRows(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, s := range shapes(r) {
			m, dst := random(t, r, s.k, s.n), random(t, r, 1, s.n)
			SumRows(dst.Data, m.Matrix)
			exact := m.exact()
			dst.check(t, fmt.Sprint(s), 1e-6+1e-7*float64(s.k), func(_, j int) float64 { return mat.Sum(exact.ColView(j)) })

			parts, cut := make([]float32, s.n), r.IntN(s.n+1)
			SumRows(parts[:cut], m.ColRange(0, cut))
			SumRows(parts[cut:], m.ColRange(cut, s.n))
			checkSame(t, fmt.Sprint(s), dst.Data, parts)

			cut = r.IntN(s.k + 1)
			SumRows(parts, m.RowRange(0, cut))
			AddRows(parts, m.RowRange(cut, s.k))
			checkSame(t, fmt.Sprint(s), dst.Data, parts)
		}
	})
}

func TestNaNSurvivesActivations(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, act := range []Activation{Identity, ReLU, Tanh} {
			a, dst := random(t, r, 7, 3), random(t, r, 7, 70)
			a.row(2)[1] = float32(math.NaN())
			Mul(dst.Matrix, a.Matrix, random(t, r, 3, 70).Matrix, nil, act)
			for i := range dst.Rows {
				for j, v := range dst.row(i) {
					if math.IsNaN(float64(v)) != (i == 2) {
						t.Fatalf("activation %d: element (%d, %d) is %v", act, i, j, v)
					}
				}
			}
		}
	})
}

func TestLargeWeightsGiveOneRowTheBitsOfABatch(t *testing.T) {
	const rows, depth, cols = 25, 1100, 500
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		a, b, bias := random(t, r, rows, depth), random(t, r, depth, cols), random(t, r, 1, cols).Data
		for i := range rows { // from all zeros to none
			for k := range depth {
				if r.IntN(rows-1) >= i {
					a.row(i)[k] = 0
				}
			}
		}
		var ab mat.Dense
		ab.Mul(a.exact(), b.exact())
		batch := random(t, r, rows, cols)
		single := batch.clone()
		Mul(batch.Matrix, a.Matrix, b.Matrix, bias, ReLU)
		batch.check(t, "Mul", 1e-4, func(i, j int) float64 { return max(0, ab.At(i, j)+float64(bias[j])) })
		for i := range rows {
			Mul(single.RowRange(i, i+1), a.RowRange(i, i+1), b.Matrix, bias, ReLU)
		}
		checkSame(t, "Mul", batch.Data, single.Data)
	})
}

func TestLargeMultipliesGiveTheSameBits(t *testing.T) {
	defer func(usual int) { large = usual }(large)
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		s := shape{pieceRows + 7, maxDepth + 3, maxDepth + 5}
		before := random(t, r, s.m, s.n)
		for name, f := range forms(t, r, s, before.clone(), 0) {
			want, got := before.clone(), before.clone()
			large = math.MaxInt
			f.run(want, 0, 0)
			large = 0
			f.run(got, 0, 0)
			if !slices.EqualFunc(got.Data, want.Data, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }) {
				t.Errorf("%s differs", name)
			}
		}
	})
}

func TestSkippingZerosGivesTheSameBits(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		all := []shape{{pieceRows + 5, 8 * active.lanes, word}, {sparseRows, 2*active.strip + 3, 2*word + 5}}
		for cols := 6 * active.lanes; cols <= active.strip+active.lanes; cols += max(active.lanes-1, 13) {
			all = append(all, shape{sparseRows + r.IntN(9), cols, word/2 + r.IntN(word)})
		}
		for i, s := range all {
			got := random(t, r, s.m, s.n)
			before := got.clone()
			for name, f := range forms(t, r, s, before, []float64{0.5, 0.97}[i%2]) {
				want := before.clone()
				active.sparseBelow = 0
				f.run(want, 0, 0)
				copy(got.Data, before.Data)
				active.sparseBelow = 100
				f.run(got.Matrix, 0, 0)
				got.check(t, fmt.Sprintf("%s %+v", name, s), 0, func(i, j int) float64 { return float64(want.row(i)[j]) })
			}
		}
	})
}

func TestZerosAreSkippedAndNaNIsNot(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		if active.id == generic {
			t.Skip("the plain loop multiplies by the zeros")
		}
		active.sparseBelow = 50
		a, b, dst := Dense(sparseRows, word, make([]float32, sparseRows*word)), random(t, r, word, 128), random(t, r, sparseRows, 128)
		a.row(2)[word-1], a.row(3)[0], b.row(5)[7] = sentinel, 1, sentinel
		Mul(dst.Matrix, a, b.Matrix, nil, ReLU)
		for i := range dst.Rows {
			for j, v := range dst.row(i) {
				if math.IsNaN(float64(v)) != (i == 2) {
					t.Fatalf("element (%d, %d) is %v", i, j, v)
				}
			}
		}
	})
}

func TestAGradientSkipsTheZerosOfEitherOperand(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, s := range []shape{{131, 37, 70}, {130, 600, 64}} {
			a, b, got := random(t, r, s.k, s.m), random(t, r, s.k, s.n), random(t, r, s.m, s.n)
			for k := range s.k {
				for j, x := range b.row(k) {
					b.row(k)[j] = max(x-0.7, 0)
				}
			}
			want := got.clone()
			active.sparseBelow = 0
			MulAddTransA(want, a.Matrix, b.Matrix)
			if active.sparseBelow = 100; !isSparser(&b.Matrix, &a.Matrix) {
				t.Fatalf("%+v: b is not taken for sparse", s)
			}
			MulAddTransA(got.Matrix, a.Matrix, b.Matrix)
			got.check(t, fmt.Sprint(s), 0, func(i, j int) float64 { return float64(want.row(i)[j]) })
		}
	})
}
