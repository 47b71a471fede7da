package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/gymbridge/gymbridge/"

// layers lists folders from the top down. A package is in the layer of its
// longest match, and imports only from that layer and those beneath it.
var layers = [][]string{
	{"cmd", "examples", "bench", "internal/testing", "internal/compat"},
	{"cli"},
	{"study", "online", "estimate"},
	{"experiment"},
	{"algos"},
	{"agent/onnx", "agent/cheader", "agent/graph"},
	{"agent"},
	{"agent/nn", "agent/dist"},
	{"agent/ad"},
	{"bridge", "dataset", "envs/envtest", "envs/typed"},
	{"internal", "py"}, // So the top-level internal/ imports nothing above envs, the tests' helpers aside.
	{"envs"},
	{"internal/compute"},
}

func layerOf(t *testing.T, pkg string) int {
	t.Helper()
	layer, longest := -1, 0
	for i, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(pkg+"/", module+folder+"/") && len(folder) > longest {
				layer, longest = i, len(folder)
			}
		}
	}
	if layer < 0 {
		t.Errorf("%s is not on the map; put it under the folder that owns it", pkg)
	}
	return layer
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		packages := strings.Fields(line)
		layer := layerOf(t, packages[0])
		for _, imported := range packages[1:] {
			if strings.HasPrefix(imported, module) && layerOf(t, imported) < layer {
				t.Errorf("%s imports %s, which is above it", packages[0], imported)
			}
		}
	}
}

func TestAProgramThatOnlyActsStaysSmall(t *testing.T) {
	heavy := []string{module + "algos", module + "bridge", module + "experiment", "gonum.org/v1/plot", "gorgonia.org"}
	for _, pkg := range goList(t, "-deps", module+"agent") {
		if slices.ContainsFunc(heavy, func(prefix string) bool { return strings.HasPrefix(pkg, prefix) }) {
			t.Errorf("package agent links %s", pkg)
		}
	}
}
