package study

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/gymbridge/gymbridge/internal/format/chart"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
)

const (
	curveStretches = 50
	// A run far shorter than the others still keeps this many.
	fewestStretches = 10
	curveSamples    = 100
	bandResamples   = 2000
	// Groups whose times differ by more than this factor get a logarithmic axis.
	linearTimeUpTo = 5
	// Among more groups than this, only the best has a band, since overlapping tints turn to mud.
	allBandsUpTo = 5
	// The groups after so many are drawn in grey, and share one entry in the legend.
	namedUpTo = 10
)

// view is one way to chart an env's runs.
type view struct {
	suffix, yLabel                   string
	evaluation, againstTime, success bool
}

var views = []view{
	{suffix: "steps", yLabel: "Training return"},
	{suffix: "time", yLabel: "Training return", againstTime: true},
	{suffix: "evaluation", yLabel: "Evaluation return", evaluation: true},
	{suffix: "evaluation_time", yLabel: "Evaluation return", evaluation: true, againstTime: true},
	{suffix: "success", yLabel: "Training success rate", success: true},
	{suffix: "evaluation_success", yLabel: "Evaluation success rate", evaluation: true, success: true},
}

// curve returns a run's smoothed curve, or nil if it has none.
func (v view) curve(r *Member, stretch float64) logs.Series {
	points := r.log.Episodes(v.evaluation).Returns
	if v.success {
		points = r.log.Episodes(v.evaluation).Successes
	}
	switch {
	case !v.evaluation:
		return points.Smooth(max(fewestStretches, int(math.Round(float64(r.Steps)/stretch))))
	case len(points) < 2: // A final evaluation alone makes no curve.
		return nil
	}
	return points.Smooth(curveStretches)
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)

func (r *CompareResult) writeCharts(ctx context.Context, folder *report.Folder) {
	taken := map[string]bool{} // Its keys are in lower case, for file systems that ignore case.
	for i, e := range r.Envs {
		stem := unsafeInName.ReplaceAllString(e.ID, "_")
		stem = stem[max(0, len(stem)-80):]
		for taken[strings.ToLower(stem)] {
			stem += fmt.Sprintf("_%d", i+1)
		}
		taken[strings.ToLower(stem)] = true
		for _, v := range views {
			if picture := v.chart(e, r.stylesOf(e)); len(picture.Lines) > 0 && ctx.Err() == nil {
				folder.Chart(stem+"-"+v.suffix, picture)
				e.charts = append(e.charts, stem+"-"+v.suffix+".png")
			}
		}
	}
}

func (v view) chart(e *Env, styles map[string]int) chart.Chart {
	picture := chart.Chart{Title: report.Printable(e.ID), XLabel: chart.StepsLabel, YLabel: v.yLabel}
	along, unit := logs.Axis(logs.Steps), 1.0
	if v.againstTime {
		along = logs.Seconds
		picture.XLabel, unit, picture.LogX = timeAxis(e)
	}
	var lines, faint []chart.Line
	stretch, estimate := stretchWidth(e), ""
	for rank, g := range e.Groups {
		curves := seq.Map(g.counted(), func(r *Member) logs.Series { return v.curve(r, stretch) })
		if curves = seq.Filter(curves, func(s logs.Series) bool { return len(s) > 0 }); len(curves) == 0 {
			continue
		}
		banded := rank == 0 || len(e.scored()) <= allBandsUpTo
		line := iqmLine(curves, along, unit, picture.LogX, banded)
		if style, named := styles[g.Label]; named {
			line.Label, line.Style = fmt.Sprintf("%s (n = %d)", report.Printable(g.Label), len(curves)), style
			lines = append(lines, line)
		} else {
			line.Faint = true
			faint = append(faint, line)
		}
		if len(curves) > 1 && banded {
			estimate = " (IQM, 95% interval)"
		} else if len(curves) > 1 {
			estimate = cmp.Or(estimate, " (IQM)")
		}
	}
	if len(faint) > 0 {
		faint[0].Label = fmt.Sprintf("%d more, further down the table", len(faint))
	}
	picture.Lines, picture.YLabel = append(lines, faint...), v.yLabel+estimate
	if e.Target != nil && !v.success && len(picture.Lines) > 0 {
		picture.Lines = append(picture.Lines, targetLine(*e.Target, picture.Lines))
	}
	return picture
}

// targetLine is level, and as long as the curves together.
func targetLine(target float64, curves []chart.Line) chart.Line {
	xs := slices.Concat(seq.Map(curves, func(l chart.Line) []float64 { return l.X })...)
	return chart.Line{
		Label: fmt.Sprint("Target, ", target), Guide: true,
		X: []float64{slices.Min(xs), slices.Max(xs)}, Y: []float64{target, target},
	}
}

// stylesOf gives a line style to each group that e's legends name. A label
// keeps its style from env to env, if the report has few enough to allow that.
func (r *CompareResult) stylesOf(e *Env) map[string]int {
	named := func(e *Env) []string {
		return seq.Map(e.scored()[:min(len(e.scored()), namedUpTo)], func(g *Group) string { return g.Label })
	}
	order := seq.Distinct(slices.Concat(seq.Map(r.Envs, named)...))
	if len(order) > namedUpTo {
		order = named(e)
	}
	styles := map[string]int{}
	for _, label := range named(e) {
		styles[label] = slices.Index(order, label)
	}
	return styles
}

// stretchWidth returns the steps to average over. It is the same for all the
// groups, or one that logs every episode would look noisier than one that does not.
func stretchWidth(e *Env) float64 {
	width := 1.0
	for _, g := range e.Groups {
		for _, r := range g.counted() {
			if n := len(r.log.Training.Returns); n >= fewestStretches {
				width = max(width, float64(r.Steps)/float64(min(n, curveStretches)))
			}
		}
	}
	return width
}

func timeAxis(e *Env) (label string, seconds float64, logarithmic bool) {
	shortest, longest := math.Inf(1), 0.0
	for _, g := range e.scored() {
		end := slices.Min(seq.Map(g.counted(), func(r *Member) float64 { return r.Seconds }))
		shortest, longest = min(shortest, end), max(longest, end)
	}
	switch {
	case shortest > 0 && longest > linearTimeUpTo*shortest:
		return "Wall time (seconds, log scale)", 1, true
	case longest > 3*3600:
		return "Wall time (hours)", 3600, false
	case longest > 5*60:
		return "Wall time (minutes)", 60, false
	}
	return "Wall time (seconds)", 1, false
}

// iqmLine draws the curves' IQM up to where the shortest ends. Going on with the
// others would show only the survivors.
func iqmLine(curves []logs.Series, along logs.Axis, unit float64, logarithmic, banded bool) (line chart.Line) {
	from, to := math.Inf(1), math.Inf(1)
	for _, curve := range curves {
		from, to = min(from, along(curve[0])), min(to, along(curve[len(curve)-1]))
	}
	xs := []float64{to}
	if from < to && logarithmic {
		xs = floats.LogSpan(make([]float64, curveSamples), max(from, to/curveStretches), to)
	} else if from < to {
		xs = floats.Span(make([]float64, curveSamples), from, to)
	}
	resamples := 1
	if banded {
		resamples = bandResamples
	}
	estimates := seq.ParallelMap(xs, func(x float64) stats.Estimate {
		return stats.IQM(seq.Map(curves, func(s logs.Series) float64 { return s.At(along, x) }), resamples)
	})
	for i, iqm := range estimates {
		if line.X, line.Y = append(line.X, xs[i]/unit), append(line.Y, iqm.Value); banded {
			line.Low, line.High = append(line.Low, iqm.Low), append(line.High, iqm.High)
		}
	}
	return line
}
