package estimate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// bandwidth is the distance at which two Box actions stop being alike, in standard deviations of the logged ones.
const bandwidth = 0.5

// actions holds the logged action of each row and the policy's, as features.
type actions struct {
	logged, best []float32
	// drawn has a sampled action for each fold. It is empty for the value of the best action.
	drawn [][]float32
	// ratios is π(a|s)/p for the logged action. It is nil unless the log has probabilities and the actions are discrete.
	ratios []float64
	// odds is π(a|s) over the chance of the policy's best action. It is nil unless the policy samples discrete actions.
	odds []float64

	encoder features.Encoder
	// continuous marks the features that come from a Box, and choices counts the combinations of the others.
	continuous []bool
	choices    float64

	actor  *agent.Actor
	action envs.Observation
}

func (a *actions) prepareActions(d *demos.Data, policy *agent.Policy, opts Options) (err error) {
	design := policy.Design()
	if a.encoder, err = features.NewEncoder(design.Env.Action); err != nil {
		return err
	}
	for _, leaf := range a.encoder.Leaves {
		a.continuous = append(a.continuous, slices.Repeat([]bool{leaf.Kind == envs.KindBox}, leaf.Hi-leaf.Lo)...)
	}
	a.actor, a.choices = policy.Actor(opts.Seed), 1
	for _, n := range design.Env.Action.Options() {
		a.choices *= float64(n)
	}
	if opts.Stochastic {
		a.drawn = make([][]float32, folds)
	}
	if opts.Stochastic && design.Head == agent.Categorical {
		a.odds = []float64{}
	}
	if d.HasProbabilities() && !slices.Contains(a.continuous, true) {
		a.ratios = []float64{}
	}
	return nil
}

// addActions appends the action of a row of the data, and what the policy does on its observation.
func (a *actions) addActions(d *demos.Data, row int, obs envs.Observation) error {
	a.action.Values = d.Action(a.action.Values, row)
	a.logged = encode(a.logged, a.encoder, &a.action)
	for fold := range a.drawn {
		drawn, err := a.actor.Sample(obs)
		if err != nil {
			return err
		}
		a.drawn[fold] = encode(a.drawn[fold], a.encoder, &envs.Observation{Values: drawn})
	}
	best, err := a.actor.Act(obs)
	if err != nil {
		return err
	}
	a.best = encode(a.best, a.encoder, &envs.Observation{Values: best})
	chance := 0.0
	if slices.Equal(best, a.action.Values) {
		chance = 1
	}
	if a.odds != nil {
		probabilities, err := a.actor.Probabilities(obs)
		if err != nil {
			return err
		}
		var highest float64
		chance, highest = a.chances(probabilities)
		a.odds = append(a.odds, chance/highest)
	}
	if a.ratios != nil {
		a.ratios = append(a.ratios, chance/d.Probability(row))
	}
	return nil
}

// chances returns that of the logged action and that of the best one, given the chance of each option of each element.
func (a *actions) chances(probabilities []float64) (logged, highest float64) {
	logged, highest = 1, 1
	for _, leaf := range a.encoder.Leaves {
		for i := range leaf.Size() {
			options := probabilities[:leaf.Choices(i)]
			logged *= options[int(a.action.Values[leaf.Offset+i]-leaf.Low.At(i))]
			highest *= slices.Max(options)
			probabilities = probabilities[len(options):]
		}
	}
	return logged, highest
}

// standardizeActions puts the numbers of Boxes in units of the logged actions' spread.
func (a *actions) standardizeActions() {
	width := a.encoder.Width
	column := make([]float64, len(a.logged)/width)
	for j, continuous := range a.continuous {
		if !continuous {
			continue
		}
		for i := range column {
			column[i] = float64(a.logged[i*width+j])
		}
		mean, std := stat.PopMeanStdDev(column, nil)
		std = max(std, 1e-5*math.Abs(mean), 1e-20)
		for _, all := range append([][]float32{a.logged, a.best}, a.drawn...) {
			for i := j; i < len(all); i += width {
				all[i] = float32(min(max((float64(all[i])-mean)/std, -features.ObsClip), features.ObsClip))
			}
		}
	}
}

// taken returns the actions of the policy for one fold's fit.
func (a *actions) taken(fold int) []float32 {
	if len(a.drawn) == 0 {
		return a.best
	}
	return a.drawn[fold]
}

// likeness compares a row's logged action with another. It is 1 if they are
// equal, and 0 if a discrete part differs. Over Boxes it is a Gaussian kernel.
func (a *actions) likeness(row int, other []float32) float64 {
	var squares, numbers float64
	for j, x := range floats.Row(a.logged, row, len(other)) {
		gap := float64(x - other[j])
		if a.continuous[j] {
			squares, numbers = squares+gap*gap, numbers+1
		} else if gap != 0 {
			return 0
		}
	}
	return math.Exp(-squares / max(numbers, 1) / (2 * bandwidth * bandwidth))
}

func (a *actions) at(all []float32, row int) []float32 { return floats.Row(all, row, a.encoder.Width) }
