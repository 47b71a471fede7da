package settings

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
)

// Entry is a key and its value in a YAML file.
type Entry struct {
	Key   string
	Value *yaml.Node
}

// ReadYAML returns the entries of a file that holds one map of settings.
func ReadYAML(r io.Reader) ([]Entry, error) {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(r)
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w; write one `key: value` a line, in UTF-8, and use plain spaces, not tabs", err)
	}
	if err := decoder.Decode(&extra); err == nil && extra.Content[0].Tag != "!!null" {
		return nil, fmt.Errorf("line %d: a second YAML document starts; keep one run to a file", extra.Line)
	}
	return Entries(document.Content[0])
}

// Entries returns the entries of a YAML map. Those with a dot in their key come
// last, so that net_arch does not reset a net_arch.pi on the line above it.
func Entries(node *yaml.Node) ([]Entry, error) {
	if node.Kind != yaml.MappingNode && node.Tag != "!!null" {
		return nil, fmt.Errorf("line %d: expected one `key: value` a line, with a space after the colon", node.Line)
	}
	var entries []Entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := Canonical(pair[0].Value)
		if first, repeated := lines[key]; repeated {
			return nil, fmt.Errorf("line %d: %s is already set on line %d; keep one", pair[0].Line, key, first)
		}
		lines[key] = pair[0].Line
		entries = append(entries, Entry{key, pair[1]})
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Count(a.Key, ".") - strings.Count(b.Key, ".") })
	return entries, nil
}

// Apply sets each entry in turn.
func (fs Fields) Apply(entries []Entry) error {
	if i := slices.IndexFunc(entries, isVersion); i >= 0 {
		if err := checkVersion(entries[i].Value.Value); err != nil {
			return fmt.Errorf("line %d: %w", entries[i].Value.Line, err)
		}
	}
	for _, entry := range entries {
		if isVersion(entry) {
			continue
		}
		field, err := fs.Find(entry.Key)
		if err == nil {
			err = field.SetNode(entry.Value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", entry.Value.Line, err)
		}
	}
	return nil
}

// YAML returns a file from which [ReadYAML] and [Fields.Apply] restore the settings.
func (fs Fields) YAML() []byte {
	out := fmt.Appendf(nil, "%s: %d\n", VersionKey, formatVersion)
	for _, f := range fs {
		out = fmt.Appendf(out, "%s: %s\n", f.Key, f)
	}
	return out
}

// Node returns the map of [Fields.YAML].
func (fs Fields) Node() *yaml.Node {
	node, _ := parseNode(string(fs.YAML()))
	return node
}

// String returns the value as YAML on one line.
func (f Field) String() string {
	if word := f.nilWord(); word != "" && f.value.IsNil() {
		return word
	}
	if f.arg != "" {
		inMap := flow(toNode([]any{f.value.Interface().(envs.Args)[f.arg]})) // where a comma needs quotes
		return inMap[1 : len(inMap)-1]
	}
	return flow(toNode(reflect.Indirect(f.value).Interface()))
}

// Text returns a value as it would be typed after "key=".
func Text(value any) string { return flow(toNode(value)) }

// Spell returns the one spelling of a value as typed after "key=". It sets the value.
func (f Field) Spell(text string) (string, error) {
	if err := f.Set(text); err != nil {
		return "", err
	}
	if len(f.parts) == 0 || !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return f.String(), nil
	}
	var given []string
	for i, name := range f.partNames() {
		if !f.parts[i].value.IsZero() {
			given = append(given, name+": "+f.parts[i].String())
		}
	}
	return "{" + strings.Join(given, ", ") + "}", nil
}

func toNode(value any) *yaml.Node {
	node := &yaml.Node{}
	switch value := value.(type) {
	case envs.Args:
		return toNode(map[string]any(value))
	case []envs.Wrapper:
		return toNode(wrapperItems(value))
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, toNode(key), toNode(value[key]))
		}
		return node
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, toNode(item))
		}
		return node
	case bool, int, uint64:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	case float64:
		// The encoder would write 3.0 as 3, which a Python env can tell apart.
		if value == math.Trunc(value) && math.Abs(value) < 1e21 {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(value, 'f', 1, 64)}
		}
	case string:
		if parseArg(value) != any(value) || strings.ContainsAny(value, "\n\r") {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: value, Style: yaml.DoubleQuotedStyle}
		}
	}
	_ = node.Encode(value) // fails only for types that no setting has
	return node
}

// String returns the entry as YAML on one line.
func (e Entry) String() string { return e.Key + ": " + flow(e.Value) }

// plainScalar matches a scalar that the encoder writes as it is.
var plainScalar = regexp.MustCompile(`^-?\w[\w.+-]*$`)

// flow writes a node on one line.
func flow(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && plainScalar.MatchString(node.Value) { // Starting an encoder is slow.
		return node.Value
	}
	line := withoutComments(node)
	if node.Kind != yaml.ScalarNode {
		line.Style = yaml.FlowStyle
	}
	line.Tag = ""
	text, _ := yaml.Marshal(line)
	return strings.TrimSuffix(string(text), "\n")
}

func withoutComments(node *yaml.Node) *yaml.Node {
	bare := *node
	bare.HeadComment, bare.LineComment, bare.FootComment, bare.Anchor, bare.Content = "", "", "", "", nil
	for _, child := range node.Content {
		bare.Content = append(bare.Content, withoutComments(child))
	}
	return &bare
}

func parseNode(text string) (*yaml.Node, error) {
	var document, rest yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	// The first call stops at a closing bracket or quote, whatever follows it.
	if decoder.Decode(&document) != nil || len(document.Content) == 0 || !errors.Is(decoder.Decode(&rest), io.EOF) {
		return nil, errType
	}
	return document.Content[0], nil
}
