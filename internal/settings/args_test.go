package settings

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/envs"
)

func tuple(items ...any) any { return map[string]any{"$tuple": items} }

func TestAGoEnvGetsArgsWithoutTypeTags(t *testing.T) {
	var c struct {
		Args envs.Args `key:"args"`
	}
	err := Of(&c).Change([]string{"args={goal: (1, 2), pay: {0: (5.0,)}, w: {$float32: [0.5]}}"})
	want := envs.Args{"goal": []any{1, 2}, "pay": map[string]any{"0": []any{5.0}}, "w": []any{0.5}}
	if err != nil || !reflect.DeepEqual(c.Args.Plain(), want) || !reflect.DeepEqual(c.Args["goal"], tuple(1, 2)) {
		t.Errorf("got %v, %v", c.Args, err)
	}
}

func TestEnvArgsKeepTheirTypes(t *testing.T) {
	for text, want := range map[string]any{
		"3": 3, "3.0": 3.0, "-1e-3": -0.001, "1_000": 1000, "inf": math.Inf(1),
		"False": false, "true": true, "None": nil, "null": nil,
		"8x8": "8x8", `"3"`: "3", "'False'": "False", "010": "010", "": "", "no": "no",
		"a: b": "a: b", "1 #2": "1 #2", "2026-01-02": "2026-01-02", "f(x)": "f(x)", "(unclosed": "(unclosed",
		`C:\maps\a=b.xml`:          `C:\maps\a=b.xml`,
		"(1,)":                     tuple(1),
		"[(1,2),(3,4)]":            []any{tuple(1, 2), tuple(3, 4)},
		`("a (b)", 'c)')`:          tuple("a (b)", "c)"),
		"{index}":                  "{index}",
		"{index}.log":              "{index}.log",
		"{index}:5000":             "{index}:5000",
		"[1]x":                     "[1]x",
		`"a"b`:                     `"a"b`,
		"{'at': (0, 1.5)}":         map[string]any{"at": tuple(0, 1.5)},
		"{0: 5.0, (1, 2): a}":      map[string]any{"$dict": []any{[]any{0, 5.0}, []any{tuple(1, 2), "a"}}},
		`[f(x), it's, "it's (x)"]`: []any{"f(x)", "it's", "it's (x)"},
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
	tricky := rapid.SampledFrom([]string{"None", "inf", "1e3", "true", "a, b", "[x", "# y", "~", "010", " z ", "(1)", "<<", "a\nb",
		"it's", `a "b`, "f(x)", "a: (b)", "x:(y)", "\u0085", "a\u0085b", "\x7f", "\x00", "a\u2028b", "\ufeffa", "a\u00a0", "\t", "a\tb", "0"})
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
		whole := Of(&want).Texts()["args"]
		entry, _ := Of(&want).Find("args.x")
		for _, change := range []string{"args=" + whole, "args.x=" + entry.String()} {
			got.Args = nil
			if err := Of(&got).Change([]string{change}); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%#v became %s and then %#v, %v", want, change, got, err)
			}
		}
	}
}
