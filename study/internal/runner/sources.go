package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/store"
)

// source is a file that a run reads.
type source struct {
	path string // absolute
	// role says what the file is to the run, for messages.
	role string
	// mayBeOutput means that only an argument names the file, so the env may be writing it.
	mayBeOutput bool
}

// sourcesOf lists the files on this machine that a run's result depends on, installed packages aside.
func sourcesOf(c *experiment.Config) (sources []source) {
	add := func(role string, mayBeOutput bool, paths ...string) {
		for _, path := range paths {
			if whole, err := filepath.Abs(path); err == nil && isFile(whole) {
				sources = append(sources, source{whole, role, mayBeOutput})
			}
		}
	}
	if len(c.Remote) == 0 {
		add("the env's code", false, pythonFiles(c.Env)...)
		for _, wrapper := range c.Wrappers {
			add("a wrapper's code", false, pythonFiles(wrapper.Name)...)
		}
		for _, named := range settings.Of(c).Args() {
			add("named by an argument", true, textsIn(map[string]any(named))...)
		}
	} else { // The network is traced here, wherever the env runs.
		add("named by an argument", true, textsIn(map[string]any(c.NetworkArgs))...)
	}
	add("the network's code", false, pythonFiles(c.Network)...)
	add("the code of aux_loss", false, pythonFiles(c.AuxLoss)...)
	if filepath.IsAbs(c.EvalOpponent) {
		add("eval_opponent", false, append(pythonFiles(c.EvalOpponent), c.EvalOpponent, filepath.Join(c.EvalOpponent, store.PolicyFile))...)
	}
	if c.InitFrom != "" {
		add("init_from", false, c.InitFrom, filepath.Join(c.InitFrom, store.PolicyFile), filepath.Join(c.InitFrom, store.CheckpointFile))
	}
	if c.Demos != "" {
		add("the demonstrations", false, datasetFiles(c.Demos)...)
	}
	if c.Spaces != "" {
		add("the spaces", false, c.Spaces)
	}
	return sources
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// textsIn returns the strings in an argument, at any depth.
func textsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	case map[string]any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	}
	return texts
}

// datasetFiles returns an .npz, or the files of a Minari dataset that is named by its folder or its id.
func datasetFiles(name string) []string {
	if isFile(name) {
		return []string{name}
	}
	if !exists(name) {
		home, _ := os.UserHomeDir()
		name = filepath.Join(cmp.Or(os.Getenv("MINARI_DATASETS_PATH"), filepath.Join(home, ".minari", "datasets")), name)
	}
	if data := filepath.Join(name, "data"); exists(data) {
		name = data
	}
	var files []string
	if isFile(filepath.Join(name, "metadata.json")) {
		_ = filepath.WalkDir(name, func(path string, _ os.DirEntry, _ error) error {
			files = append(files, path)
			return nil
		})
	}
	return files
}

var (
	fromImport  = regexp.MustCompile(`(?m)^[ \t]*from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]*(\([^)]*\)|.*)`)
	plainImport = regexp.MustCompile(`(?m)^[ \t]*import[ \t]+(.*)`)
	dottedName  = regexp.MustCompile(`\w[\w.]*`)
	// quotedSource matches the absolute path of a Python file in a string, and quotedModule an entry point.
	quotedSource = regexp.MustCompile(`["']((?:/|\w:\\)[^"'\n]*?\.py)[:"']`)
	quotedModule = regexp.MustCompile(`["']([\w.]+):\w+["']`)
)

// pythonFiles returns the user's code behind an env or a wrapper: its file or module, and all that
// those import from the folder around them, the working directory or $PYTHONPATH.
func pythonFiles(name string) (files []string) {
	colon := strings.LastIndex(name, ":")
	if colon < 0 {
		return nil
	}
	roots := append([]string{"."}, filepath.SplitList(os.Getenv("PYTHONPATH"))...)
	add := func(path string) {
		if path, err := filepath.Abs(path); err == nil && isFile(path) && !slices.Contains(files, path) {
			files = append(files, path)
		}
	}
	addModule := func(module string, roots ...string) {
		for _, path := range roots {
			for part := range strings.SplitSeq(module, ".") {
				path = filepath.Join(path, part)
				add(path + ".py")
				add(filepath.Join(path, "__init__.py"))
			}
		}
	}
	if isFileEnv(name) {
		add(name[:colon])
	} else {
		addModule(name[:colon], roots...)
	}
	for i := 0; i < len(files); i++ {
		data, _ := os.ReadFile(files[i]) // Taking its digest reports a file that cannot be read.
		text, search := string(data), append([]string{importRoot(files[i]), filepath.Dir(files[i])}, roots...)
		for _, match := range slices.Concat(plainImport.FindAllStringSubmatch(text, -1), quotedModule.FindAllStringSubmatch(text, -1)) {
			for _, module := range importedNames(match[1]) {
				addModule(module, search...)
			}
		}
		for _, match := range fromImport.FindAllStringSubmatch(text, -1) {
			within := search
			if dots := len(match[1]); dots > 0 {
				within = []string{filepath.Join(files[i], strings.Repeat("../", dots))}
			}
			for _, imported := range append(importedNames(match[3]), "__init__") {
				addModule(strings.TrimPrefix(match[2]+"."+imported, "."), within...)
			}
		}
		for _, match := range quotedSource.FindAllStringSubmatch(text, -1) {
			add(match[1])
		}
	}
	// The Python package writes such a file anew for each call, and its name is a digest already.
	return slices.DeleteFunc(files, func(path string) bool { return envname.IsPickled(filepath.Base(path)) })
}

// importedNames splits "a.b as c, d  # e" into a.b and d.
func importedNames(list string) (names []string) {
	for line := range strings.Lines(list) {
		line, _, _ = strings.Cut(line, "#")
		for item := range strings.SplitSeq(line, ",") {
			if name := dottedName.FindString(item); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

func isFileEnv(name string) bool { return strings.Contains(strings.ToLower(name), ".py:") }

func isPackage(dir string) bool { return exists(filepath.Join(dir, "__init__.py")) }

// importRoot returns the folder that Python imports a file from, which lies above any packages around it.
func importRoot(file string) string {
	root := filepath.Dir(file)
	for isPackage(root) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	return root
}
