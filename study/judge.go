package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
)

// Among more groups than allPairsUpTo, only the best is set against each other one.
const allPairsUpTo = 5

// referee scores the runs of one env, and ranks their groups.
type referee struct {
	*Env
	notes report.Notes
	// evaluated means that the scores are of evaluation episodes, and horizon is the step at which an area ends.
	evaluated bool
	horizon   int
}

func judge(task *logs.Task, by Measure) *Env {
	args := task.Args()
	j := referee{Env: &Env{ID: task.ID, Args: args["env_args"], EvalArgs: args["eval_env_args"], ResetOptions: args["reset_options"], Measure: by}, notes: slices.Clone(task.Notes)}
	var counted []*Member
	for _, group := range task.Groups {
		g := &Group{Label: group.Label, Runs: seq.Map(group.Runs, func(r *logs.Run) *Member {
			return &Member{Dir: r.Dir, Seed: r.Seed, Steps: r.Steps, Seconds: r.Seconds, Unfinished: r.Unfinished, FailedEpisodes: r.FailedEpisodes, log: r}
		})}
		j.Groups, counted = append(j.Groups, g), append(counted, j.admit(g)...)
	}
	j.chooseEpisodes(counted)
	j.equalizeEpisodes(counted)
	j.score(counted)
	j.noteCoarseCurves(counted)
	for i, estimate := range seq.ParallelMap(j.Groups, (*Group).estimateIQM) {
		j.Groups[i].IQM = estimate
		j.summarise(j.Groups[i])
	}
	slices.SortStableFunc(j.Groups, j.betterGroupFirst)
	groups := j.scored()
	var pairs [][2]*Group
	for i, a := range groups {
		for _, b := range groups[i+1:] {
			if i == 0 || len(j.Groups) <= allPairsUpTo {
				pairs = append(pairs, [2]*Group{a, b})
			}
		}
	}
	j.Comparisons = append(j.Comparisons, seq.ParallelMap(pairs, func(pair [2]*Group) Comparison { return j.comparePair(pair[0], pair[1]) })...)
	if uneven(seq.Map(groups, func(g *Group) float64 { return float64(g.Steps) })) {
		j.notes.Add("The groups trained for different numbers of steps.")
	}
	j.Notes = j.notes
	return j.Env
}

// admit returns the runs of g that count. Half-trained runs would drag a
// finished group down, and a run that was made twice is still one seed.
func (j *referee) admit(g *Group) (counted []*Member) {
	anyFinished := slices.ContainsFunc(g.Runs, func(r *Member) bool { return !r.Unfinished })
	for _, r := range g.Runs {
		twin := slices.IndexFunc(counted, func(other *Member) bool { return r.log.Repeats(other.log) })
		switch {
		case r.Unfinished && (anyFinished || r.log.Training.FinalReturn == nil):
			j.notes.Add("Run %s is unfinished, at step %d, and is left out.", r.Dir, r.Steps)
		case r.log.SelfPlay && r.log.Evaluation.FinalReturn == nil && r.FailedEpisodes == 0:
			j.notes.Add("Run %s trained by self-play and has no evaluation, so it is left out.", r.Dir)
		case r.log.Training.FinalReturn == nil && r.log.Evaluation.FinalReturn == nil && r.FailedEpisodes == 0:
			j.notes.Add("Run %s ended no episode, and is left out.", r.Dir)
		case twin >= 0:
			j.notes.Add("Run %s repeats %s, and is left out.", r.Dir, counted[twin].Dir)
		default:
			counted = append(counted, r)
			if r.Unfinished {
				j.notes.Add("Run %s is unfinished, and is scored as it stands at step %d.", r.Dir, r.Steps)
			}
		}
	}
	return counted
}

// chooseEpisodes picks the evaluations, if every run has those that the measure needs.
func (j *referee) chooseEpisodes(runs []*Member) {
	j.horizon = math.MaxInt
	for _, r := range runs {
		j.horizon = min(j.horizon, r.Steps)
	}
	needed, curveBy := "a final evaluation", j.horizon
	if j.By == byArea {
		needed = fmt.Sprint("two evaluations by step ", j.horizon)
	} else if j.isCost() {
		needed, curveBy = "periodic evaluations", math.MaxInt
	}
	lacking := seq.Filter(runs, func(r *Member) bool {
		evaluation := r.log.Evaluation
		return r.Unfinished || r.FailedEpisodes == 0 && (evaluation.FinalReturn == nil || j.needsCurve() && !evaluation.Returns.IsCurveBy(curveBy))
	})
	j.evaluated = len(lacking) == 0 && len(runs) > 0
	j.Score = episodesName(j.evaluated)
	if len(lacking) > 0 && len(lacking) < len(runs) {
		j.notes.Add("All scores are training returns, because %d of the %d runs lack %s, such as %s.", len(lacking), len(runs), needed, lacking[0].Dir)
	}
}

// equalizeEpisodes scores timed runs that share an eval_seed on the episodes that they all had time for.
func (j *referee) equalizeEpisodes(runs []*Member) {
	n := commonEpisodes(seq.Map(runs, func(r *Member) int { return len(r.log.Prefixes) }))
	if n == 0 || !j.evaluated {
		return
	}
	for _, r := range runs {
		r.log.KeepFirst(n)
	}
	j.notes.Add("The final evaluations count only %s. To have every run play more, give --eval-episodes another number than 10.", describeCommon(n))
}

// failed reports whether a run would be scored by an evaluation in which the env failed.
func (j *referee) failed(r *Member) bool { return j.evaluated && r.FailedEpisodes > 0 }

func (j *referee) finalReturn(r *Member) *float64 {
	return Measure{By: byReturn}.of(r.log, j.evaluated, j.horizon)
}

// score gives all the runs the same kind of score.
func (j *referee) score(runs []*Member) {
	scores := seq.Map(runs, func(r *Member) *float64 { return j.of(r.log, j.evaluated, j.horizon) })
	worst, missed := j.worst(seq.Map(runs, func(r *Member) *logs.Run { return r.log }), scores), 0
	for i, r := range runs {
		r.SuccessRate = Measure{By: bySuccess}.of(r.log, j.evaluated, j.horizon)
		switch {
		case j.failed(r) && worst == nil:
			j.notes.Add("The env failed in %d evaluation episodes of %s. No run has a whole evaluation, so it has no score.", r.FailedEpisodes, r.Dir)
		case j.failed(r):
			r.Score = worst
			j.notes.Add("The env failed in %d evaluation episodes of %s. It counts as the worst run, %s, and its group ranks last.", r.FailedEpisodes, r.Dir, j.text(*worst))
		case j.finalReturn(r) == nil:
			j.notes.Add("Run %s ended no training episode, and is left out.", r.Dir)
		case scores[i] != nil:
			r.Score = scores[i]
		case j.isCost():
			r.Score, r.MissedTarget, missed = worst, true, missed+1
		default:
			j.notes.Add("Run %s has no %s, and is left out.", r.Dir, j.By)
		}
	}
	if missed > 0 {
		j.notes.Add("%d of the %d runs never reached %v. Each counts as %s %s, the length of the longest run, so their groups' figures are too low.",
			missed, len(runs), *j.Target, j.text(*worst), j.By)
	}
}

// noteCoarseCurves tells where a score depends on how long a run was, or on how often it was measured.
func (j *referee) noteCoarseCurves(runs []*Member) {
	if j.By == byArea && uneven(lengths(runs)) {
		j.notes.Add("Each area ends at step %d, with the shortest run.", j.horizon)
	}
	var spacings []float64
	for _, r := range runs {
		if curve := r.log.Episodes(j.evaluated).Returns; j.evaluated && j.needsCurve() && !j.failed(r) {
			spacings = append(spacings, curve[len(curve)-1].Step/float64(len(curve)))
		} else if !j.evaluated && j.By == byArea && len(curve) > 0 && curve[0].Step > float64(j.horizon) {
			j.notes.Add("Run %s has no training return by step %d, so its area goes by a later one.", r.Dir, j.horizon)
			break
		}
	}
	if uneven(spacings) {
		j.notes.Add("The runs were evaluated from every %.0f to every %.0f steps, which alone can change their scores. Give them the same --eval-every.", slices.Min(spacings), slices.Max(spacings))
	}
}

func lengths(runs []*Member) []float64 {
	return seq.Map(runs, func(r *Member) float64 { return float64(r.Steps) })
}

func uneven(x []float64) bool { return len(x) > 1 && slices.Min(x) < 0.8*slices.Max(x) }

// estimateIQM returns nil if no run counts.
func (g *Group) estimateIQM() *Estimate {
	if scores := g.scores(); len(scores) > 0 {
		return new(iqm(scores))
	}
	return nil
}

func (j *referee) summarise(g *Group) {
	runs, steps := g.counted(), lengths(g.counted())
	if g.N = len(runs); g.N == 0 {
		return
	}
	g.Mean, g.Std = meanAndStd(seq.Map(runs, func(r *Member) *float64 { return r.Score }))
	g.SuccessRate, g.SuccessStd = meanAndStd(seq.Map(runs, func(r *Member) *float64 { return r.SuccessRate }))
	g.Steps = int(stats.Median(steps))
	if uneven(steps) {
		j.notes.Add("The runs of %s last from %.0f to %.0f steps; its curve ends with the shortest.", g.Label, slices.Min(steps), slices.Max(steps))
	}
	if runs[0].log.IsMonitor() && g.N > 1 {
		j.notes.Add("Took %d folders for seeds of %s, by their names: %s to %s.", g.N, g.Label, g.Runs[0].Dir, g.Runs[len(g.Runs)-1].Dir)
	}
	if n := len(seq.Filter(runs, func(r *Member) bool { return r.SuccessRate != nil })); n > 0 && n < g.N {
		j.notes.Add("Only %d of the %d runs of %s have a success rate.", n, g.N, g.Label)
	}
	j.allowForSharedEpisodes(g)
	j.flagNeverLearned(g)
}

// allowForSharedEpisodes widens the interval of a group whose runs were all evaluated on the same episodes.
// The luck of those episodes moves all the scores together, so resampling the runs cannot show it.
func (j *referee) allowForSharedEpisodes(g *Group) {
	runs := g.counted()
	seed := runs[0].log.EvalSeed
	if g.N < 2 || !j.evaluated || j.By != byReturn || seed == "" || slices.ContainsFunc(runs, func(r *Member) bool { return r.log.EvalSeed != seed }) {
		return
	}
	e, luck := g.IQM, 1.96*stats.Median(seq.Map(runs, func(r *Member) float64 { return r.log.EvalError }))
	if luck > (e.High-e.Low)/2 {
		j.notes.Add("The runs of %s share their evaluation episodes, and other episodes could move all their scores by ±%s. "+
			"Its interval includes that, but a verdict holds for these episodes. A larger --eval-episodes reduces it.", g.Label, digits.Return(luck))
	}
	e.Low, e.High = e.Value-math.Hypot(e.Value-e.Low, luck), e.Value+math.Hypot(e.High-e.Value, luck)
}

// meanAndStd leaves out missing values. The mean is nil without a value, and the sample deviation without two.
func meanAndStd(values []*float64) (mean, std *float64) {
	var x []float64
	for _, value := range values {
		if value != nil {
			x = append(x, *value)
		}
	}
	if len(x) > 0 {
		mean = new(stat.Mean(x, nil))
	}
	if len(x) > 1 {
		std = new(stat.StdDev(x, nil))
	}
	return mean, std
}

// flagNeverLearned marks the runs that at their best gained under a tenth of
// what the group's best run gained, or no more than their own noise.
func (j *referee) flagNeverLearned(g *Group) {
	runs := seq.Filter(g.counted(), func(r *Member) bool {
		// In self-play the curve begins at the first evaluation, by when a run may have learned all that it can.
		return len(r.log.Training.Returns) >= 5 && !r.log.SelfPlay && !r.Unfinished && j.finalReturn(r) != nil
	})
	if len(runs) == 0 {
		return
	}
	start := stats.Median(seq.Map(runs, func(r *Member) float64 { return r.log.Training.Returns.Opening() }))
	gains, jitters := make([]float64, len(runs)), make([]float64, len(runs))
	for i, r := range runs {
		peak, jitter := r.log.Training.Returns.Peak()
		// Exploration can hide what was learned, so a clearly better score counts too.
		gains[i], jitters[i] = max(peak, *j.finalReturn(r)-0.1*math.Abs(start))-start, jitter
	}
	for i, r := range runs {
		if r.NeverLearned = gains[i] <= max(0.1*slices.Max(gains), 3*jitters[i]); r.NeverLearned {
			j.notes.Add("Run %s never learned: %s starts near %s, and this seed scored %s. It still counts.", r.Dir, g.Label, digits.Return(start), digits.Return(*j.finalReturn(r)))
		}
	}
}

// betterGroupFirst orders groups by their IQM. A group with a failed evaluation comes after those without one.
func (j *referee) betterGroupFirst(a, b *Group) int {
	failures := func(g *Group) int { return min(len(seq.Filter(g.counted(), j.failed)), 1) }
	merit := func(g *Group) float64 { return j.merit(cmp.Or(g.IQM, &Estimate{Value: math.NaN()}).Value) } // NaN is less than any number.
	return cmp.Or(failures(a)-failures(b), cmp.Compare(merit(b), merit(a)))
}

// comparePair makes A the group whose runs win more often.
func (j *referee) comparePair(a, b *Group) Comparison {
	x, y := seq.Map(a.scores(), j.merit), seq.Map(b.scores(), j.merit)
	if stats.Improvement(x, y, 1).Value < 0.5 {
		a, b, x, y = b, a, y, x
	}
	pValue, verdict := stats.Judge(x, y, 1)
	return Comparison{a.Label, b.Label, Estimate(stats.Improvement(x, y, stats.Resamples)), pValue, verdict}
}
