// Package testenv finds the outside programs that tests run against.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Python returns an interpreter with the packages of `make test`, or skips.
func Python(t testing.TB) string {
	t.Helper()
	return interpreter(t, "GYMBRIDGE_TEST_PYTHON", "make test")
}

// FullPython returns an interpreter with the heavy extras too, or skips.
// Tests that call it carry the build tag "full".
func FullPython(t testing.TB) string {
	t.Helper()
	return interpreter(t, "GYMBRIDGE_TEST_FULL_PYTHON", "make test-full")
}

// EnvsPython is like [FullPython], with other people's env packages.
func EnvsPython(t testing.TB) string {
	t.Helper()
	return interpreter(t, "GYMBRIDGE_TEST_ENVS_PYTHON", "make test-full")
}

func interpreter(t testing.TB, variable, command string) string {
	t.Helper()
	python := os.Getenv(variable)
	if python == "" {
		t.Skipf("needs Python: run `%s`, or set %s", command, variable)
	}
	return python
}

// Long skips a test under -short, which is how the race detector and the plain Go
// kernels are run: each makes a test many times slower.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// packageDir is the folder in which go test started, whatever the tests do later.
var packageDir, _ = os.Getwd()

// Root returns the top folder of the repository.
func Root() string {
	dir := packageDir
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Binary builds the gymbridge command and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "gymbridge")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "./cmd/gymbridge")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return binary
}
