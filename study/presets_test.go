package study

import (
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
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// laterPPO is PPO's config in a release with another default, and a new setting that is on.
type laterPPO struct {
	ppo.Config
	Novelty bool `key:"novelty" old:"false"`
}

const laterVFCoef = 7

func upgradePPO(t *testing.T) {
	today, _ := catalog.Find("ppo")
	before := catalog.All
	t.Cleanup(func() { catalog.All = before })
	catalog.All = slices.DeleteFunc(slices.Clone(before), func(a catalog.Algo) bool { return a.Name == "ppo" })
	err := experiment.Register(experiment.Algo[laterPPO]{
		Name: "ppo", Heads: []agent.Head{agent.Categorical}, Presets: today.Presets,
		Default: func() laterPPO {
			config := laterPPO{ppo.Default(), true}
			config.VFCoef = laterVFCoef
			return config
		},
		New: func(env envs.Vector, config laterPPO, opts algos.Options) (algos.Learner, error) {
			return ppo.New(env, config.Config, opts)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	catalog.All[len(catalog.All)-1].BuiltIn = true
}

// planIn plans a sweep in a folder, and records the presets there.
func planIn(t *testing.T, out string, config SweepConfig) (runs []*Run, log string) {
	t.Helper()
	var text strings.Builder
	config.Log = &text
	planner := must(config.planner(out))
	runs = must(config.plan(t.Context(), planner))
	must(planner.Open(t.Context(), nil)).Close()
	return runs, text.String()
}

// firstReleaseFolder returns a folder that has the presets of the first release.
func firstReleaseFolder(t *testing.T) string {
	out := t.TempDir()
	save(t, filepath.Join(out, store.PresetsFile), string(must(os.ReadFile(filepath.Join(testenv.Root(), "internal/store/first_presets.yaml")))))
	return out
}

func TestAFolderKeepsItsPresets(t *testing.T) {
	twoSeeds := with(options("ppo"), func(o *SweepConfig) { o.Seeds = []uint64{0, 2} })
	// begin returns a folder with one run, and with one hidden file.
	begin := func(edit func(config string) string, hidden string) string {
		out := t.TempDir()
		if hidden != store.PresetsFile {
			out = firstReleaseFolder(t)
		}
		runs, _ := planIn(t, out, twoSeeds)
		save(t, filepath.Join(runs[0].Dir, store.ConfigFile), edit(configOf(runs[0])))
		must(0, os.Remove(filepath.Join(out, store.SweepLockFile)))
		must(0, os.Rename(filepath.Join(out, store.PresetsFile), filepath.Join(out, hidden)))
		return out
	}
	unversioned := func(config string) string { return config[strings.Index(config, "algo:"):] }
	folders := map[string]string{
		"this release's":                       begin(strings.Clone, store.PresetsFile),
		"the first release's, copied":          begin(unversioned, ".other"),
		"the first release's, resumed by hand": begin(strings.Clone, store.SweepLockFile),
	}
	upgradePPO(t)
	for name, out := range folders {
		for range 2 { // the second time from the record
			runs, log := planIn(t, out, twoSeeds)
			added := runs[1].run.Config.Learner.(*laterPPO)
			if _, err := runs[0].run.Inspect(); err != nil || added.VFCoef == laterVFCoef || added.Novelty || !strings.Contains(log, "keeps the presets") {
				t.Errorf("%s: got %v, the added seed %+v and the log %q", name, err, added, log)
			}
		}
	}
	fresh := t.TempDir()
	for range 2 {
		if runs, log := planIn(t, fresh, twoSeeds); log != "" || runs[0].run.Config.Learner.(*laterPPO).VFCoef != laterVFCoef || !runs[0].run.Config.Learner.(*laterPPO).Novelty {
			t.Errorf("a new folder has %+v and the log %q", runs[0].run.Config.Learner, log)
		}
	}
}

func TestAnOldFolderKeepsASettingFromLearnersThatLackedIt(t *testing.T) {
	for out, want := range map[string]int{firstReleaseFolder(t): 2, t.TempDir(): 3} {
		config := SweepConfig{Options: Options{Changes: []string{"normalize_reward=true", "use_sde=true", "frame_stack=2"}}}
		grids, err := config.grids(must(config.planner(out)), []string{"ppo", "sac"})
		if err != nil || len(grids[0].changes) != 3 || len(grids[1].changes) != want {
			t.Errorf("the learners got %v, %v", grids, err)
		}
	}
}

func TestAFolderWithoutTypeTagsTakesTheCallThatBeganIt(t *testing.T) {
	planned := func(out, list, dict string) (texts []string) {
		runs, _ := planIn(t, out, with(options("ppo", "env_args.start="+list), func(o *SweepConfig) {
			o.Envs, o.Changes = []string{"AnyArgs-v0"}, []string{"env_args.goal=" + list, "eval_env_args.pay=" + dict}
		}))
		return []string{runs[0].Dir, runs[0].Settings["env_args.start"], configOf(runs[0])}
	}
	envs.Register("AnyArgs-v0", func(envs.Args) (envs.Env, error) { return envs.Make("CartPole-v1", nil) })
	out := t.TempDir()
	plain := planned(out, "[1, 1]", `{"0": 5}`)
	if typed := planned(out, "(1, 1)", "{0: 5}"); typed[0] == plain[0] || !strings.Contains(typed[2], "$tuple") {
		t.Errorf("a new folder drops the types: %q", typed)
	}
	if fromPython := planned(out, "{$list: [1, 1]}", `{"0": 5}`); !slices.Equal(fromPython[:2], plain[:2]) {
		t.Errorf("a list from Python is named %q, and a typed one %q", fromPython[:2], plain[:2])
	}
	if err := os.Remove(filepath.Join(out, ".typed_args")); err != nil {
		t.Fatal(err)
	}
	for range 2 { // the folder stays as it is
		if typed := planned(out, "(1, 1)", "{0: 5}"); !slices.Equal(typed, plain) {
			t.Errorf("got %q, want %q", typed, plain)
		}
	}
}
