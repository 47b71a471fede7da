package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	recordFile    = "study.json"
	recordVersion = 1
)

// record is what a study needs to go on, beside its run folders.
type record struct {
	Version int `json:"format_version"`
	// OwnSpace is the learner's as the study began, since a later release may have another.
	OwnSpace []string `json:"own_space"`
	// Settings and Search must stay as they are, or the trials would not be alike.
	Settings map[string]string `json:"settings"`
	Search   map[string]string `json:"search"`
	Trials   []*Trial          `json:"trials"`
	// SparseEvaluations means that a trial had too few for an area, so that all go by their training curves.
	SparseEvaluations bool `json:"sparse_evaluations,omitempty"`
}

// readRecord returns nil if no study has begun in out.
func readRecord(out string) (*record, error) {
	path := filepath.Join(out, recordFile)
	text, err := os.ReadFile(path)
	if info, statErr := os.Stat(out); errors.Is(err, fs.ErrNotExist) || statErr == nil && !info.IsDir() {
		return nil, nil
	}
	r := &record{}
	if err == nil {
		err = json.Unmarshal(text, r)
	}
	if err == nil && r.Version > recordVersion {
		return nil, usage.Errorf("%s is from a later release of gymbridge; use that one, or choose another --out", path)
	}
	if err == nil {
		err = r.check()
	}
	if err != nil {
		return nil, usage.Errorf("reading %s: %w; put the file back as it was, or choose another --out", path, err)
	}
	return r, nil
}

func (r *record) check() error {
	if r.Version < 1 || len(r.Search) == 0 {
		return errors.New("it is not a study's")
	}
	for i, t := range r.Trials {
		if t == nil || t.Number != i+1 || len(t.Settings) != len(r.Search) || (t.Status == Finished || t.Status == Pruned) && len(t.Stages) == 0 {
			return fmt.Errorf("trial %d is missing or damaged", i+1)
		}
	}
	return nil
}

// checkSame refuses to go on with a study that was begun otherwise. A setting
// that the stored one lacks is newer than it.
func (r *record) checkSame(asked *record, out string) error {
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(r.Settings)) {
		if now, ok := asked.Settings[key]; ok && sweep.Portable(now) != sweep.Portable(r.Settings[key]) {
			differences = append(differences, sweep.Difference(r.Settings["algo"], key, r.Settings[key], now))
		}
	}
	if !maps.Equal(r.Search, asked.Search) {
		differences = append(differences, fmt.Sprintf("the search %s, not %s", r.shownSearch(), asked.shownSearch()))
	}
	if len(differences) > 0 {
		return usage.Errorf("%s holds a study with %s; ask for the same, or choose another --out", out, strings.Join(differences, " and "))
	}
	return nil
}

// shownSearch withholds the private values among the choices.
func (r *record) shownSearch() point {
	shown := maps.Clone(r.Search)
	for key, text := range shown {
		if parts := call.FindStringSubmatch(text); parts == nil || scales[parts[1]].forward == nil {
			var choices []string
			for _, choice := range sweep.Split(text) {
				choices = append(choices, sweep.Shown(r.Settings["algo"], key, choice))
			}
			shown[key] = strings.Join(choices, ",")
		}
	}
	return shown
}

func (r *record) save(out string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(out, recordFile), append(text, '\n'))
}
