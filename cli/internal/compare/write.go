package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gymbridge/gymbridge/cli/internal/tables"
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
	if err := r.writeTables(dir); err != nil {
		return err
	}
	return atomicfile.WriteBytes(r.addFile(dir, "report.md"), []byte(r.markdown()))
}

func (r *Report) writeTables(dir string) error {
	groups := [][]any{{"env", "group", "score", "runs", "steps", "mean", "std", "iqm", "iqm_low", "iqm_high"}}
	runs := [][]any{{"env", "group", "run", "seed", "steps", "seconds", "score", "return", "unfinished", "never_learned"}}
	by := r.Envs[0].Measure
	if by.By != ByReturn {
		runs[0][slices.Index(runs[0], "return")] = by.column()
	}
	if by.IsCost() {
		runs[0] = append(runs[0], "missed_target")
	}
	pairs := [][]any{{"env", "a", "b", "score", "improvement", "improvement_low", "improvement_high", "p_value", "verdict"}}
	if slices.ContainsFunc(r.Envs, (*Env).hasSuccess) && by.By != BySuccess {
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
				row := []any{e.ID, g.Label, m.Dir, m.Seed, m.Steps, m.Seconds, e.Score, m.Score, m.Unfinished, m.NeverLearned}
				if by.IsCost() {
					row = append(row, m.MissedTarget)
				}
				runs = append(runs, append(row, m.SuccessRate))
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
		if err := tables.SaveCSV(r.addFile(dir, table.name), table.rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) addFile(dir, name string) string {
	path := filepath.Join(dir, name)
	r.Files = append(r.Files, path)
	return path
}
