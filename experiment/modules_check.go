package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/traced"
)

// This file has what a PyTorch module is given, and the check that our graph computes what it does.

const exampleRows = 32

// moduleSpace returns an env's observation as a module sees it, and adds to the depths of a [traced.Call].
func moduleSpace(env envs.Spec, depths *[]int) envs.Space {
	space, depth := env.Observation, 1
	if space.Kind == envs.KindDict || space.Kind == envs.KindTuple {
		parts := make([]envs.Space, len(space.Parts))
		for i := range parts {
			env.Observation = space.Parts[i]
			parts[i] = moduleSpace(env, depths)
		}
		space.Parts = parts
		return space
	}
	encoder, _ := features.NewEncoder(space) // The agent has refused one that is too wide.
	if sets := encoder.Sets(); len(sets) > 0 {
		space = envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}, sets[0].Rows, sets[0].Cols)
		space.Entities = true
	} else if grids := agent.Grids(env); space.IsImage() && len(grids) > 0 && grids[0].Axes > 1 {
		image := grids[0].Tower
		space, depth = envs.Image(image.Planes*image.Depth, image.Height, image.Width), image.Depth
	}
	*depths = append(*depths, depth)
	return space
}

// exampleInputs returns rows of that width for a module, and says what kind they are.
type exampleInputs func(width int) (rows []float32, kind string, err error)

func randomInputs(width int) (rows []float32, kind string, err error) {
	rng := rand.New(rand.NewPCG(0, 0))
	for range exampleRows * width {
		rows = append(rows, rng.Float32())
	}
	return rows, "random inputs", nil
}

// examples are real observations. They are nil until an env has been played.
type examples []conformance.Observed

// playExamples acts at random in a copy of the env that the run never sees. It returns
// no observations if that fails: the run's own envs will then say why.
func (c *Config) playExamples(ctx context.Context) examples {
	env, err := c.Open(ctx, 1, OpenOptions{Stderr: io.Discard})
	if err != nil {
		return examples{}
	}
	defer env.Close()
	return append(examples{}, conformance.Observations(ctx, env, exampleRows)...)
}

// inputs returns the examples as the network of a design gets them: encoded, and scaled by their own statistics.
func (e examples) inputs(sees agent.Design) (rows []float32, kind string, err error) {
	sees.Memory, sees.State = nn.Memory{}, nil
	a, err := agent.New(sees, nn.Architecture{Activation: "relu"}.Build, rand.New(rand.NewPCG(0, 0)))
	if err != nil {
		return nil, "", err
	}
	e = slices.DeleteFunc(slices.Clone(e), func(o conformance.Observed) bool { return !reflect.DeepEqual(o.Space, sees.Env.Observation) })
	if len(e) == 0 {
		rows, kind, err = randomInputs(a.Module.Inputs)
		for i, x := range rows { // Bits suit every encoding.
			rows[i] = float32(math.Round(float64(x)))
		}
		return rows, kind, err
	}
	all := make([]float32, min(len(e), 2*exampleRows)*a.Width())
	for i := range len(all) / a.Width() {
		a.Encode(floats.Row(all, i, a.Width()), e[i].Observation)
	}
	a.Observe(all)
	a.Normalize(all, all)
	var visible ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) { visible = ad.Keep(a.Visible(g.Input(&all, a.Width()))) })
	if err == nil {
		err = plan.Run()
	}
	if err != nil {
		return nil, "", err
	}
	return visible.Floats(), "observations", nil
}

// compareWithPyTorch refuses a traced module whose outputs are not PyTorch's, and otherwise notes how close they are.
func compareWithPyTorch(m *traced.Module, reference traced.Reference, inputs exampleInputs) error {
	const tolerance = 1e-3 // of the largest output, which leaves room for the rounding of deep networks
	const huge = 1e20      // Our graph has such a number where PyTorch has an infinity.
	module, err := nn.NewModule(m.Network)
	if err != nil {
		return err
	}
	rows, kind, err := inputs(module.Inputs)
	if err != nil {
		return err
	}
	theirs, weights, err := reference(rows)
	if err != nil {
		return err
	}
	_, _, size := module.Shape()
	if len(weights) != size || len(theirs) != len(rows)/module.Inputs*module.Outputs {
		return errors.New("PyTorch gives it another shape on a batch than in the trace; keep the batch as the first axis")
	}
	var largest, difference float64
	givesLogits := m.Call.Space != nil && len(m.Call.Sizes) > 0 && module.Outputs > 1 // Only those may be masked with -inf.
	for i, ours := range module.Bind(weights, nil).Forward(rows) {
		switch {
		case floats.Finite(theirs[i]):
			largest, difference = max(largest, math.Abs(float64(theirs[i]))), max(difference, math.Abs(float64(ours-theirs[i])))
		case kind == "observations" && (!floats.Finite(ours) || !givesLogits && math.Abs(float64(ours)) > huge):
			return fmt.Errorf("it gives %v on one of the env's observations, in PyTorch too; guard its divisions, and use torch.where to give 0 for an empty set", theirs[i])
		}
	}
	if !(difference <= tolerance*largest+1e-5) {
		return fmt.Errorf("its traced outputs differ from PyTorch's by %.3g on %s, where the largest is %.3g; "+
			"forward must depend only on its inputs and its weights, and treat each row alone", difference, kind, largest)
	}
	m.Notes = append(m.Notes, fmt.Sprintf("it has %d weights, and matches PyTorch to %.1e on %d %s", size, difference, len(rows)/module.Inputs, kind))
	return nil
}
