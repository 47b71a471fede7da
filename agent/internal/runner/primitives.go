package runner

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/features"
)

// primitive takes so many batches, and then up to more operands that it checks itself.
// Its prepare sets the node's width and its run, and reports whether the node is sound.
type primitive struct {
	batches, more int
	prepare       func(r *Runner, n *node) bool
}

// primitives has each that docs/formats.md lists for a policy's graph, and the input of an agent's.
var primitives = map[string]primitive{
	features.Numbers: {0, 0, encode}, features.Pixels: {0, 0, encode}, features.OneHot: {0, 0, encode},
	features.Entities: {0, 0, encode}, "mask_padding": {2, 0, maskPadding},
	"input": {0, 0, input}, "state": {0, 0, state}, "tensor": {0, 0, tensor},
	"columns": {1, 0, columns}, "concat": {1, features.MaxWidth, concat}, "activation": {1, 0, tanh}, "clip": {1, 0, clip},
	"normalize": {1, 4, normalize}, "network": {1, 0, network}, "expectation": {1, 0, expectation}, "mask": {1, 0, mask},
	"best": {1, 0, best}, "draw": {1, 0, draw}, "gaussian": {1, 1, gaussian},
	"decode": {1, 0, decode}, "probabilities": {1, 0, probabilities}, "values": {1, 0, values},
}

func encode(r *Runner, n *node) bool {
	if n.Leaf < 0 || n.Leaf >= len(r.encoder.Leaves) {
		return false
	}
	leaf := &r.encoder.Leaves[n.Leaf]
	n.cols, n.run = leaf.Hi-leaf.Lo, func() {
		dst := r.room(n)
		for i := range r.Observations {
			leaf.Encode(dst[i*n.cols:][:n.cols], &r.Observations[i])
		}
	}
	return leaf.Encoding == n.op
}

func input(r *Runner, n *node) bool {
	n.cols, n.run = n.Cols, func() { n.data = r.Inputs }
	return true
}

func state(r *Runner, n *node) bool {
	n.cols, n.run = r.policy.Memory.Size(), func() {
		if n.data = r.States; len(n.data) == 0 {
			clear(r.room(n))
		}
	}
	return true
}

func tensor(r *Runner, n *node) bool {
	n.cols, n.kind, n.data = n.Cols, fixed, r.policy.Vector(n.Name)
	return n.Rows == 1 && n.Cols > 0 && len(n.data) == n.Cols
}

func (r *Runner) matrix(n *node) kernel.Matrix { return kernel.Dense(r.rows, n.cols, n.data) }

func columns(r *Runner, n *node) bool {
	x := n.in[0]
	n.cols, n.run = n.To-n.From, func() {
		if r.rows == 1 {
			n.data = x.data[n.From:n.To]
		} else {
			r.room(n)
			kernel.Copy(r.matrix(n), r.matrix(x).ColRange(n.From, n.To))
		}
	}
	return 0 <= n.From && n.From <= n.To && n.To <= x.cols
}

func concat(r *Runner, n *node) bool {
	for _, x := range n.in {
		if n.cols += x.cols; x.kind != batch || n.cols > 2*features.MaxWidth {
			return false
		}
	}
	n.run = func() {
		r.room(n)
		from := 0
		for _, x := range n.in {
			kernel.Copy(r.matrix(n).ColRange(from, from+x.cols), r.matrix(x))
			from += x.cols
		}
	}
	return true
}

func tanh(r *Runner, n *node) bool {
	n.cols, n.run = n.in[0].cols, func() { kernel.TanhOf(r.room(n), n.in[0].data) }
	return n.Activation == "tanh"
}

func clip(r *Runner, n *node) bool {
	n.cols, n.run = n.in[0].cols, func() {
		for i := range r.room(n) {
			n.data[i] = floats.Clamp(n.in[0].data[i], n.Low, n.High)
		}
	}
	return n.Low <= n.High
}

func normalize(r *Runner, n *node) bool {
	x, vectors := n.in[0], [][]float32(nil)
	for _, vector := range n.in[1:] {
		if vectors = append(vectors, vector.data); vector.kind != fixed || vector.cols != x.cols {
			return false
		}
	}
	normalizer := features.NewNormalizer(vectors...)
	own, _ := features.NewEncoder(r.policy.Env.Observation)
	normalizer.Sets = own.Sets()
	isCut := func(s features.Set) bool { return s.End() > x.cols }
	n.cols, n.run = x.cols, func() { normalizer.Normalize(r.room(n), x.data) }
	return (len(vectors) == 2 || len(vectors) == 4) && !slices.ContainsFunc(normalizer.Sets, isCut)
}

// network may occur once, since its result lies in the memory of the runner's one pass.
func network(r *Runner, n *node) bool {
	x, widths := n.in[0], r.policy.Network.Widths
	n.cols, n.run = widths[1], func() {
		if n.data = r.Forward(x.data); len(r.Observations) > 0 { // A learner notices divergence in its updates.
			r.Finite = r.Finite && floats.AllFinite(n.data)
		}
	}
	return x.cols == widths[0] && !slices.ContainsFunc(r.nodes, func(other *node) bool { return other.op == n.op })
}

func expectation(r *Runner, n *node) bool {
	x, atoms := n.in[0], len(n.Values)
	if atoms == 0 || x.cols%atoms != 0 {
		return false
	}
	var scratch []float32
	n.cols, n.run = x.cols/atoms, func() {
		p := kernel.Dense(r.rows*n.cols, atoms, floats.Resize(&scratch, len(x.data)))
		kernel.Softmax(p, kernel.Dense(p.Rows, atoms, x.data))
		for i := range r.room(n) {
			n.data[i] = kernel.Dot(floats.Row(p.Data, i, atoms), n.Values)
		}
	}
	return true
}

// forbidden is the score of a choice that a mask rules out.
var forbidden = float32(math.Inf(-1))

// areScores reports whether x has a column for each choice of the action's discrete elements.
func (r *Runner) areScores(x *node) bool {
	total := 0
	for _, options := range r.options {
		total += options
	}
	return x.cols == total && total > 0
}

func mask(r *Runner, n *node) bool {
	x := n.in[0]
	n.cols, n.run = x.cols, func() {
		if n.data = x.data; len(r.Masks) > 0 {
			copy(r.room(n), x.data)
		}
		for i, allowed := range r.Masks {
			if !allowed {
				n.data[i] = forbidden
			}
		}
	}
	return r.areScores(x)
}

// maskPadding takes scores, and the features of the set from which the actions choose.
func maskPadding(r *Runner, n *node) bool {
	x, entities := n.in[0], n.in[1]
	set, ok := r.encoder.SetOf(r.policy.Env.ActionOver)
	set.Offset = 0
	var allowed []bool
	n.cols, n.run = x.cols, func() {
		copy(r.room(n), x.data)
		for row := range r.rows {
			scores := floats.Row(n.data, row, n.cols)
			allowed = set.MaskPadding(allowed, floats.Row(r.Masks, row, n.cols), floats.Row(entities.data, row, entities.cols), n.cols)
			for i := range allowed {
				if !allowed[i] {
					scores[i] = forbidden
				}
			}
			r.NoEntity = r.NoEntity || !slices.Contains(allowed, true)
		}
	}
	return ok && r.areScores(x) && entities.cols == set.End()
}

// eachElement calls f with the scores of each discrete element of each row, and the number of that element.
func (r *Runner) eachElement(scores []float32, f func(i int, scores []float32)) {
	for i := 0; len(scores) > 0; {
		for _, options := range r.options {
			f(i, scores[:options])
			i, scores = i+1, scores[options:]
		}
	}
}

func best(r *Runner, n *node) bool {
	n.cols, n.run = len(r.options), func() {
		dst := r.room(n)
		r.eachElement(n.in[0].data, func(i int, scores []float32) {
			index := 0
			for j, score := range scores {
				if score > scores[index] || scores[index] == forbidden && score != forbidden { // even NaN beats a forbidden choice
					index = j
				}
			}
			dst[i] = float32(index)
		})
	}
	return r.areScores(n.in[0])
}

// weights returns numbers in proportion to the chances of each element's options.
func (r *Runner) weights(scratch *[]float32, logits []float32) []float32 {
	const least = -1e30 // keeps the differences finite
	weights := floats.Resize(scratch, len(logits))
	for at := 0; at < len(logits); {
		for _, options := range r.options {
			largest := max(slices.Max(logits[at:at+options]), least)
			for end := at + options; at < end; at++ {
				weights[at] = floats.Clamp(logits[at], least, largest) - largest
			}
		}
	}
	kernel.Exp(weights, weights)
	return weights
}

func draw(r *Runner, n *node) bool {
	var scratch []float32
	n.cols, n.draw, n.run = len(r.options), (*rand.Rand).Float32, func() {
		dst := r.room(n)
		r.eachElement(r.weights(&scratch, n.in[0].data), func(i int, weights []float32) { dst[i] = pick(weights, n.noise[i]) })
	}
	return r.areScores(n.in[0])
}

// pick turns a uniform number into an index, whose chance is in proportion to its weight.
func pick(weights []float32, uniform float32) (index float32) {
	var total float32
	for _, w := range weights {
		total += w
	}
	left := total * uniform
	// Rounding may leave some over; then the last possible option gets it.
	for i, w := range weights {
		if w > 0 {
			index = float32(i)
		}
		if left -= w; left < 0 {
			break
		}
	}
	return index
}

func gaussian(r *Runner, n *node) bool {
	mean, logStd := n.in[0], n.in[len(n.in)-1]
	var std []float32
	n.draw = func(rng *rand.Rand) float32 { return float32(rng.NormFloat64()) }
	n.cols, n.run = mean.cols, func() {
		kernel.Exp(floats.Resize(&std, len(logStd.data)), logStd.data)
		for dst, at := r.room(n), 0; at < len(dst); at += len(std) { // a fixed row of σ is repeated
			for j, std := range std {
				dst[at+j] = mean.data[at+j] + std*n.noise[at+j]
			}
		}
	}
	return len(n.in) == 2 && logStd.kind != result && logStd.cols == mean.cols
}

func decode(r *Runner, n *node) bool {
	leaves, width := features.NewDecoder(r.policy.Env.Action).Leaves, r.policy.Env.Action.Size()
	at := slices.IndexFunc(leaves, func(l features.ActionLeaf) bool { return l.Index == n.Leaf })
	if at < 0 {
		return false
	}
	x, leaf, center, radius := n.in[0], &leaves[at], envs.Bounds(n.Center), envs.Bounds(n.Radius)
	n.kind, n.run = result, func() {
		dst := floats.Resize(&r.Results, r.rows*width)
		r.Finite = r.Finite && floats.AllFinite(x.data)
		for row := range r.rows {
			for j, choice := range x.data[row*x.cols:][:x.cols] {
				dst[row*width+leaf.Offset+j] = leaf.DecodeElement(j, choice, center.At(j), radius.At(j))
			}
		}
	}
	return x.cols == leaf.Elements && len(center) == len(radius) && (len(center) == 1 || len(center) == x.cols)
}

func probabilities(r *Runner, n *node) bool {
	var scratch []float32
	n.kind, n.run = result, func() {
		r.Results = r.Results[:0]
		r.eachElement(r.weights(&scratch, n.in[0].data), func(_ int, weights []float32) {
			total := floats.Mean(weights) * float64(len(weights))
			for _, w := range weights {
				r.Results = append(r.Results, float64(w)/total)
			}
		})
	}
	return r.areScores(n.in[0])
}

func values(r *Runner, n *node) bool {
	n.kind, n.run = result, func() {
		for i := range floats.Resize(&r.Results, len(n.in[0].data)) {
			r.Results[i] = float64(n.in[0].data[i])*n.Unit + n.Offset
		}
	}
	return r.areScores(n.in[0])
}
