package experiment_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

func TestRecordedPresetsAreThoseOfNewConfig(t *testing.T) {
	for _, algo := range catalog.All {
		recorded, read := experiment.Loader{Presets: &catalog.Record{}}, experiment.Loader{Presets: &catalog.Record{}}
		must(recorded.Config("algo="+algo.Name, "env=Any"))(t)
		must(0, read.Presets.UnmarshalText(must(recorded.Presets.MarshalText())(t)))(t)
		for env := range strings.FieldsSeq("Any CartPole-v1 MountainCar-v0 Pendulum-v1 Hopper-v5 ALE/Pong-v5") {
			for _, preset := range []string{"preset=tuned", "preset=reference"} {
				want := fieldsOf(must(experiment.NewConfig(algo.Name, env, preset))(t)).Texts()
				if got := fieldsOf(must(read.Config("algo="+algo.Name, "env="+env, preset))(t)).Texts(); !maps.Equal(got, want) {
					t.Errorf("got %v\nwant %v", got, want)
				}
			}
		}
	}
}
