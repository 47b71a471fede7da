package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
)

// Set gives the setting a value as typed after "key=".
func (f Field) Set(text string) error {
	if f.arg != "" {
		return f.SetNode(toNode(parseArg(text)))
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: strings.TrimSpace(text)}
	isParts := len(f.parts) > 0 && strings.HasPrefix(node.Value, "{")
	if isParts { // YAML wants a space after each colon, and Python's tuples as lists
		text = strings.NewReplacer(":", ": ", "(", "[", ")", "]").Replace(text)
	}
	if _, isWrappers := f.value.Interface().([]envs.Wrapper); isWrappers {
		return f.SetNode(toNode(ParseWrapper(text)))
	}
	if f.value.Kind() == reflect.Map {
		text = tagTuples(text)
	}
	if isParts || f.value.Kind() == reflect.Map || f.value.Kind() == reflect.Slice && strings.HasPrefix(node.Value, "[") {
		if parsed, err := parseNode(text); err == nil {
			node = parsed
		}
	}
	return f.SetNode(node)
}

// SetAsShown undoes [Field.String], which unlike a user may put quotes around a text.
func (f Field) SetAsShown(text string) error {
	if node, err := parseNode(text); err == nil && f.value.Kind() == reflect.String {
		return f.SetNode(node)
	}
	return f.Set(text)
}

// SetNode gives the setting a value from a YAML file. Env arguments add to
// those already there.
func (f Field) SetNode(node *yaml.Node) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if f.arg != "" {
		node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{toNode(f.arg), node}}
	}
	if len(f.parts) > 0 && node.Kind == yaml.MappingNode {
		return f.setParts(node)
	}
	value, err := f.parse(node)
	if err == nil && f.allows(reflect.ValueOf(value)) {
		f.value.Set(reflect.ValueOf(value))
		for _, part := range f.parts {
			part.value.SetZero()
		}
		return nil
	}
	message := fmt.Sprintf("%s is %s; it must be %s", f.Key, cmp.Or(flow(node), "empty"), f.Allowed())
	if f.value.Kind() != reflect.Slice && withComma.MatchString(node.Value) {
		message += " (write numbers without commas, as 1_000_000 or 0.5)"
	}
	return errors.New(message)
}

func (f Field) setParts(node *yaml.Node) error {
	for pair := range slices.Chunk(node.Content, 2) {
		i := slices.Index(f.partNames(), Canonical(pair[0].Value))
		if i < 0 {
			return fmt.Errorf("%s has no part %q; there are: %s", f.Key, pair[0].Value, strings.Join(f.partNames(), ", "))
		}
		if err := f.parts[i].SetNode(pair[1]); err != nil {
			return err
		}
	}
	return nil
}

var (
	withComma = regexp.MustCompile(`^-?\d+,\d`)
	errType   = errors.New("wrong type")
)

func (f Field) parse(node *yaml.Node) (any, error) {
	text, lower := node.Value, strings.ToLower(node.Value)
	if word := f.nilWord(); word != "" && (lower == word || isNull(lower)) {
		return reflect.Zero(f.value.Type()).Interface(), nil
	}
	switch current := f.value.Interface().(type) {
	case []int:
		return parseList(node, ParseCount)
	case []string:
		return parseList(node, func(text string) (string, error) { return text, nil })
	case []envs.Wrapper:
		return parseWrappers(node)
	case envs.Args:
		return mergeArgs(current, node)
	}
	if f.tag.Get("map") == "text" && node.Kind != yaml.SequenceNode {
		return strings.Trim(cmp.Or(text, flow(node)), `'"`), nil // [Field.String] quotes the text of a map.
	} else if node.Kind != yaml.ScalarNode {
		return nil, errType
	}
	switch f.value.Interface().(type) {
	case bool:
		return parseBool(lower)
	case *bool:
		b, err := parseBool(lower)
		return &b, err
	case int:
		return ParseCount(text)
	case *int:
		n, err := ParseCount(text)
		return &n, err
	case uint64:
		return parseUnsigned(text)
	case float64:
		return parseNumber(text)
	case *float64:
		x, err := parseNumber(text)
		return &x, err
	case time.Duration:
		if seconds, err := parseNumber(text); err == nil {
			text = strconv.FormatFloat(seconds, 'f', -1, 64) + "s"
		}
		return time.ParseDuration(text)
	}
	if group, rest, grouped := strings.Cut(text, "/"); grouped && strings.Contains(f.tag.Get("oneof"), "/*") {
		return strings.ToLower(group) + "/" + rest, nil
	} else if f.tag.Get("oneof") != "" {
		return lower, nil
	}
	if node.Tag == "!!null" {
		return "", nil
	}
	return text, nil
}

func isNull(lower string) bool { return lower == "null" || lower == "none" || lower == "~" }

func parseBool(lower string) (bool, error) {
	switch lower {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(lower)
}

func parseNumber(text string) (float64, error) {
	return strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
}

var multipliers = strings.NewReplacer("k", "e3", "K", "e3", "M", "e6")

// ParseCount reads a whole number as people type it: 1000000, 1_000_000, 1e6 or 1M.
func ParseCount(text string) (int, error) {
	x, err := parseNumber(multipliers.Replace(strings.TrimSpace(text)))
	if err != nil || x != math.Trunc(x) || math.Abs(x) >= 1<<53 {
		return 0, fmt.Errorf("%q is not a whole number; write it as 1000000, 1_000_000 or 1e6", text)
	}
	return int(x), nil
}

func parseUnsigned(text string) (uint64, error) {
	if n, err := ParseCount(text); err == nil && n >= 0 {
		return uint64(n), nil
	}
	return strconv.ParseUint(text, 10, 64) // too large for a float64 to hold exactly
}

// parseList reads a YAML list, or a scalar such as "64,64" or "(64, 64)".
func parseList[T any](node *yaml.Node, parse func(string) (T, error)) ([]T, error) {
	items := node.Content
	if node.Kind == yaml.MappingNode {
		return nil, errType
	}
	for text := range strings.FieldsFuncSeq(strings.Trim(node.Value, "()"), func(r rune) bool { return r == ',' || r == ' ' }) {
		items = append(items, &yaml.Node{Kind: yaml.ScalarNode, Value: text})
	}
	list := []T{}
	for _, item := range items {
		value, err := parse(item.Value)
		if err != nil || item.Kind != yaml.ScalarNode {
			return nil, errType
		}
		list = append(list, value)
	}
	return list, nil
}
