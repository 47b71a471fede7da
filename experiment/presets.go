package experiment

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Presets is a record of the learners' presets, for work that must go on with
// the same ones under a later release, as a sweep does. The zero value is empty.
// It is not safe for concurrent use.
type Presets struct {
	// learners has the sections of each one's presets, as in the catalog, except
	// that the reference section spells out the defaults too.
	learners map[string][]settings.Entry
}

// Config is like [LoadConfig] with the recorded presets; path may be empty. A
// learner that has none yet gets this release's, which are then recorded.
func (p *Presets) Config(path string, changes ...string) (config *Config, err error) {
	var file configFile
	if path != "" {
		if file, err = readConfigFile(path); err != nil {
			return nil, err
		}
	}
	return configure(file, changes, p.apply)
}

// Has reports whether a learner has a record, and whether it had a setting when that was made.
func (p *Presets) Has(algo, key string) (learner, setting bool) {
	i := slices.IndexFunc(p.learners[algo], func(s settings.Entry) bool { return s.Key == "reference" })
	if i < 0 {
		return false, false
	}
	defaults, _ := settings.Entries(p.learners[algo][i].Value) // Config reports a damaged record
	return true, slices.ContainsFunc(defaults, func(e settings.Entry) bool { return e.Key == key })
}

func (p *Presets) apply(c *Config, algo catalog.Algo, choice catalog.Choice) error {
	if p.learners[algo.Name] == nil {
		if err := p.record(algo); err != nil {
			return err
		}
	}
	preset, err := catalog.Select(p.learners[algo.Name], choice)
	return cmp.Or(err, c.fields().SetOld(), c.fields().Apply(preset))
}

func (p *Presets) record(algo catalog.Algo) error {
	reference, _, err := baseConfig(algo.Name)
	if err != nil {
		return err
	}
	sections, err := algo.Sections()
	if err = cmp.Or(err, applyPreset(reference, algo, catalog.Choice{})); err != nil {
		return err
	}
	// The rest name the run, follow from its steps, or show in no result.
	omitted := append(slices.Collect(maps.Keys(reference.fields().FreeInSweep().Texts())), "algo", "env", "env_args", "preset", "seed", "eval_every")
	defaults := slices.DeleteFunc(reference.fields(), func(f settings.Field) bool { return slices.Contains(omitted, f.Key) && f.Old() == "" })
	sections[slices.IndexFunc(sections, func(s settings.Entry) bool { return s.Key == "reference" })].Value = defaults.Node()
	if p.learners == nil {
		p.learners = map[string][]settings.Entry{}
	}
	p.learners[algo.Name] = sections
	return nil
}

// MarshalText returns the record as YAML.
func (p *Presets) MarshalText() (text []byte, err error) {
	for _, algo := range slices.Sorted(maps.Keys(p.learners)) {
		text = fmt.Appendf(text, "%s:\n", algo)
		for _, section := range p.learners[algo] {
			text = fmt.Appendf(text, "  %s\n", section)
		}
	}
	return text, nil
}

// UnmarshalText reads what [Presets.MarshalText] wrote, in this release or an earlier one.
func (p *Presets) UnmarshalText(text []byte) error {
	learners, err := settings.ReadYAML(bytes.NewReader(text))
	if err != nil {
		return err
	}
	p.learners = map[string][]settings.Entry{}
	for _, learner := range learners {
		if p.learners[learner.Key], err = settings.Entries(learner.Value); err != nil {
			return err
		}
	}
	return nil
}
