package experiment

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/zoo"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// NewConfig returns a learner's preset for an env, with changes. Each change is
// KEY=VALUE as after --set: "steps=1e6", "preset=reference", "net_arch=64,64".
func NewConfig(algo, env string, changes ...string) (*Config, error) {
	return new(Loader).Config(append([]string{"algo=" + algo, "env=" + env}, changes...)...)
}

// LoadConfig is like [NewConfig], with the settings of a YAML file between the
// preset and the changes. The file or the changes must give algo and env. If it
// is a run's config.yaml, settings that are newer than the run keep their old meaning.
// It may also be an RL Zoo file, whose entry the changes pick.
func LoadConfig(path string, changes ...string) (*Config, error) {
	loader, err := NewLoader(path)
	if err != nil {
		return nil, err
	}
	return loader.Config(changes...)
}

// RunConfig returns the config of the run in dir, with changes. No preset lies
// beneath it, so a later release reads it the same.
func RunConfig(dir string, changes ...string) (*Config, error) {
	file, err := store.At(dir).Config()
	if err != nil {
		return nil, err
	}
	config, err := storedConfig(file, changes)
	if err == nil {
		config.findMovedFiles(dir)
	}
	return config, err
}

// ParseConfig is [RunConfig] for the text of a run's config.yaml.
func ParseConfig(text []byte) (*Config, error) {
	file, err := store.ParseConfig(store.ConfigFile, text)
	if err != nil {
		return nil, err
	}
	return storedConfig(file, nil)
}

func storedConfig(file store.Config, changes []string) (*Config, error) {
	algo, err := findAlgo(file.Text("algo"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Path, err)
	}
	config, err := layers{algo: algo, file: file, changes: changes}.stack()
	if err != nil {
		return nil, err
	}
	return config, config.validate()
}

// Loader makes any number of configs from one file of settings. It reads the file
// once, so a pipe works and a later edit reaches none of them. The zero value has no file.
type Loader struct {
	// Zoo means that the file is one of the RL Zoo, which names no learner and no env.
	Zoo bool
	// Search is what the file has under its search key. [Loader.Config] refuses such a
	// file until the caller has taken the value and set this to nil.
	Search *yaml.Node
	// Log, if set, is told once of each Zoo entry that a config comes from.
	Log io.Writer
	// Presets, if set, replaces this release's presets. Package study records them there.
	Presets *catalog.Record

	file   store.Config
	zoo    *zoo.File
	logged map[string]bool
	clock  func() time.Time // Tests replace the one that times an env.
}

// NewLoader reads a YAML file of settings, or an RL Zoo file. An empty path means no file.
func NewLoader(path string) (*Loader, error) {
	l := &Loader{logged: map[string]bool{}}
	if path == "" {
		return l, nil
	}
	text, err := store.ReadConfigText(path)
	if err != nil {
		return nil, err
	}
	if l.zoo = zoo.Parse(path, text); l.zoo != nil {
		l.file.Path, l.Zoo, l.Search = path, true, l.zoo.TakeSearch()
		return l, nil
	}
	if l.file, err = store.ParseConfig(path, text); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(l.file.Entries, func(e settings.Entry) bool { return e.Key == "search" }); i >= 0 {
		l.Search = l.file.Entries[i].Value
		l.file.Entries = slices.Delete(l.file.Entries, i, i+1)
	}
	return l, nil
}

// Config returns the preset, overridden by the file and then by the changes, as [LoadConfig] does.
func (l *Loader) Config(changes ...string) (*Config, error) { return l.config(automatic{}, changes) }

func (l *Loader) config(auto automatic, changes []string) (*Config, error) {
	if l.Search != nil {
		return nil, usage.Errorf("%s, line %d: search is for %s tune; remove it, or give the file to that", l.file.Path, l.Search.Line, usage.Program())
	}
	if l.zoo != nil {
		entry, err := l.zoo.Run(changes)
		if err != nil {
			return nil, err
		}
		if changes = entry.Changes; l.Log != nil && !l.logged[entry.Note] {
			l.logged[entry.Note] = true
			fmt.Fprintln(l.Log, entry.Note)
		}
	}
	algo, err := findAlgo(l.lookup("algo", changes))
	if err != nil {
		return nil, err
	}
	if own := l.lookup("algo", nil); own != "" && !strings.EqualFold(own, algo.Name) {
		return nil, usage.Errorf("%s is a config for %s, not %s; train that learner, or remove the file's algo line", l.file.Path, own, algo.Name)
	}
	if defaultConfig(algo).fields().AllIn(l.file.Entries) && !strings.EqualFold(l.lookup("preset", nil), l.lookup("preset", changes)) {
		return nil, usage.Errorf("%s sets every key, so another preset would change nothing; leave out --preset or --config", l.file.Path)
	}
	config, err := layers{algo: algo, file: l.file, changes: changes, auto: auto}.resolve(l.Presets)
	if err != nil {
		return nil, err
	}
	if config.lenient = config.lenient || l.Zoo; config.Env == l.file.Text("env") {
		config.findMovedFiles(filepath.Dir(l.file.Path))
	}
	return config, config.validate()
}

func (l *Loader) lookup(key string, changes []string) string {
	value, _ := settings.Lookup(key, l.file.Entries, changes)
	return value
}

func findAlgo(name string) (catalog.Algo, error) {
	if name == "" {
		return catalog.Algo{}, usage.Errorf("no learner is named; give one, as in `algo: ppo`")
	}
	return catalog.Find(name)
}

// nameOwners adds to the error of an unknown setting which learners have it.
func nameOwners(err error) error {
	unknown, ok := errors.AsType[settings.UnknownError](err)
	var owners []string
	for i := 0; ok && i < len(catalog.All); i++ {
		if _, err := settings.Of(catalog.All[i].Default()).Find(unknown.Key); err == nil {
			owners = append(owners, catalog.All[i].Name)
		}
	}
	if len(owners) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s is a setting of other learners: %s", err, unknown.Key, strings.Join(owners, ", "))
}
