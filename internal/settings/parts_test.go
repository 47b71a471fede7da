package settings

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

type nested struct {
	Widths []int     `key:"net" range:"[1,999]"`
	Pi     []int     `key:"net.pi" range:"[1,999]" old:"none"`
	VF     []int     `key:"net.vf" range:"[1,999]" old:"none"`
	Args   envs.Args `key:"args"`
}

func read(t *testing.T, text string) (config nested, err error) {
	t.Helper()
	entries, err := ReadYAML(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	err = Of(&config).Apply(entries)
	return config, err
}

func TestPartsOfASetting(t *testing.T) {
	for changes, want := range map[string]nested{
		"net=8;net.pi=1,2":                           {Widths: []int{8}, Pi: []int{1, 2}},
		"net=8;net={pi: [1, 2], vf: [3]}":            {Widths: []int{8}, Pi: []int{1, 2}, VF: []int{3}},
		`net=8;Net={"pi":(1,2),vf:[]}`:               {Widths: []int{8}, Pi: []int{1, 2}, VF: []int{}},
		"net=8;net.vf=3;net={pi: 1}":                 {Widths: []int{8}, Pi: []int{1}, VF: []int{3}},
		"net={pi: [1], vf: [3]};net=[8]":             {Widths: []int{8}},
		"net=8;net={pi: [1], vf: [3]};net.pi=None":   {Widths: []int{8}, VF: []int{3}},
		"net=8;args={a: 1, g: 2};args.g=15.0":        {Widths: []int{8}, Args: envs.Args{"a": 1, "g": 15.0}},
		`net=8;Args.Map-Name=4x4;args.n="3";args.e=`: {Widths: []int{8}, Args: envs.Args{"Map-Name": "4x4", "n": "3", "e": ""}},
		"net=8;args.size=(1, None)":                  {Widths: []int{8}, Args: envs.Args{"size": tuple(1, nil)}},
	} {
		got := nested{}
		if err := Of(&got).Change(strings.Split(changes, ";")); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %#v and %v", changes, got, err)
		}
		if want.Args == nil {
			want.Args = envs.Args{}
		}
		text := string(Of(&got).YAML())
		if again, err := read(t, text); err != nil || !reflect.DeepEqual(again, want) {
			t.Errorf("%s was stored as\n%sand read as %#v, %v", changes, text, again, err)
		}
	}
}

func TestTheOrderOfLinesInAFileDoesNotMatter(t *testing.T) {
	want := nested{Widths: []int{8}, Pi: []int{1}, Args: envs.Args{"G": 9.0}}
	for _, text := range []string{"net.pi: [1]\nargs.G: 9.0\nnet: [8]\nargs: {G: 1}", "net: 8\nnet.pi: 1\nargs: {G: 9.0}"} {
		if got, err := read(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v and %v", text, got, err)
		}
	}
	if got, err := read(t, "net:\n  vf:\n    - 3"); err != nil || !reflect.DeepEqual(got, nested{VF: []int{3}}) {
		t.Errorf("a nested map gave %+v and %v", got, err)
	}
}

func TestWrongParts(t *testing.T) {
	for change, words := range map[string]string{
		"net={qf: [1]}":    `net has no part "qf"; there are: pi, vf`,
		"net={pi: [0]}":    "net.pi is [0]; it must be a list of whole numbers ≥ 1 and ≤ 999, such as [64, 64], or none",
		"net={pi: [1]":     "or a map with any of pi, vf",
		"net.p=1":          "the nearest is net.pi",
		"args.=1":          "unknown setting",
		"format_version=3": "upgrade gymbridge",
	} {
		if err := Of(&nested{}).Change([]string{change}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want %q", change, err, words)
		}
	}
}

func TestAValueHasOneSpelling(t *testing.T) {
	for change, want := range map[string]string{
		"net={vf:(3,),pi: 1}": "{pi: [1], vf: [3]}", "net=1,2": "[1, 2]", "net.pi=null": "none", "args.g=(1,2.0)": "{$tuple: [1, 2.0]}",
	} {
		key, text, _ := strings.Cut(change, "=")
		field, err := Of(&nested{}).Find(key)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := field.Spell(text); err != nil || got != want {
			t.Errorf("%s is spelled %s, with %v", change, got, err)
		}
	}
}
