package nn

import (
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
)

// minAdamShare is the fewest parameters worth handing to a thread.
const minAdamShare = 1 << 14

// Adam is the Adam optimiser as PyTorch computes it, with β₂ = 0.999.
type Adam struct {
	Eps float64
	// Beta1 is 0.9 if left at 0.
	Beta1 float64
	// WeightDecay is decoupled from the gradient, as in AdamW.
	WeightDecay float64

	// M, V and Steps are the state that a checkpoint must keep.
	M, V  []float32
	Steps int

	pool *ad.Pool
	step kernel.AdamStep
	task adamTask
	_    [128]byte // keeps two optimisers' threads off each other's cache lines
}

type adamTask struct {
	adam          *Adam
	params, grads []float32
}

// NewAdam returns an optimiser for n parameters. The pool may be nil.
func NewAdam(n int, eps float64, pool *ad.Pool) *Adam {
	return &Adam{Eps: eps, M: make([]float32, n), V: make([]float32, n), pool: pool}
}

// Step moves params against grads. It first multiplies those by gradScale,
// which is 1 unless the caller clips their norm.
func (a *Adam) Step(params, grads []float32, learningRate, gradScale float64) {
	a.Begin(learningRate, gradScale)
	a.task = adamTask{a, params, grads}
	a.pool.Run(&a.task, max(1, len(params)/minAdamShare))
}

// Begin starts a step that calls of [Adam.Apply] carry out, as under ad.Graph.Modify.
func (a *Adam) Begin(learningRate, gradScale float64) {
	a.Steps++
	a.step = kernel.NewAdamStep(a.Steps, learningRate, a.Beta1, a.Eps, a.WeightDecay)
	a.step.GradScale = float32(gradScale)
}

// Apply takes the step for parameters lo to hi-1. Calls on ranges that are apart may overlap in time.
func (a *Adam) Apply(params, grads []float32, lo, hi int) {
	kernel.Adam(params[lo:hi], grads[lo:hi], a.M[lo:hi], a.V[lo:hi], &a.step)
}

func (t *adamTask) Run(part, parts int) {
	lo, hi := parallel.Share(len(t.params), 16, part, parts)
	t.adam.Apply(t.params, t.grads, lo, hi)
}
