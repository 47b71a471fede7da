package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/gymbridge/gymbridge/"

// floors lists folders from the top down. A package is on the floor of its
// longest match, and imports only from that floor and those beneath it.
var floors = [][]string{
	{"cmd", "examples", "bench", "internal/testing", "internal/compat"},
	{"cli"},
	{"study"},
	{"experiment"},
	{"internal/runs"},
	{"algos"},
	{"agent/onnx", "agent/graph"},
	{"agent"},
	{"internal/format/policyfile"},
	{"agent/nn", "agent/dist"},
	{"agent/ad"},
	{"bridge", "envs/envtest", "envs/typed"},
	{"internal/format", "internal/protocol", "internal/settings", "internal/conformance", "internal/structs", "internal/vecenv", "internal/store", "internal/features", "internal/goalenv", "py"},
	{"envs"},
	{"internal/compute"},
}

func floorOf(t *testing.T, pkg string) int {
	t.Helper()
	floor, longest := -1, 0
	for i, folders := range floors {
		for _, folder := range folders {
			if strings.HasPrefix(pkg+"/", module+folder+"/") && len(folder) > longest {
				floor, longest = i, len(folder)
			}
		}
	}
	if floor < 0 {
		t.Errorf("%s is not on the map; put it under the floor that owns it", pkg)
	}
	return floor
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
		floor := floorOf(t, packages[0])
		for _, imported := range packages[1:] {
			if strings.HasPrefix(imported, module) && floorOf(t, imported) < floor {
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
