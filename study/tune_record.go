package study

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/search"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

const recordFile, recordVersion = "study.json", 1

// record is what a study needs to go on, beside its run folders.
type record struct {
	Version int `json:"format_version"`
	// OwnSpace is the learner's as the study began, since a later release may have another.
	OwnSpace []string `json:"own_space"`
	// Settings and Search must stay as they are, or the trials would not be alike.
	Settings values.Point `json:"settings"`
	Search   values.Point `json:"search"`
	Trials   []*Trial     `json:"trials"`
	// SparseEvaluations means that a trial had too few for an area, so that all are scored by their training curves.
	SparseEvaluations bool `json:"sparse_evaluations,omitempty"`
}

// readRecord returns nil if no study has begun in the folder.
func (s *tuner) readRecord() (*record, error) {
	folder, r := store.At(s.Out), &record{}
	if !folder.Has(recordFile) {
		for _, name := range []string{fmt.Sprint(trialsFolder, "/trial-1-seed", s.Seeds[0]), bestFile, trialsFile, chartStem + ".png", chartStem + ".pdf", reportFile} {
			if folder.Has(name) {
				return nil, usage.Errorf("%s has a %s, but no %s to go on from; choose another --out", s.Out, name, recordFile)
			}
		}
		return nil, nil
	}
	_, err := folder.ReadJSON(recordFile, r)
	if r.Version > recordVersion {
		return nil, usage.Errorf("%s is from a later release of gymbridge; use that one, or choose another --out", folder.Path(recordFile))
	} else if err = cmp.Or(err, r.check(folder.Path(recordFile))); err != nil {
		return nil, usage.Errorf("%w; put the file back as it was, or choose another --out", err)
	}
	return r, nil
}

func (r *record) check(path string) error {
	if r.Version < 1 || len(r.Search) == 0 {
		return errors.New(path + " is not a study's")
	}
	for i, t := range r.Trials {
		if t == nil || t.Number != i+1 || len(t.Settings) != len(r.Search) || (t.Status == Finished || t.Status == Pruned) && len(t.Stages) == 0 {
			return fmt.Errorf("%s: trial %d is missing or damaged", path, i+1)
		}
	}
	return nil
}

// adopt takes the trials of the stored record, if there is one, and refuses one that
// was begun with other settings. A setting that it lacks is newer than the study.
func (r *record) adopt(stored *record, out string) error {
	if stored == nil {
		return nil
	}
	differences := values.Differences(stored.Settings["algo"], stored.Settings, r.Settings)
	if !maps.Equal(stored.Search, r.Search) {
		differences = append(differences, fmt.Sprintf("the search %s, not %s", stored.shownSearch(), r.shownSearch()))
	}
	if len(differences) > 0 {
		return usage.Errorf("%s holds a study with %s; ask for the same, or choose another --out", out, strings.Join(differences, " and "))
	}
	r.Trials, r.SparseEvaluations = stored.Trials, stored.SparseEvaluations
	return nil
}

// shownSearch returns the space with its private values redacted.
func (r *record) shownSearch() values.Point {
	space, _ := search.Parse(r.Settings["algo"], r.Search.Changes()) // The space of an unknown learner is shown as empty.
	return space.Shown(r.Settings["algo"]).Point(search.Dimension.String)
}

func (r *record) save(out string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(out, recordFile), append(text, '\n'))
}
