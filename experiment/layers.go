package experiment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// layers are the sources of a config's settings. Each overrides those before it.
type layers struct {
	algo   catalog.Algo
	preset []settings.Entry
	// from is what init_from names, or nil. The run inherits the settings of its networks.
	from *origin
	file store.Config
	// changes are KEY=VALUE pairs.
	changes []string
	// auto adds to the preset, if the learner was chosen automatically.
	auto automatic

	// recorded means that a study recorded the preset, so that a newer setting has its old value.
	recorded bool
	// selfPlay is nil unless the env has turned out to be a game. It then settles that setting.
	selfPlay   *bool
	continuous bool
}

// making is how a config was made, and the settings that it had then.
type making struct {
	layers   layers
	record   *catalog.Record
	settings map[string]string
}

// resolve returns the config of a new run. Which preset and which origin lie beneath the
// user's settings depends on those settings, so it first stacks a draft without them.
func (l layers) resolve(record *catalog.Record) (*Config, error) {
	made := &making{layers: l, record: record}
	draft, err := l.stack()
	if err == nil && draft.InitFrom != "" {
		if l.from, err = openOrigin(draft.InitFrom); err == nil {
			draft, err = l.stack()
		}
	}
	if err != nil {
		return nil, err
	}
	sections, err := l.algo.Sections()
	if l.recorded = record != nil; l.recorded {
		sections, err = record.Sections(l.algo.Name, func() ([]settings.Entry, error) { return spelledOut(l.algo) })
	}
	if err == nil {
		l.preset, err = catalog.Select(sections, draft.presetChoice())
		l.preset = append(l.preset, l.auto.run...)
	}
	if err != nil {
		return nil, fmt.Errorf("the preset of %s: %w", l.algo.Name, err)
	}
	c, err := l.stack()
	if err != nil {
		return nil, err
	}
	if c.made, made.settings = made, c.fields().Texts(); l.recorded {
		return c, nil
	}
	unchanged, err := layers{algo: l.algo, preset: l.preset, from: l.from}.stack()
	if err != nil {
		return nil, err
	}
	c.baseline = unchanged.fields().Texts()
	return c, nil
}

// stack applies the layers to the learner's defaults.
func (l layers) stack() (*Config, error) {
	c := defaultConfig(l.algo)
	c.lenient, c.auto = l.file.Stored || l.recorded, l.auto
	fields := c.fields()
	if l.recorded {
		if err := fields.SetOld(); err != nil {
			return nil, err
		}
	}
	if err := fields.Apply(l.preset); err != nil {
		return nil, fmt.Errorf("the preset of %s: %w", l.algo.Name, err)
	}
	if err := l.file.SetOld(fields); err != nil {
		return nil, err
	}
	if l.from != nil {
		l.from.inherit(l.algo, fields)
	}
	if err := l.applyUsers(c); err != nil {
		return nil, err
	}
	if err := l.adjust(c); err != nil {
		return nil, err
	}
	c.Algo, c.isGame, c.SelfPlay = strings.ToLower(c.Algo), l.selfPlay != nil, cmp.Or(l.selfPlay, c.SelfPlay)
	c.continuous = l.continuous
	c.fitIntervals()
	return c, nil
}

// fitIntervals gives the unset intervals their defaults. Those of a timed run follow its estimated length.
func (c *Config) fitIntervals() {
	if c.Time == 0 {
		c.EvalEvery, c.CheckpointEvery = c.evalInterval(c.Steps), c.checkpointInterval(c.Steps)
	}
}

// evaluations is their usual number in a run. Patience needs more of them to end a run early.
func (c *Config) evaluations() int {
	if c.Patience > 0 {
		return 20
	}
	return 10
}

// evalInterval returns the steps between evaluations, in a run of that length.
func (c *Config) evalInterval(length int) int {
	if c.EvalEvery != unset {
		return c.EvalEvery
	}
	return c.defaultEvalInterval(length)
}

func (c *Config) defaultEvalInterval(length int) int { return max(length/c.evaluations(), 5000) }

// checkpointInterval returns the steps between checkpoints, in a run of that length.
func (c *Config) checkpointInterval(length int) int {
	if c.CheckpointEvery != unset {
		return c.CheckpointEvery
	}
	return min(max(length/10, 5000), 100_000)
}

// applyUsers applies the file and then the changes.
func (l layers) applyUsers(c *Config) error {
	fields := c.fields()
	if err := fields.Apply(l.file.Entries); err != nil {
		return usage.Errorf("%s, %w", l.file.Path, nameOwners(err))
	}
	steps, timed := c.Steps, c.Time > 0
	if err := fields.Change(l.changes); err != nil {
		return usage.Mark(nameOwners(err))
	}
	// The user's time replaces steps that the user has not chosen, and the reverse. A stored run that had both limits keeps both.
	switch wasTimed := l.file.Stored && timed; {
	case !wasTimed && c.Time > 0 && l.names("time") && !l.names("steps"):
		c.Steps = 0
	case wasTimed && c.Steps != steps:
		if c.timeRecord = (timeRecord{}); steps == 0 && !l.names("time") {
			c.Time = 0
		}
	}
	return nil
}

// names reports whether the user has named a setting. A run's config does not count, since it names them all.
func (l layers) names(key string) bool {
	_, inChanges := settings.Lookup(key, nil, l.changes)
	return inChanges || l.file.Has(key) && !l.file.Stored
}

// adjust sets the defaults that follow from the other settings and from the origin.
func (l layers) adjust(c *Config) error {
	if l.from == nil && c.InitFrom != "" {
		return nil // This is the draft, or the stored config of a warm start, which has been adjusted.
	}
	if l.from != nil && l.file.Stored && l.file.Text("init_from") == "" {
		l.file, c.InheritWrappers = store.Config{}, true // A run from scratch wrote the file, so it holds no choices for a warm start.
	}
	view := c.view(l.algo, l.from)
	view.Logf = func(format string, args ...any) { c.adjustLog = append(c.adjustLog, fmt.Sprintf(format, args...)) }
	view.Changed = func(setting any) bool {
		field, _ := c.fields().At(setting)
		return l.names(field.Key)
	}
	if err := cmp.Or(hooksOf(l.algo, c).adjust(&view), l.applyUsers(c)); err != nil {
		return usage.Mark(err)
	}
	if l.from != nil && c.InheritWrappers {
		_, chosen := settings.Lookup("wrappers", l.file.Entries, l.changes)
		l.from.inheritWrappers(c, chosen)
	}
	return nil
}

func (c *Config) presetChoice() catalog.Choice {
	return catalog.Choice{Tuned: c.Preset == "tuned", Env: c.Env, Game: c.isGame, Continuous: c.continuous, Wrapped: len(c.Wrappers) > 0, With: c.fields().TurnedOn(), Automatic: c.auto.learner}
}

// presetValues returns the settings that the config would have had without a file and changes.
func (c *Config) presetValues(algo catalog.Algo, from *origin) (map[string]string, error) {
	preset, err := algo.Preset(c.presetChoice())
	if err != nil {
		return nil, err
	}
	unchanged, err := layers{algo: algo, preset: preset, from: from}.stack()
	if err != nil {
		return nil, err
	}
	return unchanged.fields().Texts(), nil
}

// spelledOut returns a learner's presets with its defaults written into the
// reference section, which a later release then reads the same.
func spelledOut(algo catalog.Algo) ([]settings.Entry, error) {
	sections, err := algo.Sections()
	if err != nil {
		return nil, err
	}
	fields := defaultConfig(algo).fields()
	reference, err := catalog.Select(sections, catalog.Choice{})
	if err = cmp.Or(err, fields.Apply(reference)); err != nil {
		return nil, err
	}
	sections[0].Value = slices.DeleteFunc(fields, func(f settings.Field) bool { return leftToEachRun(f.Key) && f.Old() == "" }).Node()
	return sections, nil
}

// leftToEachRun reports whether a record of the presets leaves a setting out,
// since it names the run, follows from its steps, or shows in no result.
func leftToEachRun(key string) bool {
	_, err := settings.Of(&Config{}).FreeInSweep().Find(key)
	return err == nil || slices.Contains([]string{"algo", "env", "env_args", "preset", "seed", "eval_every"}, key)
}
