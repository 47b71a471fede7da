package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// Trial is one point of the space, trained with each of the study's seeds.
type Trial struct {
	// Number counts from 1. The first trial has the settings that the study starts from.
	Number   int               `json:"trial"`
	Settings map[string]string `json:"settings"`
	Status   Status            `json:"status"`
	// Score is the mean over the seeds at the last stage, or nil if a seed has none.
	Score *float64 `json:"score"`
	// Steps is summed over the seeds.
	Steps  int     `json:"steps"`
	Stages []Stage `json:"stages,omitempty"`
	Error  string  `json:"error,omitempty"`
}

// Stage is how a trial stood where it could be pruned, or at its end.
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

const (
	// mostFailures trials that fail in a row are no fault of their settings, and end the search.
	mostFailures = 5
	// fewestRivals trials must have stood at a rung before it prunes.
	fewestRivals = 4
)

// search ends the trials that have begun, and then adds others.
func (s *tuner) search(ctx context.Context) (fault error) {
	waiting := seq.Filter(s.record.Trials, func(t *Trial) bool { return t.Status == Unfinished || t.Status == Failed })
	for _, t := range waiting {
		t.Status, t.Error = Unfinished, ""
	}
	ended, trials, length := len(s.record.Trials)-len(waiting), max(s.Trials, len(s.record.Trials)), s.start.Config.Steps
	if ended > 0 {
		s.pool.Log.Printf("Going on after the %d trials that ended before", ended)
	}
	runs := trials*len(s.Seeds) + (min(s.Finalists, trials)+len(s.baselines()))*len(s.FinalSeeds)
	s.progress = newTracker(s.Progress, Progress{Ended: ended, Count: trials, Steps: ended * len(s.Seeds) * length, Total: runs * length})
	failures := 0
	inParallel((s.pool.Jobs+len(s.Seeds)-1)/len(s.Seeds), func(int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for ctx.Err() == nil && fault == nil {
			var t *Trial
			if len(waiting) > 0 {
				t, waiting = waiting[0], waiting[1:]
			} else if t = s.addTrial(); t == nil {
				return
			}
			err := s.run(ctx, t)
			failures++
			if t.Status != Failed {
				failures = 0
			} else if failures >= mostFailures && err == nil {
				err = fmt.Errorf("the search stopped, since %d trials in a row failed", mostFailures)
			}
			fault = cmp.Or(fault, err)
		}
	})
	switch fault = cmp.Or(fault, context.Cause(ctx)); {
	case fault != nil || len(s.record.Trials) >= s.Trials:
	case s.budgetSpent():
		s.pool.Log.Printf("The search ends after %d trials, which have spent the budget", len(s.record.Trials))
	default:
		s.pool.Log.Printf("The search ends after %d trials, since it finds no settings that it has yet to try", len(s.record.Trials))
	}
	return fault
}

// inParallel calls do for each number below n, all at once, and waits for the calls.
func inParallel(n int, do func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { do(i) })
	}
	group.Wait()
}

// addTrial returns nil once the trials, the budget or the space are used up. It depends
// on the record alone, so a study that was stopped goes on as if it had not been.
func (s *tuner) addTrial() *Trial {
	trials := s.record.Trials
	if len(trials) >= s.Trials || s.budgetSpent() {
		return nil
	}
	t := &Trial{Number: len(trials) + 1, Status: Unfinished, Settings: s.space.In(values.Of(s.start.Config))}
	if t.Number > 1 {
		point, random := func(t *Trial) values.Point { return t.Settings }, rand.New(rand.NewPCG(s.SearchSeed, uint64(len(trials))))
		t.Settings = s.space.Suggest(random, s.Sampler == "tpe", seq.Map(s.rank(trials), point), seq.Map(withStatus(trials, Unfinished), point))
		if t.Settings == nil {
			return nil
		}
	}
	s.record.Trials = append(trials, t)
	return t
}

func (s *tuner) budgetSpent() bool { return s.Budget > 0 && stepsOf(s.record.Trials) >= s.Budget }

func stepsOf(trials []*Trial) (steps int) {
	for _, t := range trials {
		steps += t.Steps
	}
	return steps
}

func withStatus(trials []*Trial, status Status) []*Trial {
	return seq.Filter(trials, func(t *Trial) bool { return t.Status == status })
}

func (t *Trial) name() string { return fmt.Sprint("trial-", t.Number) }

func (s *tuner) prepareTrial(ctx context.Context, t *Trial) (*runner.Setup, error) {
	if t.Number == 1 {
		return s.start, nil
	}
	// A preset may give other steps to a run with some feature.
	return s.prepare(ctx, append(values.Point(t.Settings).Changes(), fmt.Sprint("steps=", s.start.Config.Steps))...)
}

// runsOf returns the runs of a trial, one for each seed.
func (s *tuner) runsOf(t *Trial, setup *runner.Setup) []runner.Run {
	return setup.Runs(filepath.Join(s.Out, trialsFolder, t.name()), s.Seeds)
}

// train takes runs side by side to a rung, or with until 0 to their end, and reads their logs.
func (s *tuner) train(ctx context.Context, runs []runner.Run, until int) ([]*logs.Run, []error) {
	read, errs := make([]*logs.Run, len(runs)), make([]error, len(runs))
	inParallel(len(runs), func(i int) {
		r := runs[i]
		if read[i], errs[i] = logs.Read(r.Folder.Dir); errs[i] == nil && until > 0 && read[i].Steps >= until {
			return // The run got there before the study was killed, or in one long iteration.
		}
		r.Until = until
		err := s.progress.train(ctx, s.pool, r)
		read[i], errs[i] = logs.Read(r.Folder.Dir)
		errs[i] = cmp.Or(err, errs[i])
	})
	return read, errs
}

// run takes a trial from rung to rung, until it ends or ctx does. The caller holds the lock. An error means that no trial can go on.
func (s *tuner) run(ctx context.Context, t *Trial) error {
	setup, err := s.prepareTrial(ctx, t)
	if err != nil && ctx.Err() == nil {
		t.fail(err)
		if errors.Is(err, usage.Err) {
			t.Status = Refused
		}
	}
	for t.Status == Unfinished && ctx.Err() == nil {
		if err := s.record.save(s.Out); err != nil {
			return err
		}
		if err := s.advance(ctx, t, setup); err != nil {
			return err
		}
	}
	if err := s.record.save(s.Out); err != nil || t.Status == Unfinished {
		return err
	}
	s.pool.Log.Printf("[%d/%d] %s: %s", t.Number, s.Trials, s.outcome(t), s.shown(t.Settings))
	if t.Number == 1 && t.Status == Finished && t.Score == nil && s.By == bySuccess {
		s.pool.Log.Print("warning: the env's info has had no is_success or success; until it has, the training return ranks the trials")
	}
	s.progress.end(s.runsOf(t, s.start)...)
	return nil
}

// advance trains a trial to its next rung or to its end, and judges it there.
func (s *tuner) advance(ctx context.Context, t *Trial, setup *runner.Setup) error {
	until := 0
	if len(t.Stages) < len(s.rungs) {
		until = s.rungs[len(t.Stages)]
	}
	s.mu.Unlock()
	runs, errs := s.train(ctx, s.runsOf(t, setup), until)
	s.mu.Lock()
	t.Steps = 0
	for i, r := range runs {
		t.Steps += r.Steps
		if errors.Is(errs[i], runner.ErrInputChanged) { // Every other trial would meet these errors too.
			return errs[i]
		} else if runner.IsDiskFull(errs[i]) {
			return fmt.Errorf("%w\nMake room on that disk, and give the same command again to continue the study", errs[i])
		}
	}
	switch err := errors.Join(errs...); {
	case err != nil && ctx.Err() == nil:
		t.fail(err)
	case err == nil && until > 0:
		// A run pauses just past its rung, so an area up to there could rest on a later evaluation alone.
		t.addStage(s.stage(runs, evaluatesAsItGoes(s.start.Config) && s.By != byArea, until))
		if t.Number > 1 && s.isBehind(t, s.record.Trials) { // The first trial, which the others are measured against, is never pruned.
			t.Status = Pruned
		}
	case err == nil:
		t.Status = Finished
		t.addStage(s.stage(runs, s.evaluated(), s.start.Config.Steps))
		if slices.ContainsFunc(runs, s.isSparse) {
			s.pool.Log.Printf("note: %s has under two evaluations within its steps, so all areas are now of training returns", t.name())
			return s.scoreByTraining()
		}
	}
	return nil
}

// isSparse reports whether a finished run has too few evaluations for the area that the study scores it by.
func (s *tuner) isSparse(r *logs.Run) bool {
	return s.evaluated() && s.By == byArea && !r.Unfinished && r.FailedEpisodes == 0 && !r.Evaluation.Returns.IsCurveBy(s.start.Config.Steps)
}

// scoreByTraining scores all the finished trials by their training curves, so that they stay alike.
func (s *tuner) scoreByTraining() error {
	s.record.SparseEvaluations = true
	for _, t := range withStatus(s.record.Trials, Finished) {
		var runs []*logs.Run
		for _, r := range s.runsOf(t, s.start) {
			read, err := logs.Read(r.Folder.Dir)
			if err != nil {
				return err
			}
			runs = append(runs, read)
		}
		t.Stages = t.Stages[:len(t.Stages)-1]
		t.addStage(s.stage(runs, false, s.start.Config.Steps))
	}
	return nil
}

// stage scores the runs of a trial at a step.
func (m Measure) stage(runs []*logs.Run, evaluated bool, step int) Stage {
	stage, scores := Stage{Step: step}, seq.Map(runs, func(r *logs.Run) *float64 { return m.of(r, evaluated, step) })
	for i, r := range runs {
		if scores[i] == nil {
			stage.Unscored++
		}
		if evaluated {
			stage.FailedEpisodes += r.FailedEpisodes
		}
	}
	stage.Score, _ = meanAndStd(scores)
	stage.TrainReturn, _ = meanAndStd(seq.Map(runs, func(r *logs.Run) *float64 { return r.Training.FinalReturn }))
	return stage
}

func (t *Trial) addStage(stage Stage) {
	t.Stages, t.Score = append(t.Stages, stage), stage.Score
	if stage.Unscored > 0 {
		t.Score = nil
	}
}

func (t *Trial) fail(err error) {
	t.Status, t.Score, t.Error = Failed, nil, err.Error()
	if errors.Is(err, algos.ErrNotFinite) {
		t.Status = Diverged
	}
}

// reach is the number of stages that count for the trial.
func (t *Trial) reach() int {
	if t.Status == Finished || t.Status == Pruned {
		return len(t.Stages)
	}
	return 0
}

// last returns the stage that the trial ended with. It is empty if no stage counts.
func (t *Trial) last() Stage {
	if t.reach() == 0 {
		return Stage{}
	}
	return t.Stages[t.reach()-1]
}

func (m Measure) betterStageFirst(a, b Stage) int {
	return cmp.Or(a.Unscored-b.Unscored, m.betterFirst(a.Score, b.Score), Measure{}.betterFirst(a.TrainReturn, b.TrainReturn))
}

// rank returns the trials that have ended, best first. The further a trial came, the better it is.
func (m Measure) rank(trials []*Trial) []*Trial {
	ended := seq.Filter(trials, func(t *Trial) bool { return t.Status != Unfinished })
	slices.SortStableFunc(ended, func(a, b *Trial) int { return cmp.Or(b.reach()-a.reach(), m.betterStageFirst(a.last(), b.last())) })
	return ended
}

// isBehind reports whether most of the other trials did better at the trial's latest rung.
func (m Measure) isBehind(t *Trial, trials []*Trial) bool {
	rung := len(t.Stages) - 1
	rivals := seq.Filter(trials, func(other *Trial) bool { return other != t && len(other.Stages) > rung })
	ahead := seq.Filter(rivals, func(other *Trial) bool { return m.betterStageFirst(other.Stages[rung], t.Stages[rung]) < 0 })
	return len(rivals) >= fewestRivals && 2*len(ahead) > len(rivals)
}

// outcome describes a trial that has ended, in one line.
func (s *tuner) outcome(t *Trial) string {
	switch {
	case t.last().FailedEpisodes > 0:
		return fmt.Sprintf("%s with no score, since the env failed in %d evaluation episodes", t.Status, t.last().FailedEpisodes)
	case t.Status == Finished:
		return s.scoreText(t.Score)
	case t.Status == Pruned:
		return fmt.Sprintf("%s, pruned at step %d", s.scoreText(t.Score), t.Steps/len(s.Seeds))
	}
	return fmt.Sprintf("%s (%s)", t.Status, firstLine(t.Error))
}

// scoreText formats a trial's score, or says why it has none.
func (m Measure) scoreText(score *float64) string {
	switch {
	case score != nil:
		return m.text(*score)
	case m.isCost():
		return "not reached"
	}
	return "no " + m.By
}
