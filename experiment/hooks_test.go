package experiment_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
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

func TestWhatAdjustLogsAppearsOnceInTheRunsLog(t *testing.T) {
	must(0, registerCurious(t, algos.Hooks[curiousConfig]{Adjust: func(c *curiousConfig, run *algos.Run) error {
		run.Logf("Adjusted for a bonus of %g", c.Bonus)
		return nil
	}}))(t)
	if _, log := train(t, curious(t, "bonus=3")); strings.Count(log, "Adjusted") != 1 || !strings.Contains(log, "Adjusted for a bonus of 3\n") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAHookThatMisusesTheRunFails(t *testing.T) {
	type hooks = algos.Hooks[curiousConfig]
	unused := func(setting func(*curiousConfig) any) func(*curiousConfig, *algos.Run) error {
		return func(c *curiousConfig, run *algos.Run) error { run.Unused("no reason", setting(c)); return nil }
	}
	byValue := func(c *curiousConfig, run *algos.Run) error { run.Changed(c.Bonus); return nil }
	for want, hooks := range map[string]hooks{
		"gave run.Unused a value of type []int that points to no setting": {Check: unused(func(c *curiousConfig) any { return c.NetArch })},
		"gave run.Unused a value of type *int that points to no setting":  {Check: unused(func(*curiousConfig) any { return new(int) })},
		"the Check hook of curious gave run.Changed":                      {Check: byValue},
		"the Adjust hook of curious gave run.Changed":                     {Adjust: byValue},
		"called run.Unused, which works only in Check":                    {Adjust: unused(func(c *curiousConfig) any { return &c.Bonus })},
	} {
		t.Run(want, func(t *testing.T) {
			must(0, registerCurious(t, hooks))(t)
			config, err := experiment.NewConfig("curious", "CartPole-v1")
			if err == nil {
				_, err = experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
			}
			expectError(t, err, true, want)
		})
	}
}

// idleQ is a user's learner on the off-policy loop. It has no anchor.
type idleQ struct{ *algos.OffPolicy }

func (l idleQ) Learn() error { return nil }

func (l idleQ) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.OffPolicy.Iterate(ctx, nil, l)
}

func TestOnlyALearnerThatAppliesAnchorCoefGetsIt(t *testing.T) {
	type config struct{ algos.OffPolicySettings }
	before := slices.Clone(catalog.All)
	t.Cleanup(func() { catalog.All = before })
	must(0, experiment.Register(experiment.Algo[config]{
		Name: "q", Heads: []agent.Head{agent.QValues}, Presets: "reference: {steps: 20, net_arch: [4], eval_episodes: 0}",
		Default: func() config { return config{dqn.Default().OffPolicySettings} },
		New: func(env envs.Vector, c config, opts algos.Options) (algos.Learner, error) {
			loop, err := algos.NewOffPolicy(env, agent.Design{Algo: "q", Head: agent.QValues}, &c.OffPolicySettings, opts)
			return idleQ{loop}, err
		},
	}))(t)
	q := func(changes ...string) *experiment.Config {
		return must(experiment.NewConfig("q", "CartPole-v1", changes...))(t)
	}
	origin, _ := train(t, q())
	from := "init_from=" + origin.PolicyPath()
	if _, log := train(t, q(from)); q(from).Learner.(*config).AnchorCoef != 0 || strings.Contains(log, "anchor_coef") {
		t.Errorf("the warm start has an anchor_coef, and its log is:\n%s", log)
	}
	_, err := experiment.Train(t.Context(), q(from, "anchor_coef=3"), experiment.Options{Dir: t.TempDir()})
	expectError(t, err, true, "anchor_coef=3.0 does nothing")
}

func TestEditingAConfigsFieldsDoesNotMakeItsPresetAChange(t *testing.T) {
	origin, _ := train(t, short(t, "sac Pendulum-v1"))
	for name, test := range map[string]struct {
		config string
		edit   func(*experiment.Config)
	}{
		"env":       {"ppo Pendulum-v1", func(c *experiment.Config) { c.Env = "Acrobot-v1" }},
		"use_sde":   {"ppo Pendulum-v1 use_sde=true", func(c *experiment.Config) { c.Learner.(*ppo.Config).UseSDE = false }},
		"init_from": {"sac Pendulum-v1 ent_coef=0.1", func(c *experiment.Config) { c.InitFrom = origin.Run }},
	} {
		t.Run(name, func(t *testing.T) {
			config := short(t, test.config)
			test.edit(config)
			train(t, config)
		})
	}
	config := short(t, "ppo Pendulum-v1")
	config.Env, config.Learner.(*ppo.Config).LogStdInit = "Acrobot-v1", -3.5
	_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	expectError(t, err, true, "log_std_init=-3.5 does nothing")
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
