package ad_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// typesWith returns those of the package that declare a method.
func typesWith(t *testing.T, method string) (names []string) {
	paths, _ := filepath.Glob("*.go")
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		must(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv != nil && f.Name.Name == method {
				names = append(names, strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"))
			}
		}
	}
	if len(names) == 0 {
		t.Fatalf("no type has a method %s", method)
	}
	return names
}

// callsGo has the primitives that run the caller's own Go code, which no GPU can.
var callsGo = []string{"mapRows", "modify", "call", "callGradient", "callTangent"}

// onlyOnCPU has the primitives that skip padding. A GPU's plan has general ones in their place.
var onlyOnCPU = []string{"presence", "attentionWeights", "attentionMix"}

func TestEveryPrimitiveHasAGPUKernel(t *testing.T) {
	launched := typesWith(t, "launch")
	for _, name := range slices.Concat(typesWith(t, "forward"), typesWith(t, "bind")) {
		if !slices.Contains(slices.Concat(launched, callsGo, onlyOnCPU), name) {
			t.Errorf("%s has no method launch; add one to launch.go, and the primitive to the random graphs of gpu_test.go", name)
		}
	}
}
