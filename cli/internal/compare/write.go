package compare

import (
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
)

// write saves the charts, the CSV files and, last, the Markdown that links to them.
func (r *Report) write(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return wrongCall(fmt.Sprintf("%s is a file; name a folder for the output", dir))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := r.writeCharts(dir); err != nil {
		return err
	}
	groups := [][]any{{"env", "group", "score", "runs", "steps", "mean", "std", "iqm", "iqm_low", "iqm_high"}}
	runs := [][]any{{"env", "group", "run", "seed", "steps", "seconds", "score", "return", "unfinished", "never_learned"}}
	pairs := [][]any{{"env", "a", "b", "score", "improvement", "improvement_low", "improvement_high", "p_value", "verdict"}}
	if slices.ContainsFunc(r.Envs, (*Env).hasSuccess) {
		groups[0], runs[0] = append(groups[0], "success_rate", "success_rate_std"), append(runs[0], "success_rate")
	}
	for _, e := range r.Envs {
		for _, g := range e.Groups {
			var iqm, low, high *float64
			if g.N > 0 {
				iqm, low, high = &g.IQM.Value, &g.IQM.Low, &g.IQM.High
			}
			groups = append(groups, []any{e.ID, g.Label, e.Score, g.N, g.Steps, g.Mean, g.Std, iqm, low, high, g.SuccessRate, g.SuccessStd})
			for _, m := range g.Runs {
				runs = append(runs, []any{e.ID, g.Label, m.Dir, m.Seed, m.Steps, m.Seconds, e.Score, m.Score, m.Unfinished, m.NeverLearned, m.SuccessRate})
			}
		}
		for _, c := range e.Comparisons {
			pairs = append(pairs, []any{e.ID, c.A, c.B, e.Score, c.Improvement.Value, c.Improvement.Low, c.Improvement.High, c.PValue, c.Verdict})
		}
	}
	for _, table := range []struct {
		name string
		rows [][]any
	}{{"groups.csv", groups}, {"runs.csv", runs}, {"pairs.csv", pairs}} {
		cells := collect(table.rows, func(row []any) []string { return collect(row[:len(table.rows[0])], csvCell) })
		err := atomicfile.Write(r.addFile(dir, table.name), func(w io.Writer) error { return csv.NewWriter(w).WriteAll(cells) })
		if err != nil {
			return err
		}
	}
	return atomicfile.WriteBytes(r.addFile(dir, "report.md"), []byte(r.markdown()))
}

func (r *Report) addFile(dir, name string) string {
	path := filepath.Join(dir, name)
	r.Files = append(r.Files, path)
	return path
}

// csvCell puts an apostrophe before text that a spreadsheet would take for a formula.
func csvCell(value any) string {
	switch value := value.(type) {
	case string:
		if value = printable(value); strings.IndexAny(strings.TrimSpace(value), "=+-@") == 0 {
			return "'" + value
		}
		return value
	case *float64:
		if value == nil {
			return ""
		}
		return csvCell(*value)
	case float64:
		return fmt.Sprintf("%.10g", value)
	}
	return fmt.Sprint(value)
}
