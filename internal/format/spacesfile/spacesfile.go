// Package spacesfile reads the file that --spaces names, which describes observations and actions where no env does:
//
//	observation: {kind: Box, shape: [4]}
//	action: {kind: Discrete, names: [left, right]}
//	max_steps: 500
//
// The JSON of an [envs.Spec] is such a file too.
package spacesfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

const (
	maxBytes = 1 << 24
	maxDepth = 32
)

// Read returns the spaces in a file of YAML or JSON, or those of a policy file or a run folder.
func Read(path string) (envs.Spec, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return envs.Spec{}, fmt.Errorf("reading the spaces: %w", err)
	case info.IsDir():
		return ofPolicy(filepath.Join(path, "policy.safetensors"))
	case strings.EqualFold(filepath.Ext(path), ".safetensors"):
		return ofPolicy(path)
	case info.Size() > maxBytes:
		return envs.Spec{}, fmt.Errorf("%s has %d bytes, too many for a file of spaces", path, info.Size())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return envs.Spec{}, fmt.Errorf("reading the spaces: %w", err)
	}
	spec, err := Parse(text)
	if err != nil {
		return spec, fmt.Errorf("%s: %w", path, err)
	}
	return spec, nil
}

func ofPolicy(path string) (envs.Spec, error) {
	policy, err := policyfile.ReadFile(path)
	if err != nil {
		return envs.Spec{}, fmt.Errorf("reading the spaces: %w", err)
	}
	return Bare(policy.Env), nil
}

// Bare returns a spec without the parts that say how to open an env.
func Bare(s envs.Spec) envs.Spec {
	return envs.Spec{Observation: s.Observation, Action: s.Action, ActionOver: s.ActionOver, MaskSource: s.MaskSource, MaxSteps: s.MaxSteps}
}

// Marshal returns the text of a file that [Parse] reads.
func Marshal(spec envs.Spec) ([]byte, error) { return json.Marshal(Bare(spec)) }

// Parse is [Read] for the text of a file.
func Parse(text []byte) (spec envs.Spec, err error) {
	var file struct {
		Observation, Action yaml.Node
		Others              map[string]any `yaml:",inline"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return spec, err
	} else if file.Observation.IsZero() || file.Action.IsZero() {
		return spec, errors.New("it needs both observation and action, as in `action: {kind: Discrete, n: 3}`")
	}
	others, err := json.Marshal(file.Others)
	if err != nil {
		return spec, err
	}
	decoder := json.NewDecoder(bytes.NewReader(others))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&spec); err != nil {
		return spec, fmt.Errorf("%s; beside observation and action, it may have max_steps", strings.TrimPrefix(err.Error(), "json: "))
	} else if spec.IsGame() {
		return spec, errors.New("it has agents, but must give the spaces of one")
	}
	if spec.Observation, err = parseSpace(&file.Observation, 0); err != nil {
		return spec, err
	}
	if spec.Action, err = parseSpace(&file.Action, 0); err != nil {
		return spec, err
	}
	return Bare(spec), spec.Validate()
}

// fields are those of an [envs.Space], and the arguments of Gymnasium's constructors.
type fields struct {
	Kind, DType string
	Shape, NVec []int
	Low, High   bounds
	N, Start    int
	Names, Keys []string
	Parts       []yaml.Node
	Spaces      yaml.Node
	Entities    bool
}

var fieldNames = strings.Fields("kind dtype shape nvec low high n start names keys parts spaces entities")

// parseSpace takes no aliases, since a few of those can stand for gigabytes.
func parseSpace(node *yaml.Node, depth int) (s envs.Space, err error) {
	if node.Kind != yaml.MappingNode || depth > maxDepth {
		return s, fmt.Errorf("line %d: a space is a map, such as {kind: Box, shape: [4], low: -1, high: 1}, nested at most %d deep", node.Line, maxDepth)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if key := pair[0]; !slices.Contains(fieldNames, key.Value) {
			return s, fmt.Errorf("line %d: a space has no key %q; there are: %s", key.Line, key.Value, strings.Join(fieldNames, ", "))
		}
	}
	var f fields
	if err := node.Decode(&f); err != nil {
		return s, err
	}
	if s, err = f.space(); err != nil {
		return s, fmt.Errorf("line %d: %w", node.Line, err)
	}
	for i, child := range f.Spaces.Content {
		if f.Spaces.Kind == yaml.MappingNode && i%2 == 0 {
			s.Keys = append(s.Keys, child.Value)
		} else {
			f.Parts = append(f.Parts, *child)
		}
	}
	for i := range f.Parts {
		part, err := parseSpace(&f.Parts[i], depth+1)
		if err != nil {
			return s, err
		}
		s.Parts = append(s.Parts, part)
	}
	return s, nil
}

// space returns the space without its parts.
func (f *fields) space() (envs.Space, error) {
	s := envs.Space{Kind: envs.Kind(f.Kind)}
	hasBounds := f.Low != nil && f.High != nil
	switch s.Kind {
	case envs.KindBox:
		s.DType, s.Low, s.High = "float32", envs.Bounds{math.Inf(-1)}, envs.Bounds{math.Inf(1)}
		if n := max(len(f.Low), len(f.High)); f.Shape == nil && f.DType == "" { // A stored scalar has a dtype, and no shape.
			s.Shape = []int{max(n, 1)}
		} else if f.Shape == nil && n > 1 {
			s.Shape = []int{n}
		}
	case envs.KindDiscrete:
		n := cmp.Or(f.N, len(f.Names))
		if n < 1 && !hasBounds {
			return s, errors.New("a Discrete needs n or names")
		}
		s = envs.Discrete(n)
		s.Low, s.High = envs.Bounds{float64(f.Start)}, envs.Bounds{float64(f.Start + n - 1)}
	case envs.KindMultiDiscrete:
		if f.NVec == nil && !hasBounds {
			return s, errors.New("a MultiDiscrete needs nvec")
		}
		s = envs.MultiDiscrete(f.NVec...)
	case envs.KindMultiBinary:
		s = envs.MultiBinary(f.N)
	case envs.KindDict, envs.KindTuple, envs.KindSequence:
	default:
		return s, fmt.Errorf("the kind is %q; use Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict", f.Kind)
	}
	if f.N != 0 && s.Kind != envs.KindDiscrete && s.Kind != envs.KindMultiBinary || f.Start != 0 && s.Kind != envs.KindDiscrete || f.NVec != nil && s.Kind != envs.KindMultiDiscrete {
		return s, fmt.Errorf("n, start or nvec does not apply to a %s", s.Kind)
	}
	s.DType, s.Names, s.Keys, s.Entities = cmp.Or(f.DType, s.DType), f.Names, f.Keys, f.Entities
	if f.Shape != nil {
		s.Shape = f.Shape
	}
	s.Low, s.High = f.Low.or(s.Low, s.DType), f.High.or(s.High, s.DType)
	return s, nil
}

// bounds are a number or a list of them. A stored policy has each as text, since JSON lacks infinity.
type bounds []float64

func (b *bounds) UnmarshalYAML(node *yaml.Node) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		x, err := strconv.ParseFloat(item.Value, 64)
		if err != nil && item.Decode(&x) != nil {
			return fmt.Errorf("line %d: a bound is a number, inf or -inf, or one flat list of them", item.Line)
		}
		*b = append(*b, x)
	}
	return nil
}

// or returns the bounds as an array of the dtype holds them, or otherwise if there are none.
func (b bounds) or(otherwise envs.Bounds, dtype string) envs.Bounds {
	if b == nil {
		return otherwise
	} else if dtype == "float32" {
		return envs.Box(b, b).Low
	}
	return envs.Bounds(b)
}
