// Package zoo turns an entry of an RL Baselines3 Zoo file into our settings.
// docs/zoo.md says what each key becomes.
package zoo

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// File is a YAML file whose top level maps env ids to settings.
type File struct {
	path    string
	entries []entry
	aliased map[*yaml.Node]bool
	// second is the line at which another YAML document starts, or 0.
	second int
}

type entry struct{ name, value *yaml.Node }

// Parse returns the file at path that holds text, or nil if that is no Zoo file. What is
// wrong with one that cannot be read is left for the reader of our own configs to say.
func Parse(path string, text []byte) *File {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if decoder.Decode(&document) != nil || document.Content[0].Kind != yaml.MappingNode {
		return nil
	}
	readBooleans(&document)
	f := &File{path: path, aliased: map[*yaml.Node]bool{}}
	findAliased(&document, f.aliased)
	if decoder.Decode(&extra) == nil && extra.Content[0].Tag != "!!null" {
		f.second = extra.Line
	}
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		f.entries = append(f.entries, entry{pair[0], cmp.Or(pair[1].Alias, pair[1])})
	}
	if !slices.ContainsFunc(f.entries, entry.isForEnv) {
		return nil
	}
	return f
}

// pyBooleans are the words that PyYAML, unlike YAML 1.2, takes for booleans.
var pyBooleans = map[string]string{
	"yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true",
	"no": "false", "No": "false", "NO": "false", "off": "false", "Off": "false", "OFF": "false",
}

// readBooleans gives those words the Zoo's meaning, where they are values without quotes.
func readBooleans(node *yaml.Node) {
	if word, ok := pyBooleans[node.Value]; ok && node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Tag, node.Value = "!!bool", word
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			readBooleans(child)
		}
	}
}

func (e entry) isSearch() bool { return settings.Canonical(e.name.Value) == "search" }

// TakeSearch removes the top-level search key, and returns its value or nil.
func (f *File) TakeSearch() *yaml.Node {
	i := slices.IndexFunc(f.entries, entry.isSearch)
	if i < 0 {
		return nil
	}
	search := f.entries[i].value
	f.entries = slices.Delete(f.entries, i, i+1)
	return search
}

var (
	version = regexp.MustCompile(`-v\d+$`)
	// ownMaps are our settings whose keys are the env's to choose.
	ownMaps = regexp.MustCompile(`^(env_args|eval_env_args|reset_options)(\.|$)`)
)

// isForEnv tells an env's entry from a setting of ours, also from a misspelt one.
func (e entry) isForEnv() bool {
	name := e.name.Value
	if e.value.Kind != yaml.MappingNode || ownMaps.MatchString(settings.Canonical(name)) {
		return false
	}
	return name == "default" || name == "atari" || version.MatchString(name) ||
		slices.ContainsFunc(e.value.Content, func(n *yaml.Node) bool { return n.Value == "n_timesteps" })
}

var settingName = regexp.MustCompile(`^[a-z][\w.]*$`)

// isMisplaced reports whether a top-level key is a setting that has lost its indent, which no env
// would get. A value that an alias refers to is in use wherever it stands.
func (e entry) isMisplaced(aliased map[*yaml.Node]bool) bool {
	switch {
	case aliased[e.value]:
		return false
	case e.value.Kind != yaml.MappingNode:
		return true
	}
	// The entry of a class may lack both a version and n_timesteps, but its name does not look like a setting's.
	return !e.isForEnv() && settingName.MatchString(e.name.Value)
}

// findAliased adds the nodes that aliases below node refer to.
func findAliased(node *yaml.Node, aliased map[*yaml.Node]bool) {
	if node.Alias != nil {
		aliased[node.Alias] = true
	}
	for _, child := range node.Content {
		findAliased(child, aliased)
	}
}

// Run is what a file means for one learner on one env.
type Run struct {
	Algo, Env string
	// Changes are KEY=VALUE pairs that make the whole config.
	Changes []string
	// Note says which entry they come from.
	Note string
}

// Run returns the entry for the algo and env that flags name. Flags are
// KEY=VALUE pairs, and win over the entry.
func (f *File) Run(flags []string) (Run, error) {
	given := map[string]string{}
	for _, flag := range flags {
		key, value, _ := strings.Cut(flag, "=")
		given[settings.Canonical(key)] = strings.TrimSpace(value)
	}
	if given["algo"] == "" || given["env"] == "" {
		return Run{}, usage.Errorf("%s is an RL Zoo file, so name the learner and the env, as in: %s train ppo CartPole-v1 --config %[1]s", f.path, usage.Program())
	}
	if preset, ok := given["preset"]; ok && !strings.EqualFold(preset, "reference") {
		return Run{}, usage.Errorf("%s is an RL Zoo file, so what it leaves out is Stable-Baselines3's default and not a preset's; leave out --preset or --config", f.path)
	}
	algo, err := catalog.Find(given["algo"])
	if err != nil {
		return Run{}, err
	}
	run := Run{Algo: algo.Name, Env: given["env"]}
	e, err := f.find(run.Env)
	if err != nil {
		return Run{}, err
	}
	changes, err := translate(e, algo, flags, given)
	if err != nil {
		return Run{}, usage.Errorf("%s, in the entry %s: %w", f.path, e.name.Value, err)
	}
	run.Changes = slices.Concat(changes, flags)
	run.Note = fmt.Sprintf("%s on %s takes the RL Zoo entry %s (%s, line %d), over Stable-Baselines3's defaults", run.Algo, envname.Short(run.Env), e.name.Value, f.path, e.name.Line)
	if others := f.versionsOf(run.Env); len(others) > 0 && e.name.Value == "default" {
		run.Note += fmt.Sprintf("; the entry %s is for another version of the env", others[0].name.Value)
	}
	return run, nil
}

func (f *File) where(keep func(name string) bool) []entry {
	return slices.DeleteFunc(slices.Clone(f.entries), func(e entry) bool { return !keep(e.name.Value) })
}

func (f *File) versionsOf(env string) []entry {
	family := func(name string) string { return version.ReplaceAllString(envname.Short(name), "") }
	return f.where(func(name string) bool { return family(name) == family(env) })
}

// find takes the env's own entry, or else "atari" for a game and "default" for the rest.
func (f *File) find(env string) (entry, error) {
	if f.second > 0 {
		return entry{}, usage.Errorf("%s, line %d: a second YAML document starts; keep all the entries in one", f.path, f.second)
	}
	var names []string
	for _, e := range f.entries {
		if e.isSearch() {
			return entry{}, usage.Errorf("%s, line %d: search is for %s tune, and only once; remove it", f.path, e.name.Line, usage.Program())
		}
		if e.isMisplaced(f.aliased) && e.name.Value != envname.Short(env) {
			return entry{}, usage.Errorf("%s, line %d: %s is not an env with settings under it; in an RL Zoo file, indent each setting under its env", f.path, e.name.Line, e.name.Value)
		}
		names = append(names, e.name.Value)
	}
	fallback := "default"
	if envname.IsAtari(env) {
		fallback = "atari"
	}
	choices := [][]entry{
		f.where(func(name string) bool { return name == env }),
		f.where(func(name string) bool {
			return settings.Canonical(envname.Short(name)) == settings.Canonical(envname.Short(env))
		}),
	}
	if !version.MatchString(env) {
		choices = append(choices, f.versionsOf(env))
	}
	for _, found := range append(choices, f.where(func(name string) bool { return name == fallback })) {
		switch {
		case len(found) == 1:
			return found[0], nil
		case len(found) > 1:
			return entry{}, usage.Errorf("%s has two entries that fit %s, on lines %d and %d; keep one, or name the env in full", f.path, env, found[0].name.Line, found[1].name.Line)
		}
	}
	return entry{}, usage.Errorf("%s has no entry for %s, and none called %s; the nearest is %s", f.path, envname.Short(env), fallback, suggest.Nearest(envname.Short(env), names))
}
