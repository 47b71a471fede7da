//go:build full

package compat_test

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestFullPoliciesActAlikeOnOtherPlatforms(t *testing.T) {
	s := newShell(t)
	// The seed and the env's argument do not fit in 32 bits.
	s.run(0, "train ppo stored_envs:Goals --env-arg scale=5000000000 --env-arg mode=easy --seed 5000000000 --steps 64 --envs 1 --eval-episodes 0 --set n_steps=64 --out new")
	policies := append(must(filepath.Glob("testdata/v*/runs/*/policy.safetensors")), s.path("new", "policy.safetensors"))
	want := actOn(t, policies, nil)
	for _, platform := range []struct{ os, arch, runner string }{{"linux", "arm", "qemu-arm"}, {"js", "wasm", "node"}} {
		t.Run(platform.arch, func(t *testing.T) {
			runner := []string{platform.runner}
			if platform.arch == "wasm" {
				if _, err := exec.LookPath(platform.runner); err != nil {
					t.Skip("needs Node.js")
				}
				root := strings.TrimSpace(string(must(exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output())))
				runner = append(runner, filepath.Join(root, "lib", "wasm", "wasm_exec_node.js"))
			}
			got := actOn(t, policies, runner, "GOOS="+platform.os, "GOARCH="+platform.arch)
			for _, policy := range policies {
				if len(got[policy]) == 0 || !slices.EqualFunc(got[policy], want[policy], func(a, b float64) bool { return math.Abs(a-b) < 1e-4 }) {
					t.Errorf("%s acts\n%v\nand here\n%v", policy, got[policy], want[policy])
				}
			}
		})
	}
}

// actOn builds testdata/act with some environment variables, and runs it on the policies.
func actOn(t *testing.T, policies, runner []string, env ...string) (actions map[string][]float64) {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "act")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "./testdata/act")
	build.Env = slices.Concat(os.Environ(), env, []string{"CGO_ENABLED=0"})
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	args := slices.Concat(runner, []string{binary}, policies)
	act := exec.CommandContext(t.Context(), args[0], args[1:]...)
	act.Env, act.Stderr = []string{}, t.Output() // WebAssembly has little room for arguments and variables
	out, err := act.Output()
	if err != nil {
		t.Fatal(err)
	}
	check(json.Unmarshal(out, &actions))
	return actions
}
