package compare

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// wrapper is an item of a config's wrappers. Its args are as a label shows them.
type wrapper struct{ name, args string }

func wrappersOf(config map[string]any) (wrappers []wrapper) {
	items, _ := config["wrappers"].([]any)
	for _, item := range items {
		w := wrapper{name: spell(item)}
		withArgs, _ := item.(map[string]any)
		for name, args := range withArgs {
			if w.name = name; len(spellMap(args)) > 0 {
				w.args = "(" + describeArgs(spellMap(args)) + ")"
			}
		}
		wrappers = append(wrappers, w)
	}
	return wrappers
}

// pythonFile returns the path in file.py:Name, and that name without its folder.
func pythonFile(name string) (path, short string, ok bool) {
	path = strings.TrimSuffix(name, ":"+runfolder.EnvName(name))
	return path, name[strings.LastIndexAny(path, `/\`)+1:], path != name && strings.HasSuffix(strings.ToLower(path), ".py")
}

// nameWrappers makes the runs' wrappers a setting. A file goes by its own name,
// wherever it lay, unless files of that name differ.
func nameWrappers(runs []*Member) {
	contents, versions := map[string]string{}, map[string][]string{}
	for _, r := range runs {
		for _, w := range r.wrappers {
			path, short, isFile := pythonFile(w.name)
			if !isFile || contents[w.name] != "" {
				continue
			}
			if source, err := os.ReadFile(path); err == nil {
				contents[w.name] = fmt.Sprintf("%x", sha256.Sum256(source))
				versions[short] = append(versions[short], w.name)
			}
		}
	}
	name := func(w wrapper) string {
		_, short, isFile := pythonFile(w.name)
		namesakes := versions[short]
		if isFile && !slices.ContainsFunc(namesakes, func(other string) bool { return contents[other] != contents[namesakes[0]] }) {
			return ShortName(short, slices.Collect(maps.Keys(versions))...) + w.args
		}
		if i := slices.IndexFunc(namesakes, func(other string) bool { return contents[other] == contents[w.name] }); i >= 0 {
			return shortPath(namesakes[i], namesakes) + w.args
		}
		return ShortName(w.name, namesakes...) + w.args
	}
	for _, r := range runs {
		if r.algo != "" {
			r.settings["wrappers"] = "[" + strings.Join(collect(r.wrappers, name), ",") + "]"
		}
	}
}
