package study

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/ranking"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// measureKeys are the settings that change what an evaluation measures. Only runs that agree on them are ranked together.
var measureKeys = strings.Fields("env env_args eval_env_args reset_options task_seed eval_opponent eval_training_step best_by")

// markBest marks the best of the evaluated runs on each task. The first of equals wins.
func (s *SweepResult) markBest() {
	evaluated := seq.Filter(s.Runs, func(r *Run) bool { return r.Result != nil && r.Result.EvalReturnMean != nil })
	task := func(r *Run) string { return fmt.Sprintf("%q", values.Of(r.run.Config).Values(measureKeys...)) }
	for _, runs := range seq.GroupBy(evaluated, task) {
		n := commonEpisodes(seq.Map(runs, func(r *Run) int { return len(r.Result.EvalPrefixes) }))
		best := slices.MaxFunc(runs, func(a, b *Run) int { return slices.Compare(a.rank(n), b.rank(n)) })
		best.Best, best.rankedOn = true, n
	}
}

// rank returns the run's score by best_by, and its return. Both are over its first n episodes, unless n is 0.
func (r *Run) rank(n int) []float64 {
	result := r.Result
	e := experiment.Prefix{Mean: *result.EvalReturnMean, SuccessRate: result.EvalSuccessRate, Info: result.EvalInfo, InfoMean: result.EvalInfoMean}
	if n > 0 && len(result.EvalPrefixes) > n {
		e = result.EvalPrefixes[n-1]
	}
	score, _ := ranking.Score(r.run.Config.BestBy, e.SuccessRate, e.Info, e.InfoMean)
	return []float64{score, e.Mean}
}

// commonEpisodes takes each run's number of [experiment.Result.EvalPrefixes].
// It returns the number of episodes that they all played, or 0 if none played more.
func commonEpisodes(prefixes []int) int {
	played := seq.Filter(prefixes, func(n int) bool { return n > 0 })
	if len(played) == 0 || slices.Min(played) == slices.Max(played) {
		return 0
	}
	return slices.Min(played)
}

func describeCommon(episodes int) string {
	return fmt.Sprintf("the %s that every run had time for", report.Count(episodes, "episode"))
}

// describeBest has a line for each best run.
func (s *SweepResult) describeBest() (text string) {
	for _, r := range seq.Filter(s.Runs, func(r *Run) bool { return r.Best }) {
		text += fmt.Sprintf("Best run on %s: %s, with %s%s\n", r.Env, r.Dir, r.score(), report.If(r.rankedOn > 0, "; ranked on "+describeCommon(r.rankedOn)))
	}
	return text
}
