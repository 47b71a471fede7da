package compare

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// splitByArgs compares the runs on one env id, apart for each set of arguments.
func splitByArgs(runs []*Member, by Measure) []*Env {
	byArgs := func(r *Member) string { return fmt.Sprintf("%q", r.args) }
	isMonitor := func(r *Member) bool { return r.algo == "" }
	var notes []string
	own := partition(slices.DeleteFunc(slices.Clone(runs), isMonitor), byArgs)
	if len(own) == 1 && len(own[0][0].args) > 0 && len(own[0]) < len(runs) {
		notes = append(notes, fmt.Sprintf("Monitor files record no env arguments; took them to have %s too.", describeArgs(own[0][0].args)))
		for _, r := range runs {
			r.args = own[0][0].args
		}
	}
	parts := partition(runs, byArgs)
	return collect(parts, func(part []*Member) *Env {
		e, args := &Env{ID: part[0].env, Measure: by, Notes: notes}, part[0].args
		e.Args, e.EvalArgs, e.ResetOptions = splitArgs(args)
		if len(parts) > 1 && len(args) > 0 {
			e.ID += " " + describeArgs(telling(args, parts))
		}
		resolveAuto(part)
		e.judge(groupRuns(part))
		return e
	})
}

// telling leaves out the args that all parts share, unless no others remain.
func telling(args map[string]string, parts [][]*Member) map[string]string {
	differing := maps.Clone(args)
	maps.DeleteFunc(differing, func(name, value string) bool {
		return !slices.ContainsFunc(parts, func(part []*Member) bool {
			other, ok := part[0].args[name]
			return !ok || other != value
		})
	})
	if len(differing) == 0 {
		return args
	}
	return differing
}

// describeArgs stays short enough for a title and a file name.
func describeArgs(args map[string]string) string {
	const longest = 60
	text := strings.Join(collect(slices.Sorted(maps.Keys(args)), func(name string) string {
		return name + "=" + cmp.Or(args[name], "None")
	}), " ")
	if len(text) > longest {
		return fmt.Sprintf("%.*s… %.4x", longest-10, text, sha256.Sum256([]byte(text)))
	}
	return text
}

// envFile is an env in a Python file, with the runs on it.
type envFile struct {
	id string
	// name is the file's own name and the class. content, which stands for the
	// file's bytes and the class, is empty if the file is gone.
	name, content string
	runs          []*Member
}

// unifyFiles gives one id to the runs on one env file, wherever it lay.
func unifyFiles(runs []*Member) (notes []string) {
	var present, gone []*envFile
	for _, part := range partition(runs, func(r *Member) string { return r.env }) {
		id, class := part[0].env, runfolder.EnvName(part[0].env)
		path, name, isFile := pythonFile(id)
		if !isFile {
			continue
		}
		file := &envFile{id: id, name: name, runs: part}
		if source, err := os.ReadFile(path); err != nil {
			gone = append(gone, file)
		} else {
			file.content = fmt.Sprintf("%x %s", sha256.Sum256(source), class)
			present = append(present, file)
		}
	}
	var distinct []*envFile
	for _, file := range slices.Concat(present, gone) {
		matches := slices.DeleteFunc(slices.Clone(distinct), func(other *envFile) bool { return !file.matches(other) })
		if len(matches) != 1 {
			distinct = append(distinct, file)
			continue
		}
		first, reason := matches[0], "the files are the same"
		if file.content == "" {
			reason = "the file is gone, and has the same name"
		}
		notes = append(notes, fmt.Sprintf("Took %s for %s: %s.", shortPath(file.id, []string{first.id}), shortPath(first.id, []string{file.id}), reason))
		for _, r := range file.runs {
			r.env = first.id
		}
		first.runs = append(first.runs, file.runs...)
	}
	return notes
}

// matches goes by the content, or for a file that is gone, by its name. One
// env gives one result for a seed, so two results show two envs.
func (f *envFile) matches(other *envFile) bool {
	if f.content != "" {
		return f.content == other.content
	}
	return f.name == other.name && !slices.ContainsFunc(f.runs, func(a *Member) bool {
		return slices.ContainsFunc(other.runs, func(b *Member) bool {
			return a.Seed == b.Seed && a.groupKey() == b.groupKey() && maps.Equal(a.args, b.args) && !a.repeats(b)
		})
	})
}
