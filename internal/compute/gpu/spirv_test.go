package gpu

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheCompiledKernelsAreCurrent(t *testing.T) {
	sums, _ := os.ReadFile("spirv/sources.sum")
	paths, _ := filepath.Glob("shaders/*")
	if len(paths) == 0 {
		t.Fatal("there are no shaders")
	}
	for _, path := range paths {
		source, _ := os.ReadFile(path)
		if !strings.Contains(string(sums), fmt.Sprintf("%x  %s\n", sha256.Sum256(source), filepath.ToSlash(path))) {
			t.Errorf("%s has changed; run go generate ./internal/compute/gpu", path)
		}
	}
}
