package kernel

import (
	"math/rand/v2"
	"testing"
)

func TestProductsOfBlocks(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for range 100 {
			blocks, rows, depth, cols := 1+r.IntN(3), r.IntN(11), r.IntN(7), 1+r.IntN(5*active.lanes)
			dst := random(t, r, rows, blocks*cols)
			check := func(name string, term func(block, i, k, j int) float32) {
				dst.check(t, name, 1e-5, func(i, j int) (sum float64) {
					for k := range depth {
						sum += float64(term(j/cols, i, k, j%cols))
					}
					return sum
				})
			}
			a, turned := random(t, r, rows, blocks*depth), random(t, r, depth, blocks*rows)
			b, stacked := random(t, r, depth, blocks*cols), random(t, r, blocks*depth, cols)
			MulBlocks(dst.Matrix, a.Matrix, b.Matrix, blocks)
			check("MulBlocks", func(h, i, k, j int) float32 { return a.row(i)[h*depth+k] * b.row(k)[h*cols+j] })
			MulBlocksTransA(dst.Matrix, turned.Matrix, b.Matrix, blocks)
			check("MulBlocksTransA", func(h, i, k, j int) float32 { return turned.row(k)[h*rows+i] * b.row(k)[h*cols+j] })
			MulStacked(dst.Matrix, a.Matrix, stacked.Matrix, blocks)
			check("MulStacked", func(h, i, k, j int) float32 { return a.row(i)[h*depth+k] * stacked.row(h*depth + k)[j] })
		}
	})
}
