package docs

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

const module = "github.com/gymbridge/gymbridge/"

// A snippet may use these packages, and every public one of this module, without importing them.
var commonImports = strings.Fields("bytes context encoding/json errors flag fmt image io log math math/rand/v2 net net/http os runtime slices strings testing time gorgonia.org/gorgonia")

// A snippet's statements may use these variables without declaring them.
const commonVariables = "ctx context.Context, config *experiment.Config, policy *agent.Policy, seed uint64, err error"

var (
	declaration = regexp.MustCompile(`^(func|type|const|import) `)
	// abridged matches the errors that come from leaving out the rest of a program.
	abridged = regexp.MustCompile(`and not used|missing function body`)
)

// compiler type-checks Go source against this module's compiled packages.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
	imports  []string
}

func newCompiler(t *testing.T) *compiler {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module + "..."}, commonImports...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	c := &compiler{files: token.NewFileSet(), imports: slices.Clone(commonImports)}
	archives := map[string]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		pkg, name, archive := fields[0], fields[1], fields[2]
		if archive == "" || name == "main" || strings.Contains(pkg, "/internal/") {
			continue
		}
		if archives[pkg] = archive; strings.HasPrefix(pkg, module) {
			c.imports = append(c.imports, pkg)
			// Reading the folder makes a change to the package miss go test's cache.
			_, _ = os.ReadDir(filepath.Join(testenv.Root(), strings.TrimPrefix(pkg, module)))
		}
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(archives[pkg]) })
	return c
}

// check returns the errors of the package that the sources make up.
func (c *compiler) check(sources ...string) (errs []error) {
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(c.files, "", source, 0)
		if err != nil {
			return []error{err}
		}
		files = append(files, file)
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !abridged.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("snippet", c.files, files, nil)
	return errs
}

// checkPage compiles each snippet that is a whole file by itself, and all the others as one file.
// In that file, the statements of a snippet see the variables of the snippets before it.
func (c *compiler) checkPage(p page) (errs []error) {
	var imports, declarations, statements strings.Builder
	closers := ""
	for _, s := range p.Snippets {
		if regexp.MustCompile(`(?m)^package `).MatchString(s.Code) {
			errs = append(errs, c.check(fmt.Sprintf("//line %s:%d\n%s", p.Path, s.Line, s.Code))...)
			continue
		}
		statements.WriteString("{\n")
		var section *strings.Builder
		inRawString := false
		for i, line := range strings.Split(s.Code, "\n") {
			if startsItem := line != "" && !strings.ContainsAny(line[:1], " \t})/"); section == nil || startsItem && !inRawString {
				switch section = &statements; declaration.FindString(line) {
				case "import ":
					section = &imports
				case "func ", "type ", "const ":
					section = &declarations
				}
				fmt.Fprintf(section, "//line %s:%d\n", p.Path, s.Line+i)
			}
			section.WriteString(line + "\n")
			inRawString = inRawString != (strings.Count(line, "`")%2 == 1)
		}
		closers += "}"
	}
	for _, pkg := range c.imports {
		if !strings.Contains(imports.String(), `"`+pkg+`"`) {
			fmt.Fprintf(&imports, "import %s %q\n", map[string]string{"gorgonia": "G"}[path.Base(pkg)], pkg)
		}
	}
	source := fmt.Sprintf("package snippet\n%s%sfunc _(%s) any {\n%s%s\nreturn nil }", &imports, &declarations, commonVariables, &statements, closers)
	return append(errs, c.check(source)...)
}

func TestGoSnippetsCompile(t *testing.T) {
	c := newCompiler(t)
	for _, p := range append(pages(t, ".", "go"), pages(t, release, "go")...) {
		t.Run(p.name(), func(t *testing.T) {
			for _, err := range c.checkPage(p) {
				t.Error(err)
			}
		})
	}

	t.Run("mistakes are found", func(t *testing.T) {
		for text, want := range map[string]string{
			"```go\nagent.Lode(\"x\")\n```":                                                 "x.md:2: undefined: agent.Lode",
			"text\n\n  ```go\n  a := 1\n  _, err = agent.Load(a)\n  ```":                    "x.md:5: cannot use a",
			"<!-- setup: var a int -->\n```go\nfunc f() { _ = ctx }\nagent.Load(\"\")\n```": "x.md:3: undefined: ctx",
			"```go\npackage main\n\nfunc main() { fmt.Println() }\n```":                     "x.md:4: undefined: fmt",
		} {
			snippets, _ := parse(text, "go")
			if errs := c.checkPage(page{"x.md", snippets}); len(errs) != 1 || !strings.Contains(errs[0].Error(), want) {
				t.Errorf("%q gives %v, want %q", text, errs, want)
			}
		}
	})
}

func TestReleaseExamplesCompile(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "list", "-export", "./testdata/v2/examples/...")
	if out, err := build.CombinedOutput(); err != nil || !strings.Contains(string(out), "examples/algorithm") {
		t.Errorf("%v\n%s", err, out)
	}
}
