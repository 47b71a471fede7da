package layout

import (
	"go/doc"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An Example without an Output comment is compiled but never run, so it can rot.
func TestEachExportedPackageHasAnExampleThatRuns(t *testing.T) {
	const libraries = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{.Dir}}{{end}}`
	for _, line := range goList(t, "-f", libraries, module+"...") {
		pkg, dir, _ := strings.Cut(line, " ")
		if !strings.Contains(pkg+"/", "/internal/") && !hasExampleWithOutput(t, dir) {
			t.Errorf("%s has no Example with an Output comment; add one to its example_test.go", pkg)
		}
	}
}

func hasExampleWithOutput(t *testing.T, dir string) bool {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, entry.Name()), nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(doc.Examples(file), func(e *doc.Example) bool { return e.Output != "" }) {
			return true
		}
	}
	return false
}
