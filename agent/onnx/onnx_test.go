package onnx_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/onnx"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExport(t *testing.T) {
	dir := t.TempDir()
	run(t, "go", "run", "../../internal/testing/policycases", dir)
	t.Run("ONNX Runtime gives Go's actions", func(t *testing.T) { testRuntime(t, dir) })
	t.Run("every primitive occurs", func(t *testing.T) { testEveryPrimitiveOccurs(t, dir) })
	t.Run("refusals lose nothing", func(t *testing.T) { testRefusals(t, dir) })
}

func testRuntime(t *testing.T, dir string) {
	cases, err := filepath.Glob(filepath.Join(dir, "*.json"))
	must(t, err)
	var names []string
	for _, path := range cases {
		path = strings.TrimSuffix(path, ".json")
		// Each gets the further output that it has, and is refused the others.
		if onnx.ExportWith(path+".safetensors", path+".onnx", onnx.Options{Probabilities: true}) != nil &&
			onnx.ExportWith(path+".safetensors", path+".onnx", onnx.Options{Values: true}) != nil {
			must(t, onnx.Export(path+".safetensors", path+".onnx"))
		}
		names = append(names, filepath.Base(path))
	}
	passed := strings.Fields(run(t, testenv.Python(t), "testdata/run.py", dir))
	if len(names) == 0 || !slices.Equal(passed, names) {
		t.Errorf("the runtime checked %v of %v", passed, names)
	}
}

// The NumPy reader's tests run on the same cases.
func testEveryPrimitiveOccurs(t *testing.T, dir string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.safetensors"))
	must(t, err)
	// The tables of docs/formats.md list them, in the first column of each row.
	docs, err := os.ReadFile("../../docs/formats.md")
	must(t, err)
	var missing []string
	for _, table := range regexp.MustCompile("(?s)\\| `op` \\| `in` .*?\n\n").FindAllString(string(docs), -1) {
		for _, row := range strings.Split(table, "\n")[1:] {
			cell, _, _ := strings.Cut(strings.TrimPrefix(row, "|"), "|")
			missing = append(missing, regexp.MustCompile("[a-z_]+").FindAllString(cell, -1)...)
		}
	}
	if len(missing) < 45 {
		t.Fatalf("the docs list only %v", missing)
	}
	for _, path := range paths {
		file, err := os.ReadFile(path)
		must(t, err)
		missing = slices.DeleteFunc(missing, func(op string) bool { return bytes.Contains(file, []byte(`\"op\":\"`+op+`\"`)) })
	}
	if len(missing) > 0 {
		t.Errorf("no case has %v; add one to policycases", missing)
	}
}

func testRefusals(t *testing.T, dir string) {
	policy := filepath.Join(dir, "sac.safetensors")
	whole, err := os.ReadFile(policy)
	must(t, err)
	write := func(name string, data []byte) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, data, 0o644))
		return path
	}
	p, err := policyfile.Read(bytes.NewReader(whole), int64(len(whole)))
	must(t, err)
	p.Head = "atoms"
	var misfit bytes.Buffer
	must(t, p.Write(&misfit))

	earlier := write("earlier.onnx", []byte("an earlier export"))
	for _, c := range []struct{ policy, target, want string }{
		{filepath.Join(dir, "custom.safetensors"), earlier, "custom.safetensors holds a custom network"},
		{write("cut.safetensors", whole[:len(whole)-1]), earlier, "cut.safetensors is truncated"},
		{write("misfit.safetensors", misfit.Bytes()), earlier, "misfit.safetensors is damaged"},
		{filepath.Join(dir, "absent.safetensors"), earlier, "absent.safetensors"},
		{policy, policy, "exists and is no .onnx file"},
	} {
		before, err := os.ReadFile(c.target)
		must(t, err)
		if err := onnx.Export(c.policy, c.target); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if after, _ := os.ReadFile(c.target); !bytes.Equal(before, after) {
			t.Errorf("exporting %s changed %s", c.policy, c.target)
		}
	}
}
