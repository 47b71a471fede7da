package compare

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// withhold replaces the values in a config that a report may not show. Equal values
// get the same alias, so that groups stay as they are.
func (s *search) withhold(dir string, config map[string]any) {
	all := []any{config["env_args"], config["eval_env_args"], config["reset_options"]}
	wrappers, _ := config["wrappers"].([]any)
	for _, item := range wrappers {
		withArgs, _ := item.(map[string]any)
		for _, args := range withArgs {
			all = append(all, args)
		}
	}
	for _, args := range all {
		args, _ := args.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(args)) {
			if !redact.Allows(name, args[name]) {
				args[name] = s.alias(dir, name, args[name])
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		text, isText := config[key].(string)
		if _, err := settings.Of(&experiment.Config{}).Find(key); isText && err != nil && !redact.Allows(key, text) { // of the learner
			config[key] = s.alias(dir, key, text)
		}
	}
}

// alias stands in for a private value. The first run with that value has it in the file config, under name.
type alias struct {
	mark, config, name string
	value              any
}

func (s *search) alias(dir, name string, value any) string {
	i := slices.IndexFunc(s.aliases, func(a alias) bool { return spell(a.value) == spell(value) })
	if i < 0 {
		i = len(s.aliases)
		s.aliases = append(s.aliases, alias{fmt.Sprintf("%s-%d", redact.Mark, i+1), filepath.Join(dir, runfolder.Config), name, value})
	}
	return s.aliases[i].mark
}

var aliasMark = regexp.MustCompile(redact.Mark + `-\d+`)

// legend says where to find the value of each alias that text shows. The name of an earlier
// release's sweep folder may spell out a private value, which a legend that is to be shared leaves out.
func (r *Report) legend(text string, shared bool) (notes []string) {
	shown := aliasMark.FindAllString(text, -1)
	var private []envs.Args
	for _, a := range r.aliases {
		private = append(private, envs.Args{a.name: a.value})
	}
	for _, a := range r.aliases {
		if !slices.Contains(shown, a.mark) {
			continue
		}
		if stem, values, hasValues := strings.Cut(a.config, "="); shared && hasValues {
			a.config = stem + "=" + redact.Text(values, private...)
		}
		notes = append(notes, fmt.Sprintf("%s is the value of %s in %s.", a.mark, a.name, a.config))
	}
	return notes
}

// shortPath returns the least of a path's end that tells it from the others.
func shortPath(path string, others []string) string {
	ending := func(path string, n int) string {
		names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' })
		return strings.Join(names[max(0, len(names)-n):], "/")
	}
	for n := 1; n < len(path); n++ {
		if !slices.ContainsFunc(others, func(other string) bool { return other != path && ending(other, n) == ending(path, n) }) {
			return ending(path, n)
		}
	}
	return path
}

// ShortName names an env or a wrapper for a report. One in a file loses its folder, and one
// that the Python package has pickled loses its file, as far as the others allow.
func ShortName(name string, others ...string) string {
	path, _, isFile := pythonFile(name)
	class := runfolder.EnvName(name)
	switch {
	case !isFile:
		return name
	case runfolder.IsPickledEnv(filepath.Base(path)) && !slices.ContainsFunc(others, func(other string) bool { return other != name && runfolder.EnvName(other) == class }):
		return class
	}
	return shortPath(name, others)
}

// shortenPaths does the same for the runs' envs, and for their settings that name a file.
func shortenPaths(runs []*Member) {
	ids := collect(runs, func(r *Member) string { return r.env })
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, r := range runs {
		r.env = ShortName(r.env, ids...)
	}
	for _, key := range []string{"init_from", "demos"} {
		paths := slices.Compact(slices.Sorted(slices.Values(collect(runs, func(r *Member) string { return r.settings[key] }))))
		for _, r := range runs {
			if filepath.IsAbs(r.settings[key]) {
				r.settings[key] = shortPath(r.settings[key], paths)
			}
		}
	}
}
