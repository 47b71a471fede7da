package algos

import (
	"iter"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// overflowingRate is the highest learning rate. Adam moves a weight by a few
// of those at most, so below it a finite gradient leaves finite weights.
const overflowingRate = 1e30

// optimizerStep is one model's part in an [Update.Minimize].
type optimizerStep struct {
	model        *Model
	learningRate *float64
	maxNorm      float64
	// The gradients of norms models are clipped as one, and this model's has the index own.
	norms, own int
}

// decide begins the step or skips it. Its guards are a number each: the squared
// norms of the gradients, and then the conditions of [Update.SkipStepsIf].
func (s optimizerStep) decide(guards [][]float32) {
	m, allSquares := s.model, float32(0)
	for _, squares := range guards[:s.norms] {
		allSquares += squares[0]
	}
	switch {
	case *s.learningRate > overflowingRate:
		m.err = health.NotFinite("the step of the " + m.name)
	case !floats.Finite(guards[s.own][0]):
		m.err = health.NotFinite("the gradient of the " + m.name)
	}
	cancelled := slices.ContainsFunc(guards[s.norms:], func(condition []float32) bool { return condition[0] != 0 })
	if m.skip = cancelled || m.err != nil || !floats.Finite(allSquares); m.skip {
		return
	}
	scale := 1.0
	if s.maxNorm > 0 {
		scale = min(1, s.maxNorm/(math.Sqrt(float64(allSquares))+1e-6))
	}
	m.Adam.Begin(s.rate(), scale)
}

func (s optimizerStep) rate() float64 {
	if s.model.acts {
		return *s.learningRate * s.model.models.ActorRate
	}
	return *s.learningRate
}

// step takes the step that has been decided on, for parameters lo to hi-1.
func (m *Model) step(lo, hi int) {
	if !m.skip {
		for lo, hi := range m.trained(lo, hi) {
			m.Adam.Apply(m.Params.Values, m.Params.Grads, lo, hi)
		}
	}
}

// trained yields the ranges from lo to hi that lie between the buffers, which weight decay would shrink.
func (m *Model) trained(lo, hi int) iter.Seq2[int, int] {
	return func(yield func(lo, hi int) bool) {
		for _, buffer := range m.buffers {
			if buffer.Lo < hi && lo < buffer.Hi {
				if !yield(lo, max(lo, buffer.Lo)) {
					return
				}
				lo = min(hi, buffer.Hi)
			}
		}
		yield(lo, hi)
	}
}

// keepActorBuffers returns a function that puts the actors' running statistics back as they are now.
// A layer such as batch norm moves those in its forward pass, which no learning rate governs.
func (m *Models) keepActorBuffers() (restore func()) {
	var live, kept [][]float32
	for _, model := range m.actors {
		for _, buffer := range model.buffers {
			m.Fetch()
			values := model.Params.Values[buffer.Lo:buffer.Hi]
			live, kept = append(live, values), append(kept, slices.Clone(values))
		}
	}
	return func() {
		for i := range live {
			m.Fetch()
			copy(live[i], kept[i])
		}
	}
}
