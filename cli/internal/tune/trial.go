package tune

import (
	"cmp"
	"slices"

	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/experiment"
)

// Status is what became of a trial.
type Status string

// A Diverged or Refused trial is a bad one, by its own settings. A Failed one
// may not be, so it is tried again when the study goes on.
const (
	Finished   Status = "finished"
	Pruned     Status = "pruned"
	Diverged   Status = "diverged"
	Refused    Status = "refused"
	Failed     Status = "failed"
	Unfinished Status = "unfinished"
)

// Trial is one point of the space, trained with each of the study's seeds.
type Trial struct {
	// Number counts from 1. The first trial has the settings that the study starts from.
	Number   int    `json:"trial"`
	Settings point  `json:"settings"`
	Status   Status `json:"status"`
	// Score is the mean over the seeds at the last stage, or nil if one has none.
	Score *float64 `json:"score"`
	// Steps is summed over the seeds.
	Steps  int     `json:"steps"`
	Stages []Stage `json:"stages,omitempty"`
	Error  string  `json:"error,omitempty"`
}

// Stage is how a trial stood at a rung, or at its end.
type Stage struct {
	Step int `json:"step"`
	// Score is the mean over the seeds that have one, and Unscored counts the others.
	Score    *float64 `json:"score"`
	Unscored int      `json:"unscored,omitempty"`
	// FailedEpisodes counts those of the seeds' evaluations. An evaluation with any has no score.
	FailedEpisodes int `json:"eval_failed_episodes,omitempty"`
	// TrainReturn breaks ties, as among trials that have yet to succeed once.
	TrainReturn *float64 `json:"train_return"`
}

func newStage(step int, readings []compare.Reading) Stage {
	stage := Stage{Step: step}
	var scores, returns []*float64
	for _, r := range readings {
		scores, returns = append(scores, r.Score), append(returns, r.TrainReturn)
		if stage.FailedEpisodes += r.FailedEpisodes; r.Score == nil {
			stage.Unscored++
		}
	}
	stage.Score, stage.TrainReturn = mean(scores), mean(returns)
	return stage
}

// mean is over the values that there are.
func mean(values []*float64) *float64 {
	sum, n := 0.0, 0.0
	for _, value := range values {
		if value != nil {
			sum, n = sum+*value, n+1
		}
	}
	if n == 0 {
		return nil
	}
	return new(sum / n)
}

// betterFirst orders two values that may be missing.
func betterFirst(by compare.Measure, a, b *float64) int {
	switch {
	case a != nil && b != nil:
		return cmp.Compare(by.Merit(*b), by.Merit(*a))
	case a != nil:
		return -1
	case b != nil:
		return 1
	}
	return 0
}

var byReturn = compare.Measure{By: compare.ByReturn}

func orderStages(by compare.Measure, a, b Stage) int {
	return cmp.Or(cmp.Compare(a.Unscored, b.Unscored), betterFirst(by, a.Score, b.Score), betterFirst(byReturn, a.TrainReturn, b.TrainReturn))
}

// reach is the number of stages that count for the trial.
func (t *Trial) reach() int {
	if t.Status == Finished || t.Status == Pruned {
		return len(t.Stages)
	}
	return 0
}

// failedEpisodes counts those of the evaluation that the trial ended with.
func (t *Trial) failedEpisodes() int {
	if n := t.reach(); n > 0 {
		return t.Stages[n-1].FailedEpisodes
	}
	return 0
}

// rank returns the trials that have ended, best first: the further a trial came, the better.
func rank(by compare.Measure, trials []*Trial) []*Trial {
	ended := slices.DeleteFunc(slices.Clone(trials), func(t *Trial) bool { return t.Status == Unfinished })
	slices.SortStableFunc(ended, func(a, b *Trial) int {
		if n := a.reach(); n > 0 && n == b.reach() {
			return orderStages(by, a.Stages[n-1], b.Stages[n-1])
		}
		return cmp.Compare(b.reach(), a.reach())
	})
	return ended
}

// fewestRivals is how many trials must have stood at a rung before it prunes.
const fewestRivals = 4

// isBehind reports whether most of the other trials did better at the trial's latest rung.
func (t *Trial) isBehind(by compare.Measure, trials []*Trial) bool {
	rung, rivals, ahead := len(t.Stages)-1, 0, 0
	for _, other := range trials {
		if other != t && len(other.Stages) > rung {
			rivals++
			if orderStages(by, other.Stages[rung], t.Stages[rung]) < 0 {
				ahead++
			}
		}
	}
	return rivals >= fewestRivals && 2*ahead > rivals
}

// evaluatesAsItGoes reports whether a run is evaluated before its end.
func evaluatesAsItGoes(c *experiment.Config) bool {
	return c.EvalEpisodes > 0 && c.EvalEvery > 0 && c.EvalEvery < c.Steps
}

// rungsOf returns the steps at which a trial may be pruned: after a fifth and a
// half of it, or at the first evaluations from there.
func rungsOf(c *experiment.Config) (rungs []int) {
	for _, tenths := range []int{2, 5} {
		step := c.Steps / 10 * tenths
		if evaluatesAsItGoes(c) {
			step = (step + c.EvalEvery - 1) / c.EvalEvery * c.EvalEvery
		}
		if step > 0 && step < c.Steps {
			rungs = append(rungs, step)
		}
	}
	return slices.Compact(rungs)
}
