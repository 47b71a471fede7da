package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// Candidate is settings that the final check trains on fresh seeds.
type Candidate struct {
	// Label is "tuned" for the preset, "start" for the caller's settings if they differ, or "trial-N".
	Label    string            `json:"label"`
	Settings map[string]string `json:"settings"`
	// SearchScore is the trial's own, which is too good since the trial was picked for it.
	SearchScore *float64 `json:"search_score"`
	// Scores has one for each final seed. Unscored counts those that stand in for a run that diverged or missed the target.
	Scores   []float64 `json:"scores"`
	Unscored int       `json:"unscored"`
	// FailedEpisodes counts those of the final evaluations. Settings with any rank below those with none.
	FailedEpisodes int      `json:"eval_failed_episodes,omitempty"`
	IQM            Estimate `json:"iqm"`
	// Gains set a finalist against the preset and against the start, and the start against the preset.
	Gains []Gain `json:"gains,omitempty"`

	setup *runner.Setup
	runs  []*logs.Run
}

// Gain is by how much a candidate's IQM is better than a baseline's.
type Gain struct {
	Over   string   `json:"over"`
	Gain   Estimate `json:"gain"`
	PValue float64  `json:"p_value"`
	// Verdict is "better", "worse", "within the noise" or "too few seeds to say".
	Verdict string `json:"verdict"`
}

const tunedLabel, startLabel = "tuned", "start"

// taskKeys are the settings of a learner that say what its policy may see and do.
var taskKeys = []string{"critic_only", "action_mask"}

// planTuned returns the tuned preset for the start's task: its env, wrappers, steps and evaluation, what the
// policy may see and do, the policy that it starts from, and any feature that presets cater for, such as a memory.
func (s *tuner) planTuned(ctx context.Context) (*runner.Setup, error) {
	config := *s.start.Config
	algo, _ := catalog.Find(s.Algo) // The start has found it.
	var task []string
	for _, key := range slices.Concat([]string{"algo", "env", "wrappers", "init_from"}, taskKeys, algo.Features()) {
		if field, err := values.Of(&config).Find(key); err == nil {
			task = append(task, key+"="+values.Typed(field))
		}
	}
	tuned, err1 := s.planner.Preset(task...)
	own, err2 := s.planner.Preset(append(task, "preset="+config.Preset)...)
	if spec := s.start.Spec; spec != nil && spec.IsGame() && err1 == nil && err2 == nil {
		tuned, err1 = tuned.ForGame(*spec, *config.SelfPlay)
		own, err2 = own.ForGame(*spec, *config.SelfPlay)
	}
	if err := cmp.Or(err1, err2); err != nil {
		return nil, err
	}
	config.Preset, config.Learner = tunedLabel, tuned.Learner
	if config.Envs == own.Envs { // Otherwise the caller has chosen the number.
		config.Envs = tuned.Envs
	}
	setup, err := s.planner.Adopt(ctx, config)
	if err = cmp.Or(err, setup.Obstacle); err != nil {
		return nil, fmt.Errorf("the final check needs the tuned preset, but %w; to go without it, give --finalists 0", err)
	}
	return setup, nil
}

// baselines returns what the finalists are set against.
func (s *tuner) baselines() []*Candidate {
	all := []*Candidate{{Label: tunedLabel, setup: s.tuned}, {Label: startLabel, setup: s.start}}
	switch {
	case s.Finalists == 0:
		return nil
	case maps.Equal(values.Defining(s.start.Config), values.Defining(s.tuned.Config)):
		return all[:1]
	}
	return all
}

// conclude picks the best settings, by the final check if there is one.
func (s *tuner) conclude(ctx context.Context, result *TuneResult) error {
	finished := withStatus(s.rank(s.record.Trials), Finished)
	if len(finished) == 0 {
		return errors.New("no trial finished, so there are no best settings; see the causes in the log, and change the search")
	} else if len(finished) > 1 && len(finished) == len(s.record.Trials) && s.allAlike(finished) {
		return usage.Errorf("all %d trials trained the same policy, so %s had no effect; search other settings, or give more --steps",
			len(finished), strings.Join(slices.Sorted(maps.Keys(s.record.Search)), " and "))
	}
	all := s.baselines()
	baselines := len(all)
	for _, t := range finished {
		if t.Number == 1 && baselines > 0 {
			all[baselines-1].SearchScore = t.Score
		} else if len(all) < baselines+max(s.Finalists, 1) {
			setup, err := s.prepareTrial(ctx, t)
			if err != nil {
				return err
			}
			all = append(all, &Candidate{Label: t.name(), SearchScore: t.Score, setup: setup})
		}
	}
	for _, c := range all {
		c.Settings = s.shown(s.space.In(values.Of(c.setup.Config)))
	}
	if s.Finalists > 0 {
		if err := s.finalCheck(ctx, all, baselines, result); err != nil {
			return err
		}
		result.Final, result.FinalSeeds = all, s.FinalSeeds
	}
	result.choose(all[0])
	return nil
}

// allAlike finds a search without effect that no check could foresee, such as of an argument that the env ignores.
func (s *tuner) allAlike(trials []*Trial) bool {
	var first *policyfile.Policy
	for _, t := range trials {
		policy, err := policyfile.ReadFile(s.runsOf(t, s.start)[0].Folder.Path(store.PolicyFile)) // A user may have deleted it.
		first = cmp.Or(first, policy)
		if err != nil || !slices.Equal(policy.Params, first.Params) || s.betterFirst(t.Score, trials[0].Score) != 0 {
			return false
		}
	}
	return true
}

// finalCheck trains and scores the candidates, of which the baselines come first, and sorts them best first.
func (s *tuner) finalCheck(ctx context.Context, all []*Candidate, baselines int, result *TuneResult) error {
	s.pool.Log.Printf("Checking %d sets of settings on %d fresh seeds", len(all), len(s.FinalSeeds))
	failures := make([]error, len(all))
	inParallel(len(all), func(i int) {
		c, errs := all[i], []error(nil)
		c.runs, errs = s.train(ctx, c.setup.Runs(filepath.Join(s.Out, finalFolder, c.Label), s.FinalSeeds), 0)
		for seed, err := range errs {
			if err != nil && !errors.Is(err, algos.ErrNotFinite) {
				failures[i] = fmt.Errorf("the final check of %s failed with seed %d: %w\nThe same command tries again", c.Label, s.FinalSeeds[seed], err)
			}
		}
	})
	if err := cmp.Or(context.Cause(ctx), cmp.Or(failures...)); err != nil {
		return err
	}
	if err := s.scoreCandidates(all, result); err != nil {
		return err
	}
	steps := func(c *Candidate) int { return slices.Max(seq.Map(c.runs, func(r *logs.Run) int { return r.Steps })) }
	for i, c := range all {
		for _, baseline := range all[:min(i, baselines)] {
			c.Gains = append(c.Gains, s.gain(c, baseline, max(len(all)-baselines, 1)))
			if own, other := steps(c), steps(baseline); own > other+other/10 {
				result.note("The runs of %s took %d steps and those of %s %d, since a run ends only after a whole rollout. That favours %[1]s; more --steps narrow the gap.",
					c.Label, own, baseline.Label, other)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *Candidate) int { // A tie goes to the preset.
		return cmp.Or(min(a.FailedEpisodes, 1)-min(b.FailedEpisodes, 1), s.betterFirst(&a.IQM.Value, &b.IQM.Value), a.Unscored-b.Unscored)
	})
	return nil
}

// scoreCandidates falls back on a score that all the runs have, if they lack what the measure needs.
func (s *tuner) scoreCandidates(all []*Candidate, result *TuneResult) error {
	by, evaluated := s.Measure, s.evaluated()
	runs := slices.Concat(seq.Map(all, func(c *Candidate) []*logs.Run { return c.runs })...)
	score := func(r *logs.Run) *float64 {
		if r.Unfinished { // The run has diverged.
			return nil
		}
		return by.of(r, evaluated, s.start.Config.Steps)
	}
	if slices.ContainsFunc(runs, s.isSparse) {
		evaluated = false
		result.note("The final check's areas are of training returns, since some of its runs have under two evaluations within their steps.")
	} else if by.By == bySuccess && cmp.Or(seq.Map(runs, score)...) == nil {
		by.By, result.caveat = byReturn, "The env reported no success, so the final check goes by the return. "
	}
	worst := by.worst(runs, seq.Map(runs, score))
	if worst == nil {
		return fmt.Errorf("no run of the final check has a score (%s); see their logs in %s", s.describe(result.Score), filepath.Join(s.Out, finalFolder))
	}
	for _, c := range all {
		for _, r := range c.runs {
			c.Scores = append(c.Scores, *cmp.Or(score(r), worst))
			if score(r) == nil {
				c.Unscored++
			}
		}
		c.IQM = iqm(c.Scores)
		if c.Unscored > 0 {
			result.note("%d of the %d runs of %s diverged or %s, and count as the worst: %s.",
				c.Unscored, len(c.Scores), c.Label, cmp.Or(report.If(by.isCost(), "never reached the target"), "have no score"), by.text(*worst))
		}
		if c.FailedEpisodes = by.stage(c.runs, evaluated, 0).FailedEpisodes; c.FailedEpisodes > 0 {
			result.note("The env failed in %d evaluation episodes of %s, which therefore ranks below all settings without a failure.", c.FailedEpisodes, c.Label)
		}
	}
	return nil
}

// gain sets one of the finalists against a baseline.
func (m Measure) gain(c, baseline *Candidate, finalists int) Gain {
	x, y := c.Scores, baseline.Scores
	if m.isCost() {
		x, y = y, x
	}
	pValue, verdict := stats.Judge(x, y, finalists)
	return Gain{baseline.Label, Estimate(stats.Gain(x, y, stats.Resamples)), pValue, verdict}
}
