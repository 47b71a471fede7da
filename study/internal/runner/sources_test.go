package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAnEnvsCodeIsWhatItImports(t *testing.T) {
	dir := t.TempDir()
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"maze.py":             "import os, rules as r  # import plot\nfrom pkg import (\n    a,\n)\ndef f():\n    from pkg.sub import Thing\nregister('M-v0', 'lazy:Maze')",
		"rules.py":            "import maze",
		"lazy.py":             "",
		"pkg/__init__.py":     "",
		"pkg/a.py":            "from . import b\nfrom .c import x",
		"pkg/b.py":            "",
		"pkg/c.py":            "",
		"pkg/sub.py":          "",
		"pkg/unused.py":       "",
		"plot.py":             "",
		"env_0123456789ab.py": "define({'source': '" + filepath.Join(dir, "lazy.py") + "'})",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	const all = "lazy.py maze.py pkg/__init__.py pkg/a.py pkg/b.py pkg/c.py pkg/sub.py rules.py"
	for env, want := range map[string]string{
		"maze.py:Maze": all, "maze:M-v0": all, "pkg.b:Env": "pkg/__init__.py pkg/b.py", "CartPole-v1": "", "env_0123456789ab.py:Maze": "lazy.py",
	} {
		var got []string
		for _, path := range pythonFiles(env) {
			name, _ := filepath.Rel(dir, path)
			got = append(got, filepath.ToSlash(name))
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s has the files %q", env, got)
		}
	}
}
