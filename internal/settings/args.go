package settings

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
)

// ParseArgs reads env arguments typed as KEY=VALUE. Values keep their types as
// Python or YAML would write them: 3, 3.0, False, None, [1, 2], (1, 2), "3".
// Anything else is text.
func ParseArgs(pairs []string) (envs.Args, error) {
	args := envs.Args{}
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			return nil, fmt.Errorf("the env argument %q has no name or no value; write KEY=VALUE", pair)
		}
		args[key] = parseArg(text)
	}
	return args, nil
}

// quotedText matches a YAML string in quotes at the start of a text.
var quotedText = regexp.MustCompile(`^(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')`)

// tagTuples rewrites each tuple in a list, a map or a tuple with the type tag of [envs.Args].
// A parenthesis within a word or within quotes stays.
func tagTuples(source string) string {
	var out strings.Builder
	var isTuple []bool // for each open parenthesis
	atValue := true
	for len(source) > 0 {
		token := source[:1]
		if atValue {
			token = cmp.Or(quotedText.FindString(source), token)
		}
		source = source[len(token):]
		written := token
		if token == "(" {
			if isTuple = append(isTuple, atValue); atValue {
				written = "{$tuple: ["
			}
		} else if last := len(isTuple) - 1; token == ")" && last >= 0 {
			if isTuple[last] {
				written = "]}"
			}
			isTuple = isTuple[:last]
		}
		switch token {
		case "[", "{", ",":
			atValue = true
		case ":":
			atValue = strings.HasPrefix(source, " ") || strings.LastIndexAny(out.String(), `"'`) == out.Len()-1
		case " ", "(":
		default:
			atValue = false
		}
		out.WriteString(written)
	}
	return out.String()
}

func parseArg(text string) any {
	source := strings.TrimSpace(text)
	if strings.IndexAny(source, "([{") == 0 {
		source = tagTuples(source)
	}
	node, err := parseNode(source)
	if err != nil {
		return text
	}
	// YAML would also find a map in "a: b", and a comment in "1 #2".
	bracketed := node.Style&(yaml.FlowStyle|yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if value, err := argValue(node, 0); err == nil && (bracketed || node.Value == source) {
		return value
	}
	return text
}

func mergeArgs(current envs.Args, node *yaml.Node) (envs.Args, error) {
	value, err := argValue(node, 0)
	if entries, ok := value.(map[string]any); ok && entries["$dict"] != nil {
		value = envs.Args{"": value}.Plain()[""] // the names of arguments are text
	}
	added, ok := value.(map[string]any)
	if err != nil || !ok && value != nil {
		return nil, errType
	}
	merged := envs.Args{}
	maps.Copy(merged, current)
	maps.Copy(merged, added)
	return merged, nil
}

// argValue converts a node to the types of [envs.Args]. It takes no aliases,
// since a few of those can stand for gigabytes.
func argValue(node *yaml.Node, depth int) (any, error) {
	const maxDepth = 16
	if node.Kind == yaml.AliasNode || depth > maxDepth {
		return nil, errType
	}
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = argValue(child, depth+1); err != nil {
			return nil, err
		}
	}
	switch node.Kind {
	case yaml.SequenceNode:
		return items, nil
	case yaml.MappingNode:
		if len(items) == 2 && items[0] == "index" && node.Content[1].Value == "" && items[1] == nil {
			return "{index}", nil // which YAML takes for a map
		}
		return argMap(items), nil
	}
	return argScalar(node)
}

// argMap returns the map of alternating keys and values. If a key is not text, the map has a type tag.
func argMap(items []any) map[string]any {
	entries, pairs, textKeys := map[string]any{}, []any{}, true
	for pair := range slices.Chunk(items, 2) {
		key, isText := pair[0].(string)
		entries[key], pairs, textKeys = pair[1], append(pairs, pair), textKeys && isText
	}
	if !textKeys {
		return map[string]any{"$dict": pairs}
	}
	return entries
}

func argScalar(node *yaml.Node) (any, error) {
	if node.Style == 0 {
		switch node.Value {
		case "None":
			return nil, nil
		case "inf":
			return math.Inf(1), nil
		case "-inf":
			return math.Inf(-1), nil
		}
	}
	var value any
	err := node.Decode(&value)
	switch value.(type) {
	case nil, bool, int, float64:
		if !zeroPadded.MatchString(node.Value) && !strings.EqualFold(node.Value, ".nan") {
			return value, err
		}
	}
	return node.Value, nil
}

// zeroPadded matches labels such as 010, which YAML would read as octal.
var zeroPadded = regexp.MustCompile(`^0\d`)

// Untag removes the type tags from the settings that hold arguments of an env or a wrapper.
func (fs Fields) Untag() {
	for _, f := range fs {
		switch value := f.value.Addr().Interface().(type) {
		case *envs.Args:
			*value = value.Plain()
		case *[]envs.Wrapper:
			*value = slices.Clone(*value)
			for i, w := range *value {
				(*value)[i].Args = w.Args.Plain()
			}
		}
	}
}
