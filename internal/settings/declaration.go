package settings

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

var (
	tagNames = []string{"key", "help", "range", "oneof", "nil", "old", "resume", "sweep", "compare"}
	// encoderTags may stand beside those. Any other is taken for a slip.
	encoderTags = []string{"json", "yaml", "toml", "xml", "msgpack"}
	// tagWords has the one value of each tag that is a switch.
	tagWords = map[string]string{"resume": "fixed", "sweep": "free", "compare": "ignore"}

	tagPair      = regexp.MustCompile(`^ *([^\s:"]+):("(?:[^"\\]|\\.)*")`)
	keyPattern   = regexp.MustCompile(`^[a-z][a-z\d_]*(\.[a-z][a-z\d_]*)?$`)
	rangePattern = regexp.MustCompile(`^[(\[]([^,]+),([^,]+)[)\]]$`)
)

// CheckDeclaration reports the first field of the struct that config points to
// which [Of] and its Fields cannot work with. No key may be one of the run's, unless that yields.
// It leaves the old values in config.
func CheckDeclaration(config any, run Fields) error {
	value := reflect.ValueOf(config).Elem()
	if value.Kind() != reflect.Struct {
		return fmt.Errorf("its settings must be a struct, not a %s", value.Type())
	}
	owners := map[string]string{VersionKey: "every run"}
	for _, f := range run.where(func(f Field) bool { return !f.yields() }) {
		owners[f.Key] = "every run"
	}
	var keys []string
	for _, f := range reflect.VisibleFields(value.Type()) {
		key, err := checkField(value, f)
		whole, _, isPart := strings.Cut(key, ".")
		switch {
		case err != nil:
			return fmt.Errorf("the field %s: %w", f.Name, err)
		case key == "":
			continue
		case owners[key] != "":
			return fmt.Errorf("the field %s has the key %s, and so has %s; choose another", f.Name, key, owners[key])
		case isPart && !slices.Contains(keys, whole):
			return fmt.Errorf("the field %s has the key %s, so the struct must declare %s before it; or leave out the dot", f.Name, key, whole)
		}
		owners[key], keys = "the field "+f.Name, append(keys, key)
	}
	return Of(config).checkOld()
}

// checkField returns the key of a field, which is empty if it is no setting.
func checkField(config reflect.Value, f reflect.StructField) (key string, err error) {
	tags, err := readTags(string(f.Tag))
	if err != nil || len(tags) == 0 {
		return "", err
	}
	value, err := config.FieldByIndexErr(f.Index)
	switch key = tags["key"]; {
	case !keyPattern.MatchString(key):
		return "", fmt.Errorf(`its key is %q; give one in lower case, digits and _, as in key:"learning_rate"`, key)
	case err != nil:
		return "", errors.New("it lies in an embedded pointer that is nil; embed the struct itself")
	case !value.CanSet():
		return "", errors.New("it is not exported; begin its name with a capital")
	}
	for name, word := range tagWords {
		if given, ok := tags[name]; ok && given != word {
			return "", fmt.Errorf("it has %s:%q; write %s:%q, or leave that out", name, given, name, word)
		}
	}
	return key, checkType(value.Type(), tags)
}

// readTags returns none unless some are ours. Unlike [reflect.StructTag.Get], it tells of a mistake.
func readTags(text string) (map[string]string, error) {
	tags, unknown := map[string]string{}, ""
	for strings.TrimSpace(text) != "" {
		pair := append(tagPair.FindStringSubmatch(text), "", "", "")
		name := pair[1]
		value, err := strconv.Unquote(pair[2])
		_, repeated := tags[name]
		switch {
		case err != nil:
			return nil, fmt.Errorf("its tag is malformed at `%s`; write name:\"value\", with spaces between such pairs", strings.TrimSpace(text))
		case repeated:
			return nil, fmt.Errorf("it has the tag %s twice; keep one", name)
		case slices.Contains(tagNames, name):
			tags[name] = value
		case !slices.Contains(encoderTags, name):
			unknown = name
		}
		text = text[len(pair[0]):]
	}
	if len(tags) > 0 && unknown != "" {
		return nil, fmt.Errorf("it has the unknown tag %s; there are: %s", unknown, strings.Join(tagNames, ", "))
	}
	return tags, nil
}

// checkType holds a setting's type to those that can be parsed, and its tags to that type.
func checkType(t reflect.Type, tags map[string]string) error {
	var numbers, words bool
	switch reflect.Zero(t).Interface().(type) {
	case int, *int, float64, *float64, []int, time.Duration:
		numbers = true
	case string:
		words = true
	case bool, *bool, uint64, []string, envs.Args:
	default:
		return fmt.Errorf("a setting cannot be a %s; use bool, int, uint64, float64, string, time.Duration, []int, []string, *bool, *int, *float64 or envs.Args", t)
	}
	interval, hasRange := tags["range"]
	choices, hasChoices := tags["oneof"]
	nilWord, hasNil := tags["nil"]
	switch {
	case hasRange && !numbers:
		return fmt.Errorf("a %s takes no range tag", t)
	case hasRange && !isInterval(interval):
		return fmt.Errorf(`its range is %q; write the lower and then the upper limit, as in "(0,1]" or "[1,inf)"`, interval)
	case hasChoices && !words:
		return fmt.Errorf("a %s takes no oneof tag", t)
	case hasChoices && (strings.TrimSpace(choices) == "" || choices != strings.ToLower(choices) || strings.Contains(choices, ",")):
		return fmt.Errorf(`its oneof is %q; write words in lower case with spaces between, as in "constant linear"`, choices)
	case hasNil && t.Kind() != reflect.Pointer && t.Kind() != reflect.Slice:
		return fmt.Errorf("a %s takes no nil tag", t)
	case (hasNil || t.Kind() == reflect.Pointer) && !keyPattern.MatchString(nilWord):
		return errors.New(`it needs a word in lower case for nil, as in nil:"auto"`)
	}
	return nil
}

func isInterval(text string) bool {
	limits := rangePattern.FindStringSubmatch(text)
	if limits == nil {
		return false
	}
	low, err1 := strconv.ParseFloat(limits[1], 64)
	high, err2 := strconv.ParseFloat(limits[2], 64)
	return err1 == nil && err2 == nil && low <= high
}

// checkOld holds each old tag to the spelling of a stored config, since a checkpoint's is compared with it.
func (fs Fields) checkOld() error {
	for _, f := range fs.where(func(f Field) bool { return f.Old() != "" }) {
		if err := (Fields{f}).SetOld(); err != nil {
			return err
		}
		if f.String() != f.Old() {
			return fmt.Errorf("the old tag of %s is %q; spell it as a config does: %q", f.Key, f.Old(), f)
		}
	}
	return nil
}
