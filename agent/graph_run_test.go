package agent_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
)

// A reader that acted by the description would not notice these changes.
func TestAnActorFollowsTheStoredGraph(t *testing.T) {
	header, data := split(sample(t))
	const old, shifted = `\"center\":[11,-1]`, `\"center\":[11.25,-1]`
	if !strings.Contains(header, old) {
		t.Fatalf("no %s in %s", old, header)
	}
	act := func(header string) []float64 {
		return must(must(agent.Parse(forge(header, data))).Actor(0).Act(values(0, 0, 0, 1)))
	}
	before, after := act(header), act(strings.ReplaceAll(header, old, shifted))
	if math.Abs(after[0]-before[0]-0.25) > 1e-5 || after[1] != before[1] {
		t.Errorf("moving the first centre by 0.25 turns %v into %v", before, after)
	}
}

func TestAnOldFileIsSavedAsAGraphThatActsAlike(t *testing.T) {
	for _, path := range []string{versionOne, "testdata/v2.safetensors"} {
		old := must(agent.Load(path))
		saved := must(old.MarshalBinary())
		if header, _ := split(saved); !strings.Contains(header, `"format_version":"3"`) || !strings.Contains(header, `\"op\":\"decode\"`) {
			t.Errorf("%s is saved as %s", path, header)
		}
		if !slices.Equal(play(t, must(agent.Parse(saved)), 1), play(t, old, 1)) {
			t.Errorf("%s acts otherwise once it is saved again", path)
		}
	}
}
