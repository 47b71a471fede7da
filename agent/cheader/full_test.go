//go:build full

package cheader_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullCompilers(t *testing.T) {
	all := everyKind(t)
	for _, command := range []string{"gcc -std=c99", "g++ -std=c++11", "clang -std=c99", "clang++ -x c++ -std=c++20"} {
		t.Run(command, func(t *testing.T) {
			dir := t.TempDir()
			writeProgram(dir, all)
			run(t, dir, nil, slices.Concat(strings.Fields(command), strict, []string{"-fsyntax-only", "policies.c"})...)
		})
	}
	// Optimising takes seconds for each dozen policies. These have every primitive between them.
	some := slices.DeleteFunc(slices.Clone(all), func(s subject) bool {
		names := "arrays attention entities padded_convolutions lstm_masked mixed masked_atoms mask_in_stack robust nested two_sets overflowing"
		return !slices.Contains(strings.Fields(names), strings.TrimPrefix(s.name, "p_"))
	})
	if os.Getenv("GYMBRIDGE_C_MATRIX") != "" {
		some = all
	}
	for _, command := range []string{
		"g++ -std=c++11 -O3", "clang -std=c99 -O2 -march=native -ffast-math -fPIC",
		"gcc -std=c99 -O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all",
	} {
		t.Run(command, func(t *testing.T) { compare(t, some, command) })
	}
	t.Run("Cortex-M4", func(t *testing.T) { testCortexM4(t, all) })
}

// testCortexM4 links the self-tests with no library at all, and runs them on an emulated board. A policy
// that needs the compiler's own routines for double or for 64-bit integers is only compiled.
func testCortexM4(t *testing.T, subjects []subject) {
	dir, tests, linked := t.TempDir(), "", 0
	writeProgram(dir, subjects)
	for _, s := range subjects {
		if !strings.Contains(s.header, "double") && s.name != "p_dtypes" {
			tests, linked = tests+fmt.Sprintf("#include \"%s.h\"\n", s.name), linked+1
			if s.takes("state") {
				tests += fmt.Sprintf("{ static %s_state state; TEST(%[1]s, &work, &state) }\n", s.name)
			} else {
				tests += fmt.Sprintf("TEST(%s, &work)\n", s.name)
			}
		}
	}
	write(dir, "tests.h", tests)
	compiler := strings.Fields("clang --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -std=c99 -Os -ffreestanding -nostdlibinc -ffunction-sections -fdata-sections -I.")
	run(t, dir, nil, slices.Concat(compiler, strict, []string{"-Wframe-larger-than=512", "-c", "policies.c"})...)
	run(t, dir, nil, append(compiler, "-c", must(filepath.Abs("testdata/board.c")))...)
	run(t, dir, nil, "ld.lld", "--gc-sections", "-T", must(filepath.Abs("testdata/board.ld")), "-o", "board", "board.o", "policies.o")
	run(t, dir, nil, "qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting", "-kernel", "board")
	if t.Logf("ran %d of %d", linked, len(subjects)); linked < 50 {
		t.Errorf("only %d policies need no library", linked)
	}
}

func TestFullModulesFromPyTorch(t *testing.T) {
	dir := t.TempDir()
	run(t, ".", nil, testenv.FullPython(t), "testdata/modules.py", dir)
	var subjects []subject
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.json"))) {
		var rows [][]float64
		check(json.Unmarshal(must(os.ReadFile(path)), &rows))
		observations := make([]envs.Observation, len(rows))
		for i, row := range rows {
			observations[i].Values = row
		}
		path = strings.TrimSuffix(path, ".json")
		subjects = append(subjects, newSubject(filepath.Base(path), must(agent.Load(path+".safetensors")), observations...))
	}
	if t.Logf("%d modules", len(subjects)); len(subjects) < 10 {
		t.Fatal("some modules are missing")
	}
	compare(t, subjects, "gcc -std=c99 -O0")
}
