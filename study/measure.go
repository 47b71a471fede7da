package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
)

// Measure turns a run into one score. The zero value is the final return.
type Measure struct {
	// By is "return", "auc" (the area under the curve of return), "success_rate",
	// or the "steps" or "seconds" that a run took to reach the target.
	By string `json:"by"`
	// Target is the return that steps and seconds are counted up to.
	Target *float64 `json:"target,omitempty"`
}

// Estimate is a statistic with its 95% bootstrap interval, from Low to High.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

const byReturn, byArea, bySuccess, bySteps, bySeconds = "return", "auc", "success_rate", "steps", "seconds"

// check fills in the default, and refuses a measure that is unknown or incomplete.
func (m *Measure) check() error {
	known := []string{byReturn, byArea, bySuccess, bySteps, bySeconds}
	switch m.By = cmp.Or(m.By, byReturn); {
	case !slices.Contains(known, m.By):
		return usage.Errorf("--by is %q; give one of %s", m.By, strings.Join(known, ", "))
	case m.isCost() && m.Target == nil:
		return usage.Errorf("--by %s needs the return that a run must reach; give that with --target", m.By)
	case !m.isCost() && m.Target != nil:
		return usage.Errorf("--target does nothing with --by %s; give --by steps or --by seconds, or leave it out", m.By)
	case m.Target != nil && !(math.Abs(*m.Target) <= math.MaxFloat64):
		return usage.Errorf("--target is %v; give a finite return", *m.Target)
	}
	return nil
}

// isCost reports whether the score is what it took to reach the target, so that less is better.
func (m Measure) isCost() bool { return m.By == bySteps || m.By == bySeconds }

// needsCurve reports whether the score depends on the whole run, and not only on its end.
func (m Measure) needsCurve() bool { return m.By == byArea || m.isCost() }

// merit turns a score into a figure of which more is better.
func (m Measure) merit(score float64) float64 {
	if m.isCost() {
		return -score
	}
	return score
}

// cost picks the figure that the measure counts.
func (m Measure) cost(steps, seconds float64) *float64 {
	if m.By == bySteps {
		return &steps
	}
	return &seconds
}

// betterFirst orders two scores. A missing score comes last.
func (m Measure) betterFirst(a, b *float64) int {
	merit := func(score *float64) float64 { return m.merit(*cmp.Or(score, new(math.NaN()))) }
	return cmp.Compare(merit(b), merit(a)) // NaN is less than any number.
}

// of scores a run by its evaluations, or by its training episodes. An area ends at the step horizon. The score
// is nil if the run lacks what the measure needs, never reached the target, or had failed evaluation episodes.
func (m Measure) of(r *logs.Run, evaluated bool, horizon int) *float64 {
	episodes := r.Episodes(evaluated)
	curve := episodes.Returns
	switch {
	case evaluated && r.FailedEpisodes > 0:
		return nil
	case m.By == byReturn:
		return episodes.FinalReturn
	case m.By == bySuccess:
		return episodes.FinalSuccess
	case len(curve) == 0:
		return nil
	case m.By == byArea:
		return new(curve.MeanHeight(float64(max(horizon, 1))))
	case !evaluated:
		curve = curve.Trailing()
	}
	if i := slices.IndexFunc(curve, func(p logs.Point) bool { return p.Value >= *m.Target }); i >= 0 {
		return m.cost(curve[i].Step, curve[i].Seconds)
	}
	return nil
}

// worst returns what a run without a score counts as, since leaving it out would reward failure.
// That is the worst of the scores, or for a cost, the length of the longest run. It is nil if there is neither.
func (m Measure) worst(runs []*logs.Run, scores []*float64) *float64 {
	if m.isCost() {
		scores = seq.Map(runs, func(r *logs.Run) *float64 { return m.cost(float64(r.Steps), r.Seconds) })
	}
	if scores = seq.Filter(scores, func(score *float64) bool { return score != nil }); len(scores) == 0 {
		return nil
	}
	return new(*slices.MaxFunc(scores, m.betterFirst))
}

func iqm(scores []float64) Estimate { return Estimate(stats.IQM(scores, stats.Resamples)) }

// episodesName names the episodes that runs are measured by.
func episodesName(evaluated bool) string {
	if evaluated {
		return "evaluation"
	}
	return "training"
}

// describe says in words what the score is, for the episodes of that name.
func (m Measure) describe(episodes string) string {
	switch name := strings.ReplaceAll(m.By, "_", " "); {
	case m.By == byArea:
		return fmt.Sprintf("area under the curve of %s return, per step", episodes)
	case m.isCost():
		return fmt.Sprintf("%s until the %s return reaches %v (fewer is better)", name, episodes, *m.Target)
	case episodes == episodesName(true):
		return "final evaluation " + name
	default:
		return fmt.Sprintf("training %s, over each run's last %d episodes", name, logs.ScoredEpisodes)
	}
}

// text formats a score.
func (m Measure) text(score float64) string {
	if m.By == bySteps {
		return fmt.Sprintf("%.0f", score)
	}
	return digits.Return(score)
}

// interval formats an estimate, with its interval if that is meaningful. An interval from too few runs would look sure of itself.
func (m Measure) interval(e Estimate, meaningful bool) string {
	switch {
	case !meaningful:
		return m.text(e.Value)
	case m.By == bySteps:
		return fmt.Sprintf("%.0f (%.0f to %.0f)", e.Value, e.Low, e.High)
	}
	return digits.Interval(e.Value, e.Low, e.High)
}
