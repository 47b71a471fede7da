package pg

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// maxLinearInputs keeps the least-squares solve, which is cubic in them, quick.
const maxLinearInputs = 2000

// linearBaseline is garage's LinearFeatureBaseline: ridge regression on the
// clipped observation, its square, t/100 to the powers 1 to 3, and a constant.
type linearBaseline struct {
	loop         *algos.OnPolicy
	inputs       int
	coefficients []float64

	features []float64 // They belong to the rollout that Values last saw.
	values   []float32
}

func newLinearBaseline(loop *algos.OnPolicy) (Baseline, error) {
	inputs := loop.Width()
	if inputs > maxLinearInputs {
		return nil, fmt.Errorf("the linear baseline takes up to %d inputs, and this env has %d; set baseline=mlp", maxLinearInputs, inputs)
	}
	return &linearBaseline{loop: loop, inputs: inputs, coefficients: make([]float64, 2*inputs+4)}, nil
}

func (b *linearBaseline) State() algos.State { return algos.State{"coefficients": &b.coefficients} }

func (b *linearBaseline) Values() ([]float32, error) {
	rollout := &b.loop.Rollout
	b.features = b.features[:0]
	for row, time := range rollout.Times {
		for _, x := range floats.Row(rollout.Inputs, row, b.inputs) {
			clipped := floats.Clamp(float64(x), -10, 10)
			b.features = append(b.features, clipped, clipped*clipped)
		}
		t := float64(time) / 100
		b.features = append(b.features, t, t*t, t*t*t, 1)
	}
	return b.predict(len(rollout.Times)), nil
}

func (b *linearBaseline) predict(rows int) []float32 {
	for row := range floats.Resize(&b.values, rows) {
		sum := 0.0
		for j, x := range floats.Row(b.features, row, len(b.coefficients)) {
			sum += x * b.coefficients[j]
		}
		b.values[row] = float32(sum)
	}
	return b.values
}

func (b *linearBaseline) Fit(float64) (float64, error) {
	rows, width := len(b.loop.Returns), len(b.coefficients)
	x, y := mat.NewDense(rows, width, b.features[:rows*width]), mat.NewVecDense(rows, nil)
	for i, target := range b.loop.Returns {
		y.SetVec(i, float64(target))
	}
	var gram mat.SymDense
	var moment mat.VecDense
	gram.SymOuterK(1, x.T())
	moment.MulVec(x.T(), y)

	// Long episodes make t³ so large that rounding can swamp the first ridges.
	var cholesky mat.Cholesky
	for ridge := 1e-5; floats.Finite(ridge); ridge *= 10 {
		for j := range width {
			gram.SetSym(j, j, gram.At(j, j)+ridge)
		}
		if cholesky.Factorize(&gram) {
			// The only error is a warning of poor conditioning, with the solution set.
			_ = cholesky.SolveVecTo(mat.NewVecDense(width, b.coefficients), &moment)
			return meanSquaredError(b.predict(rows), b.loop.Returns), nil
		}
	}
	return 0, health.NotFinite("the linear baseline")
}

func meanSquaredError(values, targets []float32) (mse float64) {
	for i, target := range targets {
		residual := float64(values[i] - target)
		mse += residual * residual / float64(len(targets))
	}
	return mse
}

func (*linearBaseline) Network() *algos.Model { return nil }
