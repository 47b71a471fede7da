package experiment_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

// curiousConfig is that of a user's learner, with settings that only its hooks know.
type curiousConfig struct {
	ppo.Config
	Bonus      float64 `key:"bonus"`
	BonusWidth int     `key:"bonus_width"`
}

func registerCurious(t *testing.T, hooks algos.Hooks[curiousConfig]) error {
	before := slices.Clone(catalog.All)
	t.Cleanup(func() { catalog.All = before })
	return experiment.Register(experiment.Algo[curiousConfig]{
		Name: "curious", Heads: []agent.Head{agent.Categorical}, Hooks: hooks,
		Presets: "reference: {steps: 64, n_steps: 32, batch_size: 32, net_arch: [4], eval_episodes: 0}",
		Default: func() curiousConfig { return curiousConfig{ppo.Default(), 1, 8} },
		New: func(env envs.Vector, c curiousConfig, opts algos.Options) (algos.Learner, error) {
			return ppo.New(env, c.Config, opts)
		},
	})
}

func curious(t *testing.T, changes ...string) *experiment.Config {
	t.Helper()
	return must(experiment.NewConfig("curious", "CartPole-v1", changes...))(t)
}

func TestAnOwnLearnerChecksItsSettingsAndAdvises(t *testing.T) {
	must(0, registerCurious(t, algos.Hooks[curiousConfig]{
		Search: []string{"bonus=log(0.1, 10)"},
		Check: func(c *curiousConfig, run *algos.Run) error {
			if c.Bonus < 0 {
				return errors.New("a bonus is not negative")
			} else if c.Bonus == 0 {
				run.Unused("bonus is 0", &c.BonusWidth)
			}
			return nil
		},
		Advise: func(c *curiousConfig, run *algos.Run) error {
			run.Logf("A bonus of %g on %s for %d steps", c.Bonus, run.Env.ID, run.Steps)
			return nil
		},
	}))(t)
	for changes, want := range map[string]string{
		"bonus=-1":              "a bonus is not negative",
		"bonus=0 bonus_width=4": "bonus_width=4 does nothing, since bonus is 0",
		"cnn=small":             "cnn=small does nothing", // from the hooks of the embedded settings
		"demos=any.npz":         "no replay that takes demos",
	} {
		_, err := experiment.Train(t.Context(), curious(t, strings.Fields(changes)...), experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, want)
	}
	env := must(envs.MakeVector("CartPole-v1", nil, 1))(t)
	defer env.Close()
	expectError(t, curious(t, "bonus=-1").Rehearse(env), true, "a bonus is not negative")
	if _, log := train(t, curious(t, "bonus=0")); !strings.Contains(log, "A bonus of 0 on CartPole-v1 for 64 steps") {
		t.Errorf("the log is:\n%s", log)
	}
	if search := must(catalog.Find("curious"))(t).Search; !slices.Equal(search, []string{"bonus=log(0.1, 10)"}) {
		t.Errorf("the search space is %q", search)
	}
}

func TestAnOwnLearnerShapesItsWarmStart(t *testing.T) {
	var critic []float32
	must(0, registerCurious(t, algos.Hooks[curiousConfig]{
		Inherit: []string{"bonus_width"},
		Adjust: func(c *curiousConfig, run *algos.Run) error {
			if run.From != nil {
				c.Bonus = 0.25
			}
			return nil
		},
		WarmStart: func(_ *curiousConfig, run *algos.Run) error {
			run.ActorHeldUntil, run.ActorFreeFrom = 1000, 2000
			_, err := run.From.Load("value.params", &critic)
			return err
		},
	}))(t)
	origin, _ := train(t, curious(t, "bonus_width=3", "net_arch=5"))
	from := "init_from=" + origin.Run
	for change, want := range map[string]float64{"seed=1": 0.25, "bonus=1": 1} {
		if got := curious(t, from, change).Learner.(*curiousConfig); got.Bonus != want || got.BonusWidth != 3 || got.NetArch[0] != 5 {
			t.Errorf("with %s, the settings are %+v", change, got)
		}
	}
	held, _ := train(t, curious(t, from))
	if !slices.Equal(critic, entry(t, origin.Run, "value.params")) {
		t.Error("the hook did not get the origin's critic")
	}
	if !slices.Equal(entry(t, held.Run, "agent.params"), entry(t, origin.Run, "agent.params")) {
		t.Error("the policy has changed while the hook held it")
	}
}

func TestAnOwnLearnerTakesDemonstrations(t *testing.T) {
	episodes := 0
	must(0, registerCurious(t, algos.Hooks[curiousConfig]{AddDemos: func(_ *curiousConfig, run *algos.Run) error {
		for range run.Demos.Episodes() {
			episodes++
		}
		return nil
	}}))(t)
	result, _ := train(t, curious(t, "demos="+demonstrate(t, "CartPole-v1", func([]float64) float64 { return 0 })))
	must(experiment.Resume(t.Context(), experiment.Options{Dir: result.Run}, "steps=128"))(t)
	if episodes != 20 || result.DemoReturn == nil {
		t.Errorf("the hook saw %d episodes, and their return is %v", episodes, result.DemoReturn)
	}
}

func TestHooksThatCannotWorkAreRefused(t *testing.T) {
	for want, hooks := range map[string]algos.Hooks[curiousConfig]{
		`unknown setting "bonsu"`: {Search: []string{"bonsu=log(0.1, 10)"}},
		`unknown setting "width"`: {Inherit: []string{"width"}},
		"so it needs AddDemos":    {Offline: true},
	} {
		expectError(t, registerCurious(t, hooks), true, want)
	}
}

// TD7's networks do not tell their settings, so only its run's config can.
func TestAPolicyInARunFolderHasThatRunsSettings(t *testing.T) {
	origin, _ := train(t, short(t, "td7 Pendulum-v1 net_arch=6,6 embedding_size=4 eval_episodes=1"))
	if got := fieldsOf(short(t, "td7 Pendulum-v1", "init_from="+origin.BestPath())).Texts(); got["embedding_size"] != "4" || got["anchor_coef"] != "40.0" {
		t.Errorf("embedding_size is %s, and anchor_coef is %s", got["embedding_size"], got["anchor_coef"])
	}
}

// alone returns a copy of a policy file that lies in no run folder.
func alone(t *testing.T, policy string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "alone.safetensors")
	must(0, os.WriteFile(path, must(os.ReadFile(policy))(t), 0o644))(t)
	return path
}
