package study_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study"
)

// tinyOptions are the flags in tiny, and further changes.
func tinyOptions(out string, changes ...string) study.Options {
	return study.Options{Out: out, Jobs: 2, Changes: append([]string{"net_arch=8", "n_steps=32", "envs=2", "eval_episodes=1"}, changes...)}
}

// watched is CartPole, and calls a function before each step.
type watched struct {
	envs.Env
	onStep func()
}

func (w watched) Step(action []float64) (envs.Step, error) {
	w.onStep()
	return w.Env.Step(action)
}

// registerWatched registers an env that only this process has, and returns its id.
func registerWatched(t *testing.T, onStep func(args envs.Args)) string {
	id := filepath.Base(filepath.Dir(t.TempDir())) + "-v0"
	envs.Register(id, func(args envs.Args) (envs.Env, error) {
		env, err := envs.Make("CartPole-v1", nil)
		return watched{env, func() { onStep(args) }}, err
	})
	return id
}

func TestInProcessSweepTrainsAsTheCommandDoes(t *testing.T) {
	dir := t.TempDir()
	command(t, dir, "sweep --algos ppo,vpg --env-ids CartPole-v1 --grid gamma=0.5,0.9 --seeds 1 --steps 128 --out command"+tiny).ends(0)
	config := study.SweepConfig{
		Algos: []string{"ppo", "vpg"}, Envs: []string{"CartPole-v1"}, Seeds: []uint64{1}, Grid: map[string][]any{"gamma": {0.5, 0.9}},
		Options: tinyOptions(filepath.Join(dir, "library"), "steps=128"),
	}
	var last study.Progress
	var log strings.Builder // Neither is safe for concurrent use.
	config.Log, config.Progress = &log, func(p study.Progress) { last = p }
	_, err := study.Sweep(t.Context(), config)
	check(t, err)
	samePolicies(t, 4, config.Out, filepath.Join(dir, "command"))
	if last.Ended != 4 || last.Count != 4 || last.Steps != 512 || last.Total != 512 || !strings.Contains(log.String(), "[4/4]") || strings.Contains(log.String(), "warning") {
		t.Errorf("it ended at %+v, with the log:\n%s", last, &log)
	}

	config.Out = filepath.Join(dir, "command")
	if result, err := study.Sweep(t.Context(), config); err != nil || result.Runs[3].Status != study.Skipped {
		t.Errorf("in the command's folder: %v, %v", result, err)
	}
}

func TestInProcessStudyUsesWhatTheCallerRegistered(t *testing.T) {
	before := catalog.All
	t.Cleanup(func() { catalog.All = before })
	check(t, experiment.Register(experiment.Algo[ppo.Config]{
		Name: "mine", Heads: []agent.Head{agent.Categorical}, Default: ppo.Default,
		Hooks: algos.Hooks[ppo.Config]{Search: []string{"learning_rate=1e-3,1e38"}},
		New: func(env envs.Vector, c ppo.Config, opts algos.Options) (algos.Learner, error) {
			return ppo.New(env, c, opts)
		},
	}))
	var steps atomic.Int64
	env := registerWatched(t, func(envs.Args) { steps.Add(1) })
	result, err := study.Tune(t.Context(), study.TuneConfig{
		Algo: "mine", Env: env, Finalists: 1, FinalSeeds: []uint64{8, 9}, Options: tinyOptions(t.TempDir(), "steps=128", "learning_rate=3e-4"),
	})
	check(t, err)
	statuses := map[string]study.Status{}
	for _, trial := range result.Trials {
		statuses[trial.Settings["learning_rate"]] = trial.Status
	}
	if statuses["1e+38"] != study.Diverged || statuses["0.001"] != study.Finished || len(result.Final) != 3 || result.Best.Config.Algo != "mine" {
		t.Errorf("got %v and\n%s", statuses, result)
	}
	if steps.Load() < int64(result.Steps) {
		t.Errorf("this process took %d of the trials' %d steps", steps.Load(), result.Steps)
	}
}

func TestInProcessSweepOutlivesAPanic(t *testing.T) {
	env := registerWatched(t, func(args envs.Args) {
		if args["breaks"] == true {
			panic("the floor gave way")
		}
	})
	result, err := study.Sweep(t.Context(), study.SweepConfig{
		Algos: []string{"ppo"}, Envs: []string{env}, Seeds: []uint64{1}, Grid: map[string][]any{"env_args.breaks": {true, false}},
		Options: tinyOptions(t.TempDir(), "steps=64"),
	})
	if err == nil || errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), "1 of 2 runs failed") {
		t.Fatalf("got %v", err)
	}
	broken := result.Runs[0]
	if broken.Status != study.Failed || !strings.Contains(read(t, broken.Log), "the floor gave way") || result.Runs[1].Status != study.Finished {
		t.Errorf("got %+v and %+v", broken, result.Runs[1])
	}
}

func TestAStudyOutlivesAPanicInAConstructor(t *testing.T) {
	envs.Register("Brittle-v0", func(args envs.Args) (envs.Env, error) {
		if args["breaks"] == true {
			panic("the floor gave way")
		}
		return envs.Make("CartPole-v1", nil)
	})
	result, err := study.Sweep(t.Context(), study.SweepConfig{
		Algos: []string{"ppo"}, Envs: []string{"Brittle-v0"}, Seeds: []uint64{1}, Grid: map[string][]any{"env_args.breaks": {true, false}},
		Options: tinyOptions(t.TempDir(), "steps=64"),
	})
	if err == nil || !strings.Contains(err.Error(), "the floor gave way") {
		t.Fatalf("got %v", err)
	}
	if result.Runs[0].Status != study.Failed || result.Runs[1].Status != study.Finished {
		t.Errorf("got %+v and %+v", result.Runs[0], result.Runs[1])
	}
}

func TestABadGridIsRefusedWithoutItsValues(t *testing.T) {
	for want, grid := range map[string]map[string][]any{
		"also set as env_args.api_key;": {"env_args.api_key": {"a", "b"}},
		"a config cannot store":         {"learning_rate": {func() {}}},
	} {
		_, err := study.Sweep(t.Context(), study.SweepConfig{
			Algos: []string{"ppo"}, Envs: []string{"CartPole-v1"}, Seeds: []uint64{1}, Grid: grid,
			Options: tinyOptions(t.TempDir(), "env_args.api_key=hunter2"),
		})
		if !errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInProcessSweepSavesWhenCancelledAndGoesOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var steps atomic.Int64
	env := registerWatched(t, func(envs.Args) {
		if steps.Add(1) == 100 {
			cancel()
		}
	})
	config := study.SweepConfig{Algos: []string{"ppo"}, Envs: []string{env}, Seeds: []uint64{1, 2}, Options: tinyOptions(t.TempDir(), "steps=512")}
	config.Jobs = 1
	result, err := study.Sweep(ctx, config)
	if !errors.Is(err, context.Canceled) || result.Runs[0].Status != study.Unfinished || result.Runs[1].Status != study.Unfinished {
		t.Fatalf("got %v, %v", result, err)
	}
	if _, err := os.Stat(result.Runs[1].Dir); !errors.Is(err, fs.ErrNotExist) || !store.At(result.Runs[0].Dir).Has(store.CheckpointFile) {
		t.Errorf("the first run must be saved, and the second not begun: %v", err)
	}
	result, err = study.Sweep(t.Context(), config)
	check(t, err)
	if log := read(t, result.Runs[0].Log); !strings.Contains(log, "Resuming at step") {
		t.Errorf("the first run began again:\n%s", log)
	}
	if _, err := study.Compare(ctx, study.CompareConfig{Dirs: []string{config.Out}}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled comparison gave %v", err)
	}
}

func TestAStudyRefusesAConfigThatContradictsItself(t *testing.T) {
	for want, config := range map[string]study.TuneConfig{
		"--final-seeds would do nothing": {FinalSeeds: []uint64{9}},
		"cannot be negative":             {Trials: -1},
		"give tpe or random":             {Sampler: "grid"},
		"leave them out of --set":        {Options: study.Options{Changes: []string{"env=Acrobot-v1"}}},
	} {
		config.Algo, config.Env, config.Out = "ppo", "CartPole-v1", t.TempDir()
		if result, err := study.Tune(t.Context(), config); result != nil || !errors.Is(err, experiment.ErrSetup) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPanicInALearnersCodeIsAShortError(t *testing.T) {
	before := catalog.All
	t.Cleanup(func() { catalog.All = before })
	for name, breakIt := range map[string]func(*experiment.Algo[ppo.Config]){
		"in_adjust": func(a *experiment.Algo[ppo.Config]) {
			a.Adjust = func(*ppo.Config, *algos.Run) error { panic("the floor gave way") }
		},
		"in_new": func(a *experiment.Algo[ppo.Config]) {
			a.New = func(envs.Vector, ppo.Config, algos.Options) (algos.Learner, error) { panic("the floor gave way") }
		},
	} {
		algo, err := experiment.Lookup[ppo.Config]("ppo")
		check(t, err)
		algo.Name = name
		breakIt(&algo)
		check(t, experiment.Register(algo))
		_, err = study.Sweep(t.Context(), study.SweepConfig{
			Algos: []string{name}, Envs: []string{"CartPole-v1"}, Seeds: []uint64{1}, Options: tinyOptions(t.TempDir(), "steps=64"),
		})
		if err == nil || !strings.Contains(err.Error(), "the floor gave way") || strings.Contains(err.Error(), "goroutine") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
