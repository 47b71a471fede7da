package runner

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestPretrainedWeightsAreAmongTheInputsOfARun(t *testing.T) {
	weights := filepath.Join(t.TempDir(), "encoder.pt")
	if err := os.WriteFile(weights, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, remote := range [][]string{nil, {"ws://127.0.0.1:1"}} {
		var config experiment.Config
		config.NetworkArgs, config.Remote = envs.Args{"weights": weights}, remote
		if got := sourcesOf(&config); !slices.ContainsFunc(got, func(s source) bool { return s.path == weights }) {
			t.Errorf("with remote=%v, the inputs are %v", remote, got)
		}
	}
}
