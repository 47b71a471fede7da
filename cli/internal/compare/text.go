package compare

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/cli/internal/tables"
)

// Print writes the tables and the notes for a terminal.
func (r *Report) Print(w io.Writer) error {
	var out strings.Builder
	notes := func(lines []string) {
		for _, line := range lines {
			fmt.Fprintf(&out, "note: %s\n", tables.Printable(line))
		}
	}
	for i, e := range r.Envs {
		if i > 0 {
			out.WriteString("\n")
		}
		fmt.Fprintf(&out, "%s: %s\n", tables.Printable(e.ID), e.scoreText())
		for _, rows := range e.tables() {
			out.WriteString("\n" + tables.Text(rows))
		}
		if len(e.Notes) > 0 {
			out.WriteString("\n")
		}
		notes(e.Notes)
	}
	if last := slices.Concat(r.Notes, r.legend(out.String(), false)); len(last) > 0 {
		out.WriteString("\n")
		notes(last)
	}
	if len(r.Files) > 0 {
		fmt.Fprintf(&out, "\nWrote %s, with CSV files and charts beside it.\n", tables.Printable(r.Files[len(r.Files)-1]))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (r *Report) markdown() string {
	var out strings.Builder
	notes := func(lines []string) {
		for _, line := range lines {
			fmt.Fprintf(&out, "\n- %s\n", tables.Escape(line))
		}
	}
	out.WriteString("# Comparison\n\nDeviations are over runs. IQM is the interquartile mean, and intervals are 95% bootstrap intervals. " +
		"\"Better\" means p < 0.05 in a two-sided Mann-Whitney test.\n")
	notes(r.Notes)
	for _, e := range r.Envs {
		fmt.Fprintf(&out, "\n## %s\n\nScore: %s.\n", tables.Escape(e.ID), e.scoreText())
		for _, rows := range e.tables() {
			out.WriteString("\n" + tables.Markdown(rows))
		}
		notes(e.Notes)
		for _, name := range e.charts {
			fmt.Fprintf(&out, "\n![Learning curves](%s)\n", name)
		}
	}
	if legend := r.legend(out.String(), true); len(legend) > 0 {
		out.WriteString("\n## Private values\n")
		notes(legend)
	}
	return out.String()
}

func (e *Env) scoreText() string { return e.Describe(e.Score == evaluationScore) }

// tables returns the groups and their comparisons, each with a header row.
func (e *Env) tables() [][][]string {
	groups := [][]string{{"group", "runs", "steps", "mean ± std", "IQM (95% interval)"}}
	if e.IsCost() {
		groups[0] = append(groups[0], "reached it")
	}
	if e.hasSuccess() && e.By != BySuccess {
		groups[0] = append(groups[0], "success rate")
	}
	for _, g := range e.Groups {
		runs, mean, iqm := strconv.Itoa(g.N), "-", "-"
		if g.N < len(g.Runs) {
			runs += fmt.Sprintf(" of %d", len(g.Runs))
		}
		if slices.ContainsFunc(g.counted(), func(r *Member) bool { return r.Unfinished }) {
			runs += " unfinished"
		}
		if g.N > 0 {
			mean, iqm = e.Text(*g.Mean), e.Text(g.IQM.Value)
		}
		if g.N > 1 {
			mean, iqm = e.spread(*g.Mean, *g.Std), e.Interval(g.IQM.Value, g.IQM.Low, g.IQM.High)
		}
		row := []string{g.Label, runs, strconv.Itoa(g.Steps), mean, iqm}
		if e.IsCost() {
			row = append(row, fmt.Sprintf("%d of %d", len(slices.DeleteFunc(g.counted(), func(r *Member) bool { return r.MissedTarget })), g.N))
		}
		groups = append(groups, append(row, g.successText())[:len(groups[0])])
	}
	if len(e.Comparisons) == 0 {
		return [][][]string{groups}
	}
	pairs := [][]string{{"A", "B", "P(A beats B)", "verdict on A"}}
	for _, c := range e.Comparisons {
		chance := fmt.Sprintf("%.2f", c.Improvement.Value)
		if c.Verdict != stats.TooFewSeeds { // an interval from so few would look sure of itself
			chance += fmt.Sprintf(" (%.2f to %.2f)", c.Improvement.Low, c.Improvement.High)
		}
		pairs = append(pairs, []string{c.A, c.B, chance, c.Verdict})
	}
	return [][][]string{groups, pairs}
}

func (g *Group) successText() string {
	switch {
	case g.SuccessRate == nil:
		return "-"
	case g.SuccessStd == nil:
		return fmt.Sprintf("%.2f", *g.SuccessRate)
	}
	return fmt.Sprintf("%.2f ± %.2f", *g.SuccessRate, *g.SuccessStd)
}
