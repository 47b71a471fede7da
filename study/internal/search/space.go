// Package search describes the settings that a study may try, and picks among them with TPE.
package search

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// Space is the settings to search, in the order of their keys.
type Space []Dimension

// Keep is the word that takes a key out of the search.
const Keep = "keep"

// Parse reads KEY=VALUES pairs. A later pair replaces an earlier one with the same key.
func Parse(algo string, pairs []string) (Space, error) {
	// These settings say what a trial is and how it is scored, or cannot change what it learns.
	barred := append(slices.Collect(maps.Keys(values.Blank(algo).IgnoredByCompare().Texts())), "algo", "env", "seed", "steps", "preset", "stop_at_return", "isolate")
	dimensions := map[string]Dimension{}
	for _, pair := range pairs {
		key, text, _ := strings.Cut(pair, "=")
		field, err := values.Blank(algo).Find(key)
		switch {
		case err != nil:
		case slices.Contains(barred, field.Key) || strings.HasPrefix(field.Key, "eval_"):
			err = fmt.Errorf("%s must be the same in every trial; leave it out of the search", field.Key)
		case strings.TrimSpace(text) == Keep:
			delete(dimensions, field.Key)
		default:
			dimensions[field.Key], err = parseDimension(algo, field, text)
		}
		if err != nil {
			return nil, usage.Errorf("cannot search %s: %w", pair, err)
		}
	}
	space := slices.SortedFunc(maps.Values(dimensions), func(a, b Dimension) int { return cmp.Compare(a.Key, b.Key) })
	if !slices.ContainsFunc(space, Dimension.Varies) {
		return nil, usage.Errorf("there is nothing to search for %s; give a range, as in --search 'learning_rate=log(1e-5,1e-2)'", algo)
	}
	return space, nil
}

// Pairs turns the YAML map under a config's search key into KEY=VALUES pairs. A YAML list gives choices.
func Pairs(node *yaml.Node) (pairs []string, err error) {
	if node == nil {
		return nil, nil
	}
	entries, err := settings.Entries(cmp.Or(node.Alias, node))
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

// Point returns the point that has value(d) for each dimension d.
func (s Space) Point(value func(d Dimension) string) values.Point {
	point := values.Point{}
	for _, d := range s {
		point[d.Key] = value(d)
	}
	return point
}

// At returns the point at a place in the unit cube.
func (s Space) At(places []float64) values.Point {
	point := values.Point{}
	for i, d := range s {
		point[d.Key] = d.value(places[i])
	}
	return point
}

// Places is the inverse of At.
func (s Space) Places(point values.Point) []float64 {
	return seq.Map(s, func(d Dimension) float64 { return d.Place(point[d.Key]) })
}

// In returns the values that a config has for the dimensions.
func (s Space) In(fields settings.Fields) values.Point {
	return s.Point(func(d Dimension) string {
		field, _ := fields.Find(d.Key) // Parse has found the key.
		return field.String()
	})
}

// Sample returns n points that are drawn evenly, and are the same in every call.
func (s Space) Sample(n int) (points []values.Point) {
	random := rand.New(rand.NewPCG(0, 0))
	for range n {
		points = append(points, s.At(s.uniform(random)))
	}
	return points
}

// Shown returns a value as a log or a report may show it. Redacted choices get numbers, which tell them apart.
func (d Dimension) Shown(algo, value string) string {
	shown := values.Shown(algo, d.Key, value)
	if i := slices.Index(d.Choices, value); i >= 0 && d.Varies() && shown != value && shown != values.Portable(value) {
		return fmt.Sprintf("%s-%d", shown, i+1)
	}
	return shown
}

// Shown returns the space with its choices as a log or a report may show them.
func (s Space) Shown(algo string) Space {
	return seq.Map(s, func(d Dimension) Dimension {
		if d.kind == "" {
			d.Choices = seq.Map(d.Choices, func(choice string) string { return d.Shown(algo, choice) })
		}
		return d
	})
}
