package diagnosis

import (
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Plot is a panel that shows one of the learner's metrics.
type Plot struct{ Title, Metric string }

// Draw saves the figure: the returns, the learner's plots, and the time. It leaves out a panel with nothing to show.
func (r *Run) Draw(path, title, stepsLabel string, plots []Plot) error {
	if len(plots) == 0 { // The learner has no Diagnose hook.
		for _, name := range r.header {
			if loss, ok := strings.CutPrefix(name, "losses/"); ok && len(plots) < 3 {
				plots = append(plots, Plot{loss, name})
			}
		}
	}
	charts := []chart.Chart{r.returns(), r.plot(Plot{"Success rate", successColumn})}
	if charts[1].Lines == nil {
		charts[1] = r.plot(Plot{"Episode length", lengthColumn})
	}
	for _, plot := range plots {
		charts = append(charts, r.plot(plot))
	}
	time := chart.Chart{Title: "Share of the training time"}
	for i, part := range timeParts {
		time.Lines = r.addLine(time.Lines, []string{"Env", "Acting", "Updates"}[i], "time/"+part+"_share")
	}
	charts = slices.DeleteFunc(append(charts, time), func(c chart.Chart) bool { return c.Lines == nil })
	return chart.Grid{Title: title, XLabel: stepsLabel, XMax: float64(r.Steps()), Charts: charts}.Save(path)
}

func (r *Run) addLine(lines []chart.Line, label, column string) []chart.Line {
	steps, values := r.series(column)
	if len(values) == 0 {
		return lines
	}
	line := chart.Smooth(steps, values)
	line.Label, line.Style, line.Low, line.High = label, len(lines), nil, nil
	return append(lines, line)
}

func (r *Run) plot(p Plot) chart.Chart {
	c := chart.Chart{Title: p.Title}
	for _, column := range r.byPolicy(p.Metric) {
		c.Lines = r.addLine(c.Lines, strings.TrimPrefix(strings.TrimPrefix(column, p.Metric), "/"), column)
	}
	return c
}

func (r *Run) returns() (c chart.Chart) {
	random := func(s sample) {
		if level := func(y float64) []float64 { return []float64{y, y} }; s.N > 0 {
			c.Lines = append(c.Lines, chart.Line{Label: "Random", Guide: true, X: []float64{0, float64(r.Steps())}, Y: level(s.Mean)})
		}
	}
	var measured Random
	if r.Random != nil {
		measured = *r.Random
	}
	switch {
	case r.columns[scoreColumn] != nil:
		c.Title = "Score in matches"
		for _, opponent := range []string{"random", "opponent", "snapshots"} {
			c.Lines = r.addLine(c.Lines, "vs. "+opponent, "eval/score/"+opponent)
		}
	case r.IsContest():
		c = r.plot(Plot{"Training return", store.ReturnColumn})
	case len(r.Values(store.ReturnColumn)) < 2 && len(r.Values(store.RewardColumn)) > 1:
		c.Title, c.Lines = "Reward per step", r.addLine(nil, "Training", store.RewardColumn)
		random(measured.Reward)
	default:
		c.Title, c.Lines = "Return", r.addLine(r.addLine(nil, "Training", store.ReturnColumn), "Evaluation", evalColumn)
		random(measured.Return)
	}
	return c
}
