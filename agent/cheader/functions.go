package cheader

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent/internal/export"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// member is a leaf of a space, in the struct to which the parameter of the name owner points. An empty leaf is in no struct.
type member struct {
	envs.Leaf
	scalar
	owner, field string
}

func members(space envs.Space, owner string) (list []member) {
	taken := map[string]bool{}
	for _, leaf := range space.Leaves() {
		m := member{Leaf: leaf, scalar: scalars[leaf.DType], owner: owner}
		if leaf.Size() > 0 {
			m.field = memberName(leaf.Path, taken)
			m.scalar = scalarOf(leaf.Space, owner == "obs")
		}
		list = append(list, m)
	}
	return list
}

// scalarOf returns the type of a leaf's elements. A choice takes 64 bits only if it needs them, and the network reads no double.
func scalarOf(leaf envs.Space, observed bool) scalar {
	holds := func(dtype string) bool {
		return scalars[dtype].low <= slices.Min(leaf.Low) && slices.Max(leaf.High) <= scalars[dtype].high
	}
	switch {
	case leaf.Kind == envs.KindBox && observed && leaf.DType == "float64":
		return float
	case leaf.Kind == envs.KindBox:
		return scalars[leaf.DType]
	case leaf.Kind == envs.KindMultiBinary && holds("int8"):
		return scalars["int8"]
	case holds("int32"):
		return scalars["int32"]
	}
	return scalars["int64"]
}

// at returns the element that lies at the sum of some terms, as if the member were flat.
func (m member) at(terms ...string) string {
	name := m.owner + "->" + m.field
	switch len(m.Shape) {
	case 0:
		return name
	case 1:
		return name + "[" + sum(terms...) + "]"
	}
	pointer := m.cType + " *"
	if m.owner != "action" {
		pointer = "const " + pointer
	}
	return fmt.Sprintf("((%s)&%s)[%s]", pointer, name, sum(terms...))
}

// structure defines a struct. The comment on each member begins with the name that it has in an ONNX model.
func structure(name string, members []member) string {
	text := "typedef struct {\n"
	for _, m := range members {
		if m.field == "" {
			continue
		}
		axes, about := "", m.String()
		for _, n := range m.Shape {
			axes += fmt.Sprintf("[%d]", n)
		}
		if m.Entities {
			about = "a row for each entity, and rows of zeros as padding"
		} else if m.Set != nil {
			about = fmt.Sprint("how many entities there are, from 0 to ", m.Set.Max)
		} else if m.Padded {
			about = "a row for each entity; the rows past the length are not read"
		}
		text += fmt.Sprintf("    %s %s%s; /* %s%s: %s */\n", m.cType, m.field, axes, m.owner, comment(m.Path), comment(about))
	}
	return text + "} $" + name + ";\n\n"
}

// types defines those that the functions take, given the floats in the workspace.
func (t *translation) types(workspace int) string {
	text := structure("observation", t.observation) + structure("action", t.action)
	if n := export.Choices(t.policy); n > 0 {
		text += fmt.Sprintf("/* A mask has an entry for each choice of each discrete element of the action. */\n#define @CHOICES %d\n\n", n)
	}
	if n := t.policy.Memory.Size(); n > 0 {
		text += fmt.Sprintf("/* This is what the policy remembers of one episode. It is all zeros when the episode starts. */\n"+
			"typedef struct {\n    float values[%d];\n} $state;\n\n", n)
	}
	return text + fmt.Sprintf("/* A call computes in these %d bytes. They need no first value, and hold nothing between calls.\n"+
		"   Calls that run at the same time need a workspace each. */\ntypedef struct {\n    float values[%d];\n} $workspace;\n", 4*workspace, workspace)
}

// list joins parameters or arguments, less a state and a mask that the policy does not take.
func (t *translation) list(items ...string) string {
	return strings.Join(slices.DeleteFunc(items, func(item string) bool {
		return strings.HasSuffix(item, "state") && t.policy.Memory.Size() == 0 || strings.HasSuffix(item, "mask") && !t.takesMask()
	}), ", ")
}

// begin declares a public function, and starts its definition.
func (t *translation) begin(about, head string, parameters ...string) {
	head += "(" + t.list(parameters...) + ")"
	t.declarations += fmt.Sprintf("/* %s */\n%s;\n\n", about, head)
	t.write("%s {", head)
}

func (t *translation) end() {
	t.write("return @OK;")
	t.write("}\n")
}

// writeForward writes what all the outputs share: the checks of the observation, its features, and the network.
func (t *translation) writeForward() {
	nodes := t.policy.Graph.Nodes
	t.write("static $status $forward(%s) {", t.list("float *@RESTRICT w", "const $state *state", "const $observation *obs"))
	t.outputs = t.room(1, 0)
	if i := slices.IndexFunc(nodes, func(n netfile.Node) bool { return n.Op == "network" }); i >= 0 {
		t.outputs = t.evaluate(nodes, i, t.forward)
	}
	t.end()
}

func (t *translation) writeReset() {
	t.begin("Call this when an episode starts.", "void $reset", "$state *state")
	t.write("%s", loop("c", t.policy.Memory.Size(), "state->values[c] = 0.0f;"))
	t.write("}\n")
}

// writeOutput writes the function that gives an output of the graph.
func (t *translation) writeOutput(output string) {
	const work, state, obs, mask = "$workspace *work", "$state *state", "const $observation *obs", "const bool *mask"
	switch output {
	case policyfile.Action:
		about := "This gives the best action, in the env's own units."
		if t.takesMask() && t.policy.Mask == policyfile.MaskUsed {
			about += " The policy trained with masks, so it needs one."
		} else if t.takesMask() {
			about += " A mask of NULL allows every action."
		}
		t.begin(about, "$status $act", work, state, obs, mask, "$action *action")
	case policyfile.Sample:
		t.begin("This draws an action, if the policy has a distribution. Set *rng to any seed before the first call.",
			"$status $sample", work, state, obs, mask, "uint64_t *rng", "$action *action")
		t.write("(void)rng;")
	case policyfile.Probabilities:
		t.begin("This gives the chance of each of the @CHOICES choices.", "$status $probabilities", work, "const "+state, obs, mask, "float *result")
	case policyfile.Values:
		t.begin("This gives the expected return of each of the @CHOICES actions.", "$status $values", work, "const "+state, obs, "float *result")
	}
	t.write("float *const w = work->values;\nconst $status status = $forward(%s);\nif (status != @OK) return status;", t.list("w", "state", "obs"))
	if graph, known := t.policy.Graph, maps.Clone(t.forward); output == policyfile.Action || output == policyfile.Sample {
		t.writeAction(graph.Outputs[output], known)
	} else {
		y := t.evaluate(graph.Nodes, graph.Outputs[output][0], known)
		t.write("%s", loop("c", y.cols, "result[c] = "+t.cell(y)+";"))
	}
	t.end()
}

// writeAction stores the action and the next state, after all that can fail.
func (t *translation) writeAction(decoders []int, known map[int]value) {
	nodes := t.policy.Graph.Nodes
	for _, i := range decoders {
		if x := t.evaluate(nodes, nodes[i].In[0], known); x.cols > 0 && t.action[argsOf(nodes[i]).Leaf].Kind == envs.KindBox {
			t.requireFinite(x)
		}
	}
	for _, i := range t.policy.Graph.Outputs[policyfile.NextState] {
		next := t.evaluate(nodes, i, known)
		t.write("%s", loop("c", next.cols, "state->values[c] = "+t.cell(next)+";"))
	}
	for _, i := range decoders {
		if x := known[nodes[i].In[0]]; x.cols > 0 {
			t.decode(x, argsOf(nodes[i]))
		}
	}
}
