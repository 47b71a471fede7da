package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Each method of this file looks for one pattern in the metrics. It describes what it finds, and otherwise returns "".

func byMean(a, b sample) int { return cmp.Compare(a.Mean, b.Mean) }

// Collapse finds a run that has lost over half of what it gained, in training and in its evaluations.
func (r *Run) Collapse() string {
	fell := func(curve []sample, start sample) bool {
		peak, end := slices.MaxFunc(curve, byMean), latest(curve)
		return peak.Mean-start.Mean > 5*noise(peak, start) && exceeds(peak, end) && end.Mean < (start.Mean+peak.Mean)/2
	}
	training, evaluations := r.tenths(store.ReturnColumn), r.evaluations()
	if len(training) < 3 || r.IsContest() {
		return ""
	}
	start := training[0]
	if r.Random != nil && r.Random.AsTraining && r.Random.Return.N > 1 {
		start = r.Random.Return
	}
	if !fell(training, start) || len(evaluations) > 1 && !fell(evaluations, start) {
		return ""
	}
	return fmt.Sprintf("the training return rose to %s, and then fell to %s; use the run's best policy (eval --best), and train with a lower learning rate, or with lr_schedule=linear",
		digits.Return(slices.MaxFunc(training, byMean).Mean), digits.Return(latest(training).Mean))
}

// IsContest reports whether the agents of a game play matches, or have policies whose returns differ.
// Their mean return then says little about how well they play.
func (r *Run) IsContest() bool {
	var returns []float64
	for _, column := range r.byPolicy(store.ReturnColumn) {
		if value, ok := r.Last(column); ok && column != store.ReturnColumn {
			returns = append(returns, value)
		}
	}
	spread := conformance.SampleOf(returns)
	return r.columns[store.RatingColumn] != nil || spread.Std > 1e-5*math.Abs(spread.Mean)
}

// Gap finds evaluations that end far below the training return. A dip in the last one alone does not count.
func (r *Run) Gap() string {
	training, evaluation := latest(r.tenths(store.ReturnColumn)), r.final()
	if all := r.evaluations(); len(all) > 1 {
		evaluation = slices.MaxFunc([]sample{evaluation, all[len(all)-2]}, byMean)
	}
	evaluation.Std = max(evaluation.Std, training.Std)
	gap := training.Mean - evaluation.Mean
	if training.N < 10 || evaluation.N == 0 || r.IsContest() || gap <= 3*noise(training, evaluation) || gap <= 0.25*math.Abs(training.Mean) {
		return ""
	}
	return fmt.Sprintf("the evaluation return, %s, is far below the training return, %s", digits.Return(evaluation.Mean), digits.Return(training.Mean))
}

// Rising finds a training return that made over a tenth of its gain in the last fifth of the run.
func (r *Run) Rising() string {
	parts := r.tenths(store.ReturnColumn)
	if len(parts) < 3 || r.IsContest() {
		return ""
	}
	first, earlier, end := parts[0], parts[max(len(parts)-3, 1)], latest(parts)
	if !exceeds(end, earlier) || !exceeds(end, first) || end.Mean-earlier.Mean < 0.1*(end.Mean-first.Mean) {
		return ""
	}
	return fmt.Sprintf("the training return was still rising at the end, from %s to %s", digits.Return(earlier.Mean), digits.Return(end.Mean))
}

// ends returns the first and the last tenth of a column, if the training return rose between them.
func (r *Run) ends(name string) (first, last sample, rose bool) {
	returns, parts := r.tenths(store.ReturnColumn), r.tenths(name)
	if len(returns) < 2 || len(parts) < 2 {
		return first, last, false
	}
	return parts[0], latest(parts), exceeds(latest(returns), returns[0])
}

// WrongReward finds a return that rises while the env reports fewer successes.
func (r *Run) WrongReward() string {
	first, last, rose := r.ends(successColumn)
	first.Std, last.Std = math.Sqrt(first.Mean*(1-first.Mean)), math.Sqrt(last.Mean*(1-last.Mean))
	if !rose || !exceeds(first, last) || last.Mean > first.Mean/2 {
		return ""
	}
	return fmt.Sprintf("the return rose while the success rate fell from %.0f%% to %.0f%%, so the reward pays for something other than success; "+
		"check its sign, and that no bonus can be collected again and again", 100*first.Mean, 100*last.Mean)
}

// NoSuccess finds an env that reports success, and a run that ends without any.
func (r *Run) NoSuccess() string {
	training := latest(r.tenths(successColumn))
	if evaluation, _ := r.Last("eval/success_rate"); training.N < 10 || training.Mean > 0 || evaluation > 0 {
		return ""
	}
	return fmt.Sprintf("none of the last %d episodes succeeded, and they last %.0f steps; check that the goal can be reached in that time, and that the reward leads to it",
		training.N, latest(r.tenths(lengthColumn)).Mean)
}

// Quitting finds a policy that has learned to end its episodes sooner, where each step costs.
func (r *Run) Quitting() string {
	first, last, rose := r.ends(lengthColumn)
	if success, _ := r.Last(successColumn); !rose || success > 0 || last.Mean > 0.8*first.Mean || latest(r.tenths(store.ReturnColumn)).Mean >= 0 {
		return ""
	}
	return fmt.Sprintf("the policy has learned to end its episodes sooner, after %.0f steps in place of %.0f, since each step costs; "+
		"that is right if they end at a goal, which is_success in info would show, and otherwise the reward has the wrong sign, or lacks a penalty for failing", last.Mean, first.Mean)
}

// Stalling finds a policy that has learned to make its episodes as long as the limit, where each step pays.
func (r *Run) Stalling(limit int) string {
	first, last, rose := r.ends(lengthColumn)
	if !rose || limit == 0 || last.Mean < 0.97*float64(limit) || first.Mean > 0.97*last.Mean {
		return ""
	}
	return "the policy has learned to keep its episodes going until the step limit; if they should end at a goal, the reward has the wrong sign, or the goal pays less than the steps that it cuts short"
}

// Flat finds an online run whose rewards have not improved.
func (r *Run) Flat() string {
	rewards := r.Values(store.RewardColumn)
	if len(rewards) < 20 {
		return ""
	}
	n := max(len(rewards)/10, 5)
	first, last := conformance.SampleOf(rewards[:n]), conformance.SampleOf(rewards[len(rewards)-n:])
	if exceeds(last, first) || last.Mean > rewards[0]+3*last.Std {
		return ""
	}
	return fmt.Sprintf("the reward per step has not risen: it was %s at the start, and is %s now", digits.Return(first.Mean), digits.Return(last.Mean))
}

// Losses finds the steps that a run has lost to failures of its env, or to the traffic of an online run.
func (r *Run) Losses() (found []string) {
	decisions, _ := r.Last("online/decisions")
	for _, loss := range [][2]string{
		{"charts/env_restarts", "restarts of a failed env have cut episodes off; the log has the env's errors"},
		{"eval/failed_episodes", "episodes failed in an evaluation, which so has no return; the log has the env's errors"},
		{"online/missing_rewards", "decisions never got their reward; send a reward for each, or wait longer for it"},
		{"online/late_rewards", "rewards came too late, or for an unknown decision; check their ids, or wait longer for them"},
		{"online/dropped_steps", "steps came faster than the learner could take them; use a smaller network, or fewer updates for each step"},
	} {
		if n, _ := r.Last(loss[0]); n > decisions/10 {
			found = append(found, fmt.Sprintf("%.0f %s", n, loss[1]))
		}
	}
	return found
}

// The parts of the training time.
var timeParts = []string{"env", "act", "update"}

// TimeShares returns the share of the training time that each part took, or nil if the run has logged none.
func (r *Run) TimeShares() (shares map[string]float64) {
	seconds := slices.Clone(r.columns[store.SecondsColumn])
	for i := len(seconds) - 1; i > 0; i-- {
		seconds[i] -= seconds[i-1]
	}
	for _, part := range timeParts {
		if column := r.columns["time/"+part+"_share"]; column != nil && stat.Mean(column, seconds) >= 0 { // That is false for NaN.
			if shares == nil {
				shares = map[string]float64{}
			}
			shares[part] = stat.Mean(column, seconds)
		}
	}
	return shares
}
