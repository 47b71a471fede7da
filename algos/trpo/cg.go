package trpo

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// conjugateGradients solves Ax = b for a positive definite A that is known
// only by its products.
type conjugateGradients struct{ residual, search, product []float32 }

func newConjugateGradients(n int) *conjugateGradients {
	return &conjugateGradients{make([]float32, n), make([]float32, n), make([]float32, n)}
}

// solve writes x, starting from 0, and returns xᵀAx.
func (cg *conjugateGradients) solve(x []float32, multiply func(dst, v []float32) error, b []float32, steps int) (float64, error) {
	// Relative to |b|², so that the scale of the rewards does not matter.
	const tolerance = 1e-10
	r, p, ap := cg.residual, cg.search, cg.product
	clear(x)
	copy(r, b)
	copy(p, b)
	rr := kernel.Dot(r, r)
	for goal := tolerance * rr; steps > 0 && rr > goal; steps-- {
		if err := multiply(ap, p); err != nil {
			return 0, err
		}
		pap := kernel.Dot(p, ap)
		if !(pap > 0) { // An undamped Fisher matrix has flat directions.
			break
		}
		kernel.Axpy(x, rr/pap, p)
		kernel.Axpy(r, -rr/pap, ap)
		next := kernel.Dot(r, r)
		kernel.Scale(p, next/rr)
		kernel.Axpy(p, 1, r)
		rr = next
	}
	err := multiply(ap, x)
	return float64(kernel.Dot(x, ap)), err
}
