// Package values spells, compares and redacts the values of settings, which studies handle as text.
package values

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// Point gives a value to each of some settings, as it would be typed after "key=".
type Point map[string]string

// Changes returns KEY=VALUE pairs in the order of the keys, which puts net_arch before net_arch.pi.
func (p Point) Changes() (changes []string) {
	for _, key := range slices.Sorted(maps.Keys(p)) {
		changes = append(changes, key+"="+p[key])
	}
	return changes
}

func (p Point) String() string { return strings.Join(p.Changes(), " ") }

// Key returns the canonical key of a KEY=VALUE pair.
func Key(pair string) string {
	key, _, _ := strings.Cut(pair, "=")
	return settings.Canonical(key)
}

// Of returns the settings of a run and of its learner.
func Of(config *experiment.Config) settings.Fields { return settings.Of(config, config.Learner) }

// Blank returns fresh settings for a run of a learner. For an unknown learner they are only the run's.
func Blank(algo string) settings.Fields {
	if learner, err := catalog.Find(algo); err == nil {
		return Of(&experiment.Config{Learner: learner.Default()})
	}
	return settings.Of(&experiment.Config{})
}

// Typed returns a setting's value as a change takes it, which is without YAML's quotes.
func Typed(field settings.Field) string {
	text := field.String()
	if strings.IndexAny(text, `"'`) == 0 {
		_ = yaml.Unmarshal([]byte(text), &text)
	}
	return text
}

// Quoted is the inverse of Typed: it returns a value as a config file spells it.
func Quoted(algo, key, value string) string {
	if field, err := Blank(algo).Find(key); err == nil && field.Allowed() == "text" && field.Set(value) == nil {
		return field.String()
	}
	return value
}

// Choices checks values for a setting, and returns the distinct ones in their canonical spelling.
func Choices(algo, key string, texts []string) (choices []string, err error) {
	for _, text := range texts {
		field, err := Blank(algo).Find(key) // Each value needs a blank field, since the entries of a map add up.
		if err != nil {
			return nil, err
		}
		if text, err = field.Spell(text); err != nil {
			return nil, err
		} else if field.Allowed() == "text" {
			text = Typed(field)
		}
		if !slices.Contains(choices, text) {
			choices = append(choices, text)
		}
	}
	return choices, nil
}

// Rewritten returns a value as edit leaves it. A value that the setting cannot have becomes [redact.Mark].
func Rewritten(algo, key, value string, edit func(settings.Fields)) string {
	fields := Blank(algo)
	field, err := fields.Find(key)
	if err != nil || value == `""` {
		return value
	}
	if field.Set(value) != nil {
		return redact.Mark
	}
	before := field.String()
	edit(fields)
	if field.String() == before {
		return value
	}
	return field.String()
}

// Shown returns a value as a name, a log or a report may show it.
func Shown(algo, key, value string) string {
	return withoutListTags(Rewritten(algo, key, value, func(fields settings.Fields) { fields.Redact() }))
}

// Defining returns the settings that show in the result of a run.
func Defining(config *experiment.Config) Point {
	texts := Of(config).Texts()
	for _, field := range Of(config).FreeInSweep() {
		delete(texts, field.Key)
	}
	maps.DeleteFunc(texts, func(key, _ string) bool { return strings.HasPrefix(key, "time.") }) // A timed run records these itself.
	return texts
}

// Differences describes each setting that both points have with different values, as in "gamma 0.9, not 0.5".
func Differences(algo string, stored, asked Point) (differences []string) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if _, both := asked[key]; !both || Portable(stored[key]) == Portable(asked[key]) {
			continue
		}
		if was, now := Shown(algo, key, stored[key]), Shown(algo, key, asked[key]); was == now {
			differences = append(differences, "another "+key)
		} else {
			differences = append(differences, key+" "+was+", not "+now)
		}
	}
	return differences
}

var pickledPath = regexp.MustCompile(`"?(?:/|\w:\\)[^:"]*?(env_[0-9a-f]{12}\.py:\w+)"?`)

// Portable drops the folder of each pickled env or wrapper in a setting's value. Such a file
// is named for what it holds, and moves with its sweep. It also spells a list from Python as one that is typed.
func Portable(value string) string { return withoutListTags(pickledPath.ReplaceAllString(value, "$1")) }

const listTag = "{$list: "

// brace matches quoted text too, so that the braces within it stay.
var brace = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'[^']*'|` + regexp.QuoteMeta(listTag) + `|[{}]`)

// withoutListTags drops the type tag that every list from Python has.
func withoutListTags(value string) string {
	var open []string
	return brace.ReplaceAllStringFunc(value, func(found string) string {
		opener := found
		if last := len(open) - 1; found == "}" && last >= 0 {
			opener, open = open[last], open[:last]
		} else if found[0] == '{' {
			open = append(open, found)
		}
		if opener == listTag {
			return ""
		}
		return found
	})
}
