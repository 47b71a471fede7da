package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The things that runs can be judged by.
const (
	ByReturn  = "return"
	ByArea    = "auc"
	BySuccess = "success_rate"
	BySteps   = "steps"
	BySeconds = "seconds"
)

var measures = []string{ByReturn, ByArea, BySuccess, BySteps, BySeconds}

// Measure turns a run into one score.
type Measure struct {
	By string `json:"by"`
	// Target is the return that steps and seconds are counted up to.
	Target *float64 `json:"target,omitempty"`
}

// Check refuses a measure that is unknown or incomplete.
func (m Measure) Check() error {
	switch {
	case !slices.Contains(measures, m.By):
		return usage.Errorf("--by is %q; give one of %s", m.By, strings.Join(measures, ", "))
	case m.IsCost() && m.Target == nil:
		return usage.Errorf("--by %s counts up to a return; give that with --target", m.By)
	case !m.IsCost() && m.Target != nil:
		return usage.Errorf("--target does nothing with --by %s; give --by steps or --by seconds, or leave it out", m.By)
	case m.Target != nil && !(math.Abs(*m.Target) <= math.MaxFloat64):
		return usage.Errorf("--target is %v; give a finite return", *m.Target)
	}
	return nil
}

// IsCost reports whether the score is what it took to reach the target, so that less is better.
func (m Measure) IsCost() bool { return m.By == BySteps || m.By == BySeconds }

// NeedsCurve reports whether the score goes by the whole run, and not by its end.
func (m Measure) NeedsCurve() bool { return m.By == ByArea || m.IsCost() }

// Merit turns a score into a figure of which more is better.
func (m Measure) Merit(score float64) float64 {
	if m.IsCost() {
		return -score
	}
	return score
}

// Cost picks the one that the measure counts.
func (m Measure) Cost(steps, seconds float64) float64 {
	if m.By == BySteps {
		return steps
	}
	return seconds
}

// Describe says what the score is, for evaluation episodes or those of training.
func (m Measure) Describe(evaluated bool) string {
	source := trainingScore
	if evaluated {
		source = evaluationScore
	}
	switch {
	case m.By == ByArea:
		return fmt.Sprintf("area under the curve of %s return, per step", source)
	case m.IsCost():
		return fmt.Sprintf("%s until the %s return reaches %v (fewer is better)", m.By, source, *m.Target)
	case evaluated:
		return "final evaluation " + strings.ReplaceAll(m.By, "_", " ")
	}
	return fmt.Sprintf("training %s, over each run's last %d episodes", strings.ReplaceAll(m.By, "_", " "), scoredEpisodes)
}

// column names the score in a CSV file, which has a run's own steps and seconds too.
func (m Measure) column() string {
	if m.IsCost() {
		return m.By + "_to_target"
	}
	return m.By
}

// Text writes a score.
func (m Measure) Text(score float64) string {
	if m.By == BySteps {
		return fmt.Sprintf("%.0f", score)
	}
	return digits.Return(score)
}

// Interval writes "score (low to high)".
func (m Measure) Interval(score, low, high float64) string {
	if m.By == BySteps {
		return fmt.Sprintf("%.0f (%.0f to %.0f)", score, low, high)
	}
	return digits.Interval(score, low, high)
}

func (m Measure) spread(mean, std float64) string {
	if m.By == BySteps {
		return fmt.Sprintf("%.0f ± %.0f", mean, std)
	}
	return digits.Spread(mean, std)
}

// of returns nil if the run lacks what the measure needs, or never reached the
// target. An area ends at the step horizon.
func (m Measure) of(r *Member, evaluated bool, horizon int) *float64 {
	curve, final, success := r.training, r.trainingScore, r.trainingSuccess.finalScore()
	if evaluated {
		curve, final, success = r.evaluation, r.evaluatedScore, r.evaluatedSuccess
	}
	switch {
	case m.By == ByReturn:
		return final
	case m.By == BySuccess:
		return success
	case len(curve) == 0:
		return nil
	case m.By == ByArea:
		return new(curve.meanHeight(float64(max(horizon, 1))))
	case !evaluated:
		curve = curve.trailing()
	}
	if i := slices.IndexFunc(curve, func(p point) bool { return p.value >= *m.Target }); i >= 0 {
		return new(m.Cost(curve[i].step, curve[i].seconds))
	}
	return nil
}

// Reading is where one run stands.
type Reading struct {
	Steps    int
	Seconds  float64
	Finished bool
	// Score is nil if the run lacks what the measure needs, or has not reached the target.
	Score *float64
	// TrainReturn is the mean of the last 100 episodes, if any ended.
	TrainReturn *float64
	// Sparse means that too few evaluations lie within the horizon to make a curve.
	Sparse bool
	// FailedEpisodes counts those of the evaluation that the score would go by. With any, there is no score.
	FailedEpisodes int
}

// Read scores the run in dir, an area up to the step horizon. An unfinished
// run's latest evaluation stands for its final one.
func (m Measure) Read(dir string, evaluated bool, horizon int) (Reading, error) {
	r := &Member{Dir: dir}
	if err := r.readOutcome(); err != nil {
		return Reading{}, err
	}
	if r.Unfinished {
		r.evaluatedScore, r.evaluatedSuccess = r.evaluation.latest(), r.evaluationSuccess.latest()
	}
	reading := Reading{r.Steps, r.Seconds, !r.Unfinished, m.of(r, evaluated, horizon), r.trainingScore, !r.evaluation.isCurveBy(horizon), 0}
	if evaluated && r.FailedEpisodes > 0 {
		reading.Score, reading.FailedEpisodes, reading.Sparse = nil, r.FailedEpisodes, false
	}
	return reading, nil
}
