package zoo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
)

// keys are those of an entry, or of a dict within one. Each is taken once, and
// [keys.finish] refuses the rest, so that none goes unheeded.
type keys struct {
	*translation
	values map[string]any
	// parent is the key that holds these, or empty for the entry's own.
	parent string
	known  []string
}

// take returns a key's value, or otherwise if the key is not there.
func (k *keys) take(key string, otherwise any) any {
	k.known = append(k.known, key)
	value, ok := k.values[key]
	if !ok {
		return otherwise
	}
	if value == "None" {
		return nil
	}
	return value
}

func (k *keys) has(key string) bool {
	_, ok := k.values[key]
	return ok
}

func (k *keys) path(key string) string { return strings.TrimPrefix(k.parent+"."+key, ".") }

// refuse records a fault. Its text follows the key's name.
func (k *keys) refuse(key, format string, args ...any) {
	top, _, _ := strings.Cut(k.path(key), ".")
	k.faults = append(k.faults, fault{cmp.Or(k.lines[top], k.line), k.path(key) + " " + fmt.Sprintf(format, args...)})
}

// set gives one of our settings the value that follows from key, unless a flag has set it.
func (k *keys) set(key, setting string, value any) {
	if _, flagged := k.given[setting]; flagged && setting != "env_args" { // whose entries add up
		return
	}
	field, err := k.fields.Find(setting)
	if err != nil {
		k.refuse(key, "is not supported for %s", k.algo.Name)
	} else if err := field.Set(text(value)); err != nil {
		k.refuse(key, "cannot be applied: %v", err)
	}
	if !k.inherits(key, setting) {
		k.changes = append(k.changes, setting+"="+text(value))
	}
}

// inherits reports whether a setting is left to init_from, since the key that it follows from is not there.
func (k *keys) inherits(key, setting string) bool {
	return k.given["init_from"] != "" && !k.has(key) && (setting == "exploration_initial_eps" || k.algo.Inherits(setting))
}

// copy takes keys that are settings of ours too. Defaults is a list of KEY=VALUE.
func (k *keys) copy(defaults string) {
	for key, otherwise := range pairs(defaults) {
		k.set(key, key, k.take(key, otherwise))
	}
}

// copyStated is copy without the defaults.
func (k *keys) copyStated(list string) {
	for key := range pairs(list) {
		if value := k.take(key, nil); k.has(key) {
			k.set(key, key, value)
		}
	}
}

// only takes keys of which we have one value, as listed in KEY=VALUE pairs.
func (k *keys) only(values string) {
	for key, want := range pairs(values) {
		if value := k.take(key, want); !same(value, want) {
			k.refuse(key, "is %s, but only %s is built for %s; remove it", text(value), want, k.algo.Name)
		}
	}
}

// drop takes keys that have no effect in Stable-Baselines3 either, given the others.
func (k *keys) drop(list string) {
	for key := range pairs(list) {
		k.take(key, nil)
	}
}

func (k *keys) boolean(key string, otherwise bool) bool {
	value := k.take(key, otherwise)
	b, ok := asBool(value)
	if !ok {
		k.refuse(key, "is %s; it must be true or false", text(value))
	}
	return b
}

// dict returns the keys within a key, which is a YAML map or a Python expression.
func (k *keys) dict(key string) *keys { return k.within(key, k.take(key, nil)) }

func (k *keys) within(key string, value any) *keys {
	var err error
	if source, ok := value.(string); ok {
		value, err = literal(source)
	}
	values, ok := value.(map[string]any)
	if err != nil {
		k.refuse(key, "cannot be read: %v", err)
		values = nil
	} else if !ok && value != nil {
		k.refuse(key, `is %s; it must be a map, or a text such as "dict(name=value)"`, text(value))
	}
	return &keys{translation: k.translation, values: values, parent: k.path(key)}
}

func (k *keys) finish() {
	for _, key := range slices.Sorted(maps.Keys(k.values)) {
		if slices.Contains(k.known, key) {
			continue
		}
		advice := "remove it"
		if _, err := k.fields.Find(key); err == nil && k.parent == "" {
			advice = fmt.Sprintf("give it as --set %s=%s", key, text(k.values[key]))
		} else if meant, near := suggest.Close(key, k.known); near {
			advice = "did you mean " + meant + "?"
		}
		k.refuse(key, "is not a key that %s takes from a Zoo file; %s", k.algo.Name, advice)
	}
}

func pairs(list string) func(yield func(key, value string) bool) {
	return func(yield func(key, value string) bool) {
		for pair := range strings.FieldsSeq(list) {
			if key, value, _ := strings.Cut(pair, "="); !yield(key, value) {
				return
			}
		}
	}
}

// text returns a value as it is typed after "key=".
func text(value any) string {
	switch value := value.(type) {
	case nil:
		return "None"
	case string, name:
		return fmt.Sprint(value)
	}
	return settings.Text(value)
}

// class returns a class's name without its module.
func class(value any) string { return text(value)[strings.LastIndex(text(value), ".")+1:] }

func same(value any, want string) bool {
	if x, ok := asNumber(want); ok {
		y, ok := asNumber(value)
		return ok && x == y
	}
	if b, ok := asBool(want); ok {
		c, ok := asBool(value)
		return ok && b == c
	}
	return class(value) == want
}

func asNumber(value any) (float64, bool) {
	x, err := strconv.ParseFloat(text(value), 64)
	return x, err == nil
}

// asBool also reads the words that PyYAML takes for true and false.
func asBool(value any) (b, ok bool) {
	word := strings.ToLower(text(value))
	b = slices.Contains([]string{"true", "yes", "on", "1"}, word)
	return b, b || slices.Contains([]string{"false", "no", "off", "0"}, word)
}
