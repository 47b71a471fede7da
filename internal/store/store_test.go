package store

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	version1 = "../compat/testdata/v1"
	version2 = "../compat/testdata/v2"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// folderWith returns a run that has the given names and contents.
func folderWith(t *testing.T, namesAndTexts ...string) Run {
	run := At(t.TempDir())
	for i := 0; i < len(namesAndTexts); i += 2 {
		check(os.MkdirAll(filepath.Dir(run.Path(namesAndTexts[i])), 0o777))
		check(os.WriteFile(run.Path(namesAndTexts[i]), []byte(namesAndTexts[i+1]), 0o666))
	}
	return run
}

func contents(dir string) map[string]string {
	files := map[string]string{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	}))
	return files
}

// withLine returns a config whose line for key is replaced, or removed if line is empty.
func withLine(config, key, line string) string {
	return regexp.MustCompile(`(?m)^`+key+`: .*$`).ReplaceAllLiteralString(config, line)
}

func TestReadingAStoredFolderChangesNothing(t *testing.T) {
	for _, release := range []string{version1, version2} {
		dir := t.TempDir()
		check(os.CopyFS(dir, os.DirFS(release)))
		before := contents(dir)
		runs := must(filepath.Glob(filepath.Join(dir, "*", "*", CheckpointFile)))
		if len(runs) < 10 {
			t.Fatalf("%s has only %d runs", release, len(runs))
		}
		for _, path := range runs {
			run := At(filepath.Dir(path))
			check(must(run.Checkpoint()).Close())
			if config := must(run.Config()); !config.Stored || !must(ParseConfig(config.Path, must(ReadConfigText(config.Path)))).Stored {
				t.Errorf("the config of %s is taken for a hand-written one", run.Dir)
			}
			if must(run.Metrics()).Header == nil || run.Versions()["go"] == "" {
				t.Errorf("%s has no metrics or no versions", run.Dir)
			}
		}
		must(ReadSweep(filepath.Join(dir, "sweep")))
		if !maps.Equal(contents(dir), before) {
			t.Errorf("reading changed a file of %s", release)
		}
	}
}

func TestAConfigWithoutAVersionIsStoredIfItHasAllOfItsLearnersKeys(t *testing.T) {
	released := string(must(os.ReadFile(version1 + "/runs/c51/config.yaml")))
	for name, c := range map[string]struct {
		text   string
		stored bool
	}{
		"as it was written":     {released, true},
		"without a run's key":   {withLine(released, "seed", ""), true},
		"from before images":    {withLine(released, "cnn(_net_arch)?", ""), true},
		"without a learner's":   {withLine(released, "n_atoms", ""), false},
		"of a later learner":    {withLine(released, "algo", "algo: tqc"), false},
		"short":                 {"algo: c51\nenv: CartPole-v1", false},
		"short, with a version": {"format_version: 2\nalgo: c51", true},
	} {
		if got := must(ParseConfig("a.yaml", []byte(c.text))).Stored; got != c.stored {
			t.Errorf("%s: Stored is %v", name, got)
		}
	}
}

func TestAnOldRunOnARAMIdKeepsItsPixels(t *testing.T) {
	for _, c := range []struct{ config, saved, want string }{
		{"env: ALE/Pong-ram-v5\nenv_args: {}", "{}", "{preprocess: true}"},
		{"env: ALE/Pong-ram-v5", "{}", "{preprocess: true}"},
		{"env: Pong-ramNoFrameskip-v4\nenv_args: {z: 3.0, a: 1}", "{a: 1, z: 3.0}", "{a: 1, preprocess: true, z: 3.0}"},
		{"env: ALE/Pong-ram-v5\nenv_args: {obs_type: ram}", "{obs_type: ram}", "{obs_type: ram}"},
		{"env: ALE/Pong-ram-v5\nenv_args: {preprocess: false}", "{preprocess: false}", "{preprocess: false}"},
		{"env: ALE/Pong-v5\nenv_args: {}", "{}", "{}"},
		{"env: Battering-ram-v0\nenv_args: {}", "{}", "{}"},
		{"format_version: 2\nenv: ALE/Pong-ram-v5\nenv_args: {}", "{}", "{}"},
		// A resumed run was killed after it wrote its config, and before its next checkpoint.
		{"format_version: 2\nenv: ALE/Pong-ram-v5\nenv_args: {preprocess: true}", "{}", "{preprocess: true}"},
	} {
		run := folderWith(t, ConfigFile, c.config)
		check(SaveCheckpoint(run.Path(CheckpointFile), Manifest{Settings: map[string]string{"env_args": c.saved}}, nil))
		checkpoint := must(run.Checkpoint())
		check(checkpoint.Close())
		inConfig, inCheckpoint := settings.Text(must(must(run.Config()).Values())["env_args"]), checkpoint.Manifest.Settings["env_args"]
		if inConfig != c.want || inCheckpoint != c.want {
			t.Errorf("%q has %s in its config and %s in its checkpoint, want %s", c.config, inConfig, inCheckpoint, c.want)
		}
	}
}

func TestTheZeroValuesOfAGoProgramBecomeWhatTheyMeant(t *testing.T) {
	for stored, want := range map[string]string{
		`{algo: sac, goal_selection_strategy: "", her: auto, n_sampled_goal: 0}`: "{algo: sac, goal_selection_strategy: future, her: false, n_sampled_goal: 4}",
		`{algo: sac, her: auto, n_sampled_goal: 2}`:                              "{algo: sac, her: auto, n_sampled_goal: 2}",
		`{algo: td7, noise_type: ""}`:                                            "{algo: td7, noise_type: normal}",
		`{algo: ppo, lstm_hidden_size: 0, recurrent: none}`:                      "{algo: ppo, lstm_hidden_size: 256, recurrent: none}",
		// No release stored these, so they stay and are refused.
		`{algo: sac, her: true, n_sampled_goal: 0}`:         "{algo: sac, her: true, n_sampled_goal: 0}",
		`{algo: ppo, lstm_hidden_size: 0, recurrent: lstm}`: "{algo: ppo, lstm_hidden_size: 0, recurrent: lstm}",
		// A user's learner may give the key another meaning.
		`{algo: mine, noise_type: ""}`: `{algo: mine, noise_type: ""}`,
	} {
		if got := settings.Text(must(must(folderWith(t, ConfigFile, stored).Config()).Values())); got != want {
			t.Errorf("%s became %s, want %s", stored, got, want)
		}
	}
}

func TestAConfigThatCannotBeReadIsAWrongCall(t *testing.T) {
	run := folderWith(t, "large.yaml", strings.Repeat("#", 1<<20+1), "list.yaml", "- a")
	for name, want := range map[string]string{"large.yaml": "limit of 1 MiB", "list.yaml": "line 1", "absent.yaml": "cannot read", ".": "is a folder"} {
		text, err := ReadConfigText(run.Path(name))
		if err == nil {
			_, err = ParseConfig(name, text)
		}
		if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", name, err, want)
		}
	}
}

func TestASweepKeepsThePresetsThatItBeganWith(t *testing.T) {
	const config, old, versioned = "run/" + ConfigFile, "algo: ppo", "format_version: 2\nalgo: ppo"
	for name, c := range map[string]struct {
		files   []string
		presets string
		untyped bool
	}{
		"new":                                  {nil, "", false},
		"runs that train wrote":                {[]string{config, versioned}, "", false},
		"the first release's, copied":          {[]string{config, old}, string(firstPresets), true},
		"the first release's, resumed by hand": {[]string{config, versioned, SweepLockFile, ""}, string(firstPresets), true},
		"the second release's":                 {[]string{config, versioned, PresetsFile, "own"}, "own", true},
		"today's":                              {[]string{PresetsFile, "own", typedFile, ""}, "own", false},
	} {
		dir := folderWith(t, c.files...).Dir
		sweep := must(ReadSweep(dir))
		if string(sweep.Presets) != c.presets || sweep.Untyped != c.untyped {
			t.Errorf("%s: the presets are %.20q, and Untyped is %v", name, sweep.Presets, sweep.Untyped)
		}
		check(sweep.Save([]byte("saved")))
		if again := must(ReadSweep(dir)); string(again.Presets) != "saved" || again.Untyped != c.untyped {
			t.Errorf("%s: after saving, the presets are %.20q, and Untyped is %v", name, again.Presets, again.Untyped)
		}
	}
}

const header = "step,time/train_seconds,charts/episodic_return,eval/episodic_return"

func TestALogGoesOnFromItsCheckpoint(t *testing.T) {
	const want = header + ",Info,info\n10,1,-2.5,,+Inf,\n20,2,,,,7\n"
	for name, text := range map[string]string{
		"with later rows":        header + ",Info\n10,1,-2.5,,+Inf\n20,2,9,,\n30,3,9,,\n",
		"torn by a kill":         header + ",Info\n10,1,-2.5,,+Inf\n2",
		"torn within a number":   header + ",Info\n10,1,-2.5,,+Inf\n20,2,,,1e-",
		"padded by a power cut":  header + ",Info\n10,1,-2.5,,+Inf\n\x00\x00\x00",
		"saved by a spreadsheet": "\ufeff" + header + ",Info\r\n10,1.0,-2.50,,+Inf\r\n,,,,\r\n",
	} {
		run := folderWith(t, MetricsFile, text)
		log, err := (&Writer{Run: run}).OpenLog(10, nil, func(err error) { t.Error(name, err) })
		if err != nil {
			t.Fatal(name, err)
		}
		log.Add(Row{Step: 20, Seconds: 2, Metrics: []Metric{{Name: "info", Value: 7}}})
		log.Close()
		if got := contents(run.Dir)[MetricsFile]; got != want {
			t.Errorf("%s: the file is\n%s", name, got)
		}
	}
}

func TestALogThatARewriteWouldHarmIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		strings.ReplaceAll(header, ",", ";") + "\n10;1;2;\n": "no header",
		"My run\n" + header + "\n10,1,2,\n":                  "do not start with",
		"time/train_seconds,step\n1,10\n":                    "do not start with",
		header + ",notes\n10,1,2,,good\n":                    `line 2: notes is "good"`,
		header + "\n10,1,2,5,3\n":                            "it has 5 cells",
	} {
		run := folderWith(t, MetricsFile, text)
		_, err := (&Writer{Run: run}).OpenLog(10, nil, func(error) {})
		if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), want) || len(contents(run.Dir)) != 1 || contents(run.Dir)[MetricsFile] != text {
			t.Errorf("%q gave %v, want %q and no change", text, err, want)
		}
	}
}

func TestTheLastLineOfALiveRunCountsOnceItEnds(t *testing.T) {
	const text = header + "\n10,1,2,\n20,2,3,12"
	live, finished := folderWith(t, MetricsFile, text), folderWith(t, MetricsFile, text, ResultFile, "{}")
	if a, b := len(must(live.Metrics()).Rows), len(must(finished.Metrics()).Rows); a != 1 || b != 2 {
		t.Errorf("a live run has %d rows, and a finished one %d", a, b)
	}
}
