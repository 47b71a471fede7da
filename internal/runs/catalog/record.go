package catalog

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/gymbridge/gymbridge/internal/settings"
)

// Record holds the learners' presets as they were when a sweep or a study began, so that
// it goes on with the same ones under a later release. The zero value is empty.
// It is not safe for concurrent use.
type Record struct {
	// learners has each one's [Algo.Sections], except that the reference section spells out the defaults too.
	learners map[string][]settings.Entry
}

// Sections returns those of a learner. If it has none yet, they are recorded from today.
func (r *Record) Sections(algo string, today func() ([]settings.Entry, error)) ([]settings.Entry, error) {
	if r.learners[algo] == nil {
		sections, err := today()
		if err != nil {
			return nil, err
		}
		if r.learners == nil {
			r.learners = map[string][]settings.Entry{}
		}
		r.learners[algo] = sections
	}
	return r.learners[algo], nil
}

// Has reports whether a learner has a record, and whether it had a setting when that was made.
func (r *Record) Has(algo, key string) (learner, setting bool) {
	i := slices.IndexFunc(r.learners[algo], func(s settings.Entry) bool { return s.Key == "reference" })
	if i < 0 {
		return false, false
	}
	defaults, _ := settings.Entries(r.learners[algo][i].Value) // Making a config reports a damaged record.
	return true, has(defaults, key)
}

// MarshalText returns the record as YAML.
func (r *Record) MarshalText() (text []byte, err error) {
	for _, algo := range slices.Sorted(maps.Keys(r.learners)) {
		text = fmt.Appendf(text, "%s:\n", algo)
		for _, section := range r.learners[algo] {
			text = fmt.Appendf(text, "  %s\n", section)
		}
	}
	return text, nil
}

// UnmarshalText reads what [Record.MarshalText] wrote.
func (r *Record) UnmarshalText(text []byte) error {
	learners, err := settings.ReadYAML(bytes.NewReader(text))
	if err != nil {
		return err
	}
	r.learners = map[string][]settings.Entry{}
	for _, learner := range learners {
		if r.learners[learner.Key], err = settings.Entries(learner.Value); err != nil {
			return err
		}
	}
	return nil
}
