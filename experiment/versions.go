package experiment

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// recordVersions keeps those that the run began with, and any that it went on with.
func (r *run) recordVersions() error {
	versions := map[string]string{}
	if python := vecenv.As[vecenv.Bridged](r.env); python != nil {
		maps.Copy(versions, python.Versions())
	}
	maps.Copy(versions, map[string]string{
		"gymbridge": store.Version(), "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH, "kernel": kernel.Name(),
	})
	if card := algos.StatusOf(r.learner).GPU; card != "" {
		versions["gpu"] = card
	}
	name := store.VersionsFile
	if steps := r.learner.Steps(); steps > 0 {
		var first map[string]string
		text, err := os.ReadFile(r.folder.Path(name))
		if r.done() || err == nil && json.Unmarshal(text, &first) == nil && maps.Equal(first, versions) {
			return nil
		}
		name = fmt.Sprintf("versions-from-step-%d.json", steps)
		r.logf("Versions differ from those that the run began with; see %s", name)
	}
	return r.folder.WriteJSON(name, versions)
}
