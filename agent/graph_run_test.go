package agent_test

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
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

func TestNoChangeToAGraphMakesAnActorPanic(t *testing.T) {
	empty := envs.Box([]float64{0}, []float64{1}, 0)
	mixed := design(agent.Mixed, everyHead()[0].Env.Observation, envs.Tuple(unit(2), empty, envs.Discrete(3)))
	numbersAndOps := regexp.MustCompile(`-?\d+|op\\":\\"[a-z_]+`)
	for _, policy := range []*agent.Policy{varied(t, mixed), varied(t, everyHead()[2]), varied(t, everyHead()[5]), remembering(t)} {
		file := must(policy.MarshalBinary())
		header, data := split(file)
		must(agent.Parse(file))
		start := strings.LastIndex(header, `\"graph\":`)
		graph, _, _ := strings.Cut(header[start:], `"crc32"`)
		for _, at := range numbersAndOps.FindAllStringIndex(graph, -1) {
			changes := []string{"-1", "0", "1", "2", "5", "1000000000"}
			if graph[at[0]] == 'o' {
				changes = strings.Fields(strings.ReplaceAll(" input state concat network mask best draw gaussian decode values probabilities", " ", ` op\":\"`))
			}
			for _, change := range changes {
				checkAccepted(t, forge(header[:start+at[0]]+change+header[start+at[1]:], data))
			}
		}
	}
}
