package onnx

import (
	"cmp"
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// act gives out each leaf of the action, and what the options ask for, from the network's outputs.
func (g *graph) act(p *policyfile.Policy, outputs, mask value, opts Options) {
	options := p.Env.Action.Options()
	choices, scores := sum(options), outputs
	switch agent.Head(p.Head) {
	case agent.Squashed, agent.Deterministic:
		outputs = g.op("Tanh", outputs)
	case agent.Mixed:
		scores = g.columns(outputs, 0, choices)
	case agent.QAtoms:
		s := p.Support
		weighted := g.op("Mul", g.op("Softmax", g.reshape(outputs, choices, s.Atoms)), constant(g, dist.NewAtoms(s.Atoms, s.Min, s.Max)))
		scores = g.opWith("ReduceSum", attributes{{"keepdims", 0}}, weighted, g.ints(2))
	}
	allowed := scores
	if mask != "" {
		allowed = g.op("Where", mask, scores, g.float(float32(math.Inf(-1))))
	}
	logit, number := 0, choices // the next columns of each kind
	for _, leaf := range p.Env.Action.Leaves() {
		var action value
		switch {
		case leaf.Size() == 0:
			continue
		case leaf.Kind == envs.KindBox:
			action, number = g.scale(g.columns(outputs, number, number+leaf.Size()), leaf.Space, p.ActionLimit), number+leaf.Size()
		default:
			best := g.eachElement(allowed, logit, leaf.Options(), func(groups value) value {
				return g.opWith("ArgMax", attributes{{"axis", 2}, {"keepdims", 0}}, groups)
			})
			action, logit = g.op("Add", best, constant(g, convert[int64](leaf.Low))), logit+sum(leaf.Options())
		}
		g.output("action"+leaf.Path, action, leaf.DType, leaf.Shape)
	}
	if opts.Probabilities {
		softmax := func(groups value) value { return g.op("Flatten", g.op("Softmax", groups)) }
		g.output("probabilities", g.eachElement(allowed, 0, options, softmax), "float32", []int{choices})
	}
	if opts.Values {
		values := g.op("Mul", scores, g.float(float32(cmp.Or(p.RewardUnit, 1))))
		g.output("values", g.op("Add", values, g.float(float32(p.ValueOffset))), "float32", []int{choices})
	}
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// eachElement joins what f makes of the scores from a column on. It calls f once
// for each run of elements with equally many options, on batch × elements × options.
func (g *graph) eachElement(scores value, column int, options []int, f func(groups value) value) value {
	var results []value
	for len(options) > 0 {
		n, run := options[0], 1
		for run < len(options) && options[run] == n {
			run++
		}
		results = append(results, f(g.reshape(g.columns(scores, column, column+run*n), run, n)))
		options, column = options[run:], column+run*n
	}
	return g.joinColumns(results)
}

// scale maps [-1, 1] onto the range of a Box, and clips. It stays in float32
// where it can, since many accelerators have no float64.
func (g *graph) scale(x value, space envs.Space, limit float64) value {
	switch space.DType {
	case "float16", "float32":
		return scaleAs[float32](g, x, space, limit)
	case "float64":
		return scaleAs[float64](g, g.cast(x, "float64"), space, limit)
	}
	return g.op("Round", scaleAs[float64](g, g.cast(x, "float64"), space, limit))
}

func scaleAs[T float32 | float64](g *graph, x value, space envs.Space, limit float64) value {
	// A float64 rounds the end of a 64-bit range up, to a number that would wrap around.
	end, wraps := map[string]float64{"int64": 1 << 63, "uint64": 1 << 64}[space.DType]
	var centres, radii, highs []T
	for i := range space.Size() {
		from, to := policyfile.Range(space, i, limit)
		centre, radius, high := (from+to)/2, (to-from)/2, space.High.At(i)
		if wraps {
			high = min(high, math.Nextafter(end, 0))
		}
		centres, radii, highs = append(centres, T(centre)), append(radii, T(radius)), append(highs, T(high))
	}
	x = g.op("Add", g.op("Mul", x, constant(g, radii)), constant(g, centres))
	return g.clip(x, constant(g, convert[T](space.Low)), constant(g, highs))
}

func convert[T float32 | float64 | int64](bounds envs.Bounds) []T {
	converted := make([]T, len(bounds))
	for i, x := range bounds {
		converted[i] = T(x)
	}
	return converted
}
