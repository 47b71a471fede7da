package study

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// options describes a sweep on CartPole, with a grid as the command line gives it.
func options(algos string, grid ...string) SweepConfig {
	config := SweepConfig{Algos: settings.SplitList(algos), Envs: []string{"CartPole-v1"}, Seeds: []uint64{1}, Grid: map[string][]any{}}
	for _, pair := range grid {
		key, list, _ := strings.Cut(pair, "=")
		key = settings.Canonical(key)
		config.Grid[key] = append(config.Grid[key], seq.Map(settings.SplitList(list), func(text string) any { return text })...)
	}
	return config
}

func planAnew(t *testing.T, config SweepConfig) ([]*Run, error) {
	return config.plan(t.Context(), must(config.planner(t.TempDir())))
}

func configOf(r *Run) string { return string(values.Of(r.run.Config).YAML()) }

func with(opts SweepConfig, change func(*SweepConfig)) SweepConfig {
	change(&opts)
	return opts
}

func TestPlanNamesEachRunOnce(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte("algo: dqn\nenv: Acrobot-v1\nseed: 7\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	for want, opts := range map[string]SweepConfig{
		"ppo-seed1 dqn-seed1":                                     options("PPO, dqn,ppo,"),
		"ppo-seed0 ppo-seed2 ppo-seed3 ppo-seed9":                 with(options("ppo"), func(o *SweepConfig) { o.Seeds = []uint64{9, 2, 3, 0, 2, 3} }),
		"ppo-gamma=0.9-seed1 ppo-gamma=1.0-seed1":                 options("ppo", "gamma=.9,0.90,9e-1", "Gamma=1"),
		"ppo-net_arch=8x8-seed1 ppo-net_arch=88-seed1":            options("ppo", "net-arch=[8,8],(8, 8),88,[88]"),
		"ppo-n_epochs=1-seed1 ppo-n_epochs=2-seed1 dqn-seed1":     options("ppo,dqn", "n_epochs=1,2"),
		"dqn-double_q=true-gamma=0.5-seed1":                       options("dqn", "gamma=0.5", "double_q=yes,True"),
		"ppo-env_args.max_episode_steps=9-preset=reference-seed1": options("ppo", "preset=Reference", "env_args.max_episode_steps=9"),
		"dqn-Acrobot-v1-seed1":                                    {Options: Options{ConfigFile: config}, Seeds: []uint64{1}},
		"ppo-gamma=0.5-net_arch=8x8-seed1 ppo-gamma=1.0-net_arch=8x8-seed1": with(options("ppo"), func(o *SweepConfig) {
			o.Grid = map[string][]any{"gamma": {0.5, 1}, "net_arch": {[]int{8, 8}, "8,8"}}
		}),
	} {
		runs, err := planAnew(t, opts)
		var names []string
		for _, r := range runs {
			names = append(names, strings.Replace(filepath.Base(r.Dir), "-CartPole-v1", "", 1))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestHindsightIsPlannedOnlyOnGoalEnvs(t *testing.T) {
	opts := options("dqn", "her=true")
	if _, err := planAnew(t, opts); !errors.Is(err, usage.Err) {
		t.Errorf("on CartPole: %v", err)
	}
	opts.Envs = []string{"BitFlipping-v0"}
	if _, err := planAnew(t, opts); err != nil {
		t.Error(err)
	}
}

func TestAStudyKeepsTheConfigThatItRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "start.yaml")
	save(t, path, "search: {gamma: [&g 0.5, 0.6]}\ngamma: *g\nnet_arch: &n [8]\ncnn_net_arch: *n\nenv_args: &a {max_episode_steps: 9}\neval_env_args: *a\n")
	s := &tuner{TuneConfig: TuneConfig{Algo: "ppo", Env: "CartPole-v1", Options: Options{Out: t.TempDir(), ConfigFile: path}}}
	if err := errors.Join(s.planStart(t.Context()), os.Remove(path)); err != nil {
		t.Fatal(err)
	}
	setup := must(s.prepare(t.Context()))
	want := map[string]string{"gamma": "0.5", "cnn_net_arch": "[8]", "eval_env_args": "{max_episode_steps: 9}"}
	if got := values.Of(setup.Config).Values(slices.Collect(maps.Keys(want))...); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestASettingReachesTheLearnersThatHaveIt(t *testing.T) {
	runs, err := planAnew(t, with(options("ppo,dqn", "gamma=0.25"), func(o *SweepConfig) { o.Changes = []string{"n_epochs=3", "buffer_size=5k"} }))
	if err != nil {
		t.Fatal(err)
	}
	for i, own := range []string{"n_epochs: 3\n", "buffer_size: 5000\n"} {
		if config := configOf(runs[i]); !strings.Contains(config, own) || !strings.Contains(config, "gamma: 0.25\n") {
			t.Errorf("%s has:\n%s", runs[i].Dir, config)
		}
	}
}

func TestWrongCallsAreRefusedBeforeAnyWork(t *testing.T) {
	set := func(pair string, grid ...string) SweepConfig {
		return with(options("ppo,dqn", grid...), func(o *SweepConfig) { o.Changes = []string{pair} })
	}
	var huge []string
	for _, key := range strings.Fields("n_steps n_epochs batch_size steps envs eval_every log_every eval_episodes") {
		huge = append(huge, key+"=11,12,13,14,15,16,17,18,19,20")
	}
	for cause, opts := range map[string]SweepConfig{
		"the nearest is ppo":           options("pop"),
		"name learners and envs":       options(""),
		"100000000 runs":               options("ppo", huge...),
		"the nearest is learning_rate": options("ppo,dqn", "lr=1,2"),
		`unknown setting "tau_x"`:      set("tau_x=1"),
		"gamma is 7":                   options("ppo", "gamma=0.9,7"),
		"write KEY=A,B":                options("ppo", "gamma"),
		"from --seeds":                 options("ppo", "seed=1,2"),
		"from --env-ids":               set("env=Acrobot-v1"),
		"in the grid, and also":        set("gamma=0.9", "gamma=0.5"),
		"env_args.g is in the grid":    set("env_args.g=1", "env_args.g=2,3"),
		"sac does not fit":             options("sac"),
		"v_min":                        options("c51", "v_min=-1,1e9"),
		"CartPole-v9":                  with(set("backend=native"), func(o *SweepConfig) { o.Envs = []string{"CartPole-v1", "CartPole-v9"} }),
		"--jobs is -1":                 with(options("ppo"), func(o *SweepConfig) { o.Jobs = -1 }),
		"set Options.Worker":           with(options("ppo"), func(o *SweepConfig) { o.Ray = "auto" }),
		"cannot start the worker":      with(options("ppo"), func(o *SweepConfig) { o.Worker = []string{"no-such-worker"} }),
	} {
		opts.Out = filepath.Join(t.TempDir(), "out")
		if _, err := Sweep(t.Context(), opts); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), cause) || store.At(opts.Out).Has(".") {
			t.Errorf("got %v, want %q and no folder", err, cause)
		}
	}
}
