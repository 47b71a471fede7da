// Package settings reads, checks and lists the fields of config structs, so
// that one typed struct feeds flags, YAML and help. A field is a setting if it
// has a key tag; embedded structs are flattened. The other tags are:
//
//	help:"…"          one line for a person
//	range:"(0,1]"     the interval that a number, or each in a list, lies in
//	oneof:"a b"       the words that a string may be; "a/*" stands for any text after "a/"
//	nil:"auto"        the word for a nil pointer or list
//	map:"text"        a string may also be given as a YAML map, whose text it then holds
//	old:"false"       what a config from before the setting existed means; every new setting needs it
//	resume:"fixed"    it shapes the checkpoint or acts only at the start, so resume cannot change it
//	sweep:"free"      it shows in no result, so a sweep may continue its runs with another value
//	compare:"ignore"  it changes neither what a seed learns nor its score, so it does not set runs apart
//	yields:"key"      a learner may have a setting with this key, which then takes its place
//
// A key such as net_arch.pi is a part of the setting net_arch, and is declared
// after it. A map given for net_arch sets the parts that it names, and any other
// value resets them all. The entries of a map setting can be set the same way,
// as in env_args.g.
package settings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
)

// Field is one setting of a config.
type Field struct {
	Key, Help string
	tag       reflect.StructTag
	value     reflect.Value
	// parts are the settings whose keys extend this one's after a dot.
	parts Fields
	// arg, if set, narrows a map of env arguments to one entry.
	arg string
}

// Fields is a list of settings, in the order of their declaration.
type Fields []Field

// Of lists the settings of the structs that configs point to.
func Of(configs ...any) Fields {
	var fields Fields
	for _, config := range configs {
		value := reflect.ValueOf(config).Elem()
		for _, f := range reflect.VisibleFields(value.Type()) {
			if key := f.Tag.Get("key"); key != "" {
				if i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key }); i >= 0 && fields[i].yields() {
					fields = fields.where(func(f Field) bool { return f.Key != key && !strings.HasPrefix(f.Key, key+".") })
				}
				fields = append(fields, Field{Key: key, Help: f.Tag.Get("help"), tag: f.Tag, value: value.FieldByIndex(f.Index)})
			}
		}
	}
	dotted := fields.where(func(f Field) bool { return strings.Contains(f.Key, ".") })
	for i, f := range fields {
		fields[i].parts = dotted.where(func(part Field) bool { return strings.HasPrefix(part.Key, f.Key+".") })
	}
	return fields
}

func (f Field) yields() bool { return f.tag.Get("yields") != "" }

func (fs Fields) where(keep func(Field) bool) (kept Fields) {
	for _, f := range fs {
		if keep(f) {
			kept = append(kept, f)
		}
	}
	return kept
}

// Canonical returns a key as typed in the form that configs use. What follows
// a dot keeps its spelling, since it may name an env's argument.
func Canonical(key string) string {
	name, part, dotted := strings.Cut(key, ".")
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
	if dotted {
		name += "." + strings.TrimSpace(part)
	}
	return name
}

// Find returns the setting called key, or an error that names the nearest.
func (fs Fields) Find(key string) (Field, error) {
	keys := make([]string, len(fs))
	for i, f := range fs {
		if f.Key == Canonical(key) {
			return f, nil
		}
		if name, ok := strings.CutPrefix(Canonical(key), f.Key+"."); ok && name != "" && f.value.Kind() == reflect.Map {
			f.Key, f.arg = Canonical(key), name
			return f, nil
		}
		keys[i] = f.Key
	}
	return Field{}, UnknownError{key, cmp.Or(fs.Translate(key), "the nearest is "+suggest.Nearest(Canonical(key), keys))}
}

// At returns the setting whose field pointer points to.
func (fs Fields) At(pointer any) (Field, bool) {
	i := slices.IndexFunc(fs, func(f Field) bool { return f.value.Addr().Interface() == pointer })
	if i < 0 {
		return Field{}, false
	}
	return fs[i], true
}

// UnknownError is that of a key that is no setting.
type UnknownError struct{ Key, advice string }

func (e UnknownError) Error() string {
	return fmt.Sprintf("unknown setting %q; %s", e.Key, e.advice)
}

// Change sets each KEY=VALUE pair in turn.
func (fs Fields) Change(pairs []string) error {
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("the setting %q has no value; write KEY=VALUE", pair)
		}
		if err := fs.set(key, text); err != nil {
			return err
		}
	}
	return nil
}

func (fs Fields) set(key, text string) error {
	if Canonical(key) == VersionKey { // a script may pass on every line of a config
		return checkVersion(text)
	}
	field, err := fs.Find(key)
	if err != nil {
		return err
	}
	return field.Set(text)
}

// Values returns the text of those of the keys that are settings.
func (fs Fields) Values(keys ...string) map[string]string {
	return fs.where(func(f Field) bool { return slices.Contains(keys, f.Key) }).Texts()
}

// Texts returns the text of every setting, by its key.
func (fs Fields) Texts() map[string]string {
	texts := map[string]string{}
	for _, f := range fs {
		texts[f.Key] = f.String()
	}
	return texts
}

// TurnedOn returns the keys of the settings that are neither zero nor "none".
func (fs Fields) TurnedOn() (keys []string) {
	for _, f := range fs {
		if value := reflect.Indirect(f.value); value.IsValid() && !value.IsZero() && value.String() != "none" {
			keys = append(keys, f.Key)
		}
	}
	return keys
}

// Lookup returns the last word on a key in a file's entries and then in KEY=VALUE pairs.
// It serves a key that decides which other settings there are.
func Lookup(key string, entries []Entry, pairs []string) (value string, given bool) {
	for _, entry := range entries {
		if entry.Key == key {
			value, given = entry.Value.Value, true
		}
	}
	for _, pair := range pairs {
		if name, text, _ := strings.Cut(pair, "="); Canonical(name) == key {
			value, given = text, true
		}
	}
	return strings.TrimSpace(value), given
}

// Keys returns those of a file's entries and of KEY=VALUE pairs, in their canonical form.
func Keys(entries []Entry, pairs []string) (keys []string) {
	for _, entry := range entries {
		keys = append(keys, entry.Key)
	}
	for _, pair := range pairs {
		key, _, _ := strings.Cut(pair, "=")
		keys = append(keys, Canonical(key))
	}
	return keys
}

// FixedOnResume returns the settings that cannot change within a run.
func (fs Fields) FixedOnResume() Fields { return fs.tagged("resume", "fixed") }

// FreeInSweep returns the settings that say only where and how fast a run goes.
func (fs Fields) FreeInSweep() Fields { return fs.tagged("sweep", "free") }

// IgnoredByCompare returns the settings that cannot change what a seed learns.
func (fs Fields) IgnoredByCompare() Fields { return fs.tagged("compare", "ignore") }

func (fs Fields) tagged(name, value string) Fields {
	return fs.where(func(f Field) bool { return f.tag.Get(name) == value })
}

// Validate reports the first setting that is outside its range.
func (fs Fields) Validate() error {
	for _, f := range fs {
		if !f.allows(f.value) {
			return fmt.Errorf("%s is %s; it must be %s", f.Key, f, f.Allowed())
		}
	}
	return nil
}

func (f Field) allows(v reflect.Value) bool {
	switch {
	case v.Kind() == reflect.Pointer:
		return v.IsNil() || f.allows(v.Elem())
	case v.Kind() == reflect.Slice:
		for _, item := range v.Seq2() {
			if !f.allows(item) {
				return false
			}
		}
	case v.Kind() == reflect.String && f.tag.Get("oneof") != "":
		group, rest, _ := strings.Cut(v.String(), "/")
		words := strings.Fields(f.tag.Get("oneof"))
		return slices.Contains(words, v.String()) || rest != "" && slices.Contains(words, group+"/*")
	case v.CanInt():
		return f.interval().contains(float64(v.Int()))
	case v.CanFloat():
		return f.interval().contains(v.Float())
	}
	return true
}

// Allowed says in words which values the setting takes.
func (f Field) Allowed() string {
	var text string
	switch f.value.Interface().(type) {
	case bool, *bool:
		text = "true or false"
	case int, *int, uint64:
		text = "a whole number" + f.interval().String()
	case float64, *float64:
		text = "a number" + f.interval().String()
	case []int:
		text = "a list of whole numbers" + f.interval().String() + ", such as [64, 64]"
	case []string:
		text = "a list of texts"
	case []envs.Wrapper:
		text = "a list whose items are module:Name, file.py:Name, or such a name with its arguments, as in [{module:Name: {size: 3}}]"
	case string:
		text = "text"
		if words := f.tag.Get("oneof"); words != "" {
			text = "one of " + strings.ReplaceAll(words, " ", ", ")
		}
	case fmt.Stringer:
		text = "a time such as 60s or 5m"
	default:
		text = "a map such as {name: value}"
	}
	if word := f.nilWord(); word != "" {
		text += ", or " + word
	}
	if len(f.parts) > 0 && f.parts[0].tag.Get("compare") == "" { // The other parts are a run's record, which no user writes.
		text += ", or a map with any of " + strings.Join(f.partNames(), ", ")
	}
	return text
}

// nilWord is how nil is written, or empty if the setting cannot be nil. A list
// that is a part of another setting is nil until it is given.
func (f Field) nilWord() string {
	if word := f.tag.Get("nil"); word != "" || f.value.Kind() != reflect.Slice || !strings.Contains(f.Key, ".") {
		return word
	}
	return "none"
}

func (f Field) partNames() (names []string) {
	for _, part := range f.parts {
		names = append(names, strings.TrimPrefix(part.Key, f.Key+"."))
	}
	return names
}

// interval is written as in mathematics, such as "(0,1]". It never holds an infinity.
type interval struct{ open, low, high, close string }

func (f Field) interval() interval {
	text := f.tag.Get("range")
	if text == "" {
		text = "(-inf,inf)"
	}
	low, high, _ := strings.Cut(text[1:len(text)-1], ",")
	return interval{text[:1], low, high, text[len(text)-1:]}
}

func (r interval) contains(x float64) bool {
	low, _ := strconv.ParseFloat(r.low, 64)
	high, _ := strconv.ParseFloat(r.high, 64)
	return (x > low || x == low && r.open == "[") && (x < high || x == high && r.close == "]")
}

func (r interval) String() string {
	var limits []string
	if r.low != "-inf" {
		limits = append(limits, map[string]string{"(": " > ", "[": " ≥ "}[r.open]+r.low)
	}
	if r.high != "inf" {
		limits = append(limits, map[string]string{")": " < ", "]": " ≤ "}[r.close]+r.high)
	}
	return strings.Join(limits, " and")
}
