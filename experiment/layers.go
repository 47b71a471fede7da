package experiment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// layers are the sources of a config's settings. Each overrides those before it.
type layers struct {
	algo   catalog.Algo
	preset []settings.Entry
	// from is what init_from names, or nil. The run inherits the settings of its networks.
	from *origin
	// file has the settings of the file at path.
	file []settings.Entry
	path string
	// changes are KEY=VALUE pairs.
	changes []string

	// stored and recorded mean that a run wrote the file, and that a study recorded
	// the preset. A setting that is newer than either then has its old value.
	stored, recorded bool
}

// resolve returns the config of a new run. Which preset and which origin lie beneath the
// user's settings depends on those settings, so it first stacks a draft without them.
func (l layers) resolve(record *catalog.Record) (*Config, error) {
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
		choice := catalog.Choice{Tuned: draft.Preset == "tuned", Env: draft.Env, Wrapped: len(draft.Wrappers) > 0, With: draft.fields().TurnedOn()}
		l.preset, err = catalog.Select(sections, choice)
	}
	if err != nil {
		return nil, fmt.Errorf("the preset of %s: %w", l.algo.Name, err)
	}
	return l.stack()
}

// stack applies the layers to the learner's defaults.
func (l layers) stack() (*Config, error) {
	c := defaultConfig(l.algo)
	fields := c.fields()
	if l.recorded {
		if err := fields.SetOld(); err != nil {
			return nil, err
		}
	}
	if err := fields.Apply(l.preset); err != nil {
		return nil, fmt.Errorf("the preset of %s: %w", l.algo.Name, err)
	}
	if l.stored {
		if err := fields.SetOld(); err != nil {
			return nil, err
		}
	}
	if l.from != nil {
		c.inherit(l.from.values)
	}
	if err := fields.Apply(l.file); err != nil {
		return nil, usage.Errorf("%s, %w", l.path, nameOwners(err))
	}
	if err := fields.Change(l.changes); err != nil {
		return nil, usage.Mark(nameOwners(err))
	}
	if l.from != nil {
		if own, _ := settings.Lookup("init_from", l.file, nil); l.stored && own == "" {
			l.file = nil // a run wrote it for an untrained policy, so it holds no choices for a warm start
			c.InheritWrappers = c.InheritWrappers || !l.gives("inherit_wrappers")
		}
		if wrappers := c.inheritedWrappers(*l.from, l.gives("wrappers")); wrappers != nil {
			c.Wrappers = wrappers
		}
		c.safeguard(*l.from, l.gives)
	}
	c.Algo = strings.ToLower(c.Algo)
	if c.EvalEvery == unset {
		c.EvalEvery = max(c.Steps/10, 5000)
	}
	if c.CheckpointEvery == unset {
		c.CheckpointEvery = min(max(c.Steps/10, 5000), 100_000)
	}
	return c, nil
}

// gives reports whether the user has set a key, in the file or the changes.
func (l layers) gives(key string) bool {
	_, given := settings.Lookup(key, l.file, l.changes)
	return given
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
