//go:build full

package zoo_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullDefaultsAreStableBaselines(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), testenv.FullPython(t), "testdata/defaults.py")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var entries map[string]map[string]any
	if err := json.Unmarshal(out, &entries); err != nil || len(entries) == 0 {
		t.Fatalf("%v in %s", err, out)
	}
	for name, spelt := range entries {
		for _, sde := range []bool{false, true} {
			bare := map[string]any{"policy": spelt["policy"]}
			if _, ok := spelt["use_sde"]; ok && sde {
				bare["use_sde"], spelt["use_sde"] = true, true
			}
			// A game is where our own presets differ most.
			call := strings.Fields(name)[0] + " ALE/Pong-v5 steps=1"
			got, want := settingsOf(t, bare, call), settingsOf(t, spelt, call)
			for key := range want {
				if got[key] != want[key] {
					t.Errorf("%s: %s is %s if left out, and %s by Stable-Baselines3's default", name, key, got[key], want[key])
				}
			}
		}
	}
}

// settingsOf gives each network's layers under its own part of net_arch.
func settingsOf(t *testing.T, entry map[string]any, call string) map[string]string {
	t.Helper()
	text, _ := json.Marshal(map[string]any{"atari": entry})
	values, _, err := load(t, string(text), call)
	if err != nil {
		t.Fatalf("%s: %v", call, err)
	}
	for _, part := range []string{"net_arch.pi", "net_arch.vf", "net_arch.qf"} {
		if values[part] == "auto" {
			values[part] = values["net_arch"]
		}
	}
	return values
}
