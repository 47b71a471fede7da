package estimate

import (
	"context"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// folds is the number of fits. Each holds out its own share of the episodes.
const folds = 5

// ridge, for each step, holds the linear solution to the network's own output where the log says nothing.
const ridge = 1e-4

// fit is the policy's Q function, as one network's features give it.
//
// A few rounds of training do not reach the fixed point of the Bellman equation, so the last step solves for it
// over the network's hidden units, as LSTD does. The value is then a weighted sum of the logged rewards. The
// weights estimate how much more often the policy would take a step than the log did (Uehara et al., 2020).
type fit struct {
	// value is the mean of Q over the first states.
	value   float64
	weights []float64
	// blindness compares the part of the value that the ridge decides with the part that the log does.
	blindness float64
	// These are the policy's value of each held-out row and the Bellman residual
	// of its step, by a network that has not seen them. The first is for row lo.
	values, residuals []float64
	lo                int
	// matchLogits says, for the same rows, how likely the log was to take the policy's action.
	matchLogits []float32
}

func newFit(ctx context.Context, l *log, fold int, random *rand.Rand) (*fit, error) {
	_, lo, hi := l.fold(fold)
	n, err := newNetwork(l, fold, random)
	if err != nil {
		return nil, err
	} else if err := n.train(ctx, lo, hi, random); err != nil {
		return nil, err
	}
	a, b, first, err := n.equations(ctx)
	if err != nil {
		return nil, err
	}
	penalty := ridge * (1 + floats.Sum(n.onPolicy))
	for j := range n.size {
		a.Set(j, j, a.At(j, j)+penalty)
	}
	// The value rises by firstᵀ·A⁻¹·b, which is linear in the residuals. This vector gives their weights.
	var dual mat.VecDense
	if err := dual.SolveVec(a.T(), first); err != nil {
		return nil, fmt.Errorf("the Q function cannot be fitted; check the log for huge rewards or observations: %w", err)
	}
	f := &fit{value: n.offset + n.unit*(first.AtVec(0)+mat.Dot(&dual, b))/float64(l.starts), lo: lo}
	if f.matchLogits, err = n.matchLogits(ctx, lo, hi, random); err != nil {
		return nil, err
	}
	u, squares := narrow(&dual), 0.0
	err = n.eachRow(ctx, func(i int, logged, policy []float32, residual float64) {
		k, w := n.onPolicy[i], float64(kernel.Dot(logged, u))
		f.weights, squares = append(f.weights, k*w), squares+k*w*w
		if i >= lo && i < hi {
			f.values, f.residuals = append(f.values, n.value(policy[0])), append(f.residuals, residual)
		}
	})
	f.blindness = penalty * mat.Dot(&dual, &dual) / squares
	return f, err
}

// equations returns A·θ = b, where θ is the change that takes the network's output to the fixed point, and the sum
// of the first states' bases. With k for how much a step resembles the policy's, A is Σ k·φ·(φ - γφ')ᵀ, and b is Σ k·φ·δ.
func (n *network) equations(ctx context.Context) (a *mat.Dense, b, first *mat.VecDense, err error) {
	size := n.size
	sums, residuals, firsts := make([]float64, size*size), make([]float64, size), make([]float64, size)
	var left, right []float32
	product := make([]float32, size*size)
	err = n.eachRow(ctx, func(i int, logged, policy []float32, residual float64) {
		r, k := n.rows[i], n.onPolicy[i]
		for j, x := range logged {
			left, right = append(left, float32(k)*x), append(right, x-float32(r.discount)*policy[size+j])
			residuals[j] += k * float64(x) * residual / n.unit
			if r.first {
				firsts[j] += float64(policy[j])
			}
		}
		if rows := len(left) / size; rows == block || i == len(n.rows)-1 {
			kernel.MulTransA(kernel.Dense(size, size, product), kernel.Dense(rows, size, left), kernel.Dense(rows, size, right))
			for j, x := range product {
				sums[j] += float64(x)
			}
			left, right = left[:0], right[:0]
		}
	})
	return mat.NewDense(size, size, sums), mat.NewVecDense(size, residuals), mat.NewVecDense(size, firsts), err
}

// eachRow visits the rows in order. It gives the basis of the logged step, those of
// the policy's in this row and then in the next, and the network's Bellman residual.
func (n *network) eachRow(ctx context.Context, visit func(i int, logged, policy []float32, residual float64)) error {
	for lo := 0; lo < len(n.rows) && ctx.Err() == nil; lo += block {
		hi := min(lo+block, len(n.rows))
		logged, policy, err := n.bases(lo, hi)
		if err != nil {
			return err
		}
		for i := lo; i < hi; i++ {
			r, at := n.rows[i], (i-lo)*n.size
			visit(i, logged[at:][:n.size], policy[at:][:2*n.size], r.reward+r.discount*n.value(policy[at+n.size])-n.value(logged[at]))
		}
	}
	return ctx.Err()
}

func narrow(v *mat.VecDense) []float32 {
	narrowed := make([]float32, v.Len())
	for i := range narrowed {
		narrowed[i] = float32(v.AtVec(i))
	}
	return narrowed
}
