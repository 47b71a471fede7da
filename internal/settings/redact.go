package settings

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// Redact changes the settings into what may leave a run's own config. It returns
// the keys of the values that it withheld, such as env_args.api_key.
func (fs Fields) Redact() (withheld []string) {
	note := func(prefix string, args envs.Args) {
		for _, name := range redact.Withheld(args) {
			withheld = append(withheld, prefix+"."+name)
		}
	}
	for _, f := range fs {
		switch value := f.value.Interface().(type) {
		case envs.Args:
			value = redact.Args(value)
			f.value.Set(reflect.ValueOf(value))
			note(f.Key, value)
		case []envs.Wrapper:
			value = redact.Wrappers(value)
			f.value.Set(reflect.ValueOf(value))
			for _, w := range value {
				note(fmt.Sprintf("%s.%s", f.Key, w.Name), w.Args)
			}
		default:
			if f.redact() {
				withheld = append(withheld, f.Key)
			}
		}
	}
	return withheld
}

// inPolicy has the settings whose values a policy file shows anyway.
var inPolicy = []string{"algo", "critic_only", "policies", "entities", "action_over"}

// redact handles a setting that holds no env arguments, and reports whether it withheld its value.
func (f Field) redact() bool {
	switch {
	case f.value.IsZero() || f.tag.Get("oneof") != "" || slices.Contains(inPolicy, f.Key):
	case f.Key == "env" || f.Key == "network" || f.Key == "aux_loss":
		f.value.SetString(redact.Name(f.value.String()))
	case f.Key == "python" || f.Key == "remote":
		f.value.SetZero()
	case f.Key == "init_from" || f.Key == "demos" || f.Key == "eval_opponent":
		f.value.SetString(sourceName(f.value.String()))
	case f.value.Kind() == reflect.String && !redact.Allows(f.Key, f.value.String()):
		f.value.SetString(redact.Mark)
		return true
	case !redact.Allows(f.Key, f.plain()):
		f.value.SetZero()
		return true
	}
	return false
}

// plain returns the value for the rule. A count, a seed or a time may be of any
// size, so only its name can make it private.
func (f Field) plain() any {
	if value := reflect.Indirect(f.value); value.CanInt() || value.CanUint() {
		return value.Convert(reflect.TypeFor[float64]()).Interface()
	}
	return f.value.Interface()
}

// sourceName drops the folder of a run or a file, and leaves the id of a dataset whole.
// It also drops the grid values that a sweep puts in the names of its runs.
func sourceName(path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "/") || strings.Contains(path, `\`) {
		path = path[strings.LastIndexAny(path, `/\`)+1:]
	}
	if name, _, hasValue := strings.Cut(path, "="); hasValue {
		return name + "=" + redact.Mark
	}
	return path
}
