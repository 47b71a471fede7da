package experiment_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
)

func fieldsOf(config *experiment.Config) settings.Fields { return settings.Of(config, config.Learner) }

// This is the test that a new setting fails until it has an old tag.
func TestStoredConfigsKeepTheirMeaning(t *testing.T) {
	released := must(filepath.Glob("../internal/compat/testdata/v*/*/*/config.yaml"))(t)
	if len(released) == 0 {
		t.Fatal("found no configs")
	}
	for _, path := range append(released, must(filepath.Glob("testdata/runs/*/*/config.yaml"))(t)...) {
		text := string(readFile(t, path, ""))
		if strings.Contains(text, "init_from: /") {
			continue // a new run cannot load it, since its source is gone
		}
		resumed := fieldsOf(must(experiment.RunConfig(filepath.Dir(path)))(t)).Texts()
		for _, field := range fieldsOf(must(experiment.LoadConfig(path))(t)) {
			want := field.Old()
			if line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(field.Key) + `: (.*)$`).FindStringSubmatch(text); line != nil {
				want = line[1]
			}
			if want == "" {
				t.Errorf(`%s lacks %s; tag that setting old:"VALUE", with the value that trains as before it existed`, path, field.Key)
			} else if field.String() != want || resumed[field.Key] != want {
				t.Errorf("%s: %s is %s to train and %s to resume, want %s", path, field.Key, field, resumed[field.Key], want)
			}
		}
	}
}

// The oldest stored runs lack cnn.
func TestANewFixedSettingCannotChangeInAnOldRun(t *testing.T) {
	_, _, err := resume(t.Context(), copyRun(t, "testdata/runs/v1/ppo"), "cnn=small")
	expectError(t, err, true, "cnn cannot change within a run: it is small, but the checkpoint has none")
}

func TestAnOldRunOnARAMIdKeepsItsPixels(t *testing.T) {
	released := string(readFile(t, "testdata/runs/v1/ppo", "config.yaml"))
	on := func(env string) string {
		return regexp.MustCompile(`(?m)^env: .*$`).ReplaceAllString(released, "env: "+env)
	}
	for text, want := range map[string]any{
		on("ALE/Pong-ram-v5"):                         true,
		on("Pong-ramNoFrameskip-v4"):                  true,
		on("ALE/Pong-v5"):                             nil,
		on("Battering-ram-v0"):                        nil,
		"format_version: 2\n" + on("ALE/Pong-ram-v5"): nil,
	} {
		dir := copyRun(t, "testdata/runs/v1/ppo")
		must(0, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(text), 0o644))(t)
		if config := must(experiment.RunConfig(dir))(t); config.EnvArgs["preprocess"] != want {
			t.Errorf("%s has %v, want preprocess %v", config.Env, config.EnvArgs, want)
		}
		if config := must(load(t, text))(t); config.EnvArgs["preprocess"] != want {
			t.Errorf("a new run from the config of %s has %v, want preprocess %v", config.Env, config.EnvArgs, want)
		}
	}
	if config := must(load(t, released, "env=ALE/Pong-ram-v5"))(t); len(config.EnvArgs) > 0 {
		t.Errorf("an id that the old run did not have gets %v", config.EnvArgs)
	}
}

func TestAConfigNamesItsFormat(t *testing.T) {
	result, _ := train(t, tinyConfig(t, "ppo", "steps=40"))
	text := string(readFile(t, result.Run, "config.yaml"))
	if !strings.HasPrefix(text, "format_version: 2\n") {
		t.Fatalf("the config is\n%s", text)
	}
	_, err := load(t, "later_setting: 1\n"+strings.Replace(text, ": 2", ": 3", 1))
	expectError(t, err, true, "format version 3, but this gymbridge reads up to 2")
}

// futureConfig is PPO's in a later release, whose default turns a new setting on.
type futureConfig struct {
	ppo.Config
	Novelty bool `key:"novelty" old:"false"`
}

func TestOnlyAHandWrittenConfigGetsANewSettingTurnedOn(t *testing.T) {
	stored := string(fieldsOf(tinyConfig(t, "ppo")).YAML())
	defer func(before []catalog.Algo) { catalog.All = before }(catalog.All)
	today := must(experiment.Lookup[ppo.Config]("ppo"))(t)
	catalog.All = nil
	must(0, experiment.Register(experiment.Algo[futureConfig]{
		Name: "ppo", Heads: today.Heads, Presets: today.Presets, Default: func() futureConfig { return futureConfig{ppo.Default(), true} },
		New: func(envs.Vector, futureConfig, algos.Options) (algos.Learner, error) { return nil, nil },
	}))(t)

	without := func(text, key string) string { return regexp.MustCompile(key+`: .*\n`).ReplaceAllString(text, "") }
	released := string(readFile(t, "testdata/runs/v1/ppo", "config.yaml"))
	for text, want := range map[string]bool{
		released:                      false,
		without(released, "seed"):     false,
		stored:                        false,
		without(stored, "gamma"):      false,
		stored + "novelty: true":      true,
		"algo: ppo\nenv: CartPole-v1": true,
	} {
		if got := must(load(t, text))(t).Learner.(*futureConfig).Novelty; got != want {
			t.Errorf("the new setting is %v under\n%s", got, text)
		}
	}
}

func copyRun(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS(source)))(t)
	return dir
}
