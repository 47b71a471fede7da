package experiment_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// A learner answers for its settings through its hooks. This package may mention them only in comments.
func TestTheSourceNamesNoSettingOfALearner(t *testing.T) {
	var keys []string
	for _, algo := range append([]catalog.Algo{catalog.Cloning}, catalog.All...) {
		for _, field := range settings.Of(algo.Default()) {
			keys = append(keys, field.Key)
		}
	}
	// A key that is also a plain word, such as loss, counts only as a whole string or before "=".
	names := regexp.MustCompile(`[a-z\d.]+(?:_[a-z\d]+)+|^"[a-z]+"$|[a-z]+=`)
	for _, path := range must(filepath.Glob("*.go"))(t) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		files := token.NewFileSet()
		ast.Inspect(must(parser.ParseFile(files, path, nil, 0))(t), func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.BasicLit:
				for _, name := range names.FindAllString(node.Value, -1) {
					if slices.Contains(keys, strings.Trim(name, `"=`)) {
						t.Errorf("%s names the learner's setting %s", files.Position(node.Pos()), name)
					}
				}
			case *ast.TypeAssertExpr:
				if _, anonymous := node.Type.(*ast.InterfaceType); anonymous {
					t.Errorf("%s probes an anonymous interface", files.Position(node.Pos()))
				}
			}
			return true
		})
	}
}
