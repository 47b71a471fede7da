package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

const tunedLabel, startLabel = "tuned", "start"

// taskKeys are settings of a learner that say what its policy may see and do.
var taskKeys = []string{"critic_only", "action_mask"}

// Candidate is settings that the final check trains on fresh seeds.
type Candidate struct {
	// Label is "tuned" for the preset, "start" for the user's settings if they differ, or "trial-N".
	Label    string `json:"label"`
	Settings point  `json:"settings"`
	// SearchScore is the trial's own, which is too good since the trial was picked for it.
	SearchScore *float64 `json:"search_score"`
	// Scores has one for each final seed. Unscored counts those that stand in for
	// a run that diverged or missed the target.
	Scores   []float64 `json:"scores"`
	Unscored int       `json:"unscored"`
	// FailedEpisodes counts those of the final evaluations. Settings with any rank below those with none.
	FailedEpisodes int            `json:"eval_failed_episodes,omitempty"`
	IQM            stats.Estimate `json:"iqm"`
	// Gains set a finalist against the preset and against the start, and the start against the preset.
	Gains []Gain `json:"gains,omitempty"`

	setup    sweep.Setup
	readings []compare.Reading
}

// Gain is by how much a finalist's IQM is the better one.
type Gain struct {
	Over   string         `json:"over"`
	Gain   stats.Estimate `json:"gain"`
	PValue float64        `json:"p_value"`
	// Verdict is "better", "worse", "within the noise" or "too few seeds to say".
	Verdict string `json:"verdict"`
}

// prepareTuned returns the tuned preset for the start's task: its env, wrappers,
// steps and evaluation, what the policy may see and do, the policy that it starts
// from, and any feature, such as a memory, that presets cater for.
func (s *study) prepareTuned(ctx context.Context) (sweep.Setup, error) {
	start := s.start.Config
	task := []string{"env=" + start.Env}
	for _, key := range slices.Concat([]string{"wrappers", "init_from"}, taskKeys, catalog.Features) {
		if field, err := fieldsOf(start).Find(key); err == nil {
			task = append(task, key+"="+sweep.Typed(field))
		}
	}
	tuned, err1 := s.pool.Preset(task...)
	own, err2 := s.pool.Preset(append(task, "preset="+start.Preset)...)
	if err := cmp.Or(err1, err2); err != nil {
		return sweep.Setup{}, err
	}
	config := *start
	config.Preset, config.Learner = tunedLabel, tuned.Learner
	if start.Envs == own.Envs { // or else the user has chosen how many
		config.Envs = tuned.Envs
	}
	setup, err := s.pool.Adopt(ctx, config)
	if err != nil {
		return setup, fmt.Errorf("the final check needs the tuned preset, but %w; to go without it, give --finalists 0", err)
	}
	return setup, nil
}

// baselines returns what the finalists are set against.
func (s *study) baselines() []*Candidate {
	if s.Finalists == 0 {
		return nil
	}
	all := []*Candidate{{Label: tunedLabel, setup: s.tuned}}
	if !maps.Equal(meaningful(s.start.Config), meaningful(s.tuned.Config)) {
		all = append(all, &Candidate{Label: startLabel, setup: s.start})
	}
	return all
}

// conclude picks the best settings, by the final check if there is one.
func (s *study) conclude(ctx context.Context, report *Report) error {
	finished := slices.DeleteFunc(rank(s.Measure, s.record.Trials), func(t *Trial) bool { return t.Status != Finished })
	if len(finished) == 0 {
		return errors.New("no trial finished, so there are no best settings; see the causes in the log, and change the search")
	}
	if err := s.checkTrialsDiffer(finished); err != nil {
		return err
	}
	baselines := s.baselines()
	var finalists []*Candidate
	for _, t := range finished {
		if t.Number == 1 && len(baselines) > 0 {
			baselines[len(baselines)-1].SearchScore = t.Score
		} else if len(finalists) < max(s.Finalists, 1) {
			setup, err := s.prepare(ctx, t)
			if err != nil {
				return err
			}
			finalists = append(finalists, &Candidate{Label: t.name(), SearchScore: t.Score, setup: setup})
		}
	}
	all := slices.Concat(baselines, finalists)
	for _, c := range all {
		c.Settings = s.shownPoint(s.space.pointOf(c.setup.Config))
	}
	if s.Finalists == 0 {
		report.choose(all[0])
		return nil
	}
	if err := s.trainFinal(ctx, all); err != nil {
		return err
	}
	if err := s.chooseScores(all, report); err != nil {
		return err
	}
	if err := s.score(all, report); err != nil {
		return err
	}
	for i, c := range all {
		for _, baseline := range baselines[:min(i, len(baselines))] {
			c.Gains = append(c.Gains, gain(s.Measure, c, baseline, max(len(finalists), 1)))
			if own, other := c.steps(), baseline.steps(); own > other+other/10 {
				report.note("The runs of %s took %d steps and those of %s %d, since a run ends only after a whole rollout. That favours %[1]s; more --steps narrow the gap.",
					c.Label, own, baseline.Label, other)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *Candidate) int { // a tie goes to the preset
		return cmp.Or(cmp.Compare(min(a.FailedEpisodes, 1), min(b.FailedEpisodes, 1)), betterFirst(s.Measure, &a.IQM.Value, &b.IQM.Value), cmp.Compare(a.Unscored, b.Unscored))
	})
	report.Final, report.FinalSeeds = all, s.finalSeeds
	report.choose(all[0])
	return nil
}

func (s *study) trainFinal(ctx context.Context, all []*Candidate) error {
	fmt.Fprintf(s.Log, "Checking %d sets of settings on %d fresh seeds\n", len(all), len(s.finalSeeds))
	failures := make([]error, len(all))
	var group sync.WaitGroup
	for i, c := range all {
		group.Go(func() {
			var errs []error
			c.readings, errs = s.trainSeeds(ctx, c.setup, s.finalSeeds, filepath.Join(finalFolder, c.Label), 0)
			for seed, err := range errs {
				if errors.Is(err, algos.ErrNotFinite) {
					c.readings[seed].Score = nil
				} else if err != nil {
					failures[i] = fmt.Errorf("the final check of %s failed with seed %d: %w\nThe same command tries again", c.Label, s.finalSeeds[seed], err)
				}
			}
		})
	}
	group.Wait()
	return cmp.Or(context.Cause(ctx), cmp.Or(failures...))
}

// steps returns those of the longest run.
func (c *Candidate) steps() (steps int) {
	for _, r := range c.readings {
		steps = max(steps, r.Steps)
	}
	return steps
}

// chooseScores falls back on a score that all the runs have, if they lack what the measure needs.
func (s *study) chooseScores(all []*Candidate, report *Report) error {
	anyRun := func(is func(compare.Reading) bool) bool {
		return slices.ContainsFunc(all, func(c *Candidate) bool { return slices.ContainsFunc(c.readings, is) })
	}
	by, evaluated := s.Measure, s.evaluated
	switch {
	case s.record.SparseEvaluations:
		evaluated = false
	case anyRun(s.isSparse):
		evaluated = false
		report.note("The final check's areas are of training returns, since some of its runs have under two evaluations within their steps.")
	case by.By == compare.BySuccess && !anyRun(func(r compare.Reading) bool { return r.Score != nil }):
		by, report.caveat = byReturn, "The env reported no success, so the final check goes by the return. "
	default:
		return nil
	}
	for _, c := range all {
		for i, seed := range s.finalSeeds {
			if c.readings[i].Finished { // or else it has diverged
				readings, err := s.reread(by, evaluated, filepath.Join(finalFolder, c.Label), []uint64{seed})
				if err != nil {
					return err
				}
				c.readings[i] = readings[0]
			}
		}
	}
	return nil
}

// score counts a run without a score as the worst, since leaving it out would reward failure.
func (s *study) score(all []*Candidate, report *Report) error {
	by := s.Measure
	var worst *float64
	for _, c := range all {
		for _, r := range c.readings {
			score := r.Score
			if by.IsCost() {
				score = new(by.Cost(float64(max(r.Steps, s.start.Config.Steps)), r.Seconds))
			}
			if score != nil && (worst == nil || betterFirst(by, worst, score) < 0) {
				worst = score
			}
		}
	}
	if worst == nil {
		return fmt.Errorf("no run of the final check has a score (%s); see their logs in %s", by.Describe(s.evaluated), filepath.Join(s.Out, finalFolder))
	}
	for _, c := range all {
		for _, r := range c.readings {
			c.FailedEpisodes += r.FailedEpisodes
			if c.Scores = append(c.Scores, *cmp.Or(r.Score, worst)); r.Score == nil {
				c.Unscored++
			}
		}
		if c.IQM = stats.IQM(c.Scores, stats.Resamples); c.Unscored > 0 {
			report.note("%d of the %d runs of %s %s, and count as the worst: %s.", c.Unscored, len(c.Scores), c.Label, lack(by), by.Text(*worst))
		}
		if c.FailedEpisodes > 0 {
			report.note("The env failed in %d evaluation episodes of %s, which therefore ranks below all settings without a failure.", c.FailedEpisodes, c.Label)
		}
	}
	return nil
}

func lack(by compare.Measure) string {
	if by.IsCost() {
		return "diverged or never reached the target"
	}
	return "diverged or have no score"
}

// tooFew reports whether no scores of so many seeds could show a gain.
func tooFew(n, m, finalists int) bool {
	return stats.SmallestPValue(n, m) >= stats.Significance/float64(finalists)
}

// gain asks more of each finalist the more there are (Bonferroni), since any one of them could be lucky.
func gain(by compare.Measure, c, baseline *Candidate, finalists int) Gain {
	x, y := c.Scores, baseline.Scores
	if by.IsCost() {
		x, y = y, x
	}
	g := Gain{baseline.Label, stats.Gain(x, y, stats.Resamples), stats.PValue(x, y, stats.Resamples), stats.WithinNoise}
	switch {
	case tooFew(len(x), len(y), finalists):
		g.Verdict = stats.TooFewSeeds
	case g.PValue >= stats.Significance/float64(finalists):
	case stats.Improvement(x, y, 1).Value > 0.5:
		g.Verdict = stats.Better
	default:
		g.Verdict = stats.Worse
	}
	return g
}
