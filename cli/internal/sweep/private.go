package sweep

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Shown returns the value of a learner's setting as a name or a report may show it.
// What is no setting stays as it is.
func Shown(algo, key, value string) string {
	learner, err := catalog.Find(algo)
	if err != nil {
		return value
	}
	fields := blankFields(learner)
	field, err := fields.Find(key)
	if err != nil || value == `""` {
		return value
	}
	if field.Set(value) != nil {
		return redact.Mark
	}
	before := field.String()
	if fields.Redact(); field.String() != before {
		value = field.String()
	}
	return withoutListTags(value)
}

// noteWithheld tells where the grid values are that the runs' names leave out.
func noteWithheld(log io.Writer, runs []*Run) {
	keys := map[string]bool{}
	for _, r := range runs {
		for key, shown := range r.Settings {
			if strings.Contains(shown, redact.Mark) {
				keys[key] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		fmt.Fprintf(log, "note: %s may be private, so it appears as %s; each run's %s has its value\n", key, redact.Mark, runfolder.Config)
	}
}

// Difference says that a folder has one value of a setting, and not the one that is asked for.
func Difference(algo, key, stored, asked string) string {
	if stored, asked = Shown(algo, key, stored), Shown(algo, key, asked); stored == asked {
		return "another " + key
	}
	return key + " " + stored + ", not " + asked
}

// scrub takes the private arguments of a config out of an error's text.
func scrub(err error, c *experiment.Config) error {
	if err == nil {
		return nil
	}
	args := []envs.Args{c.EnvArgs, c.EvalEnvArgs, c.ResetOptions}
	for _, wrapper := range c.Wrappers {
		args = append(args, wrapper.Args)
	}
	return usage.As(err, errors.New(redact.Text(err.Error(), args...)))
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
