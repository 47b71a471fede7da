package structs

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/gymbridge/gymbridge/envs"
)

// tag is what a field's `gym:"name,option,…"` says.
type tag struct {
	name  string
	skip  bool
	mask  bool
	limit int // of a slice; 0 if the tag has no max
	// isChoice means that low and high came from n and start.
	isChoice bool
	// low and high are nil where the tag leaves them open.
	low, high envs.Bounds
}

func (t tag) hasBounds() bool { return t.low != nil || t.high != nil }

// These find slips that would otherwise pass for no tag, or for a name.
var (
	mentionsKey  = regexp.MustCompile(`(^|[\s",])gym\s*[:="]`)
	likeAnOption = regexp.MustCompile(`=|^\s*mask\s*$|^\s*(low|high|n|start|max)\s*[ :]\s*[-+.\d]`)
)

func parseTag(all reflect.StructTag) (t tag, err error) {
	text, ok := all.Lookup("gym")
	if !ok && mentionsKey.MatchString(string(all)) {
		return t, errors.New(`write it as gym:"name,option,…", with a space between it and any other tag`)
	}
	if text == "-" {
		return tag{skip: true}, nil
	}
	options := strings.Split(text, ",")
	if !likeAnOption.MatchString(options[0]) {
		t.name, options = options[0], options[1:]
	}
	if t.name == "-" {
		return t, errors.New(`a field that "-" leaves out takes no options`)
	}
	lists := map[string]envs.Bounds{}
	for _, option := range options {
		key, value, _ := strings.Cut(strings.TrimSpace(option), "=")
		switch {
		case lists[key] != nil:
			return t, fmt.Errorf("it gives %s twice", key)
		case strings.TrimSpace(option) == "mask":
			t.mask = true
		case key == "max":
			if t.limit, err = strconv.Atoi(strings.TrimSpace(value)); err != nil || t.limit < 1 || t.limit > maxElements {
				return t, fmt.Errorf("max must be a whole number from 1 to %d", maxElements)
			}
			lists[key] = envs.Bounds{float64(t.limit)}
		case key == "low" || key == "high" || key == "n" || key == "start":
			if lists[key] = parseNumbers(value); lists[key] == nil {
				return t, fmt.Errorf("%s needs a number, or one for each element with spaces between", key)
			}
		default:
			return t, fmt.Errorf("%q is no option; there are low=, high=, n=, start=, max= and mask", option)
		}
	}
	t.low, t.high = lists["low"], lists["high"]
	n, start := lists["n"], lists["start"]
	switch {
	case t.mask && (len(lists) > 0 || t.name != ""):
		return t, errors.New("a mask takes no name and no other option")
	case n == nil && start != nil:
		return t, errors.New("start needs n, the number of choices")
	case n == nil:
		return t, nil
	case t.hasBounds():
		return t, errors.New("give n for a choice, or low and high for a quantity, but not both")
	}
	return t, t.setChoices(n, start)
}

func (t *tag) setChoices(n, start envs.Bounds) error {
	if start == nil {
		start = envs.Bounds{0}
	}
	if len(n) > 1 && len(start) > 1 && len(n) != len(start) {
		return fmt.Errorf("n has %d numbers, but start has %d", len(n), len(start))
	}
	t.isChoice, t.low = true, start
	for i := range max(len(n), len(start)) {
		if n.At(i) < 1 || n.At(i) > maxElements || n.At(i) != math.Trunc(n.At(i)) {
			return fmt.Errorf("n must be a whole number from 1 to %d", maxElements)
		}
		t.high = append(t.high, start.At(i)+n.At(i)-1)
	}
	return nil
}

// parseNumbers returns nil unless text is a list of numbers.
func parseNumbers(text string) (list envs.Bounds) {
	for word := range strings.FieldsSeq(text) {
		x, err := strconv.ParseFloat(word, 64)
		if err != nil || math.IsNaN(x) {
			return nil
		}
		list = append(list, x)
	}
	return list
}

// snakeCase turns CPULoad into cpu_load.
func snakeCase(name string) string {
	var out strings.Builder
	letters := []rune(name)
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' &&
			(!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}
