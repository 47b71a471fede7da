package settings

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/envs"
)

func TestEnvArgsKeepTheirTypes(t *testing.T) {
	for text, want := range map[string]any{
		"3": 3, "3.0": 3.0, "-1e-3": -0.001, "1_000": 1000, "inf": math.Inf(1),
		"False": false, "true": true, "None": nil, "null": nil,
		"8x8": "8x8", `"3"`: "3", "'False'": "False", "010": "010", "": "", "no": "no",
		"a: b": "a: b", "1 #2": "1 #2", "2026-01-02": "2026-01-02", "f(x)": "f(x)", "(unclosed": "(unclosed",
		`C:\maps\a=b.xml`:  `C:\maps\a=b.xml`,
		"(1,)":             []any{1},
		"[(1,2),(3,4)]":    []any{[]any{1, 2}, []any{3, 4}},
		`("a (b)", 'c)')`:  []any{"a (b)", "c)"},
		"{index}":          "{index}",
		"{index}.log":      "{index}.log",
		"{index}:5000":     "{index}:5000",
		"[1]x":             "[1]x",
		`"a"b`:             `"a"b`,
		"{'at': (0, 1.5)}": map[string]any{"at": []any{0, 1.5}},
	} {
		if args, err := ParseArgs([]string{"key=" + text}); err != nil || !reflect.DeepEqual(args["key"], want) {
			t.Errorf("%s gave %#v, %v; want %#v", text, args["key"], err, want)
		}
	}
	if _, err := ParseArgs([]string{"flag"}); err == nil {
		t.Error("took an argument without a value")
	}
}

func anyArg(depth int) *rapid.Generator[any] {
	tricky := rapid.SampledFrom([]string{"None", "inf", "1e3", "true", "a, b", "[x", "# y", "~", "010", " z ", "(1)", "<<", "a\nb"})
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(), tricky.AsAny(),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(anyArg(depth-1), 1, 3).AsAny(), rapid.MapOfN(tricky, anyArg(depth-1), 1, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestYAMLKeepsAnyArgsAndText(t *testing.T) {
	type config struct {
		Args envs.Args `key:"args"`
		Path string    `key:"path"`
	}
	for seed := range 2000 {
		want, got := config{envs.Args{"x": anyArg(2).Example(seed)}, rapid.String().Example(seed)}, config{}
		text := string(Of(&want).YAML())
		entries, err := ReadYAML(strings.NewReader(text))
		if err == nil {
			err = Of(&got).Apply(entries)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%#v became\n%sand then %#v, %v", want, text, got, err)
		}
	}
}
