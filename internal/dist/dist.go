// Package dist holds the action distributions, with their derivatives. Each
// value covers a batch, a row for each observation, and reuses its memory.
package dist

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
)

var halfLog2Pi = 0.5 * math.Log(2*math.Pi)

// Distribution is what a policy-gradient learner needs of a policy's head. Its
// parameters are the network's outputs and, for a Gaussian, a free log σ.
type Distribution interface {
	// Set copies the parameters in. Masks is nil, or tells for each output
	// whether that action is allowed.
	Set(outputs, logStd []float32, masks []bool)
	Sample(actions []float32, rng *rand.Rand)
	LogProb(dst, actions []float32)
	// Entropy returns the mean over the rows.
	Entropy() float64
	// KL returns the mean over the rows of KL(old ‖ this).
	KL(old Distribution) float64
	// Backward writes the gradient of Σ dLogProb[i]·logProb[i] + dEntropy·Entropy.
	Backward(dOutputs, dLogStd, actions, dLogProb []float32, dEntropy float32)
	// Fisher multiplies a tangent of the parameters by the Hessian of KL at
	// old = this.
	Fisher(dOutputs, dLogStd, outputTangent, logStdTangent []float32)
}

// For returns a [Gaussian] for a Box action space, and else a [Categorical].
func For(space envs.Space) Distribution {
	if space.Kind == envs.KindBox {
		return &Gaussian{}
	}
	return NewCategorical(Choices(space))
}

// Choices returns the number of options of each element of a discrete action,
// or nil for a Box.
func Choices(space envs.Space) []int {
	if space.Kind == envs.KindBox {
		return nil
	}
	choices := make([]int, space.Size())
	for i := range choices {
		choices[i] = space.Choices(i)
	}
	return choices
}
