package settings_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func checkDeclaration(config any) error {
	var run struct {
		Steps int       `key:"steps"`
		Args  envs.Args `key:"env_args"`
	}
	return settings.CheckDeclaration(config, settings.Of(&run))
}

// declare makes its struct by reflection, since vet refuses some of the tags.
func declare(value any, tag string) any {
	return reflect.New(reflect.StructOf([]reflect.StructField{
		{Name: "First", Type: reflect.TypeFor[int](), Tag: `key:"first"`},
		{Name: "X", Type: reflect.TypeOf(value), Tag: reflect.StructTag(tag)},
	})).Interface()
}

func TestBadDeclarationsAreNamed(t *testing.T) {
	type mode string
	type Inner struct {
		X int `key:"x"`
	}
	for want, config := range map[string]any{
		"must be a struct, not a int":      new(int),
		"X: a setting cannot be a float32": declare(float32(0), `key:"x"`),
		"cannot be a []float64":            declare([]float64{}, `key:"x"`),
		"cannot be a settings_test.mode":   declare(mode(""), `key:"x"`),
		"malformed at `key:x`":             declare(0, `key:x`),
		"malformed at `help: \"y\"`":       declare(0, `key:"x" help: "y"`),
		"the tag key twice":                declare(0, `key:"x" key:"y"`),
		"unknown tag rnage":                declare(0, `key:"x" rnage:"[0,1]"`),
		`its key is ""`:                    declare(0, `help:"x"`),
		`its key is "nSteps"`:              declare(0, `key:"nSteps"`),
		"steps, and so has every run":      declare(0, `key:"steps"`),
		"version, and so has every run":    declare(0, `key:"format_version"`),
		"so has the field First":           declare(0, `key:"first"`),
		"must declare env_args before it":  declare(0, `key:"env_args.g"`),
		`its range is "0,1"`:               declare(0, `key:"x" range:"0,1"`),
		`its range is "["`:                 declare(0, `key:"x" range:"["`),
		`its range is "[0, 1]"`:            declare(0, `key:"x" range:"[0, 1]"`),
		`its range is "[1,0]"`:             declare(0, `key:"x" range:"[1,0]"`),
		"uint64 takes no range":            declare(uint64(0), `key:"x" range:"[0,1]"`),
		"int takes no oneof":               declare(0, `key:"x" oneof:"1 2"`),
		`its oneof is "Adam SGD"`:          declare("", `key:"x" oneof:"Adam SGD"`),
		"int takes no nil":                 declare(0, `key:"x" nil:"auto"`),
		"needs a word in lower case":       declare(new(0.5), `key:"x"`),
		`write resume:"fixed"`:             declare(0, `key:"x" resume:"no"`),
		"the old tag of x: x is many":      declare(0, `key:"x" old:"many"`),
		`as a config does: "1.0"`:          declare(0.0, `key:"x" old:"1"`),
		"embed the struct itself":          &struct{ *Inner }{},
		"x: it is not exported": &struct {
			x int `key:"x"`
		}{},
	} {
		if err := checkDeclaration(config); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryTypeThatIsAllowedCanBeStoredAndRead(t *testing.T) {
	for text, value := range map[string]any{
		"true": false, "3": 0, "4": uint64(0), "0.5": 0.0, "word": "", "1m0s": time.Duration(0),
		"[1, 2]": []int{}, "[a, b]": []string{}, "false": new(true), "5": new(0), "1.5": new(0.0), "{g: 1}": envs.Args{},
	} {
		tag := `json:"x" key:"x"`
		if reflect.TypeOf(value).Kind() == reflect.Pointer {
			tag += ` nil:"auto"`
		}
		config := declare(value, tag)
		if err := checkDeclaration(config); err != nil {
			t.Fatal(err)
		}
		fields := settings.Of(config)
		blank, err := settings.ReadYAML(strings.NewReader(string(fields.YAML())))
		if err != nil || fields.Apply(blank) != nil || fields[1].Set(text) != nil || fields[1].String() != text {
			t.Errorf("a %T that is set to %s is %s: %v", value, text, fields[1], err)
		}
	}
}
