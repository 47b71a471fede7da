package study

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
)

const reportFile = "report.md"

// String returns the tables and the notes, as the command prints them.
func (r *CompareResult) String() string { return r.page(false) }

func (r *CompareResult) page(markdown bool) string {
	page := &report.Page{Markdown: markdown}
	if markdown {
		page.Heading(1, "Comparison")
		page.Text(`Deviations are over runs. IQM is the interquartile mean, and intervals are 95% bootstrap intervals. "Better" means p below 0.05 in a two-sided Mann-Whitney test.`)
	}
	for _, e := range r.Envs {
		page.Heading(2, e.ID+": "+e.describe(e.Score))
		page.Table(e.groupTable())
		page.Table(e.pairTable())
		page.Notes(e.Notes)
		for _, name := range e.charts {
			page.Image("Learning curves", name)
		}
	}
	notes := slices.Concat(r.Notes, r.found.Legend(page.String(), markdown))
	if markdown && len(notes) > 0 {
		page.Heading(2, "Notes")
	}
	page.Notes(notes)
	if len(r.Files) > 0 && !markdown {
		page.Text("Wrote " + r.Files[len(r.Files)-1] + ", with CSV files and charts beside it.")
	}
	return page.String()
}

func (e *Env) groupTable() report.Table {
	table := report.Table{{"group", "runs", "steps", "mean ± std", "IQM (95% interval)",
		report.If(e.isCost(), "reached it"), report.If(e.hasSuccess() && e.By != bySuccess, "success rate")}}
	for _, g := range e.Groups {
		anyUnfinished := slices.ContainsFunc(g.counted(), func(r *Member) bool { return r.Unfinished })
		runs := fmt.Sprint(g.N, report.If(g.N < len(g.Runs), fmt.Sprint(" of ", len(g.Runs))), report.If(anyUnfinished, " unfinished"))
		mean, iqm, success := "-", "-", "-"
		if g.N > 0 {
			mean, iqm = e.text(*g.Mean), e.interval(*g.IQM, g.N > 1)
		}
		if g.N > 1 && e.By == bySteps {
			mean += " ± " + e.text(*g.Std)
		} else if g.N > 1 {
			mean = digits.Spread(*g.Mean, *g.Std)
		}
		if g.SuccessStd != nil {
			success = fmt.Sprintf("%.2f ± %.2f", *g.SuccessRate, *g.SuccessStd)
		} else if g.SuccessRate != nil {
			success = fmt.Sprintf("%.2f", *g.SuccessRate)
		}
		reached := len(seq.Filter(g.counted(), func(r *Member) bool { return !r.MissedTarget }))
		table = append(table, []any{g.Label, runs, g.Steps, mean, iqm, fmt.Sprintf("%d of %d", reached, g.N), success})
	}
	return table
}

func (e *Env) pairTable() report.Table {
	table := report.Table{{"A", "B", "P(A beats B)", "verdict on A"}}
	for _, c := range e.Comparisons {
		interval := report.If(c.Verdict != stats.TooFewSeeds, fmt.Sprintf(" (%.2f to %.2f)", c.Improvement.Low, c.Improvement.High))
		table = append(table, []any{c.A, c.B, fmt.Sprintf("%.2f%s", c.Improvement.Value, interval), c.Verdict})
	}
	return table
}

// write saves the charts, the CSV files and, last, the Markdown that links to them.
func (r *CompareResult) write(ctx context.Context, dir string) error {
	folder := &report.Folder{Dir: dir, Err: os.MkdirAll(dir, 0o777)}
	r.writeCharts(ctx, folder)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.writeTables(folder)
	folder.Text(reportFile, r.page(true))
	r.Files = folder.Files
	return folder.Err
}

func (r *CompareResult) writeTables(folder *report.Folder) {
	by := r.Envs[0].Measure
	success := slices.ContainsFunc(r.Envs, (*Env).hasSuccess) && by.By != bySuccess
	groups := report.Table{{"env", "group", "score", "runs", "steps", "mean", "std", "iqm", "iqm_low", "iqm_high",
		report.If(success, "success_rate"), report.If(success, "success_rate_std")}}
	runs := report.Table{{"env", "group", "run", "seed", "steps", "seconds", "score", by.By + report.If(by.isCost(), "_to_target"),
		"unfinished", "never_learned", report.If(by.isCost(), "missed_target"), report.If(success, "success_rate")}}
	pairs := report.Table{{"env", "a", "b", "score", "improvement", "improvement_low", "improvement_high", "p_value", "verdict"}}
	for _, e := range r.Envs {
		for _, g := range e.Groups {
			var iqm, low, high *float64
			if g.N > 0 {
				iqm, low, high = &g.IQM.Value, &g.IQM.Low, &g.IQM.High
			}
			groups = append(groups, []any{e.ID, g.Label, e.Score, g.N, g.Steps, g.Mean, g.Std, iqm, low, high, g.SuccessRate, g.SuccessStd})
			for _, m := range g.Runs {
				runs = append(runs, []any{e.ID, g.Label, m.Dir, m.Seed, m.Steps, m.Seconds, e.Score, m.Score, m.Unfinished, m.NeverLearned, m.MissedTarget, m.SuccessRate})
			}
		}
		for _, c := range e.Comparisons {
			pairs = append(pairs, []any{e.ID, c.A, c.B, e.Score, c.Improvement.Value, c.Improvement.Low, c.Improvement.High, c.PValue, c.Verdict})
		}
	}
	folder.CSV("groups.csv", groups)
	folder.CSV("runs.csv", runs)
	folder.CSV("pairs.csv", pairs)
}
