// Package redact is the one rule for what may leave a run's own config: in a policy
// file, an export, a tracker, a card, a report or a server's reply.
//
// The rule lists what is safe: booleans, and numbers and short plain words under
// harmless names. Every other argument of an env or a wrapper becomes [Mark].
package redact

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
)

// Mark stands in for a value that is withheld.
const Mark = "REDACTED"

// Args returns a copy of args with [Mark] in place of each value that the rule does not allow.
func Args(args envs.Args) envs.Args {
	public := maps.Clone(args)
	for name, value := range args {
		if !rule().Identifier.MatchString(name) {
			delete(public, name)
			public[Mark] = Mark
		} else if !Allows(name, value) {
			public[name] = Mark
		}
	}
	return public
}

// Wrappers returns a copy of wrappers, without their folders and with redacted arguments.
func Wrappers(wrappers []envs.Wrapper) []envs.Wrapper {
	public := slices.Clone(wrappers)
	for i, w := range wrappers {
		public[i] = envs.Wrapper{Name: Name(w.Name), Args: Args(w.Args)}
	}
	return public
}

// Spec returns a copy of spec that may be published.
func Spec(spec envs.Spec) envs.Spec {
	spec.ID, spec.Args, spec.Wrappers, spec.ResetOptions = Name(spec.ID), Args(spec.Args), Wrappers(spec.Wrappers), Args(spec.ResetOptions)
	return spec
}

// Name drops the folder from an env or a wrapper such as /home/me/maze.py:Maze.
// It leaves an id such as ALE/Pong-v5 whole.
func Name(name string) string {
	file := name[:max(0, strings.LastIndex(name, ":"))]
	if !strings.HasSuffix(strings.ToLower(file), ".py") {
		return name
	}
	return name[strings.LastIndexAny(file, `/\`)+1:]
}

// Withheld returns the names of the arguments whose value is [Mark], sorted.
func Withheld(args envs.Args) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if args[name] == Mark {
			names = append(names, name)
		}
	}
	return names
}

// Restore returns a copy of public in which each withheld value is that of own, if own has it.
func Restore(public, own envs.Args) envs.Args {
	restored := maps.Clone(public)
	for _, name := range Withheld(public) {
		if value, ok := own[name]; ok {
			restored[name] = value
		}
	}
	return restored
}

// Check returns an error if an env would get [Mark] in place of an argument.
// The error names the flags that supply the values.
func Check(args, resetOptions envs.Args, wrappers []envs.Wrapper) error {
	var flags []string
	for _, name := range Withheld(args) {
		flags = append(flags, "--env-arg "+name+"=VALUE")
	}
	for _, name := range Withheld(resetOptions) {
		flags = append(flags, "--reset-option "+name+"=VALUE")
	}
	for _, w := range wrappers {
		if names := Withheld(w.Args); len(names) > 0 {
			flags = append(flags, fmt.Sprintf("--wrapper '%s: {%s: VALUE}'", w.Name, strings.Join(names, ": VALUE, ")))
		}
	}
	if len(flags) == 0 {
		return nil
	}
	return fmt.Errorf("some arguments are %s, since only a run's own config.yaml keeps values that may be private; use the run folder, or add %s",
		Mark, strings.Join(flags, " "))
}

// fragment matches the parts of a value that an env may quote alone, such as the password in a URL.
var fragment = regexp.MustCompile(`[\p{L}\p{N}]{4,}`)

// Text returns a message or a name with [Mark] wherever it quotes a value of args
// that the rule does not allow, or a part of such a value.
func Text(text string, args ...envs.Args) string {
	var quotes []string
	for _, own := range args {
		for name, value := range own {
			if !Allows(name, value) {
				for _, leaf := range leaves(value) {
					quotes = append(append(quotes, leaf), fragment.FindAllString(leaf, -1)...)
				}
			}
		}
	}
	slices.SortFunc(quotes, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // the replacer prefers the first
	var pairs []string
	for _, quote := range quotes {
		if len(quote) >= 3 {
			pairs = append(pairs, quote, Mark)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// leaves returns the texts, the numbers and the unusual keys within a value.
func leaves(value any) (all []string) {
	switch value := value.(type) {
	case nil, bool:
	case []any:
		for _, item := range value {
			all = append(all, leaves(item)...)
		}
	case map[string]any:
		for key, item := range value {
			if all = append(all, leaves(item)...); !rule().PlainKey.MatchString(key) {
				all = append(all, key)
			}
		}
	default:
		all = append(all, fmt.Sprint(value))
	}
	return all
}

// viaJSON converts a value to the types of [envs.Args].
func viaJSON(value any) (plain any, ok bool) {
	var args envs.Args
	text, err := json.Marshal(envs.Args{"": value})
	ok = err == nil && json.Unmarshal(text, &args) == nil
	return args[""], ok
}
