package study

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/search"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

const bestFile, trialsFile, chartStem = "best.yaml", "trials.csv", "settings"

// TuneResult is the outcome of a study. Private values are redacted in it, except in [Best.Config].
type TuneResult struct {
	Out  string `json:"out"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	Measure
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

	space search.Space
	// caveat goes before the conclusion.
	caveat string
}

// Best is the settings to go on with.
type Best struct {
	Label    string            `json:"label"`
	Settings map[string]string `json:"settings"`
	// Config has all the settings, for [experiment.Train]. Path is that of best.yaml, which holds them too.
	Config *experiment.Config `json:"-"`
	Path   string             `json:"config"`
	// Gained means that they beat the tuned preset by more than the noise, and Conclusion says so in words.
	Gained     bool   `json:"gained"`
	Conclusion string `json:"conclusion"`
}

// result reports the trials as they stand.
func (s *tuner) result() *TuneResult {
	r := &TuneResult{
		Out: s.Out, Algo: s.Algo, Env: s.start.Config.Env, Measure: s.Measure, Score: episodesName(s.evaluated()),
		Search: s.record.shownSearch(), Seeds: s.Seeds, Steps: stepsOf(s.record.Trials), space: s.space.Shown(s.Algo),
	}
	for _, t := range s.record.Trials {
		shown := *t
		shown.Settings = s.shown(t.Settings)
		r.Trials = append(r.Trials, &shown)
	}
	if s.record.SparseEvaluations {
		r.note("All areas are of training returns, since a trial had under two evaluations within its steps. A lower --eval-every or shorter rollouts give more.")
	}
	for _, d := range seq.Filter(r.space, search.Dimension.Varies) {
		if !s.isOfLearner(d.Key) && !slices.Contains([]string{"envs", "frame_stack", "schedule_steps", "policies", "pool_size", "snapshot_every", "play_latest"}, d.Key) || slices.Contains(taskKeys, d.Key) {
			r.note("The trials differ in %s. If that changes the task or its rewards, their scores are not comparable.", d.Key)
		}
		for _, choice := range d.Choices {
			i := slices.IndexFunc(r.Trials, func(t *Trial) bool { return t.Settings[d.Key] == choice && t.Steps > 0 })
			if i >= 0 && strings.Contains(choice, redact.Mark) {
				r.note("%s is the value of %s in %s.", choice, d.Key, s.runsOf(r.Trials[i], s.start)[0].Folder.Path(store.ConfigFile))
			}
		}
	}
	if failed := seq.Filter(r.Trials, func(t *Trial) bool { return t.last().FailedEpisodes > 0 }); len(failed) > 0 {
		r.note("The env failed in the evaluations of %d of the %d trials, which therefore have no score. See their logs, such as those of %s.", len(failed), len(r.Trials), failed[0].name())
	}
	if len(withStatus(r.Trials, Finished)) > 0 && !slices.ContainsFunc(r.Trials, func(t *Trial) bool { return t.Score != nil }) {
		r.note("No trial has a score (%s), so their training returns rank them.", r.scoreText(nil))
	}
	return r
}

func (r *TuneResult) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *TuneResult) choose(c *Candidate) {
	r.Best = &Best{c.Label, c.Settings, c.setup.Config, filepath.Join(r.Out, bestFile), len(c.Gains) > 0 && c.Gains[0].Verdict == stats.Better, r.caveat + r.conclusion(c)}
	for _, d := range r.space {
		const edge = 0.03
		if place := d.Place(c.Settings[d.Key]); len(d.Choices) == 0 && len(c.Gains) > 0 && c.Label != startLabel && (place < edge || place > 1-edge) {
			r.note("The best %s is at the edge of %s, so a better one may lie beyond.", d.Key, d)
		}
	}
}

func (r *TuneResult) conclusion(c *Candidate) string {
	var sentences []string
	switch {
	case len(r.Final) == 0:
		return c.Label + " had the best score, which is too good since it was picked for that. There was no final check."
	case c.Label == tunedLabel:
		return "Nothing was gained: on fresh seeds, no trial did better than the tuned preset."
	case c.Label == startLabel:
		sentences = []string{"Nothing was gained by the search: on fresh seeds, no trial did better than the settings that it started from."}
	}
	for _, g := range c.Gains {
		format := "No gain over %[2]s is shown: %[1]s leads by %[3]s, which is within the noise. More --final-seeds may tell."
		switch g.Verdict {
		case stats.Better:
			format = "On fresh seeds, %s beats %s by %s."
		case stats.TooFewSeeds:
			format = "No gain over %[2]s is shown: %[1]s leads by %[3]s, but there are too few --final-seeds to say."
		}
		sentences = append(sentences, fmt.Sprintf(format, c.Label, map[string]string{tunedLabel: "the tuned preset", startLabel: "the start"}[g.Over], r.gainText(g)))
	}
	return strings.Join(sentences, " ")
}

func (r *TuneResult) gainText(g Gain) string {
	return r.interval(g.Gain, g.Verdict != stats.TooFewSeeds)
}

// failures gives the first cause, or nil if no trial failed.
func (r *TuneResult) failures() error {
	failed := withStatus(r.Trials, Failed)
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d trials failed; their logs are in %s, and the same command tries them again\n%s: %s",
		len(failed), len(r.Trials), filepath.Join(r.Out, trialsFolder), failed[0].name(), failed[0].Error)
}

func (r *TuneResult) heading() string {
	return fmt.Sprintf("%s on %s: %s", r.Algo, logs.ShortName(r.Env), r.describe(r.Score))
}

func (r *TuneResult) tally() string {
	var counts []string
	for _, status := range []Status{Finished, Pruned, Diverged, Refused, Failed, Unfinished} {
		if n := len(withStatus(r.Trials, status)); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", status))
		}
	}
	return fmt.Sprintf("Trials: %s, in %d env steps.", cmp.Or(strings.Join(counts, ", "), "none"), r.Steps)
}

// String returns the best trials, the final check and the conclusion, as the command prints them.
func (r *TuneResult) String() string {
	const shownTrials = 5
	page, trials := &report.Page{}, r.trialTable()
	page.Text(r.heading(), r.tally())
	page.Table(trials[:min(len(trials), 1+shownTrials)])
	page.Table(r.finalTable())
	page.Notes(r.Notes)
	if r.Best != nil {
		page.Text(r.Best.Conclusion, fmt.Sprintf("Train %s with: %s train --config %s", r.Best.Label, usage.Program(), usage.Quote(r.Best.Path)))
	}
	if path := filepath.Join(r.Out, reportFile); slices.Contains(r.Files, path) {
		page.Text("Wrote " + path + ", with the table of trials and a chart beside it.")
	}
	return page.String()
}

// write saves the files, and last the Markdown that links to them. A study that has not ended leaves any best.yaml as it is.
func (r *TuneResult) write() error {
	folder, page := &report.Folder{Dir: r.Out}, &report.Page{Markdown: true}
	page.Heading(1, "Tuning "+r.heading())
	if r.Best == nil {
		page.Text("The study has not ended.")
	} else {
		page.Text(fmt.Sprintf("%s %s has the settings of %s.", r.Best.Conclusion, bestFile, r.Best.Label))
		folder.Text(bestFile, fmt.Sprintf("# %s\n%s", r.Best.Conclusion, values.Of(r.Best.Config).YAML()))
	}
	page.Notes(r.Notes)
	if len(r.Final) > 0 {
		page.Heading(2, "Final check")
		page.Table(r.finalTable())
		page.Text(`IQM is the interquartile mean, and intervals are 95% bootstrap intervals. "Better" means that a two-sided Mann-Whitney test has p below 0.05 over the number of finalists.`)
	}
	page.Heading(2, "Trials")
	page.Text(fmt.Sprintf("%s The search was %s.", r.tally(), values.Point(r.Search)))
	page.Image("Score against each setting", chartStem+".png")
	page.Table(r.trialTable())
	folder.CSV(trialsFile, r.csvTable())
	folder.Chart(chartStem, r.chart())
	folder.Text(reportFile, page.String())
	r.Files = folder.Files
	return folder.Err
}

// cells returns a cell for each dimension.
func (r *TuneResult) cells(cell func(key string) any) []any {
	return seq.Map(r.space, func(d search.Dimension) any { return cell(d.Key) })
}

// trialTable has the trials that have ended, best first.
func (r *TuneResult) trialTable() report.Table {
	table := report.Table{append([]any{"trial", "status", "score"}, r.cells(func(key string) any { return key })...)}
	for _, t := range r.rank(r.Trials) {
		status := string(t.Status) + report.If(t.Status == Pruned, fmt.Sprint(" at ", t.Steps/len(r.Seeds)))
		score := cmp.Or(report.If(t.reach() > 0, r.scoreText(t.Score)), "-")
		table = append(table, append([]any{t.Number, status, score}, r.cells(func(key string) any { return t.Settings[key] })...))
	}
	return table
}

func (r *TuneResult) csvTable() report.Table {
	table := report.Table{slices.Concat([]any{"trial", "status", "score", "steps"}, r.cells(func(key string) any { return key }), []any{"error"})}
	for _, t := range r.Trials {
		settings := r.cells(func(key string) any {
			if x := search.Number(t.Settings[key]); !math.IsNaN(x) {
				return x // As text, a negative number would get an apostrophe.
			}
			return t.Settings[key]
		})
		table = append(table, slices.Concat([]any{t.Number, t.Status, t.Score, t.Steps}, settings, []any{t.Error}))
	}
	return table
}

func (r *TuneResult) finalTable() report.Table {
	table := report.Table{{"settings", "in the search", fmt.Sprintf("on %d fresh seeds: IQM (95%% interval)", len(r.FinalSeeds)), "gain over tuned", "verdict"}}
	for _, c := range r.Final {
		searched, gain, verdict := "-", "-", "-"
		if c.SearchScore != nil {
			searched = r.text(*c.SearchScore)
		}
		if len(c.Gains) > 0 {
			gain, verdict = r.gainText(c.Gains[0]), c.Gains[0].Verdict
		}
		table = append(table, []any{c.Label, searched, r.interval(c.IQM, len(c.Scores) > 1), gain, verdict})
	}
	return table
}

// chart shows the trials' scores against each setting.
func (r *TuneResult) chart() chart.Scatter {
	varied := search.Space(seq.Filter(r.space, search.Dimension.Varies))
	picture := chart.Scatter{Title: report.Printable(r.heading()), YLabel: r.By, Sets: []chart.Dots{
		chart.Highlighted: {Label: "best", Mark: chart.Highlighted},
		chart.Filled:      {Label: "finished", Mark: chart.Filled},
		chart.Hollow:      {Label: "pruned, with its score then", Mark: chart.Hollow},
		chart.Crossed:     {Label: "no score", Mark: chart.Crossed},
	}}
	for _, d := range varied {
		ticks := seq.Map(d.Landmarks(), func(value string) chart.Tick { return chart.Tick{At: d.Place(value), Label: report.Printable(value)} })
		picture.Panels = append(picture.Panels, chart.Panel{Label: report.Printable(d.Key), Ticks: ticks})
	}
	for _, t := range r.rank(r.Trials) {
		mark := chart.Filled
		switch {
		case t.Score == nil:
			mark = chart.Crossed
		case t.Status == Pruned:
			mark = chart.Hollow
		case r.Best != nil && r.Best.Label == t.name():
			mark = chart.Highlighted
		}
		dots := &picture.Sets[mark]
		dots.X, dots.Y = append(dots.X, varied.Places(t.Settings)), append(dots.Y, *cmp.Or(t.Score, new(math.NaN())))
	}
	return picture
}
