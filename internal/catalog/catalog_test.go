package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func TestEverySectionOfEveryPresetIsFoundAndValid(t *testing.T) {
	for _, algo := range All {
		sections, err := algo.sections()
		if err != nil || sections[0].Key != "reference" || sections[1].Key != "general" {
			t.Fatalf("%s: %v, %v", algo.Name, sections, err)
		}
		for _, section := range sections[1:] {
			for env := range strings.SplitSeq(section.Key, ", ") {
				entries, err := algo.Preset(true, strings.ToUpper(env)+"-v7")
				if err != nil || !slices.ContainsFunc(entries, func(e settings.Entry) bool { return e.Value.Line == section.Value.Line }) {
					t.Errorf("%s: %s did not get its section: %v", algo.Name, env, err)
				}
				var run struct {
					Steps int `key:"steps" range:"[1,inf)"`
					Envs  int `key:"envs"`
				}
				fields := settings.Of(&run, algo.Default())
				if err := fields.Apply(entries); err != nil || fields.Validate() != nil {
					t.Errorf("%s on %s: %v, %v", algo.Name, env, err, fields.Validate())
				}
			}
		}
	}
}

func TestFitting(t *testing.T) {
	for want, space := range map[string]envs.Space{
		"reinforce vpg trpo ppo dqn c51": envs.Discrete(3),
		"reinforce vpg trpo ppo sac td3": envs.Box([]float64{0}, []float64{1}),
		"reinforce vpg trpo ppo":         envs.MultiBinary(3),
		"":                               envs.Tuple(envs.Discrete(3)),
	} {
		if got := strings.Join(Fitting(space), " "); got != want {
			t.Errorf("%v fits %q, want %q", space, got, want)
		}
	}
}
