package spacesfile

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

func TestParse(t *testing.T) {
	for space, want := range map[string]string{
		"{kind: Box, shape: [2, 3]}":                                      "Box(-Inf, +Inf, shape=[2 3], float32)",
		"{kind: Box, low: [0, -inf], high: .inf}":                         "Box([0 -Inf], +Inf, shape=[2], float32)",
		"{kind: Discrete, n: 3, start: -1}":                               "Discrete(3, start=-1)",
		"{kind: Tuple, spaces: [{kind: MultiBinary, n: 2}]}":              "Tuple(MultiBinary([2]))",
		"{kind: Dict, spaces: {b: {kind: MultiDiscrete, nvec: [2, 3]}}}":  "Dict(b: MultiDiscrete([2 3], shape=[2]))",
		"{kind: Box, size: 3}":                                            `line 1: a space has no key "size"`,
		"{kind: Box, n: 3}":                                               "does not apply to a Box",
		"{kind: box}":                                                     `the kind is "box"`,
		"{kind: Discrete}":                                                "needs n or names",
		"{kind: Discrete, n: 3, names: [a, b]}":                           "one distinct name for each value",
		"{kind: Box, low: 1, high: 0}":                                    "is empty",
		"{kind: Tuple, spaces: [&a {kind: Box}, *a]}":                     "a space is a map",
		"{kind: Box}\nmax_step: 5":                                        `unknown field "max_step"`,
		"{kind: Box, shape: [1000000, 1000000], low: [[1, 2]], high: 10}": "one flat list",
	} {
		spec, err := Parse([]byte("observation: " + space + "\naction: {kind: Discrete, n: 2}"))
		got := fmt.Sprint(err)
		if err == nil {
			got = spec.Observation.String()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", space, got, want)
		}
	}
}

func TestTheJSONOfASpecReadsAsThatSpec(t *testing.T) {
	named, scalar := envs.Discrete(2), envs.Box([]float64{0.1}, []float64{1})
	named.Names, scalar.Shape = []string{"no", "1"}, nil
	want, _ := Marshal(envs.Spec{
		Observation: envs.Dict(map[string]envs.Space{"eye": envs.Image(2, 2), "rest": envs.Tuple(named, scalar, envs.MultiBinary(2, 2))}),
		Action:      envs.MultiDiscrete(2, 3), MaxSteps: 7,
	})
	spec, err := Parse(want)
	if got, _ := json.Marshal(spec); err != nil || string(got) != string(want) {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
