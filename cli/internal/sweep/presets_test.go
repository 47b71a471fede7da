package sweep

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
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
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

// planIn plans two seeds of PPO in a folder, and records the presets there.
func planIn(t *testing.T, out string) (runs []*Run, log string) {
	t.Helper()
	var text strings.Builder
	presets, err := readPresets(out)
	if err == nil {
		runs, err = plan(t.Context(), with(options("ppo"), func(o *Options) { o.Out, o.Seeds, o.Log = out, []string{"1-2"}, &text }), presets)
	}
	if err != nil || keepPresets(out, presets) != nil {
		t.Fatal(err)
	}
	return runs, text.String()
}

func TestAFolderKeepsItsPresets(t *testing.T) {
	begin := func(edit func(config string) string, hidden string) string {
		out := t.TempDir()
		presets, err := readPresets(out)
		if hidden != presetsFile {
			err = presets.UnmarshalText(firstPresets)
		}
		runs, planErr := plan(t.Context(), with(options("ppo"), func(o *Options) { o.Out = out }), presets)
		if err != nil || planErr != nil {
			t.Fatal(err, planErr)
		}
		err = errors.Join(os.Mkdir(runs[0].Dir, 0o777), keepPresets(out, presets),
			os.Rename(filepath.Join(out, presetsFile), filepath.Join(out, hidden)),
			os.WriteFile(filepath.Join(runs[0].Dir, runfolder.Config), []byte(edit(newOrder("", runs[0].config, nil).Config)), 0o666))
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	unversioned := func(config string) string { return config[strings.Index(config, "algo:"):] }
	folders := map[string]string{
		"this release's":                       begin(strings.Clone, presetsFile),
		"the first release's, copied":          begin(unversioned, ".other"),
		"the first release's, resumed by hand": begin(strings.Clone, sweepLock),
	}
	upgradePPO(t)
	for name, out := range folders {
		for range 2 { // the second time from the record
			runs, log := planIn(t, out)
			added := runs[1].config.Learner.(*laterPPO)
			if err := runs[0].inspect(); err != nil || added.VFCoef == laterVFCoef || added.Novelty || !strings.Contains(log, "keeps the presets") {
				t.Errorf("%s: got %v, the added seed %+v and the log %q", name, err, added, log)
			}
		}
	}
	fresh := t.TempDir()
	for range 2 {
		if runs, log := planIn(t, fresh); log != "" || runs[0].config.Learner.(*laterPPO).VFCoef != laterVFCoef || !runs[0].config.Learner.(*laterPPO).Novelty {
			t.Errorf("a new folder has %+v and the log %q", runs[0].config.Learner, log)
		}
	}
}

func TestAnOldFolderKeepsASettingFromLearnersThatLackedIt(t *testing.T) {
	old := &catalog.Record{}
	if err := old.UnmarshalText(firstPresets); err != nil {
		t.Fatal(err)
	}
	for presets, want := range map[*catalog.Record]int{old: 2, {}: 3} {
		learners, err := newLearners([]string{"ppo", "sac"}, []string{"normalize_reward=true", "use_sde=true", "frame_stack=2"}, nil, presets)
		if err != nil || len(learners[0].changes) != 3 || len(learners[1].changes) != want {
			t.Errorf("the learners got %v, %v", learners, err)
		}
	}
}

func TestAFolderWithoutTypeTagsTakesTheCallThatBeganIt(t *testing.T) {
	planned := func(out, list, dict string) (texts []string) {
		presets, err := readPresets(out)
		if err != nil {
			t.Fatal(err)
		}
		opts := with(options("ppo"), func(o *Options) {
			o.Out, o.Envs, o.Seeds = out, []string{"AnyArgs-v0"}, []string{"1"}
			o.Grid, o.Changes = []string{"env_args.start=" + list}, []string{"env_args.goal=" + list, "eval_env_args.pay=" + dict}
		})
		runs, err := plan(t.Context(), opts, presets)
		if err != nil || keepPresets(out, presets) != nil {
			t.Fatal(err)
		}
		return []string{runs[0].Dir, runs[0].Settings["env_args.start"], string(fieldsOf(&runs[0].config).YAML())}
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
	if err := os.Remove(filepath.Join(out, typedFile)); err != nil {
		t.Fatal(err)
	}
	for range 2 { // the folder stays as it is
		if typed := planned(out, "(1, 1)", "{0: 5}"); !slices.Equal(typed, plain) {
			t.Errorf("got %q, want %q", typed, plain)
		}
	}
}
