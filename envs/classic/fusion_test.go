//go:build full

package classic

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The compiler fuses a*b + c on arm64, which would change the last bit there.
func TestFullNothingIsFusedByAccident(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-S", ".", "..")
	build.Env = append(os.Environ(), "GOARCH=arm64")
	assembly := string(must(build.CombinedOutput()))
	fused := regexp.MustCompile(`\((.+\.go):(\d+)\)\s+FN?M(?:ADD|SUB)[DS]`).FindAllStringSubmatch(assembly, -1)
	if len(fused) == 0 {
		t.Fatal("the pattern misses even the calls of math.FMA")
	}
	for _, match := range fused {
		path, number := match[1], must(strconv.Atoi(match[2]))
		line := strings.Split(string(must(os.ReadFile(path))), "\n")[number-1]
		drawing := strings.HasSuffix(path, "draw.go") || strings.HasSuffix(path, "canvas.go") || strings.Contains(path, "cmplx")
		if !drawing && !strings.Contains(line, "math.FMA") {
			t.Errorf("%s:%d is fused: %s", path, number, line)
		}
	}
}
