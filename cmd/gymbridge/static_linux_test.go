package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestTheREADMEInstallsAStaticBinary(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(testenv.Root(), "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	line := regexp.MustCompile("[^`\n]*go install \\./cmd/gymbridge").Find(readme)
	bin := t.TempDir()
	install := exec.CommandContext(t.Context(), "sh", "-c", string(line))
	// Go turns cgo on wherever it finds a C compiler.
	install.Dir, install.Env = testenv.Root(), append(os.Environ(), "GOBIN="+bin, "CGO_ENABLED=1")
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	binary, err := elf.Open(filepath.Join(bin, "gymbridge"))
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if libraries, err := binary.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("%s links %v (%v)", line, libraries, err)
	}
}
