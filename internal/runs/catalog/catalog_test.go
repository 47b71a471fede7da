package catalog_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/experiment" // registers the learners
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestEverySectionOfEveryPresetIsFoundAndValid(t *testing.T) {
	for _, algo := range catalog.All {
		sections, err := algo.Sections()
		if err != nil || sections[0].Key != "reference" || sections[1].Key != "general" {
			t.Fatalf("%s: %v, %v", algo.Name, sections, err)
		}
		for _, section := range sections[1:] {
			for env := range strings.SplitSeq(section.Key, ", ") {
				env, feature, _ := strings.Cut(env, "+")
				id := strings.ToUpper(env) + "-v7"
				if strings.HasPrefix(env, "atari") {
					id = "ALE/Pong-v5"
				}
				entries, err := algo.Preset(catalog.Choice{Tuned: true, Env: id, Continuous: env == "continuous", With: []string{feature}})
				if err != nil || len(section.Value.Content) > 0 && !slices.ContainsFunc(entries, func(e settings.Entry) bool { return e.Value.Line == section.Value.Line }) {
					t.Errorf("%s: %s did not get its section: %v", algo.Name, env, err)
				}
				var run struct {
					Steps int `key:"steps" range:"[1,inf)"`
					Envs  int `key:"envs"`

					PlayLatest float64 `key:"play_latest" range:"[0,1]"`

					EnvArgs     envs.Args      `key:"env_args"`
					EvalEnvArgs envs.Args      `key:"eval_env_args"`
					Wrappers    []envs.Wrapper `key:"wrappers"`
				}
				fields := settings.Of(&run, algo.Default())
				if err := fields.Apply(entries); err != nil || fields.Validate() != nil {
					t.Errorf("%s on %s: %v, %v", algo.Name, env, err, fields.Validate())
				}
			}
		}
	}
}

func TestAtariGamesGetTheirOwnPresets(t *testing.T) {
	for _, c := range []struct {
		algo, env string
		tuned     bool
		want      string
	}{
		{"c51", "ALE/Pong-v5", false, "10000000 1000000 false"},
		{"c51", "PongNoFrameskip-v4", true, "1000000 100000 false"},
		{"dqn", "ale_py:ALE/Breakout", true, "1000000 100000 false"},
		{"dqn", "games.py:PongNoFrameskip", true, "500000 100000 true"},
	} {
		algo := catalog.All[slices.IndexFunc(catalog.All, func(a catalog.Algo) bool { return a.Name == c.algo })]
		entries, err := algo.Preset(catalog.Choice{Tuned: c.tuned, Env: c.env})
		var run struct {
			Steps int `key:"steps"`
			Envs  int `key:"envs"`
		}
		fields := settings.Of(&run, algo.Default())
		err = errors.Join(err, fields.Apply(entries))
		values := fields.Values("buffer_size", "double_q")
		if got := fmt.Sprint(run.Steps, " ", values["buffer_size"], " ", values["double_q"]); err != nil || got != c.want {
			t.Errorf("%+v: got %s and %v", c, got, err)
		}
	}
}

func TestAtariIsKnownByItsNameAlone(t *testing.T) {
	const script = `
import ale_py, gymnasium
for name, spec in gymnasium.registry.items():
    print(name, str(spec.entry_point).startswith("ale_py."))`
	out, err := exec.CommandContext(t.Context(), testenv.Python(t), "-c", script).Output()
	if err != nil || !strings.Contains(string(out), "Pong-v4 True") {
		t.Fatalf("ale-py registered %s: %v", out, err)
	}
	for line := range strings.Lines(string(out)) {
		if id, game, _ := strings.Cut(line, " "); envname.IsAtari(id) != strings.HasPrefix(game, "True") {
			t.Errorf("IsAtari(%q) is %v", id, envname.IsAtari(id))
		}
	}
}

func TestFitting(t *testing.T) {
	for want, space := range map[string]envs.Space{
		"reinforce vpg trpo ppo dqn c51":                    envs.Discrete(3),
		"reinforce vpg trpo ppo sac td3 tqc crossq td7 xqc": envs.Box([]float64{0}, []float64{1}),
		"reinforce vpg trpo ppo":                            envs.MultiBinary(3),
	} {
		if got := strings.Join(catalog.Fitting(space), " "); got != want {
			t.Errorf("%v fits %q, want %q", space, got, want)
		}
	}
}

// With a new matrix for each round of updates, and a round for each step, the noise would be white.
func TestTunedNoiseLastsForSeveralSteps(t *testing.T) {
	for _, name := range []string{"sac", "tqc", "crossq"} {
		algo := catalog.All[slices.IndexFunc(catalog.All, func(a catalog.Algo) bool { return a.Name == name })]
		for _, env := range []string{"Pendulum-v1", "maze.py:Maze", "MountainCarContinuous-v0"} {
			entries, err := algo.Preset(catalog.Choice{Tuned: true, Env: env, With: []string{"use_sde"}})
			got, want := "", "16"
			for _, entry := range entries {
				if entry.Key == "sde_sample_freq" {
					got = entry.Value.Value
				}
			}
			if name == "sac" && env == "MountainCarContinuous-v0" { // its rounds are 32 steps apart
				want = "-1"
			}
			if err != nil || got != want {
				t.Errorf("%s on %s has an sde_sample_freq of %q, want %s: %v", name, env, got, want, err)
			}
		}
	}
}
