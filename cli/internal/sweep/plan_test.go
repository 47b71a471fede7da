package sweep

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func options(algos string, grid ...string) Options {
	return Options{Algos: []string{algos}, Envs: []string{"CartPole-v1"}, Seeds: []string{"1"}, Grid: grid, Log: io.Discard}
}

func planAnew(t *testing.T, opts Options) ([]*Run, error) {
	return plan(t.Context(), opts, &catalog.Record{})
}

func with(opts Options, change func(*Options)) Options {
	change(&opts)
	return opts
}

func TestPlanNamesEachRunOnce(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte("algo: dqn\nenv: Acrobot-v1\nseed: 7\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	for want, opts := range map[string]Options{
		"ppo-seed1 dqn-seed1":                                     options("PPO, dqn,ppo,"),
		"ppo-seed0 ppo-seed2 ppo-seed3 ppo-seed9":                 with(options("ppo"), func(o *Options) { o.Seeds = []string{"9, 2 - 3", "0,2..3"} }),
		"ppo-gamma=0.9-seed1 ppo-gamma=1.0-seed1":                 options("ppo", "gamma=.9,0.90,9e-1", "Gamma=1"),
		"ppo-net_arch=8x8-seed1 ppo-net_arch=88-seed1":            options("ppo", "net-arch=[8,8],(8, 8),88,[88]"),
		"ppo-n_epochs=1-seed1 ppo-n_epochs=2-seed1 dqn-seed1":     options("ppo,dqn", "n_epochs=1,2"),
		"dqn-double_q=true-gamma=0.5-seed1":                       options("dqn", "gamma=0.5", "double_q=yes,True"),
		"ppo-env_args.max_episode_steps=9-preset=reference-seed1": options("ppo", "preset=Reference", "env_args.max_episode_steps=9"),
		"dqn-Acrobot-v1-seed1":                                    {Config: config, Seeds: []string{"1"}},
	} {
		runs, err := planAnew(t, opts)
		var names []string
		for _, r := range runs {
			names = append(names, strings.Replace(r.Dir, "-CartPole-v1", "", 1))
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

func TestAPoolKeepsTheConfigThatItRead(t *testing.T) {
	opts := options("ppo")
	opts.Out = t.TempDir()
	opts.Config = filepath.Join(opts.Out, "start.yaml")
	text := "search: {gamma: [&g 0.5, 0.6]}\ngamma: *g\nnet_arch: &n [8]\ncnn_net_arch: *n\nenv_args: &a {max_episode_steps: 9}\neval_env_args: *a\n"
	written := os.WriteFile(opts.Config, []byte(text), 0o666)
	pool, err := NewPool(opts)
	if err := errors.Join(written, err, os.Remove(opts.Config)); err != nil {
		t.Fatal(err)
	}
	setup, err := pool.Prepare(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"gamma": "0.5", "cnn_net_arch": "[8]", "eval_env_args": "{max_episode_steps: 9}"}
	if got := fieldsOf(setup.Config).Values(slices.Collect(maps.Keys(want))...); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestASettingReachesTheLearnersThatHaveIt(t *testing.T) {
	runs, err := planAnew(t, with(options("ppo,dqn", "gamma=0.25"), func(o *Options) { o.Changes = []string{"n_epochs=3", "buffer_size=5k"} }))
	if err != nil {
		t.Fatal(err)
	}
	for i, own := range []string{"n_epochs: 3\n", "buffer_size: 5000\n"} {
		if config := newOrder("", runs[i].config, nil).Config; !strings.Contains(config, own) || !strings.Contains(config, "gamma: 0.25\n") {
			t.Errorf("%s has:\n%s", runs[i].Dir, config)
		}
	}
}

func TestWrongCallsAreRefusedBeforeAnyWork(t *testing.T) {
	seeds := func(list string) Options { return with(options("ppo"), func(o *Options) { o.Seeds = []string{list} }) }
	set := func(pair string, grid ...string) Options {
		return with(options("ppo,dqn", grid...), func(o *Options) { o.Changes = []string{pair} })
	}
	var huge []string
	for _, key := range strings.Fields("n_steps n_epochs batch_size steps envs eval_every log_every eval_episodes") {
		huge = append(huge, key+"=11,12,13,14,15,16,17,18,19,20")
	}
	for cause, opts := range map[string]Options{
		"the nearest is ppo":           options("pop"),
		"name learners and envs":       options(""),
		"write 1-5":                    seeds("5-1"),
		`"-1"`:                         seeds("-1"),
		"--seeds is empty":             seeds(","),
		"over 10000 seeds":             seeds("0-18446744073709551615"),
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
		"CartPole-v9":                  with(set("backend=native"), func(o *Options) { o.Envs = []string{"CartPole-v1,CartPole-v9"} }),
	} {
		opts.Out = filepath.Join(t.TempDir(), "out")
		if _, err := Do(t.Context(), opts); !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), cause) || exists(opts.Out) {
			t.Errorf("got %v, want %q and no folder", err, cause)
		}
	}
}

func TestSplitKeepsBracketsAndQuotes(t *testing.T) {
	got := Split(`{a: "x,]", b: [1,2]},'c,d', it's,e`, "e,,f")
	if want := []string{`{a: "x,]", b: [1,2]}`, `'c,d'`, "it's", "e", "f"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNamesAreSafeAndDistinct(t *testing.T) {
	safe := regexp.MustCompile(`^ppo-[\w.=+-]{1,170}$`)
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]string{}
		for _, env := range []string{"Maze", "a/maze.py:Maze", "b/maze.py:Maze", "../..:..", strings.Repeat("é", 300)} {
			for _, value := range rapid.SliceOfDistinct(rapid.StringMatching(`[aAx1_/ ,$\[\]]{1,3}|\[1, 1\]`), rapid.ID).Draw(t, "values") {
				name := strings.ToLower(stem("ppo", env, []choice{{key: "env_args.k", value: value}}))
				if !safe.MatchString(name) || seen[name] != "" {
					t.Fatalf("%q is the name of %s %s, and of %q", name, env, value, seen[name])
				}
				seen[name] = env + " " + value
			}
		}
	})
}

func TestJobsLeaveRoomForThreadsAndWorkers(t *testing.T) {
	for changes, want := range map[string]int{"envs=4": 8, "threads=2": 4, "envs=8 workers=4": 2, "envs=1 workers=4": 8, "threads=99": 1} {
		runs, err := planAnew(t, with(options("ppo"), func(o *Options) { o.Seeds, o.Changes = []string{"1-20"}, strings.Fields(changes) }))
		if got := (Options{}).jobsForCores(runs, 8); got != want {
			t.Errorf("%s: %d at a time on 8 cores (%v), want %d", changes, got, err, want)
		}
	}
}

func TestOnlyTheEnvsCodeIsSent(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range strings.Fields("p/lab/__init__.py p/lab/maze.py p/rules.py p/secret.txt p/venv/big.py other.py") {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, nil, 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	for env, want := range map[string]string{
		"p/lab/maze.py:Maze": "code/folder-0/lab/__init__.py code/folder-0/lab/maze.py code/folder-0/rules.py folder-0/lab/maze.py:Maze",
		"other:Maze-v0":      "code/other.py other:Maze-v0",
		"ale_py:ALE/Pong-v5": "ale_py:ALE/Pong-v5",
	} {
		p := parcel{files: map[string]string{}}
		name, err := p.addCode(env)
		if got := strings.Join(append(slices.Sorted(maps.Keys(p.files)), name), " "); got != want {
			t.Errorf("%s: got %q, %v", env, got, err)
		}
	}
}
