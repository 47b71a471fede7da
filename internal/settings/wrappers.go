package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"go.yaml.in/yaml/v3"
)

// ParseWrapper reads a list of wrappers, or one item of it, as typed: a name, or
// "NAME: {KEY: VALUE}". It returns what a YAML file would hold.
func ParseWrapper(text string) any {
	if name, args, ok := strings.Cut(text, ": "); ok && strings.IndexAny(strings.TrimSpace(text), "[{\"'") != 0 {
		return map[string]any{strings.TrimSpace(name): parseArg(args)}
	}
	return parseArg(strings.TrimSpace(text))
}

// parseWrappers reads a list in the RL Zoo's form, or a single item.
func parseWrappers(node *yaml.Node) ([]envs.Wrapper, error) {
	value, err := argValue(node, 0)
	items, isList := value.([]any)
	if len(items) == 1 {
		if inner, ok := items[0].([]any); ok { // one --wrapper may hold the whole list, as in --wrapper '[]'
			items = inner
		}
	}
	if !isList && value != nil && value != "" && value != "none" {
		items = []any{value}
	}
	var wrappers []envs.Wrapper
	for _, item := range items {
		var w envs.Wrapper
		switch item := item.(type) {
		case string:
			w.Name = item
		case map[string]any:
			for name, args := range item {
				given, ok := args.(map[string]any)
				if w.Name, w.Args = name, given; len(item) > 1 || !ok && args != nil {
					return nil, errType
				}
			}
		}
		if !strings.ContainsAny(w.Name, ":.") {
			return nil, errType
		}
		wrappers = append(wrappers, w)
	}
	return wrappers, err
}

// wrapperItems undoes parseWrappers.
func wrapperItems(wrappers []envs.Wrapper) (items []any) {
	for _, w := range wrappers {
		if len(w.Args) == 0 {
			items = append(items, w.Name)
		} else {
			items = append(items, map[string]any{w.Name: w.Args})
		}
	}
	return items
}

// KeepArguments returns the named wrappers with the arguments that a policy was
// trained with, for each that was named without any. Where the policy withholds
// some, the named arguments supply those and the rest stay.
func KeepArguments(named, trained []envs.Wrapper) []envs.Wrapper {
	named = slices.Clone(named)
	for i, w := range named {
		at := slices.IndexFunc(trained, func(t envs.Wrapper) bool { return envname.Short(t.Name) == envname.Short(w.Name) })
		if at < 0 {
			continue
		}
		if args := trained[at].Args; w.Args == nil || len(redact.Withheld(args)) > 0 {
			named[i].Args = maps.Clone(args)
			maps.Copy(named[i].Args, w.Args)
		}
		trained = trained[at+1:]
	}
	return named
}
