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
//
// A map with one key such as "$tuple" tags a value with the type that a Python
// env gets it in: {"$tuple": [1, 2]}, {"$dict": [[0, 5.0]]}, {"$path": "a.txt"},
// or a NumPy array or scalar such as {"$float32": [1.0, 2.0]}. A list without a tag
// becomes a tuple where the env's parameter is one, and {"$list": [1, 2]} does not.
type Args map[string]any

var typeTags = strings.Fields("$tuple $list $dict $path $bool $int8 $int16 $int32 $int64 $uint8 $uint16 $uint32 $uint64 $float16 $float32 $float64")

// Plain returns a copy without type tags, as a Go env gets it. Tuples and
// arrays become lists, and the keys of a dict become text.
func (a Args) Plain() Args {
	if a == nil {
		return nil
	}
	return a.rewrite(func(value any) any {
		tagged, _ := value.(map[string]any)
		for tag, content := range tagged {
			switch {
			case len(tagged) > 1 || !slices.Contains(typeTags, tag):
			case tag == "$dict":
				return fromPairs(content)
			default:
				return content
			}
		}
		return value
	})
}

// fromPairs returns the map of a list of keys and values, and any other value as it is.
func fromPairs(value any) any {
	pairs, ok := value.([]any)
	if !ok {
		return value
	}
	entries := map[string]any{}
	for _, item := range pairs {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			return value
		}
		entries[fmt.Sprint(pair[0])] = pair[1]
	}
	return entries
}

// Read stores each argument through the pointer that targets has for its
// name. A name that targets lacks is an error wrapping [errors.ErrUnsupported].
func (a Args) Read(targets map[string]any) error {
	a = a.Plain()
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
	return a.rewrite(func(value any) any {
		switch text, ok := value.(string); {
		case !ok:
			return value
		case text == indexMark:
			return index
		default:
			return strings.ReplaceAll(text, indexMark, strconv.Itoa(index))
		}
	})
}

// MarshalJSON keeps 3.0 apart from 3, since Python envs can tell.
func (a Args) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any(a.rewrite(func(value any) any {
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
	})))
}

// UnmarshalJSON reads whole-number literals as ints.
func (a *Args) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var raw map[string]any
	if err := decoder.Decode(&raw); err != nil {
		return err
	}
	*a = Args(raw).rewrite(func(value any) any {
		number, ok := value.(json.Number)
		if !ok {
			return value
		}
		if n, err := number.Int64(); err == nil {
			return int(n)
		}
		x, _ := number.Float64() // Only the infinities are out of range, and they parse as such.
		return x
	})
	return nil
}

// rewrite returns a deep copy of a in which every value has passed through f, the innermost first.
func (a Args) rewrite(f func(any) any) Args {
	out := make(Args, len(a))
	for name, value := range a {
		out[name] = rewriteValue(value, f)
	}
	return out
}

func rewriteValue(value any, f func(any) any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = rewriteValue(item, f)
		}
		return f(items)
	case map[string]any:
		return f(map[string]any(Args(value).rewrite(f)))
	}
	return f(value)
}
