package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// So many failures in a row are no fault of the settings, and end the search.
const mostFailures = 5

// search ends the trials that have begun, and then adds others.
func (s *study) search(ctx context.Context) error {
	var waiting []*Trial
	for _, t := range s.record.Trials {
		if t.Status == Unfinished || t.Status == Failed {
			t.Status, t.Error = Unfinished, ""
			waiting = append(waiting, t)
		}
	}
	ended := len(s.record.Trials) - len(waiting)
	if ended > 0 {
		fmt.Fprintf(s.Log, "Going on after the %d trials that ended before\n", ended)
	}
	s.progress = s.newProgress(ended)
	var fault error
	failures := 0
	var group sync.WaitGroup
	for range (s.pool.Jobs + len(s.seeds) - 1) / len(s.seeds) {
		group.Go(func() {
			s.mu.Lock() // held but while training
			defer s.mu.Unlock()
			for ctx.Err() == nil && fault == nil {
				var t *Trial
				if len(waiting) > 0 {
					t, waiting = waiting[0], waiting[1:]
				} else if t = s.addTrial(); t == nil {
					return
				}
				err := s.run(ctx, t)
				if failures++; t.Status != Failed {
					failures = 0
				} else if failures >= mostFailures && err == nil {
					err = fmt.Errorf("the search stopped, since %d trials in a row failed", mostFailures)
				}
				fault = cmp.Or(fault, err)
			}
		})
	}
	group.Wait()
	if err := cmp.Or(fault, context.Cause(ctx)); err != nil {
		return err
	}
	if trials := s.record.Trials; len(trials) < s.Trials && s.budgetSpent() {
		fmt.Fprintf(s.Log, "The search ends after %d trials, which have spent the budget\n", len(trials))
	} else if len(trials) < s.Trials {
		fmt.Fprintf(s.Log, "The search ends after %d trials, since it finds no settings that it has yet to try\n", len(trials))
	}
	return nil
}

// addTrial returns nil once the trials, the budget or the space are used up.
func (s *study) addTrial() *Trial {
	trials := s.record.Trials
	if len(trials) >= s.Trials || s.budgetSpent() {
		return nil
	}
	t := &Trial{Number: len(trials) + 1, Status: Unfinished, Settings: s.space.pointOf(s.start.Config)}
	if t.Number > 1 {
		if t.Settings = s.suggest(); t.Settings == nil {
			return nil
		}
	}
	s.record.Trials = append(trials, t)
	return t
}

func (s *study) budgetSpent() bool { return s.Budget > 0 && stepsOf(s.record.Trials) >= s.Budget }

func stepsOf(trials []*Trial) (steps int) {
	for _, t := range trials {
		steps += t.Steps
	}
	return steps
}

// suggest returns a point that no trial has had, or nil if it finds none. It goes
// by the record alone, so a study that was stopped goes on as if it had not been.
func (s *study) suggest() point {
	trials := s.record.Trials
	random := rand.New(rand.NewPCG(s.SearchSeed, uint64(len(trials))))
	var ranked, underWay, proposals [][]float64
	for _, t := range rank(s.Measure, trials) {
		ranked = append(ranked, s.space.places(t.Settings))
	}
	for _, t := range trials {
		if t.Status == Unfinished {
			underWay = append(underWay, s.space.places(t.Settings))
		}
	}
	if s.Sampler == "tpe" && len(ranked) >= startupTrials {
		proposals = s.space.propose(random, ranked, underWay)
	}
	for i := range 100 + 20*len(trials) {
		if i == len(proposals) {
			proposals = append(proposals, s.space.uniform(random))
		}
		p := s.space.point(proposals[i])
		if !slices.ContainsFunc(trials, func(t *Trial) bool { return maps.Equal(t.Settings, p) }) {
			return p
		}
	}
	return nil
}

// prepare checks a trial's settings.
func (s *study) prepare(ctx context.Context, t *Trial) (sweep.Setup, error) {
	if t.Number == 1 {
		return s.start, nil
	}
	// A preset may give other steps to a run with some feature.
	return s.pool.Prepare(ctx, append(t.Settings.changes(), fmt.Sprint("steps=", s.start.Config.Steps))...)
}

func (t *Trial) name() string { return fmt.Sprint("trial-", t.Number) }

// run takes a trial from rung to rung, until it ends or ctx does. The caller
// holds the lock. An error means that no trial can go on.
func (s *study) run(ctx context.Context, t *Trial) error {
	if err := s.record.save(s.Out); err != nil {
		return err
	}
	setup, err := s.prepare(ctx, t)
	if err != nil && ctx.Err() == nil {
		if t.fail(err); errors.Is(err, usage.Err) {
			t.Status = Refused
		}
	}
	for t.Status == Unfinished && ctx.Err() == nil {
		until := 0
		if len(t.Stages) < len(s.rungs) {
			until = s.rungs[len(t.Stages)]
		}
		s.mu.Unlock()
		readings, errs := s.trainSeeds(ctx, setup, s.seeds, filepath.Join(trialsFolder, t.name()), until)
		s.mu.Lock()
		t.Steps = 0
		for _, r := range readings {
			t.Steps += r.Steps
		}
		if err := errors.Join(errs...); err == nil {
			s.judge(t, until, readings)
			if err := s.keepAlike(t, readings); err != nil {
				return err
			}
		} else if fatal := stopsTheStudy(errs); fatal != nil {
			return fatal
		} else if ctx.Err() == nil {
			t.fail(err)
		}
		if err := s.record.save(s.Out); err != nil {
			return err
		}
	}
	if t.Status == Unfinished {
		return nil
	}
	fmt.Fprintf(s.Log, "[%d/%d] %s: %s\n", t.Number, s.Trials, s.outcome(t), s.shownPoint(t.Settings))
	if t.Number == 1 && t.Status == Finished && t.Score == nil && s.Measure.By == compare.BySuccess {
		fmt.Fprintln(s.Log, "warning: the env's info has had no is_success or success; until it has, the training return ranks the trials")
	}
	for _, seed := range s.seeds {
		s.progress.complete(s.folder(filepath.Join(trialsFolder, t.name()), seed))
	}
	s.progress.endTrial()
	return s.record.save(s.Out)
}

// judge notes how the trial stands, and whether it ends there. The first trial,
// which the others are measured against, is never pruned.
func (s *study) judge(t *Trial, until int, readings []compare.Reading) {
	stage := newStage(cmp.Or(until, s.start.Config.Steps), readings)
	if t.Stages, t.Score = append(t.Stages, stage), stage.Score; stage.Unscored > 0 {
		t.Score = nil
	}
	if until == 0 {
		t.Status = Finished
	} else if t.Number > 1 && t.isBehind(s.Measure, s.record.Trials) {
		t.Status = Pruned
	}
}

// keepAlike scores all the finished trials by their training curves, once one of them has to be.
func (s *study) keepAlike(latest *Trial, readings []compare.Reading) error {
	trials := []*Trial{latest}
	if !s.record.SparseEvaluations {
		if latest.Status != Finished || !slices.ContainsFunc(readings, s.isSparse) {
			return nil
		}
		s.record.SparseEvaluations, trials = true, s.record.Trials
		fmt.Fprintf(s.Log, "note: %s has under two evaluations within its steps, so all areas are now of training returns\n", latest.name())
	}
	for _, t := range trials {
		if t.Status == Finished {
			readings, err := s.reread(s.Measure, false, filepath.Join(trialsFolder, t.name()), s.seeds)
			if err != nil {
				return err
			}
			t.Stages = t.Stages[:len(t.Stages)-1]
			s.judge(t, 0, readings)
		}
	}
	return nil
}

// stopsTheStudy returns the first error that is no fault of a trial's, and that every other trial would meet.
func stopsTheStudy(errs []error) error {
	for _, err := range errs {
		if errors.Is(err, sweep.ErrInputChanged) {
			return err
		} else if errors.Is(err, sweep.ErrDiskFull) {
			return fmt.Errorf("%w\nMake room on that disk, and give the same command again to continue the study", err)
		}
	}
	return nil
}

func (t *Trial) fail(err error) {
	t.Status, t.Score, t.Error = Failed, nil, err.Error()
	if errors.Is(err, algos.ErrNotFinite) {
		t.Status = Diverged
	}
}

func (s *study) outcome(t *Trial) string {
	if n := t.failedEpisodes(); n > 0 {
		return fmt.Sprintf("%s with no score, since the env failed in %d evaluation episodes", t.Status, n)
	}
	switch t.Status {
	case Finished:
		return scoreText(s.Measure, t.Score)
	case Pruned:
		return fmt.Sprintf("%s, pruned at step %d", scoreText(s.Measure, t.Score), t.Steps/len(s.seeds))
	}
	first, _, _ := strings.Cut(t.Error, "\n")
	return fmt.Sprintf("%s (%s)", t.Status, first)
}

func scoreText(by compare.Measure, score *float64) string {
	switch {
	case score != nil:
		return by.Text(*score)
	case by.IsCost():
		return "not reached"
	}
	return "no " + by.By
}
