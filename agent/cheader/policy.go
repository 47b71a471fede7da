package cheader

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/internal/export"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// translation is a policy being written in C.
type translation struct {
	program
	policy  *policyfile.Policy
	encoder features.Encoder
	// These have a member for each leaf.
	observation, action []member
	// forward has the values of the policy's graph that $forward leaves in the workspace. The last of them is outputs.
	forward      map[int]value
	outputs      value
	declarations string
	err          error
}

func newTranslation(p *policyfile.Policy) *translation {
	encoder, _ := features.NewEncoder(p.Env.Observation) // loading the policy has checked it
	return &translation{
		program: program{indices: map[string]int{}}, policy: p, encoder: encoder, forward: map[int]value{},
		observation: members(p.Env.Observation, "obs"), action: members(p.Env.Action, "action"),
	}
}

func argsOf(n netfile.Node) (a export.Args) {
	_ = n.DecodeArgs(&a) // loading the policy has checked them
	return a
}

// evaluate writes a node, and those that it needs, unless its value is known.
func (t *translation) evaluate(nodes []netfile.Node, i int, known map[int]value) value {
	if _, ok := known[i]; !ok {
		var in []value
		for _, operand := range nodes[i].In {
			in = append(in, t.evaluate(nodes, operand, known))
		}
		known[i] = t.apply(nodes[i].Op, argsOf(nodes[i]), in)
	}
	return known[i]
}

// apply writes any primitive that docs/formats.md lists, but for decode.
func (t *translation) apply(op string, a export.Args, in []value) value {
	switch op {
	case features.Numbers, features.Pixels, features.OneHot:
		leaf := t.encoder.Leaves[a.Leaf]
		y := t.room(1, leaf.Hi-leaf.Lo)
		for _, code := range t.encode(y, leaf, t.observation[a.Leaf]) {
			t.write("%s", code)
		}
		return y
	case features.Entities:
		return t.entities(a.Leaf)
	case "state":
		return t.fill(t.room(1, t.policy.Memory.Size()), "state->values[c]")
	case "tensor":
		return constant(t.policy.Vector(a.Name), a.Rows, a.Cols)
	case "normalize":
		return t.normalize(in)
	case "network":
		y := t.network(in[0])
		t.requireFinite(y)
		return y
	case "clip":
		return t.elementwise("$clamp(%s, "+float.literal(float64(a.Low))+", "+float.literal(float64(a.High))+")", in[0])
	case "expectation":
		atoms := len(a.Values)
		p := t.rowwise(t.contiguous(in[0]).shaped(in[0].cols/atoms, atoms), "$softmax(%s, %s, %d);")
		return t.fill(t.room(p.rows, 1), fmt.Sprintf("$dot(%s, %s, %d)", t.row(p), t.pointer(constant(a.Values, 1, atoms)), atoms)).shaped(1, p.rows)
	case "mask":
		return t.mask(in[0])
	case "mask_padding":
		return t.maskPadding(in[0], t.contiguous(in[1]))
	case "best":
		return t.eachElement(in[0], func(scores value) value { return t.applyToContiguous("arg_max", a, []value{scores}) })
	case "probabilities":
		return t.eachElement(in[0], func(scores value) value { return t.rowwise(scores, "$softmax(%s, %s, %d);") })
	case "draw":
		return t.eachElement(in[0], func(scores value) value {
			p := t.rowwise(scores, "$softmax(%s, %s, %d);")
			return t.fill(t.room(p.rows, 1), fmt.Sprintf("(float)$draw(%s, %d, rng)", t.row(p), p.cols))
		})
	case "gaussian":
		return t.elementwise("%s + $exp(%s) * $normal(rng)", in...)
	case "values":
		return t.elementwise("%s * "+float.literal(a.Unit)+" + "+float.literal(a.Offset), in[0])
	}
	return t.applyToMatrices(op, a, in)
}

// refuse returns the statement that gives a status if a condition holds.
func refuse(status, condition string, args ...any) string {
	return fmt.Sprintf("if (%s) return @%s;", fmt.Sprintf(condition, args...), status)
}

func (t *translation) requireFinite(x value) {
	t.write("%s", refuse("NOT_FINITE", "!$finite(%s, %d)", t.pointer(t.contiguous(x)), x.size()))
}

// encode returns the code that checks an array of the observation, and writes its features to y.
// If the array is a part of an entity, the code does so for the entity r.
func (t *translation) encode(y value, leaf features.Leaf, m member) (code []string) {
	size, entity, row := leaf.Size(), "0", "0"
	if m.Padded || m.Entities {
		entity, row = times("r", size), times("r", y.down)
	}
	x := m.at(entity, "c")
	if m.scalar == float {
		code = append(code, refuse("BAD_OBSERVATION", "!$finite(&%s, %d)", m.at(entity), size))
	}
	var choice string
	if leaf.Kind != envs.KindBox {
		low := t.perElement(m.scalar, leaf.Low)
		counts, starts := make([]float64, size), make([]float64, size+1)
		for i := range counts {
			counts[i] = float64(leaf.Choices(i))
			starts[i+1] = starts[i] + counts[i]
		}
		// A choice below its range wraps around, and so lies above it.
		code = append(code, loop("c", size, refuse("BAD_OBSERVATION", "(uint64_t)%s - (uint64_t)%s >= (uint64_t)%s", x, low, t.perElement(scalars["int32"], counts))))
		choice = fmt.Sprintf("%s + (ptrdiff_t)(%s - %s)", t.perElement(scalars["int32"], starts[:size]), x, low)
	}
	switch leaf.Encoding {
	case features.OneHot:
		return append(code, loop("c", y.cols, t.at(y, row, "c")+" = 0.0f;"), loop("c", size, t.at(y, row, choice)+" = 1.0f;"))
	case features.Pixels:
		x += " / 255.0f"
	}
	return append(code, loop("c", size, t.at(y, row, "c")+" = (float)"+x+";"))
}

// entities encodes the set that begins at a leaf: each slot's features, and then 1 if it is not padding.
func (t *translation) entities(leaf int) value {
	first, m := t.encoder.Leaves[leaf], t.observation[leaf]
	y := t.room(first.Set.Max, first.Item.Width+1)
	t.fill(y.shaped(1, y.size()), "0.0f")
	count, present := any(y.rows), fmt.Sprintf("$all_zero(%s, %d) ? 0.0f : 1.0f", t.row(y), y.cols-1)
	if !first.Entities { // A Sequence begins with its length, and its arrays follow.
		count, present, leaf = m.at(), "1.0f", leaf+1
		t.write("%s\n%s", refuse("TOO_MANY_ENTITIES", "%s > %d", count, y.rows), refuse("BAD_OBSERVATION", "%s < 0", count))
	}
	var body []string
	for i, part := range first.Item.Leaves {
		if part.Hi > part.Lo {
			body = append(body, t.encode(y.columns(part.Lo, part.Hi), part, t.observation[leaf+i])...)
		}
	}
	t.write("%s", loop("r", count, append(body, t.cell(y.columns(y.cols-1, y.cols))+" = "+present+";")...))
	return y.shaped(1, y.size())
}

// normalize does what a [features.Normalizer] does, given the features and its vectors.
func (t *translation) normalize(in []value) (y value) {
	switch {
	case len(in) == 3:
		y = t.elementwise(fmt.Sprintf("$clamp((%%s - %%s) * %%s, -%d.0f, %[1]d.0f)", features.ObsClip), in...)
	case slices.Max(in[4].constant) > 0:
		y = t.elementwise("$compress((%s - %s) * %s) + $zoom(%[1]s - %[4]s, %s)", in...)
	default:
		y = t.elementwise("$compress((%s - %s) * %s)", in[:3]...)
	}
	for _, set := range t.encoder.Sets() { // Padding stays zero.
		slots := func(v value) value { return t.contiguous(v).columns(set.Offset, set.End()).shaped(set.Rows, set.Cols) }
		t.fill(slots(y), fmt.Sprintf("%s > 0.0f ? %s : 0.0f", t.cell(slots(in[0]).columns(set.Cols-1, set.Cols)), t.cell(slots(y))))
	}
	return y
}

// maskMember returns the member of the observation that holds the mask, if one does.
func (t *translation) maskMember() (member, bool) {
	leaf, err := t.policy.Env.MaskLeaf()
	if err != nil || t.policy.Env.MaskSource != envs.MaskFromObservation {
		return member{}, false
	}
	return t.observation[slices.IndexFunc(t.observation, func(m member) bool { return m.Path == leaf.Path })], true
}

// takesMask reports whether the functions have a parameter for a mask.
func (t *translation) takesMask() bool {
	_, observed := t.maskMember()
	return !observed && t.policy.Mask != policyfile.MaskIgnored && export.Choices(t.policy) > 0
}

func (t *translation) mask(scores value) value {
	allowed := "!mask || mask[c]"
	if m, ok := t.maskMember(); ok {
		entry := "(float)" + m.at(fmt.Sprint(m.Size()-scores.cols), "c") // of a stack, the last frame counts
		t.write("%s", loop("c", scores.cols, refuse("BAD_MASK", "$abs(%s) > 0.0f && $abs(%[1]s - 1.0f) > 0.0f", entry)))
		allowed = entry + " > 0.0f"
	} else if !t.takesMask() {
		return scores
	} else if t.policy.Mask == policyfile.MaskUsed {
		t.write("%s", refuse("BAD_MASK", "!mask"))
	}
	return t.fill(t.room(1, scores.cols), fmt.Sprintf("$restrict(%s, %s)", allowed, t.cell(scores)))
}

// maskPadding rules out the scores of the slots that are padding, unless all are.
func (t *translation) maskPadding(scores, entities value) value {
	set, _ := t.encoder.SetOf(t.policy.Env.ActionOver)
	scores = t.contiguous(scores).shaped(set.Rows, scores.cols/set.Rows)
	present := t.contiguous(entities.shaped(set.Rows, set.Cols).columns(set.Cols-1, set.Cols))
	anyPresent := t.fill(t.room(1, 1), fmt.Sprintf("$sum(%s, %d)", t.pointer(present), set.Rows))
	y := t.fill(t.room(scores.rows, scores.cols), fmt.Sprintf("%s > 0.0f || %s <= 0.0f ? %s : $restrict(false, 0.0f)", t.cell(present), t.cell(anyPresent), t.cell(scores)))
	return y.shaped(1, y.size())
}

// eachElement applies f to the scores of the action's discrete elements, and refuses an element that has no
// choice left. It takes each run of elements with equally many options at once, with a row for each element.
func (t *translation) eachElement(scores value, f func(scores value) value) value {
	var results []value
	scores = t.contiguous(scores)
	for options, column := t.policy.Env.Action.Options(), 0; len(options) > 0; {
		n, run := options[0], 1
		for run < len(options) && options[run] == n {
			run++
		}
		x := scores.columns(column, column+run*n).shaped(run, n)
		t.write("%s", loop("r", run, refuse("BAD_MASK", "!$allows_any(%s, %d)", t.row(x), n)))
		y := f(x)
		results, options, column = append(results, y.shaped(1, y.size())), options[run:], column+run*n
	}
	if len(results) == 1 {
		return results[0]
	}
	return t.concat(results)
}

// decode writes a leaf of the action. It avoids double where it can, since many microcontrollers emulate that.
func (t *translation) decode(x value, a export.Args) {
	m := t.action[a.Leaf]
	scaled := func(clamp string, s scalar) string {
		limit := func(bounds []float64) string {
			bounds = slices.Clone(bounds)
			for i := range bounds {
				bounds[i] = m.limit(bounds[i])
			}
			return t.perElement(s, bounds)
		}
		return fmt.Sprintf("%s(%s + (%s)%s * %s, %s, %s)", clamp, t.perElement(s, a.Center), s.cType, t.cell(x), t.perElement(s, a.Radius), limit(m.Low), limit(m.High))
	}
	var element string
	switch {
	case m.Kind != envs.KindBox:
		element = fmt.Sprintf("(%s)(%s + (int32_t)%s)", m.cType, t.perElement(m.scalar, a.Center), t.cell(x))
	case m.scalar == float:
		element = scaled("$clamp", float)
	case m.scalar == double:
		element = scaled("$clamp_double", double)
	default:
		element = fmt.Sprintf("(%s)(%s)$round(%s)", m.cType, map[bool]string{true: "uint64_t", false: "int64_t"}[m.low == 0], scaled("$clamp_double", double))
	}
	t.write("%s", loop("c", x.cols, m.at("c")+" = "+element+";"))
}
