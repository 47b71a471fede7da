//go:build full

package examples_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// Node runs the page's own script, until the policy has balanced the pole for a whole episode.
func TestFullBrowser(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs Node.js")
	}
	dir := t.TempDir()
	run := func(env []string, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env, cmd.Stderr = append(os.Environ(), env...), t.Output()
		return must(cmd.Output())
	}
	run(nil, testenv.Binary(t), "train", "ppo", "CartPole-v1", "--out", filepath.Join(dir, "run"))
	run([]string{"GOOS=js", "GOARCH=wasm"}, "go", "build", "-o", filepath.Join(dir, "run", "act.wasm"), "./browser")
	glue := filepath.Join(strings.TrimSpace(string(run(nil, "go", "env", "GOROOT"))), "lib", "wasm", "wasm_exec.js")
	var played struct {
		Caption, Refusal string
		Steps            []struct{ Obs, Action []float64 }
	}
	run(nil, "node", "testdata/page.cjs", "browser/index.html", glue, filepath.Join(dir, "run"))
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "run", "played.json"))), &played); err != nil {
		t.Fatal(err)
	}
	if played.Caption != "Step 500" || len(played.Steps) < 500 || !strings.Contains(played.Refusal, "NaN at index 1") {
		t.Errorf("after %d steps the page shows %q, and a bad observation gives %q", len(played.Steps), played.Caption, played.Refusal)
	}
	actor := must(agent.Load(filepath.Join(dir, "run", "policy.safetensors"))).Actor(0)
	for _, step := range played.Steps {
		if want := must(actor.Act(envs.Observation{Values: step.Obs})); !slices.Equal(step.Action, want) {
			t.Fatalf("for %v, WebAssembly gives %v and native Go %v", step.Obs, step.Action, want)
		}
	}
}
