package onnx

import (
	"math"

	"github.com/gymbridge/gymbridge/internal/features"
)

// entities encodes the set that begins at a leaf: each slot's features, and then 1 if it is not padding.
func (t *translation) entities(leaf int) value {
	encoder, _ := features.NewEncoder(t.policy.Env.Observation)
	first, slots := encoder.Leaves[leaf], encoder.Leaves[leaf].Set.Max
	join := func(parts ...value) value { return t.opWith("Concat", attributes{{"axis", 2}}, parts...) }
	if first.Entities {
		rows := t.cast(t.leaves[leaf], "float32")
		present := t.op("Greater", t.opWith("ReduceMax", attributes{{"axes", []int{2}}}, t.op("Abs", rows)), t.float(0))
		return t.flatten(join(rows, t.cast(present, "float32")))
	}
	indices := make([]int64, slots)
	for j := range indices {
		indices[j] = int64(j)
	}
	present := t.op("Less", constant(t.graph, indices, slots, 1), t.reshape(t.leaves[leaf], 1, 1))
	var parts []value
	for i, part := range first.Item.Leaves {
		if part.Hi > part.Lo {
			parts = append(parts, t.reshape(t.apply(part.Encoding, args{Leaf: leaf + 1 + i}, nil), slots, part.Hi-part.Lo))
		}
	}
	return t.flatten(t.op("Where", present, join(append(parts, t.cast(present, "float32"))...), t.float(0)))
}

// clearPadding returns the scaled features y, with zeros where the raw ones, x, have padding.
func (t *translation) clearPadding(y, x value) value {
	encoder, _ := features.NewEncoder(t.policy.Env.Observation)
	sets := encoder.Sets()
	if len(sets) == 0 {
		return y
	}
	flags, inSet := make([]int64, encoder.Width), make([]float32, encoder.Width)
	for _, set := range sets {
		for i := set.Offset; i < set.End(); i++ {
			flags[i], inSet[i] = int64(i-(i-set.Offset)%set.Cols+set.Cols-1), 1
		}
	}
	absent := t.op("Equal", t.opWith("Gather", attributes{{"axis", 1}}, x, constant(t.graph, flags)), t.float(0))
	return t.op("Where", t.op("And", absent, t.cast(constant(t.graph, inSet), "bool")), t.float(0), y)
}

// maskPadding rules out the scores of the slots that are padding, unless all are.
func (t *translation) maskPadding(scores, entities value) value {
	encoder, _ := features.NewEncoder(t.policy.Env.Observation)
	set, _ := encoder.SetOf(t.policy.Env.ActionOver)
	flags := make([]int64, choices(t.policy))
	for action := range flags {
		flags[action] = int64((action/(len(flags)/set.Rows)+1)*set.Cols - 1)
	}
	present := t.opWith("Gather", attributes{{"axis", 1}}, entities, constant(t.graph, flags))
	allowed := t.op("Equal", present, t.opWith("ReduceMax", attributes{{"axes", []int{1}}}, present))
	return t.op("Where", allowed, scores, t.float(float32(math.Inf(-1))))
}
