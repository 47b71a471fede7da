package agent

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Head says how a network's outputs become an action.
type Head string

// The heads.
const (
	// Categorical has logits for each choice of a Discrete, MultiDiscrete or
	// MultiBinary action (two for each bit).
	Categorical Head = "categorical"
	// Gaussian has the means of a Box action, and a free log σ.
	Gaussian Head = "gaussian"
	// Normal has the means of a Box action, and then their log σ.
	Normal Head = "normal"
	// Squashed has the means and then the log σ of a Gaussian that goes through tanh.
	Squashed Head = "squashed"
	// Deterministic has a Box action before tanh.
	Deterministic Head = "deterministic"
	// QValues has the value of each Discrete action.
	QValues Head = "q"
	// QAtoms has logits of the distribution of returns of each Discrete action.
	QAtoms Head = "atoms"
	// Mixed is for a Tuple or Dict action with both discrete parts and Boxes. It has
	// the outputs of [Categorical] for the first, and then those of [Gaussian].
	Mixed Head = "mixed"
)

// Fits reports why h cannot act in an action space.
func (h Head) Fits(space envs.Space) error {
	var choices, numbers bool
	for _, leaf := range space.Leaves() {
		choices, numbers = choices || leaf.Kind != envs.KindBox && leaf.Size() > 0, numbers || leaf.Kind == envs.KindBox && leaf.Size() > 0
	}
	switch h {
	case Categorical:
		if numbers {
			return fmt.Errorf("needs discrete actions, not %v", space)
		}
	case Mixed:
		if !numbers || !choices {
			return fmt.Errorf("needs actions with both discrete parts and Boxes, not %v", space)
		}
	case QValues, QAtoms:
		if space.Kind != envs.KindDiscrete {
			return fmt.Errorf("needs Discrete actions, not %v", space)
		}
	case Gaussian, Normal, Squashed, Deterministic:
		if choices {
			return fmt.Errorf("needs Box actions, not %v", space)
		}
		if h == Squashed || h == Deterministic {
			return checkBounded(space)
		}
	default:
		return fmt.Errorf("unknown head %q", h)
	}
	return nil
}

func checkBounded(space envs.Space) error {
	for _, leaf := range space.Leaves() {
		for i := range min(leaf.Size(), max(len(leaf.Low), len(leaf.High))) {
			if !policyfile.Bounded(leaf.Low.At(i), leaf.High.At(i)) {
				return fmt.Errorf("needs bounded actions, but element %d of %v is unbounded", i, leaf.Space)
			}
		}
	}
	return nil
}

func (h Head) hasProbabilities(algo string) error {
	switch h {
	case Categorical, Mixed:
		return nil
	case QValues, QAtoms:
		return fmt.Errorf("a %s policy has no probabilities: it takes the action of the highest value; ask for its values", algo)
	}
	return fmt.Errorf("this %s policy has no probabilities, since its actions are continuous; sample them instead", algo)
}

func (h Head) hasValues(algo string) error {
	if h == QValues || h == QAtoms {
		return nil
	}
	return fmt.Errorf("a %s policy has no values, since its file holds only the actor; those of dqn and c51 have them", algo)
}

// outputs returns the width of the network's output.
func (d *Design) outputs() (int, error) {
	space := d.Env.Action
	if err := d.Head.Fits(space); err != nil {
		return 0, err
	}
	n := 0
	for _, leaf := range space.Leaves() {
		if leaf.Kind == envs.KindBox {
			n += leaf.Size()
		} else {
			n += countChoices(leaf.Space)
		}
	}
	switch d.Head {
	case Normal, Squashed:
		n *= 2
	case QAtoms:
		if d.Atoms < 2 || d.Atoms > maxWidth || !policyfile.Bounded(d.VMin, d.VMax) || d.VMin >= d.VMax {
			return 0, errors.New("the support needs at least 2 atoms, and a finite v_min below v_max")
		}
		n *= d.Atoms
	}
	if n > maxWidth {
		return 0, fmt.Errorf("the action needs more than %d network outputs; wrap the env to take a smaller one", maxWidth)
	}
	return n, nil
}
