package nn

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// initializers hold what the Init of a netfile.Parameter may name. Each fills a tensor that starts as zeros.
var initializers = map[string]func(values kernel.Matrix, scale float64, rng *rand.Rand){
	"constant":   func(values kernel.Matrix, x float64, _ *rand.Rand) { kernel.Fill(values.Data, float32(x)) },
	"uniform":    initUniform,
	"lecun":      initLeCun,
	"orthogonal": initOrthogonal,

	netfile.UnitInit: initUnit,
}

// initUniform draws from U(±bound).
func initUniform(values kernel.Matrix, bound float64, rng *rand.Rand) {
	for i := range values.Data {
		values.Data[i] = float32(bound * (2*rng.Float64() - 1))
	}
}

// initLeCun draws from a normal distribution that is cut at ±2σ, and has the deviation std after the cut.
func initLeCun(values kernel.Matrix, std float64, rng *rand.Rand) {
	const truncatedStd = 0.87962566103423978
	for i := range values.Data {
		x := rng.NormFloat64()
		for math.Abs(x) > 2 {
			x = rng.NormFloat64()
		}
		values.Data[i] = float32(std / truncatedStd * x)
	}
}

// initUnit gives each column a random direction and length 1.
func initUnit(weights kernel.Matrix, _ float64, rng *rand.Rand) {
	columns := kernel.Dense(weights.Cols, weights.Rows, make([]float32, len(weights.Data)))
	floats.FillNormal(columns.Data, rng)
	for i := range columns.Rows {
		orthonormalize(columns.RowRange(i, i+1))
	}
	kernel.Transpose(weights, columns)
}

// initOrthogonal makes the rows or the columns, whichever are fewer,
// orthogonal and of length gain, by Gram-Schmidt on normal draws. It takes
// blocks of vectors, so that most of the work is matrix products.
func initOrthogonal(weights kernel.Matrix, gain float64, rng *rand.Rand) {
	const blockSize = 96
	basis := weights
	if weights.Rows > weights.Cols {
		basis = kernel.Dense(weights.Cols, weights.Rows, make([]float32, len(weights.Data)))
	}
	floats.FillNormal(basis.Data, rng)
	scratch := make([]float32, blockSize*basis.Rows)
	for lo := 0; lo < basis.Rows; lo += blockSize {
		earlier, block := basis.RowRange(0, lo), basis.RowRange(lo, min(lo+blockSize, basis.Rows))
		overlaps := kernel.Dense(block.Rows, lo, scratch)
		for range 2 { // the second pass takes out what rounding left in
			kernel.MulTransB(overlaps, block, earlier, kernel.Matrix{}, kernel.Identity)
			kernel.Scale(overlaps.Data, -1)
			kernel.MulAdd(block, overlaps, earlier)
			orthonormalize(block)
		}
	}
	kernel.Scale(basis.Data, float32(gain))
	if weights.Rows > weights.Cols {
		kernel.Transpose(weights, basis)
	}
}

func orthonormalize(block kernel.Matrix) {
	for i := range block.Rows {
		v := floats.Row(block.Data, i, block.Cols)
		for j := range i {
			earlier := floats.Row(block.Data, j, block.Cols)
			kernel.Axpy(v, -kernel.Dot(v, earlier), earlier)
		}
		kernel.Scale(v, float32(1/math.Sqrt(float64(kernel.Dot(v, v)))))
	}
}
