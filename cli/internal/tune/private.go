package tune

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
)

// shown returns a value as the log and the report may show it. Choices that it withholds get numbers, to tell them apart.
func (s *study) shown(d dimension, value string) string {
	text := sweep.Shown(s.start.Config.Algo, d.key, value)
	if i := slices.Index(d.choices, value); text != value && text != sweep.Portable(value) && i >= 0 && len(d.choices) > 1 {
		return fmt.Sprintf("%s-%d", text, i+1)
	}
	return text
}

// noteWithheld names a trial whose config has the value, for each withheld choice that was tried.
func (s *study) noteWithheld(r *Report) {
	for _, d := range r.space {
		for _, choice := range d.choices {
			i := slices.IndexFunc(r.Trials, func(t *Trial) bool { return t.Settings[d.key] == choice && t.Steps > 0 })
			if i >= 0 && len(d.choices) > 1 && strings.Contains(choice, redact.Mark) {
				run := s.folder(filepath.Join(trialsFolder, r.Trials[i].name()), s.seeds[0])
				r.note("%s is the value of %s in %s.", choice, d.key, filepath.Join(run, runfolder.Config))
			}
		}
	}
}

func (s *study) shownPoint(p point) point {
	shown := point{}
	for _, d := range s.space {
		shown[d.key] = s.shown(d, p[d.key])
	}
	return shown
}

func (s *study) shownSpace() space {
	shown := slices.Clone(s.space)
	for i, d := range s.space {
		shown[i].choices = nil
		for _, choice := range d.choices {
			shown[i].choices = append(shown[i].choices, s.shown(d, choice))
		}
	}
	return shown
}

func (s *study) shownTrials() (trials []*Trial) {
	for _, t := range s.record.Trials {
		shown := *t
		shown.Settings = s.shownPoint(t.Settings)
		trials = append(trials, &shown)
	}
	return trials
}
