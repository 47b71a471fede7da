package envs

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
)

// wantError checks that err holds text, or is nil if text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q", err, text)
	}
}

func nested() Space {
	return Dict(map[string]Space{
		"view": Image(2, 2),
		"arm":  Tuple(Box([]float64{math.Inf(-1), 0}, []float64{0.5, math.Inf(1)}), Image(1, 3), Discrete(3)),
		"keys": MultiDiscrete(2, 5),
		"lamp": MultiBinary(1),
	})
}

func TestLeavesAreLaidEndToEnd(t *testing.T) {
	var got []string
	for _, leaf := range nested().Leaves() {
		got = append(got, fmt.Sprint(leaf.Path, leaf.Offset, leaf.IsImage()))
	}
	want := `["arm"][0]0 false,["arm"][1]0 true,["arm"][2]2 false,["keys"]3 false,["lamp"]5 false,["view"]3 true`
	if strings.Join(got, ",") != want || nested().Size() != 13 {
		t.Errorf("got %v, of size %d", got, nested().Size())
	}
	if Image(128).IsImage() {
		t.Error("a vector of bytes is no image")
	}
}

func TestSpaceString(t *testing.T) {
	shifted := Space{Kind: KindDiscrete, Low: Bounds{-1}, High: Bounds{1}}
	for want, space := range map[string]Space{
		"Box(-1, 0.1, shape=[2 3], float32)":                 Box([]float64{-1}, []float64{0.1}, 2, 3),
		"Box(0, [1 2 3 4 5 6]…, shape=[7], float32)":         Box(make([]float64, 7), []float64{1, 2, 3, 4, 5, 6, 7}),
		"Tuple(Discrete(3, start=-1), MultiBinary([2]))":     Tuple(shifted, MultiBinary(2)),
		"Dict(a: MultiDiscrete([2 50000], shape=[2]))":       Dict(map[string]Space{"a": MultiDiscrete(2, 50000)}),
		"Box([-Inf 0], [0.418879 +Inf], shape=[2], float32)": Box([]float64{math.Inf(-1), 0}, []float64{0.41887903, math.Inf(1)}),
	} {
		if got := space.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSpecSurvivesJSON(t *testing.T) {
	want := Spec{
		ID: "a:B", Observation: nested(), Action: Box([]float64{0.1}, []float64{0.7}), MaxSteps: 9, RewardThreshold: new(0.0),
		Args: Args{
			"int": 3, "float": 3.0, "small": 1e-9, "far": math.Inf(-1), "none": nil, "text": "3",
			"deep": []any{true, map[string]any{"big": 1<<53 + 1, "huge": 1e30}},
		},
	}
	var got Spec
	if err := json.Unmarshal(must(json.Marshal(want)), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if text := must(json.Marshal(Bounds{2, 2, 2})); string(text) != `["2"]` {
		t.Errorf("equal bounds are written as %s", text)
	}
	wantError(t, json.Unmarshal([]byte(`["1", "x"]`), new(Bounds)), `"x"`)
}

func TestValidate(t *testing.T) {
	deep := Discrete(2)
	for range maxNesting + 1 {
		deep = Tuple(deep)
	}
	one := []float64{1}
	for want, space := range map[string]Space{
		"":                               nested(),
		"unknown kind":                   {Kind: "Text"},
		"dtype":                          {Kind: KindBox, DType: "complex64"},
		`space["a"][1] is empty`:         Dict(map[string]Space{"a": Tuple(Discrete(1), Discrete(0))}),
		"from NaN":                       Box([]float64{math.NaN()}, one),
		"2 bounds for 3 elements":        Box([]float64{0, 0}, one, 3),
		"has 0 elements":                 Tuple(),
		"shape [-1]":                     Box(one, one, -1),
		"shape [65536 65536]":            Image(1<<16, 1<<16),
		"has 536870912 elements":         Tuple(Image(1<<14, 1<<14), Image(1<<14, 1<<14)),
		"whole values":                   Discrete(1 << 40),
		"nested more than":               deep,
		"one distinct key":               {Kind: KindDict, Keys: []string{"a", "a"}, Parts: []Space{Discrete(2), Discrete(2)}},
		"shape or parts that a Discrete": {Kind: KindDiscrete, DType: "int64", Shape: []int{2}},
	} {
		wantError(t, Spec{Observation: space, Action: Discrete(2)}.Validate(), want)
	}
	wantError(t, Spec{Observation: Discrete(2)}.Validate(), "action space")
	wantError(t, Spec{Observation: Discrete(2), Action: Discrete(2), MaxSteps: -1}.Validate(), "step limit")
}

func TestChecker(t *testing.T) {
	checker := NewChecker(Spec{Observation: nested(), Action: Discrete(2)})
	for want, change := range map[string]func(*Step){
		"":                              func(s *Step) { s.Observation.Values[0] = 99 }, // a Box may stray
		"reward is +Inf":                func(s *Step) { s.Reward = math.Inf(1) },
		"has 5 values":                  func(s *Step) { s.Observation.Values = s.Observation.Values[1:] },
		"has 0 pixels":                  func(s *Step) { s.Observation.Pixels = nil },
		"action_mask has 3":             func(s *Step) { s.Observation.Mask = make([]bool, 3) },
		`["arm"][0] has NaN at index 1`: func(s *Step) { s.Observation.Values[1] = math.NaN() },
		"has 1e+39":                     func(s *Step) { s.Observation.Values[0] = 1e39 },
		`["arm"][2] has 0.5`:            func(s *Step) { s.Observation.Values[2] = 0.5 },
		`["keys"] has 2 at index 0`:     func(s *Step) { s.Observation.Values[3] = 2 },
		`["lamp"] has -1 at index 0`:    func(s *Step) { s.Observation.Values[5] = -1 },
	} {
		step := Step{Observation: Observation{Values: []float64{0, 0, 2, 1, 4, 1}, Pixels: make([]uint8, 7), Mask: make([]bool, 2)}}
		change(&step)
		wantError(t, checker.Step(step), want)
	}
}

func TestArgsRead(t *testing.T) {
	var (
		size  = 1
		speed float64
		kept  = "default"
	)
	targets := map[string]any{"size": &size, "speed": &speed, "kept": &kept}
	wantError(t, Args{"size": 1e3, "speed": 3}.Read(targets), "")
	if size != 1000 || speed != 3 || kept != "default" {
		t.Errorf("got %v, %v, %v", size, speed, kept)
	}
	wantError(t, Args{"speed": math.Inf(1)}.Read(targets), "")
	if !math.IsInf(speed, 1) {
		t.Errorf("got %v", speed)
	}
	wantError(t, Args{"size": 1.5}.Read(targets), "size is 1.5; it must be of type int")
	err := Args{"sped": 1}.Read(targets)
	if wantError(t, err, `"sped" (known: [kept size speed])`); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
}
