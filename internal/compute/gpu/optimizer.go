package gpu

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

// Adam is a step of Adam that decides for itself whether to go ahead.
type Adam struct {
	Params, Grads, M, V Buffer
	// Constants holds those of [AdamConstants].
	Constants Buffer
	// Guards holds Norms squared norms, whose sum must be finite, and then conditions, which must be 0.
	Guards Buffer
	Norms  int
	// MaxNorm, unless 0, scales the gradient down until that sum is at most its square.
	MaxNorm float32
}

// AdamConstants returns all of a step but its GradScale.
func AdamConstants(s kernel.AdamStep) [6]float32 {
	return [...]float32{s.Beta1, s.Beta2, s.StepSize, s.InvSqrtBias2, s.Eps, s.Decay}
}

// Adam takes the step for parameters lo to hi-1.
func (p *Program) Adam(a Adam, lo, hi int) {
	p.launch("adam", groupsFor(hi-lo), written(a.Params.Slice(lo, hi)), a.Grads.Slice(lo, hi), written(a.M.Slice(lo, hi)), written(a.V.Slice(lo, hi)),
		a.Constants, a.Guards, hi-lo, a.Norms, a.Guards.len-a.Norms, a.MaxNorm)
}
