// Cases fills a folder with policies and with what Go does with them, for the
// tests of the ONNX export and of the Python package. Each NAME.safetensors has
// a NAME.json, but for custom.safetensors, which both must refuse, and game.safetensors.
package main

import (
	"encoding/json"
	"log"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

const rows, draws = 64, 10_000

// array is a batch, in a form that NumPy can read.
type array struct {
	DType  string    `json:"dtype"`
	Shape  []int     `json:"shape"`
	Values []float64 `json:"values"`
}

func newArray(space envs.Space) *array {
	return &array{space.DType, append([]int{rows}, space.Shape...), []float64{}}
}

// record is what a policy did, with each row at the start of an episode.
type record struct {
	// Inputs holds the leaves and the masks, under their names in ONNX.
	Inputs map[string]*array `json:"inputs"`
	// Layout nests the names of the leaves as an observation nests their values.
	Layout any `json:"layout"`
	// Actions lays the leaves of a Tuple or Dict end to end. Outputs has them
	// apart, under their names in ONNX, which ActionLayout nests.
	Actions      *array            `json:"actions"`
	Outputs      map[string]*array `json:"outputs"`
	ActionLayout any               `json:"action_layout"`
	// These are nil if the policy has none.
	Probabilities []float64 `json:"probabilities"`
	Values        []float64 `json:"values"`
	// Samples are drawn for the first row.
	Samples []float64 `json:"samples"`
	// Tolerance is how far rounding may move an action.
	Tolerance float64 `json:"tolerance"`
	// Episodes is nil unless the policy has memory.
	Episodes *episodes `json:"episodes"`
}

type example struct {
	policy    *agent.Policy
	masked    bool
	tolerance float64
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: cases FOLDER")
	}
	rng := rand.New(rand.NewPCG(1, 2))
	examples := designed(rng)
	maps.Copy(examples, convolutional(rng))
	maps.Copy(examples, graphs(rng))
	maps.Copy(examples, variants(rand.New(rand.NewPCG(5, 6))))
	for name, policy := range trained() {
		examples[name] = example{policy: policy, tolerance: 1e-5}
	}
	for name, e := range examples {
		path := filepath.Join(os.Args[1], name)
		check(e.policy.Save(path + ".safetensors"))
		check(os.WriteFile(path+".json", must(json.Marshal(e.play())), 0o644))
	}
	check(custom(rng).Save(filepath.Join(os.Args[1], "custom.safetensors")))
	check(pixelGame(rng).Save(filepath.Join(os.Args[1], "game.safetensors")))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (e example) play() record {
	env, actor, rng := e.policy.Design().Env, e.policy.Actor(1), rand.New(rand.NewPCG(3, 4))
	leaves := env.Observation.Leaves()
	r := record{Inputs: map[string]*array{}, Actions: newArray(env.Action), Tolerance: e.tolerance}
	r.Layout, _ = layout("obs", env.Observation, leaves)
	r.ActionLayout, _ = layout("action", env.Action, env.Action.Leaves())
	if len(env.Action.Parts) > 0 {
		r.Actions = newArray(envs.Space{DType: "float64", Shape: []int{env.Action.Size()}})
	}
	r.Outputs = newOutputs(env.Action)
	for _, leaf := range leaves {
		r.Inputs["obs"+leaf.Path] = newArray(leaf.Space)
	}
	if e.masked {
		r.Inputs["action_mask"] = newArray(envs.Space{DType: "bool", Shape: []int{len(observe(env, true, rng).Mask)}})
	}
	var batch []envs.Observation
	for row := range rows {
		obs := observe(env, e.masked, rng)
		r.add(leaves, obs)
		action := must(actor.Act(obs))
		r.Actions.Values, batch = append(r.Actions.Values, action...), append(batch, obs)
		addAction(r.Outputs, env.Action, action)
		actor.Reset()
		for i := 0; row == 0 && i < draws; i++ {
			r.Samples = append(r.Samples, must(actor.Sample(obs))...)
			actor.Reset()
		}
	}
	if !slices.EqualFunc(must(actor.ActBatch(batch)), r.Actions.Values, func(a, b float64) bool { return math.Abs(a-b) <= e.tolerance }) {
		log.Fatalf("%s acts otherwise on a batch", env.ID)
	}
	r.Probabilities, _ = e.policy.Actor(0).Probabilities(batch...)
	r.Values, _ = e.policy.Actor(0).Values(batch...)
	if e.policy.Design().Memory.Size() > 0 {
		r.Episodes = playEpisodes(e.policy, batch)
	}
	return r
}

func newOutputs(action envs.Space) map[string]*array {
	outputs := map[string]*array{}
	for _, leaf := range action.Leaves() {
		outputs["action"+leaf.Path] = newArray(leaf.Space)
	}
	return outputs
}

func addAction(outputs map[string]*array, space envs.Space, action []float64) {
	for _, leaf := range space.Leaves() {
		output := outputs["action"+leaf.Path]
		output.Values, action = append(output.Values, action[:leaf.Size()]...), action[leaf.Size():]
	}
}

func (r *record) add(leaves []envs.Leaf, obs envs.Observation) {
	for _, leaf := range leaves {
		input := r.Inputs["obs"+leaf.Path]
		for i := leaf.Offset; i < leaf.Offset+leaf.Size(); i++ {
			if leaf.IsImage() {
				input.Values = append(input.Values, float64(obs.Pixels[i]))
			} else {
				input.Values = append(input.Values, obs.Values[i])
			}
		}
	}
	for _, allowed := range obs.Mask {
		mask := r.Inputs["action_mask"]
		mask.Values = append(mask.Values, map[bool]float64{true: 1}[allowed])
	}
}

// layout names the leaves of space, and returns those left over.
func layout(name string, space envs.Space, leaves []envs.Leaf) (any, []envs.Leaf) {
	parts := make([]any, len(space.Parts))
	for i, part := range space.Parts {
		parts[i], leaves = layout(name, part, leaves)
	}
	switch space.Kind {
	case envs.KindTuple:
		return parts, leaves
	case envs.KindDict:
		named := map[string]any{}
		for i, key := range space.Keys {
			named[key] = parts[i]
		}
		return named, leaves
	}
	return name + leaves[0].Path, leaves[1:]
}

// observe draws an observation.
func observe(env envs.Spec, masked bool, rng *rand.Rand) envs.Observation {
	var obs envs.Observation
	for _, leaf := range env.Observation.Leaves() {
		for i := range leaf.Size() {
			if x := draw(leaf.Space, i, rng); leaf.IsImage() {
				obs.Pixels = append(obs.Pixels, uint8(x))
			} else {
				obs.Values = append(obs.Values, x)
			}
		}
		if leaf.Entities { // Some rows are padding, or all.
			clear(obs.Values[leaf.Offset+leaf.Shape[1]*rng.IntN(leaf.Shape[0]+1):])
		}
	}
	for _, n := range env.Action.Options() {
		for i, sure := 0, rng.IntN(n); masked && i < n; i++ {
			obs.Mask = append(obs.Mask, i == sure || rng.IntN(2) == 0)
		}
	}
	if leaf, err := env.MaskLeaf(); err == nil {
		obs.Values[leaf.Offset+leaf.Size()-1-rng.IntN(2)] = 1
	}
	return obs
}

func draw(leaf envs.Space, i int, rng *rand.Rand) float64 {
	switch leaf.DType {
	case "float16":
		return float64(rng.IntN(128)-64) / 32
	case "float32", "float64":
		x := 0.5 + rng.NormFloat64()
		if rng.IntN(30) == 0 { // far enough out for a normaliser to clip
			x *= 20
		}
		return float64(float32(x))
	}
	return leaf.Low.At(i) + math.Floor(rng.Float64()*float64(leaf.Choices(i)))
}
