package policyfile

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// head says what a network's outputs hold: the scores of any discrete choices, and then the numbers of any Boxes.
type head struct {
	scores scoreKind
	// numbers means that there are means, and tanh that they go through tanh.
	numbers, tanh bool
	logStd        logStdKind
}

type (
	scoreKind  int
	logStdKind int
)

const (
	logits       scoreKind = iota + 1
	actionValues           // of a Discrete action
	atomLogits             // of each action's distribution of returns
)

const (
	freeLogStd   logStdKind = iota + 1 // a tensor
	outputLogStd                       // follows the means
)

// heads has a row for each agent.Head.
var heads = map[string]head{
	"categorical":   {scores: logits},
	"q":             {scores: actionValues},
	"atoms":         {scores: atomLogits},
	"mixed":         {scores: logits, numbers: true, logStd: freeLogStd},
	"gaussian":      {numbers: true, logStd: freeLogStd},
	"normal":        {numbers: true, logStd: outputLogStd},
	"squashed":      {numbers: true, logStd: outputLogStd, tanh: true},
	"deterministic": {numbers: true, tanh: true},
}

// The range to which the squashed head clamps log σ.
const (
	MinLogStd = -20
	MaxLogStd = 2
)

// countOutputs returns the options of an action's discrete leaves, and the elements of its Boxes.
func countOutputs(action envs.Space) (options, numbers int) {
	for _, leaf := range action.Leaves() {
		if leaf.Kind == envs.KindBox {
			numbers += leaf.Size()
		} else if options <= features.MaxWidth {
			options += features.CountChoices(leaf.Space)
		}
	}
	return options, numbers
}

// LogStds returns how many free log σ a head has.
func LogStds(head string, action envs.Space) int {
	if heads[head].logStd != freeLogStd {
		return 0
	}
	_, numbers := countOutputs(action)
	return numbers
}

// CheckHead reports why a head cannot act in an action space.
func CheckHead(name string, space envs.Space) error {
	h, known := heads[name]
	switch options, numbers := countOutputs(space); {
	case !known:
		return fmt.Errorf("unknown head %q", name)
	case h.scores >= actionValues && space.Kind != envs.KindDiscrete:
		return fmt.Errorf("needs Discrete actions, not %v", space)
	case h.scores == logits && h.numbers && (numbers == 0 || options == 0):
		return fmt.Errorf("needs actions with both discrete parts and Boxes, not %v", space)
	case !h.numbers && numbers > 0:
		return fmt.Errorf("needs discrete actions, not %v", space)
	case h.scores == 0 && options > 0:
		return fmt.Errorf("needs Box actions, not %v", space)
	}
	for _, leaf := range space.Leaves() {
		for i := 0; h.tanh && i < min(leaf.Size(), max(len(leaf.Low), len(leaf.High))); i++ {
			if !features.Bounded(leaf.Low.At(i), leaf.High.At(i)) {
				return fmt.Errorf("needs bounded actions, but element %d of %v is unbounded", i, leaf.Space)
			}
		}
	}
	return nil
}

// Widths returns those that the policy's spaces, head and memory ask of its network.
func (p *Policy) Widths() (inputs, outputs int, err error) {
	if err := p.Env.Validate(); err != nil {
		return 0, 0, err
	}
	if err := CheckHead(p.Head, p.Env.Action); err != nil {
		return 0, 0, err
	}
	options, numbers := countOutputs(p.Env.Action)
	width := int64(options + numbers)
	switch h, s := heads[p.Head], p.Support; {
	case h.logStd == outputLogStd:
		width *= 2
	case h.scores != atomLogits:
	case s == nil || s.Atoms < 2 || s.Atoms > features.MaxWidth || !features.Bounded(s.Min, s.Max) || s.Min >= s.Max:
		return 0, 0, errors.New("the support needs at least 2 atoms, and a finite v_min below v_max")
	default:
		width *= int64(s.Atoms)
	}
	if width > features.MaxWidth {
		return 0, 0, fmt.Errorf("the action needs more than %d network outputs; wrap the env to take a smaller one", features.MaxWidth)
	}
	encoder, err := features.NewEncoder(p.Env.Observation)
	return encoder.Width + p.Memory.Size(), int(width) + p.Memory.Size(), err
}

// Offers reports why the policy's graph lacks the output [Probabilities] or [Values].
func (p *Policy) Offers(output string) error {
	switch {
	case p.Graph.Outputs[output] != nil:
		return nil
	case output == Values:
		return fmt.Errorf("a %s policy has no values, since its file holds only the actor; those of dqn and c51 have them", p.Algo)
	case p.Graph.Outputs[Values] != nil:
		return fmt.Errorf("a %s policy has no probabilities: it takes the action of the highest value; ask for its values", p.Algo)
	}
	return fmt.Errorf("this %s policy has no probabilities, since its actions are continuous; sample them instead", p.Algo)
}
