package cheader

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/internal/export"
	"github.com/gymbridge/gymbridge/agent/internal/runner"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// tolerance is how far rounding may move the network's outputs, as a share of 1 plus the largest of them.
const tolerance = 1e-4

// writeSelfTest writes the function that replays an episode, and returns the vectors that it reads. It compares the
// network's outputs as well as the action, since a discrete action alone would hide most faults.
func (t *translation) writeSelfTest() (vectors string) {
	t.begin("This replays steps that were recorded at export, to check the compiler and the target. It overwrites any state.",
		"$status $self_test", "$workspace *work", "$state *state")
	recorded, err := t.record()
	t.err = cmp.Or(t.err, err)
	body := []string{
		"const $vector *const v = &$vectors[i];",
		"$action result, *const action = &result;",
		"const $action *const least = &v->least, *const most = &v->most;",
		refuse("SELF_TEST_FAILED", "$act(%s) != @OK", t.list("work", "state", "&v->obs", "v->mask", "action")),
		loop("c", t.outputs.cols, refuse("SELF_TEST_FAILED", "$abs(%s - v->outputs[c]) > v->tolerance", t.cell(t.outputs))),
	}
	for _, m := range t.action {
		least, most := m, m
		if least.owner, most.owner = "least", "most"; m.field != "" {
			body = append(body, loop("c", m.Size(), refuse("SELF_TEST_FAILED", "%s < %s || %[1]s > %[3]s", m.at("c"), least.at("c"), most.at("c"))))
		}
	}
	code := []string{"const float *const w = work->values;", loop("i", len(recorded), body...)}
	if t.policy.Memory.Size() > 0 {
		code = []string{"$reset(state);", code[0], code[1], "$reset(state);"}
	}
	t.write("%s", strings.Join(code, "\n"))
	t.end()
	mask := ""
	if t.takesMask() {
		mask = "    bool mask[@CHOICES];\n"
	}
	return fmt.Sprintf("/* These are the steps of one episode, as gymbridge computed them. Rounding may move an action from least to most. */\n"+
		"typedef struct {\n    $observation obs;\n%s    float outputs[%d], tolerance;\n    $action least, most;\n} $vector;\n\n"+
		"static const $vector $vectors[] = {\n%s};\n\n", mask, t.outputs.cols, strings.Join(recorded, ""))
}

// record runs the policy in Go on drawn observations, and returns the initializer of a vector for each.
func (t *translation) record() (vectors []string, _ error) {
	p, graph := t.policy, *t.policy.Graph
	graph.Outputs = maps.Clone(graph.Outputs)
	for i, n := range graph.Nodes {
		switch n.Op {
		case "network":
			graph.Outputs["outputs"] = []int{i}
		case "best":
			graph.Outputs["scores"] = n.In
		}
	}
	module, err := nn.NewModule(p.Network.Description())
	if err != nil || graph.Outputs["outputs"] == nil {
		return nil, cmp.Or(err, errors.New("the policy does not apply its network"))
	}
	r, rng := runner.New(p, &graph, t.encoder), rand.New(rand.NewPCG(1, 2))
	r.Forward = module.Bind(p.Params, nil).Forward
	run := func(output string) []float32 {
		if program := r.Program(output); program != nil {
			result, _ := program.Run(1)
			return slices.Clone(result)
		}
		return nil
	}
	// Large observations get fewer vectors, but memory needs two.
	wanted := min(max(1024/(p.Env.Observation.Size()+t.outputs.cols), 2), 8)
	for tries := 0; len(vectors) < wanted && tries < 100; tries++ {
		obs := t.draw(rng)
		r.Observations, r.Masks = []envs.Observation{obs}, obs.Mask
		outputs, scores := run("outputs"), run("scores")
		_, next := r.Program(policyfile.Action).Run(1)
		if !r.Finite || r.NoEntity {
			continue
		}
		r.States = slices.Clone(next)
		slack := slackOf(outputs)
		least, most := t.actionRange(r.Results, scores, slack)
		mask := make([]float64, export.Choices(p))
		for i, allowed := range obs.Mask {
			mask[i] = map[bool]float64{true: 1}[allowed]
		}
		parts := []string{structInitializer(t.observation, obs)}
		if t.takesMask() {
			parts = append(parts, initializer(scalars["bool"], mask, len(mask)))
		}
		parts = append(parts, initializer(float, outputs, len(outputs)), float.literal(slack), least, most)
		vectors = append(vectors, "    {"+strings.Join(parts, ",\n     ")+"},\n")
	}
	if len(vectors) == 0 {
		return nil, errors.New("the policy's output is not finite for any of 100 observations drawn from its space, so it cannot have a self-test")
	}
	return vectors, nil
}

// slackOf returns how far rounding may move some numbers. It passes over the scores of forbidden choices.
func slackOf(values []float32) float64 {
	largest := 0.0
	for _, x := range values {
		if size := math.Abs(float64(x)); size <= math.MaxFloat32 {
			largest = max(largest, size)
		}
	}
	return tolerance * (1 + largest)
}

// actionRange returns initializers of the least and the most that each element of an action may be, if the network's outputs move by the slack.
func (t *translation) actionRange(action []float64, scores []float32, slack float64) (least, most string) {
	var low, high []float64
	tie := 2 * max(slack, slackOf(scores))
	for _, m := range t.action {
		for i := range m.Size() {
			x := action[len(low)]
			from, to := x, x
			center, radius := (&features.ActionLeaf{Space: m.Space}).Scale(i, t.policy.ActionLimit)
			if m.Kind != envs.KindBox {
				options := scores[:m.Choices(i)]
				for choice, score := range options {
					if float64(options[int(x-center)]-score) <= tie {
						from, to = min(from, center+float64(choice)), max(to, center+float64(choice))
					}
				}
				scores = scores[len(options):]
			} else if reach := slack*radius + 1e-6*math.Abs(center); m.scalar == float || m.scalar == double {
				from, to = x-reach, x+reach
			} else {
				from, to = math.Floor(x-reach), math.Ceil(x+reach)
			}
			low, high = append(low, from), append(high, to)
		}
	}
	return structInitializer(t.action, envs.Observation{Values: low}), structInitializer(t.action, envs.Observation{Values: high})
}

// structInitializer writes an observation, or an action that lies in the Values.
func structInitializer(members []member, data envs.Observation) string {
	var parts []string
	for _, m := range members {
		values := make([]float64, m.Size())
		if m.IsImage() && m.owner == "obs" {
			for i := range values {
				values[i] = float64(data.Pixels[m.Offset+i])
			}
		} else {
			data.Values = data.Values[copy(values, data.Values):]
		}
		if m.field != "" {
			parts = append(parts, initializer(m.scalar, values, m.Shape...))
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// draw returns a valid observation and any mask. Its numbers are like those in training, where the policy has statistics.
func (t *translation) draw(rng *rand.Rand) (obs envs.Observation) {
	if t.policy.Mask != policyfile.MaskIgnored {
		for _, n := range t.policy.Env.Action.Options() {
			for i, sure := 0, rng.IntN(n); i < n; i++ {
				obs.Mask = append(obs.Mask, i == sure || rng.IntN(3) > 0)
			}
		}
	}
	maskMember, hasMask := t.maskMember()
	var parts []features.Leaf // of the latest set's item, which are still to come
	var set features.Leaf
	for l, m := range t.observation {
		// The statistics of element i are those of the feature first + i % period.
		leaf := t.encoder.Leaves[l]
		first, period, filled := leaf.Lo, m.Size(), m.Size()
		if m.Set != nil {
			set, parts = leaf, leaf.Item.Leaves
		}
		if m.Entities || m.Padded {
			first, period, parts = set.Lo+parts[0].Lo, parts[0].Size(), parts[1:]
		}
		if m.Entities {
			filled = period * (1 + rng.IntN(m.Set.Max))
		}
		for i := range m.Size() {
			var x float64
			switch inMask := i - (m.Size() - len(obs.Mask)); {
			case i >= filled:
			case hasMask && m.Path == maskMember.Path && inMask >= 0:
				x = map[bool]float64{true: 1}[obs.Mask[inMask]]
			case m.Kind != envs.KindBox || m.IsImage():
				x = m.Low.At(i) + float64(rng.IntN(m.Choices(i)))
			default:
				x = t.drawNumber(m, i, first+i%period, rng)
			}
			if m.IsImage() {
				obs.Pixels = append(obs.Pixels, uint8(x))
			} else {
				obs.Values = append(obs.Values, x)
			}
		}
	}
	return obs
}

// drawNumber returns element i of a Box, which becomes that feature.
func (t *translation) drawNumber(m member, i, feature int, rng *rand.Rand) float64 {
	low, high, x := m.limit(m.Low.At(i)), m.limit(m.High.At(i)), rng.NormFloat64()
	switch scales := t.policy.ObsScale; {
	case feature < len(scales) && scales[feature] > 0:
		x = float64(t.policy.ObsMean[feature]) + x/float64(scales[feature])
	case high-low < 1000:
		x = low + rng.Float64()*(high-low)
	}
	if x = min(max(x, low), high); m.scalar != float {
		return math.Round(x)
	}
	return float64(float32(x))
}
