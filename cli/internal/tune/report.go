package tune

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/cli/internal/tables"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// Report is the outcome of a study.
type Report struct {
	Out  string `json:"out"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	compare.Measure
	// Score is "evaluation" or "training": the episodes that runs are measured by.
	Score  string            `json:"score"`
	Search map[string]string `json:"search"`
	Seeds  []uint64          `json:"seeds"`
	// Steps is the env steps of all the trials, without the final check.
	Steps  int      `json:"steps"`
	Trials []*Trial `json:"trials"`
	// Final is best first. It is empty, and Best is nil, until the study has ended.
	FinalSeeds []uint64     `json:"final_seeds,omitempty"`
	Final      []*Candidate `json:"final,omitempty"`
	Best       *Best        `json:"best"`
	Notes      []string     `json:"notes,omitempty"`
	Files      []string     `json:"files"`

	space space
	best  *experiment.Config
	// caveat goes before the conclusion.
	caveat string
}

// Best is the settings to go on with.
type Best struct {
	Label    string `json:"label"`
	Settings point  `json:"settings"`
	// Config is the path of best.yaml.
	Config string `json:"config"`
	// Gained means that they beat the tuned preset by more than the noise, and Conclusion says so in words.
	Gained     bool   `json:"gained"`
	Conclusion string `json:"conclusion"`
}

func (s *study) report() *Report {
	c, trials := s.start.Config, s.shownTrials()
	r := &Report{
		Out: s.Out, Algo: c.Algo, Env: c.Env, Measure: s.Measure, Score: "training", Search: s.shownSpace().texts(),
		Seeds: s.seeds, Steps: stepsOf(trials), Trials: trials, space: s.shownSpace(),
	}
	if s.record.SparseEvaluations {
		r.note("All areas are of training returns, since a trial had under two evaluations within its steps. A lower --eval-every or shorter rollouts give more.")
	} else if s.evaluated {
		r.Score = "evaluation"
	}
	for _, d := range s.space {
		ofTask := s.changesEnv(d) && !slices.Contains([]string{"envs", "frame_stack", "schedule_steps"}, d.key) || slices.Contains(taskKeys, d.key)
		if ofTask && len(d.choices) != 1 {
			r.note("The trials differ in %s. If that changes the task or its rewards, their scores are not alike.", d.key)
		}
	}
	s.noteWithheld(r)
	if failed := slices.DeleteFunc(slices.Clone(trials), func(t *Trial) bool { return t.failedEpisodes() == 0 }); len(failed) > 0 {
		r.note("The env failed in the evaluations of %d of the %d trials, which therefore have no score. See their logs, such as those of %s.", len(failed), len(trials), failed[0].name())
	}
	if r.count(Finished) > 0 && !slices.ContainsFunc(trials, func(t *Trial) bool { return t.Score != nil }) {
		r.note("No trial has a score (%s), so their training returns rank them.", scoreText(s.Measure, nil))
	}
	return r
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *Report) count(status Status) (n int) {
	for _, t := range r.Trials {
		if t.Status == status {
			n++
		}
	}
	return n
}

func (r *Report) choose(c *Candidate) {
	r.best = c.setup.Config
	r.Best = &Best{c.Label, c.Settings, filepath.Join(r.Out, bestFile), len(c.Gains) > 0 && c.Gains[0].Verdict == stats.Better, r.caveat + r.conclusion(c)}
	for _, d := range r.space {
		const edge = 0.03
		if place := d.place(c.Settings[d.key]); d.kind != "" && len(c.Gains) > 0 && c.Label != startLabel && (place < edge || place > 1-edge) {
			r.note("The best %s is at the edge of %s, so a better one may lie beyond.", d.key, d)
		}
	}
}

func (r *Report) conclusion(c *Candidate) string {
	switch {
	case len(r.Final) == 0:
		return c.Label + " had the best score, which is too good since it was picked for that. There was no final check."
	case c.Label == tunedLabel:
		return "Nothing was gained: on fresh seeds, no trial did better than the tuned preset."
	}
	var sentences []string
	if c.Label == startLabel {
		sentences = []string{"Nothing was gained by the search: on fresh seeds, no trial did better than the settings that it started from."}
	}
	for _, g := range c.Gains {
		other := map[string]string{tunedLabel: "the tuned preset", startLabel: "the start"}[g.Over]
		by := r.gainText(g)
		switch g.Verdict {
		case stats.Better:
			sentences = append(sentences, fmt.Sprintf("On fresh seeds, %s beats %s by %s.", c.Label, other, by))
		case stats.TooFewSeeds:
			sentences = append(sentences, fmt.Sprintf("No gain over %s is shown: %s leads by %s, but there are too few --final-seeds to say.", other, c.Label, by))
		default:
			sentences = append(sentences, fmt.Sprintf("No gain over %s is shown: %s leads by %s, which is within the noise. More --final-seeds may tell.", other, c.Label, by))
		}
	}
	return strings.Join(sentences, " ")
}

func (r *Report) gainText(g Gain) string {
	if g.Verdict == stats.TooFewSeeds { // an interval from so few would look sure of itself
		return r.Text(g.Gain.Value)
	}
	return r.Interval(g.Gain.Value, g.Gain.Low, g.Gain.High)
}

// failures gives the first cause, or nil if no trial failed.
func (r *Report) failures() error {
	i := slices.IndexFunc(r.Trials, func(t *Trial) bool { return t.Status == Failed })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("%d of %d trials failed; their logs are in %s, and the same command tries them again\n%s: %s",
		r.count(Failed), len(r.Trials), filepath.Join(r.Out, trialsFolder), r.Trials[i].name(), r.Trials[i].Error)
}

func (r *Report) heading() string {
	return fmt.Sprintf("%s on %s: %s", r.Algo, compare.ShortName(r.Env), r.Describe(r.Score == "evaluation"))
}

func (r *Report) tally() string {
	var counts []string
	for _, status := range []Status{Finished, Pruned, Diverged, Refused, Failed, Unfinished} {
		if n := r.count(status); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", status))
		}
	}
	return fmt.Sprintf("Trials: %s, in %d env steps.", cmp.Or(strings.Join(counts, ", "), "none"), r.Steps)
}

// trialTable has the best trials, up to most.
func (r *Report) trialTable(most int) [][]string {
	rows := [][]string{{"trial", "status", "score"}}
	for _, d := range r.space {
		rows[0] = append(rows[0], d.key)
	}
	ranked := rank(r.Measure, r.Trials)
	for _, t := range ranked[:min(most, len(ranked))] {
		row := []string{strconv.Itoa(t.Number), string(t.Status), "-"}
		if t.reach() > 0 {
			row[2] = scoreText(r.Measure, t.Score)
		}
		if t.Status == Pruned {
			row[1] += fmt.Sprint(" at ", t.Steps/len(r.Seeds))
		}
		for _, d := range r.space {
			row = append(row, t.Settings[d.key])
		}
		rows = append(rows, row)
	}
	return rows
}

func (r *Report) finalTable() [][]string {
	rows := [][]string{{"settings", "in the search", fmt.Sprintf("on %d fresh seeds: IQM (95%% interval)", len(r.FinalSeeds)), "gain over tuned", "verdict"}}
	for _, c := range r.Final {
		row := []string{c.Label, "-", r.Text(c.IQM.Value), "-", "-"}
		if c.SearchScore != nil {
			row[1] = r.Text(*c.SearchScore)
		}
		if len(c.Scores) > 1 {
			row[2] = r.Interval(c.IQM.Value, c.IQM.Low, c.IQM.High)
		}
		if len(c.Gains) > 0 {
			row[3], row[4] = r.gainText(c.Gains[0]), c.Gains[0].Verdict
		}
		rows = append(rows, row)
	}
	return rows
}

// Print writes the best trials, the final check and the conclusion for a terminal.
func (r *Report) Print(w io.Writer) error {
	const shown = 5
	text := fmt.Sprintf("%s\n%s\n\n", tables.Printable(r.heading()), r.tally())
	if rows := r.trialTable(shown); len(rows) > 1 {
		text += tables.Text(rows) + "\n"
	}
	if len(r.Final) > 0 {
		text += tables.Text(r.finalTable()) + "\n"
	}
	for _, note := range r.Notes {
		text += fmt.Sprintf("note: %s\n", tables.Printable(note))
	}
	if r.Best != nil {
		text += fmt.Sprintf("%s\nTrain %s with: %s train --config %s\n", r.Best.Conclusion, r.Best.Label, program.Name(), runfolder.Quote(r.Best.Config))
	}
	if path := filepath.Join(r.Out, reportFile); slices.Contains(r.Files, path) {
		text += fmt.Sprintf("Wrote %s, with the table of trials and a chart beside it.\n", tables.Printable(path))
	}
	_, err := io.WriteString(w, text)
	return err
}
