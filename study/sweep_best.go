package study

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/runs/ranking"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// measureKeys are the settings that change what an evaluation measures. Only runs that agree on them are ranked together.
var measureKeys = strings.Fields("env env_args eval_env_args reset_options task_seed eval_opponent eval_training_step best_by")

// markBest marks the best of the evaluated runs on each task. The first of equals wins.
func (s *SweepResult) markBest() {
	evaluated := seq.Filter(s.Runs, func(r *Run) bool { return r.Result != nil && r.Result.EvalReturnMean != nil })
	task := func(r *Run) string { return fmt.Sprintf("%q", values.Of(r.run.Config).Values(measureKeys...)) }
	score := func(r *Run) float64 {
		score, _ := ranking.Score(r.run.Config.BestBy, r.Result.EvalSuccessRate, r.Result.EvalInfo, r.Result.EvalInfoMean)
		return score
	}
	for _, runs := range seq.GroupBy(evaluated, task) {
		slices.MaxFunc(runs, func(a, b *Run) int {
			return cmp.Or(cmp.Compare(score(a), score(b)), cmp.Compare(*a.Result.EvalReturnMean, *b.Result.EvalReturnMean))
		}).Best = true
	}
}

// describeBest has a line for each best run.
func (s *SweepResult) describeBest() (text string) {
	for _, r := range seq.Filter(s.Runs, func(r *Run) bool { return r.Best }) {
		text += fmt.Sprintf("Best run on %s: %s, with %s\n", r.Env, r.Dir, r.score())
	}
	return text
}
