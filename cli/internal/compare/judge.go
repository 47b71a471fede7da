package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

const (
	evaluationScore, trainingScore = "evaluation", "training"

	fewestSeeds = 3
	// Among more groups than this, only the best is set against each other one.
	allPairsUpTo = 5
)

func (e *Env) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

func (e *Env) judge(groups []*Group) {
	e.Groups = groups
	var counted []*Member
	for _, g := range groups {
		counted = append(counted, e.admit(g)...)
	}
	e.score(counted)
	for _, g := range groups {
		e.summarise(g)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(min(e.failedRuns(a), 1), min(e.failedRuns(b), 1)), cmp.Compare(e.rank(b), e.rank(a)))
	})
	for i, a := range groups {
		for _, b := range groups[i+1:] {
			if b.N > 0 && (i == 0 || len(groups) <= allPairsUpTo) {
				e.Comparisons = append(e.Comparisons, e.comparePair(a, b))
			}
		}
	}
	e.noteUnevenGround()
}

// admit returns the runs of g that count. Half-trained runs would drag a
// finished group down, and a run made twice is still one seed.
func (e *Env) admit(g *Group) (counted []*Member) {
	anyFinished := slices.ContainsFunc(g.Runs, func(r *Member) bool { return !r.Unfinished })
	for _, r := range g.Runs {
		twin := slices.IndexFunc(counted, r.repeats)
		switch {
		case r.Unfinished && (anyFinished || r.trainingScore == nil):
			e.note("Run %s is unfinished, at step %d, and is left out.", r.Dir, r.Steps)
		case r.trainingScore == nil && r.evaluatedScore == nil && r.FailedEpisodes == 0:
			e.note("Run %s ended no episode, and is left out.", r.Dir)
		case twin >= 0:
			e.note("Run %s repeats %s, and is left out.", r.Dir, counted[twin].Dir)
		default:
			counted = append(counted, r)
			if r.Unfinished {
				e.note("Run %s is unfinished, and is scored as it stands at step %d.", r.Dir, r.Steps)
			}
		}
	}
	return counted
}

func (r *Member) repeats(other *Member) bool {
	return r.Seed != "" && r.Seed == other.Seed && slices.EqualFunc(r.training, other.training, func(a, b point) bool {
		return a.step == b.step && a.value == b.value
	})
}

// score gives all the runs the same kind of score.
func (e *Env) score(runs []*Member) {
	horizon, longest := math.MaxInt, 0.0
	for _, r := range runs {
		horizon, longest = min(horizon, r.Steps), max(longest, e.Cost(float64(r.Steps), r.Seconds))
	}
	evaluated := e.chooseEpisodes(runs, horizon)
	missed := 0
	var failed []*Member
	for _, r := range runs {
		r.finalReturn = Measure{By: ByReturn}.of(r, evaluated, horizon)
		r.SuccessRate = Measure{By: BySuccess}.of(r, evaluated, horizon)
		switch r.Score = e.of(r, evaluated, horizon); {
		case evaluated && r.FailedEpisodes > 0:
			r.Score, failed = nil, append(failed, r)
		case r.finalReturn == nil:
			r.Score = nil
			e.note("Run %s ended no training episode, and is left out.", r.Dir)
		case r.Score == nil && e.IsCost(): // leaving it out would reward a group for failing
			r.Score, r.MissedTarget = &longest, true
			missed++
		case r.Score == nil:
			e.note("Run %s has no %s, and is left out.", r.Dir, e.By)
		}
	}
	e.scoreFailures(failed, runs, longest)
	if missed > 0 {
		e.note("%d of the %d runs never reached %v. Each counts as %s %s, the length of the longest run, so their groups' figures are too low.",
			missed, len(runs), *e.Target, e.Text(longest), e.By)
	}
	if e.By == ByArea && uneven(collect(runs, func(r *Member) float64 { return float64(r.Steps) })) {
		e.note("Each area ends at step %d, with the shortest run.", horizon)
	}
	e.noteCoarseCurves(runs, evaluated, horizon)
}

// scoreFailures counts a run whose evaluation failed as the worst, since leaving it out would reward failure.
func (e *Env) scoreFailures(failed, runs []*Member, longest float64) {
	var worst *float64
	for _, r := range runs {
		if r.Score != nil && (worst == nil || e.Merit(*r.Score) < e.Merit(*worst)) {
			worst = r.Score
		}
	}
	if e.IsCost() {
		worst = &longest
	}
	for _, r := range failed {
		outcome := "No run has a whole evaluation, so it has no score."
		if r.Score = worst; worst != nil {
			outcome = fmt.Sprintf("It counts as the worst run, %s, and its group ranks last.", e.Text(*worst))
		}
		e.note("The env failed in %d evaluation episodes of %s. %s", r.FailedEpisodes, r.Dir, outcome)
	}
}

// failedRuns counts those of a group that would be scored by an evaluation that failed.
func (e *Env) failedRuns(g *Group) (n int) {
	for _, r := range g.counted() {
		if r.FailedEpisodes > 0 && e.Score == evaluationScore {
			n++
		}
	}
	return n
}

// noteCoarseCurves tells where a score depends on how often a run was measured.
func (e *Env) noteCoarseCurves(runs []*Member, evaluated bool, horizon int) {
	if evaluated && e.NeedsCurve() {
		runs = slices.DeleteFunc(slices.Clone(runs), func(r *Member) bool { return r.FailedEpisodes > 0 })
		spacings := collect(runs, func(r *Member) float64 { return r.evaluation[len(r.evaluation)-1].step / float64(len(r.evaluation)) })
		if uneven(spacings) {
			e.note("The runs were evaluated from every %.0f to every %.0f steps, which alone can change their scores. Give them the same --eval-every.", slices.Min(spacings), slices.Max(spacings))
		}
	} else if e.By == ByArea {
		if i := slices.IndexFunc(runs, func(r *Member) bool { return len(r.training) > 0 && r.training[0].step > float64(horizon) }); i >= 0 {
			e.note("Run %s has no training return by step %d, so its area goes by a later one.", runs[i].Dir, horizon)
		}
	}
}

// chooseEpisodes goes by evaluations if every run has those that the measure needs.
func (e *Env) chooseEpisodes(runs []*Member, horizon int) (evaluated bool) {
	needed := "a final evaluation"
	if e.By == ByArea {
		needed = fmt.Sprint("two evaluations by step ", horizon)
	} else if e.IsCost() {
		needed, horizon = "periodic evaluations", math.MaxInt
	}
	unevaluated := slices.DeleteFunc(slices.Clone(runs), func(r *Member) bool {
		return r.FailedEpisodes > 0 && !r.Unfinished || r.evaluatedScore != nil && (!e.NeedsCurve() || r.evaluation.isCurveBy(horizon))
	})
	if len(unevaluated) == 0 && len(runs) > 0 {
		e.Score = evaluationScore
		return true
	}
	e.Score = trainingScore
	if len(unevaluated) < len(runs) {
		e.note("All scores are training returns, because %d of the %d runs lack %s, such as %s.", len(unevaluated), len(runs), needed, unevaluated[0].Dir)
	}
	return false
}

func (g *Group) counted() []*Member {
	return slices.DeleteFunc(slices.Clone(g.Runs), func(r *Member) bool { return r.Score == nil })
}

func (g *Group) scores() []float64 {
	return collect(g.counted(), func(r *Member) float64 { return *r.Score })
}

func (e *Env) rank(g *Group) float64 {
	if g.IQM == nil {
		return math.Inf(-1)
	}
	return e.Merit(g.IQM.Value)
}

func (e *Env) summarise(g *Group) {
	scores := g.scores()
	if g.N = len(scores); g.N == 0 {
		return
	}
	mean, std := stat.MeanStdDev(scores, nil)
	g.Mean, g.IQM = &mean, new(stats.IQM(scores, stats.Resamples))
	if g.N > 1 {
		g.Std = &std
	}
	lengths := collect(g.counted(), func(r *Member) float64 { return float64(r.Steps) })
	g.Steps = int(stats.Median(lengths))
	if uneven(lengths) {
		e.note("The runs of %s last from %.0f to %.0f steps; its curve ends with the shortest.", g.Label, slices.Min(lengths), slices.Max(lengths))
	}
	if g.Runs[0].algo == "" && g.N > 1 {
		e.note("Took %d folders for seeds of %s, by their names: %s to %s.", g.N, g.Label, g.Runs[0].Dir, g.Runs[len(g.Runs)-1].Dir)
	}
	e.summariseSuccess(g)
	e.flagFailures(g)
}

func (e *Env) summariseSuccess(g *Group) {
	runs := slices.DeleteFunc(g.counted(), func(r *Member) bool { return r.SuccessRate == nil })
	if len(runs) == 0 {
		return
	}
	mean, std := stat.MeanStdDev(collect(runs, func(r *Member) float64 { return *r.SuccessRate }), nil)
	if g.SuccessRate = &mean; len(runs) > 1 {
		g.SuccessStd = &std
	}
	if len(runs) < g.N {
		e.note("Only %d of the %d runs of %s have a success rate.", len(runs), g.N, g.Label)
	}
}

func (e *Env) hasSuccess() bool {
	return slices.ContainsFunc(e.Groups, func(g *Group) bool { return g.SuccessRate != nil })
}

func uneven(lengths []float64) bool {
	return len(lengths) > 1 && slices.Min(lengths) < 0.8*slices.Max(lengths)
}

// flagFailures marks the runs that at their best gained under a tenth of what
// the group's best run did, or no more than their own noise.
func (e *Env) flagFailures(g *Group) {
	runs := slices.DeleteFunc(g.counted(), func(r *Member) bool { return len(r.training) < 5 || r.Unfinished || r.finalReturn == nil })
	if len(runs) == 0 {
		return
	}
	start := stats.Median(collect(runs, func(r *Member) float64 { return r.training.opening() }))
	gains, jitters := make([]float64, len(runs)), make([]float64, len(runs))
	for i, r := range runs {
		peak, jitter := r.training.peak()
		// Exploration can hide what was learned, so a clearly better score counts too.
		gains[i], jitters[i] = max(peak, *r.finalReturn-0.1*math.Abs(start))-start, jitter
	}
	for i, r := range runs {
		if r.NeverLearned = gains[i] <= max(0.1*slices.Max(gains), 3*jitters[i]); r.NeverLearned {
			e.note("Run %s never learned: %s starts near %s, and this seed scored %s. It still counts.",
				r.Dir, g.Label, digits.Return(start), digits.Return(*r.finalReturn))
		}
	}
}

func (e *Env) comparePair(a, b *Group) Comparison {
	x, y := collect(a.scores(), e.Merit), collect(b.scores(), e.Merit)
	if stats.Improvement(x, y, 1).Value < 0.5 {
		a, b, x, y = b, a, y, x
	}
	c := Comparison{A: a.Label, B: b.Label, Improvement: stats.Improvement(x, y, stats.Resamples), PValue: stats.PValue(x, y, stats.Resamples)}
	switch {
	case min(a.N, b.N) < fewestSeeds || stats.SmallestPValue(a.N, b.N) >= stats.Significance:
		c.Verdict = stats.TooFewSeeds
	case c.PValue < stats.Significance:
		c.Verdict = stats.Better
	default:
		c.Verdict = stats.WithinNoise
	}
	return c
}

func (e *Env) noteUnevenGround() {
	var budgets []float64
	for _, g := range e.Groups {
		if g.N > 0 {
			budgets = append(budgets, float64(g.Steps))
		}
	}
	if uneven(budgets) {
		e.note("The groups trained for different numbers of steps.")
	}
	own := slices.DeleteFunc(slices.Clone(e.Groups), func(g *Group) bool { return g.Runs[0].algo == "" })
	if len(partition(own, func(g *Group) string { return g.Runs[0].settings["wrappers"] })) > 1 {
		e.note("The groups have different wrappers. If one of those changes the rewards, their returns are not alike.")
	}
	if e.ID == unknownEnv {
		e.note(`These monitor files name no env. To compare them with other runs, make their first line #{"t_start": 0, "env_id": "ID"}.`)
	}
}
