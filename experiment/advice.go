package experiment

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"gonum.org/v1/gonum/stat"
)

func (r *run) samples() bool {
	return !slices.Contains([]agent.Head{agent.QValues, agent.QAtoms, agent.Deterministic}, r.learner.Policy().Design().Head)
}

// explainGap points to sampling where the best actions do far worse than training did.
func (r *run) explainGap() {
	e, recent := r.evaluation(), r.state.Window.Recent
	if e == nil || len(recent) < 10 || r.config.EvalStochastic || len(r.config.EvalEnvArgs) > 0 || !r.samples() {
		return
	}
	mean, std := stat.MeanStdDev(recent, nil)
	noise := math.Sqrt(std*std/float64(len(recent)) + max(std*std, e.Std*e.Std)/float64(e.Episodes))
	if gap := mean - e.Mean; gap > 3*noise && gap > 0.25*math.Abs(mean) {
		r.logf("warning: the evaluation's return, %s, is far below that of training, %s. Training samples its actions, and evaluation takes the best. "+
			"If the task needs chance, judge the policy by eval --stochastic, and train with eval_stochastic=true", digits.Return(e.Mean), digits.Return(mean))
	}
}

func (r *run) adviseRestarts() {
	if n := r.config.EnvRestarts; n > 0 && r.state.EnvRestarts >= n {
		r.logf("The run has used all %d of its --env-restarts; resume it with more", n)
	} else if n == 0 && r.learner.Steps() > 0 {
		r.logf("The env has failed. With --env-restarts N, a run outlives N such failures")
	}
}
