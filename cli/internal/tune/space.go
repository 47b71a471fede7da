package tune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// ownSpace returns the learner's space as KEY=VALUES pairs.
func ownSpace(algo string) ([]string, error) {
	found, err := catalog.Find(algo)
	return found.Search, err
}

// searchPairs turns a YAML map into what --search takes. A list is of choices.
func searchPairs(node *yaml.Node) (pairs []string, err error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	entries, err := settings.Entries(node)
	for _, entry := range entries {
		var value any
		if err := entry.Value.Decode(&value); err != nil {
			return nil, err
		}
		text := cmp.Or(entry.Value.Alias, entry.Value).Value
		switch value := value.(type) {
		case map[string]any:
			inner := append(slices.Sorted(maps.Keys(value)), "NAME")[0]
			return nil, fmt.Errorf("line %d: %s has a map; give each of its keys a line, as in `%[2]s.%s: [1, 2]`", entry.Value.Line, entry.Key, inner)
		case []any:
			list := settings.Text(value)
			text = "choice(" + list[1:len(list)-1] + ")"
		}
		pairs = append(pairs, entry.Key+"="+text)
	}
	return pairs, err
}

// space is the settings to search, in the order of their keys.
type space []dimension

// keep is the word that takes a key out of the search.
const keep = "keep"

// newSpace reads KEY=VALUES pairs. The last word on a key holds.
func newSpace(algo string, pairs []string) (s space, err error) {
	found, err := catalog.Find(algo)
	if err != nil {
		return nil, err
	}
	blank := func() settings.Fields { return fieldsOf(&experiment.Config{Learner: found.Default()}) }
	fields := blank()
	// These say what a trial is and how it is scored, or cannot change what it learns.
	barred := append(slices.Collect(maps.Keys(fields.IgnoredByCompare().Texts())), "algo", "env", "seed", "steps", "preset", "stop_at_return", "isolate")
	dimensions := map[string]dimension{}
	for _, pair := range pairs {
		key, text, _ := strings.Cut(pair, "=")
		field, err := fields.Find(key)
		switch {
		case err != nil:
		case slices.Contains(barred, field.Key) || strings.HasPrefix(field.Key, "eval_"):
			err = fmt.Errorf("%s must be the same in every trial; leave it out of the search", field.Key)
		case strings.TrimSpace(text) == keep:
			delete(dimensions, field.Key)
		default:
			dimensions[field.Key], err = parseDimension(func() settings.Field {
				field, _ := blank().Find(key)
				return field
			}, text)
		}
		if err != nil {
			return nil, usage.Errorf("cannot search %s: %w", pair, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(dimensions)) {
		s = append(s, dimensions[key])
	}
	if !slices.ContainsFunc(s, func(d dimension) bool { return len(d.choices) != 1 }) {
		return nil, usage.Errorf("there is nothing to search for %s; give a range, as in --search 'learning_rate=log(1e-5,1e-2)'", algo)
	}
	return s, nil
}

func fieldsOf(config *experiment.Config) settings.Fields { return settings.Of(config, config.Learner) }

func (s space) texts() map[string]string {
	texts := map[string]string{}
	for _, d := range s {
		texts[d.key] = d.String()
	}
	return texts
}

// point is a value for each key of a space.
type point map[string]string

func (s space) point(places []float64) point {
	p := point{}
	for i, d := range s {
		p[d.key] = d.value(places[i])
	}
	return p
}

// pointOf returns the values that a config has.
func (s space) pointOf(config *experiment.Config) point {
	p := point{}
	for _, d := range s {
		field, _ := fieldsOf(config).Find(d.key) // newSpace has found it
		p[d.key] = field.String()
	}
	return p
}

func (s space) places(p point) []float64 {
	places := make([]float64, len(s))
	for i, d := range s {
		places[i] = d.place(p[d.key])
	}
	return places
}

// changes returns KEY=VALUE pairs in the order of the keys, which puts net_arch before net_arch.pi.
func (p point) changes() (changes []string) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		changes = append(changes, key+"="+p[key])
	}
	return changes
}

func (p point) String() string { return strings.Join(p.changes(), " ") }
