package logs

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// use is a place where a run names an env or a wrapper.
type use struct {
	name *string
	run  *Run
}

func (u use) String() string { return *u.name }

// nameFiles gives each env, wrapper, module and input file one short name, wherever it lay. It makes the wrappers a setting.
func (c *Collection) nameFiles() {
	own := seq.Filter(c.runs, func(r *Run) bool { return !r.IsMonitor() })
	var wrappers []use
	for _, r := range own {
		r.setWrappers(envname.Short)
		for i := range r.wrappers {
			wrappers = append(wrappers, use{&r.wrappers[i].name, r})
		}
	}
	c.unify(seq.Map(c.runs, func(r *Run) use { return use{&r.env, r} }))
	c.unify(wrappers)
	for _, key := range []string{"network", "aux_loss"} {
		named := seq.Filter(own, func(r *Run) bool { return strings.Contains(r.settings[key], ":") })
		modules := seq.Map(named, func(r *Run) use { return use{new(r.settings[key]), r} })
		for _, r := range named {
			r.settings[key] = envname.Short(r.settings[key]) // Runs whose files are gone are matched by their other settings.
		}
		c.unify(modules)
		for _, u := range modules {
			u.run.settings[key] = *u.name
		}
	}
	for _, key := range []string{"init_from", "demos"} {
		paths := seq.Distinct(seq.Map(own, func(r *Run) string { return r.settings[key] }))
		for _, r := range own {
			if filepath.IsAbs(r.settings[key]) {
				r.settings[key] = shortPath(r.settings[key], paths)
			}
		}
	}
	opponents := seq.Distinct(seq.Map(own, func(r *Run) string { return r.args[opponentKey] }))
	for _, r := range own {
		if filepath.IsAbs(r.args[opponentKey]) {
			r.args[opponentKey] = shortPath(r.args[opponentKey], opponents)
		}
		r.setWrappers(strings.Clone)
	}
}

func (r *Run) setWrappers(name func(string) string) {
	items := seq.Map(r.wrappers, func(w wrapper) string { return name(w.name) + report.If(w.args != "", "("+w.args+")") })
	r.settings["wrappers"] = "[" + strings.Join(items, ",") + "]"
}

// class is an env or a wrapper in a Python file, with its uses.
type class struct {
	id string
	// name leaves out the file's folder. The digest, of the file and the class's name, is empty if the file is gone.
	name, digest string
	uses         []use
}

// unify gives one name to all the uses of a class, and then shortens the names.
func (c *Collection) unify(uses []use) {
	var present, gone, distinct []*class
	for _, same := range seq.GroupBy(uses, use.String) {
		id := same[0].String()
		if path, isFile := pythonFile(id); isFile {
			found := &class{id: id, name: shortPath(id, nil), uses: same}
			if source, err := os.ReadFile(path); err != nil {
				gone = append(gone, found)
			} else {
				found.digest, present = fmt.Sprintf("%x %s", sha256.Sum256(source), envname.Short(id)), append(present, found)
			}
		}
	}
	for _, found := range slices.Concat(present, gone) {
		matches := seq.Filter(distinct, found.matches)
		if len(matches) != 1 {
			distinct = append(distinct, found)
			continue
		}
		first, reason := matches[0], "the files are the same"
		if found.digest == "" {
			reason = "the file is gone, and has the same name"
		}
		c.Notes.Add("Took %s for %s: %s.", shortPath(found.id, []string{first.id}), shortPath(first.id, []string{found.id}), reason)
		for _, u := range found.uses {
			*u.name, first.uses = first.id, append(first.uses, u)
		}
	}
	names := seq.Distinct(seq.Map(uses, use.String))
	for _, u := range uses {
		*u.name = ShortName(*u.name, names...)
	}
}

// matches compares the content, or for a file that is gone, its name. One
// class gives one result for a seed, so two results show two classes.
func (c *class) matches(other *class) bool {
	if c.digest != "" {
		return c.digest == other.digest
	}
	return c.name == other.name && !slices.ContainsFunc(c.uses, func(u use) bool {
		return slices.ContainsFunc(other.uses, func(v use) bool {
			a, b := u.run, v.run
			return a.Seed == b.Seed && envname.Short(a.env) == envname.Short(b.env) && a.groupKey() == b.groupKey() && maps.Equal(a.args, b.args) && !a.Repeats(b)
		})
	})
}

// pythonFile returns the path in path.py:Name.
func pythonFile(name string) (path string, isFile bool) {
	path = strings.TrimSuffix(name, ":"+envname.Short(name))
	return path, path != name && strings.HasSuffix(strings.ToLower(path), ".py")
}

// ShortName names an env or a wrapper for a report. One in a file loses its folder, and one
// that the Python package has pickled loses its file, as far as the others allow.
func ShortName(name string, others ...string) string {
	path, isFile := pythonFile(name)
	isNamesake := func(other string) bool { return other != name && envname.Short(other) == envname.Short(name) }
	switch {
	case !isFile:
		return name
	case envname.IsPickled(filepath.Base(path)) && !slices.ContainsFunc(others, isNamesake):
		return envname.Short(name)
	}
	return shortPath(name, others)
}

// shortPath returns the shortest end of a path that tells it from the others.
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
