package envs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Args are the keyword arguments of an env. A value is nil, a bool, an int, a
// float64, a string, or a []any or map[string]any of those.
type Args map[string]any

// Read stores each argument through the pointer that targets has for its
// name. A name that targets lacks is an error wrapping [errors.ErrUnsupported].
func (a Args) Read(targets map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		target, ok := targets[name]
		if !ok {
			return fmt.Errorf("%w: env argument %q (known: %v)", errors.ErrUnsupported, name, slices.Sorted(maps.Keys(targets)))
		}
		if !assign(target, a[name]) {
			return fmt.Errorf("env argument %s is %#v; it must be of type %v", name, a[name], reflect.TypeOf(target).Elem())
		}
	}
	return nil
}

// assign converts by way of JSON, so that 3 suits a float and 1e3 an int.
func assign(target, value any) bool {
	slot, wantsFloat := target.(*float64)
	if x, isFloat := value.(float64); isFloat && wantsFloat {
		*slot = x // JSON has no infinity
		return true
	}
	text, err := json.Marshal(value)
	return err == nil && json.Unmarshal(text, target) == nil
}

// indexMark stands for the number of an env's copy.
const indexMark = "{index}"

// Numbered reports whether any text among the arguments holds "{index}".
func (a Args) Numbered() bool { return !reflect.DeepEqual(a.forCopy(0), a.forCopy(1)) }

// forCopy puts a copy's number in place of "{index}": as an int where that is all of a text.
func (a Args) forCopy(index int) Args {
	return mapScalars(map[string]any(a), func(value any) any {
		switch text, ok := value.(string); {
		case !ok:
			return value
		case text == indexMark:
			return index
		default:
			return strings.ReplaceAll(text, indexMark, strconv.Itoa(index))
		}
	}).(map[string]any)
}

// MarshalJSON keeps 3.0 apart from 3, since Python envs can tell.
func (a Args) MarshalJSON() ([]byte, error) {
	return json.Marshal(mapScalars(map[string]any(a), func(value any) any {
		x, ok := value.(float64)
		switch {
		case !ok:
			return value
		case math.IsInf(x, 0):
			return json.Number(fmt.Sprintf("%.0fe999", math.Copysign(1, x)))
		case x == math.Trunc(x):
			return json.Number(strconv.FormatFloat(x, 'f', 1, 64))
		}
		return x
	}))
}

// UnmarshalJSON reads whole-number literals as ints.
func (a *Args) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var raw map[string]any
	if err := decoder.Decode(&raw); err != nil {
		return err
	}
	*a = mapScalars(raw, func(value any) any {
		number, ok := value.(json.Number)
		if !ok {
			return value
		}
		if n, err := number.Int64(); err == nil {
			return int(n)
		}
		x, _ := number.Float64() // out of range only for the infinities
		return x
	}).(map[string]any)
	return nil
}

// mapScalars copies nested lists and maps, passing all else through f.
func mapScalars(value any, f func(any) any) any {
	switch value := value.(type) {
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = mapScalars(item, f)
		}
		return out
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, item := range value {
			out[key] = mapScalars(item, f)
		}
		return out
	}
	return f(value)
}
