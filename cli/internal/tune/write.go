package tune

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/tables"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/chart"
)

const (
	bestFile, trialsFile, reportFile = "best.yaml", "trials.csv", "report.md"
	chartPNG, chartPDF               = "settings.png", "settings.pdf"
)

var reportFiles = []string{bestFile, trialsFile, chartPNG, chartPDF, reportFile}

// write saves the files, and last the Markdown that links to them. A study that
// has not ended leaves any best.yaml as it is.
func (r *Report) write() error {
	picture := r.chart()
	writers := map[string]func(path string) error{
		trialsFile: r.saveTrials, chartPNG: picture.Save, chartPDF: picture.Save,
		reportFile: func(path string) error { return atomicfile.WriteBytes(path, []byte(r.markdown())) },
	}
	if r.Best != nil {
		writers[bestFile] = r.saveBest
	}
	for _, name := range reportFiles {
		if path := filepath.Join(r.Out, name); writers[name] != nil {
			if err := writers[name](path); err != nil {
				return err
			}
			r.Files = append(r.Files, path)
		}
	}
	return nil
}

func (r *Report) saveBest(path string) error {
	return atomicfile.WriteBytes(path, fmt.Appendf(nil, "# %s\n%s", r.Best.Conclusion, fieldsOf(r.best).YAML()))
}

func (r *Report) saveTrials(path string) error {
	rows := [][]any{{"trial", "status", "score", "steps"}}
	for _, d := range r.space {
		rows[0] = append(rows[0], d.key)
	}
	rows[0] = append(rows[0], "error")
	for _, t := range r.Trials {
		row := []any{t.Number, t.Status, t.Score, t.Steps}
		for _, d := range r.space {
			if x := number(t.Settings[d.key]); math.IsNaN(x) {
				row = append(row, t.Settings[d.key])
			} else {
				row = append(row, x) // a negative one as text would get an apostrophe
			}
		}
		rows = append(rows, append(row, t.Error))
	}
	return tables.SaveCSV(path, rows)
}

func (r *Report) markdown() string {
	var out strings.Builder
	conclusion := "The study has not ended."
	if r.Best != nil {
		conclusion = fmt.Sprintf("%s %s has the settings of %s.", r.Best.Conclusion, bestFile, r.Best.Label)
	}
	fmt.Fprintf(&out, "# Tuning %s\n\n%s\n", tables.Escape(r.heading()), tables.Escape(conclusion))
	for _, note := range r.Notes {
		fmt.Fprintf(&out, "\n- %s\n", tables.Escape(note))
	}
	if len(r.Final) > 0 {
		fmt.Fprintf(&out, "\n## Final check\n\n%s\nIQM is the interquartile mean, and intervals are 95%% bootstrap intervals. "+
			"\"Better\" means that a two-sided Mann-Whitney test has p below 0.05 over the number of finalists.\n", tables.Markdown(r.finalTable()))
	}
	fmt.Fprintf(&out, "\n## Trials\n\n%s The search was %s.\n\n![Score against each setting](%s)\n\n%s",
		r.tally(), tables.Escape(point(r.Search).String()), chartPNG, tables.Markdown(r.trialTable(len(r.Trials))))
	return out.String()
}

// chart shows the trials' scores against each setting.
func (r *Report) chart() chart.Scatter {
	varied := slices.DeleteFunc(slices.Clone(r.space), func(d dimension) bool { return len(d.choices) == 1 })
	picture := chart.Scatter{Title: tables.Printable(r.heading()), YLabel: r.By, Sets: []chart.Dots{
		chart.Highlighted: {Label: "best", Mark: chart.Highlighted},
		chart.Filled:      {Label: "finished", Mark: chart.Filled},
		chart.Hollow:      {Label: "pruned, with its score then", Mark: chart.Hollow},
		chart.Crossed:     {Label: "no score", Mark: chart.Crossed},
	}}
	for _, d := range varied {
		picture.Panels = append(picture.Panels, chart.Panel{Label: tables.Printable(d.key), Ticks: d.ticks()})
	}
	for _, t := range rank(r.Measure, r.Trials) {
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
		dots.X, dots.Y = append(dots.X, varied.places(t.Settings)), append(dots.Y, *cmp.Or(t.Score, new(math.NaN())))
	}
	return picture
}

// ticks labels each choice, or a range's ends and two values between.
func (d dimension) ticks() (ticks []chart.Tick) {
	values := d.choices
	if d.kind != "" {
		const coarse = 0.1
		values = slices.Compact([]string{d.value(0), d.rounded(1.0/3, coarse), d.rounded(2.0/3, coarse), d.value(1)})
	}
	for _, value := range values {
		ticks = append(ticks, chart.Tick{At: d.place(value), Label: tables.Printable(value)})
	}
	return ticks
}
