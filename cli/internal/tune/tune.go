// Package tune searches for a learner's settings with TPE, prunes poor trials,
// and checks what it found on fresh seeds. Its runs are a sweep's jobs, and the
// same call continues a study however it was stopped.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Options describe a study. The lists are as typed on the command line.
type Options struct {
	// Algos, Envs, Changes and Config give the settings to start from, and Seeds
	// those of every trial. They and Out, Jobs, Ray and Log are as for a sweep.
	sweep.Options
	// Search has KEY=VALUES pairs, which change the learner's space, or with SearchOnly replace it.
	Search     []string
	SearchOnly bool
	Measure    compare.Measure
	Trials     int
	// Budget, unless it is 0, is the env steps after which no trial begins.
	Budget int
	// Sampler is "tpe" or "random", and SearchSeed seeds it.
	Sampler    string
	SearchSeed uint64
	NoPrune    bool
	// Finalists is how many of the best trials are trained again, on FinalSeeds.
	Finalists  int
	FinalSeeds []string
}

const (
	trialsFolder, finalFolder = "trials", "final"
	mostRuns                  = 10_000 // as in a sweep
)

// study is one that is open.
type study struct {
	Options
	pool              *sweep.Pool
	space             space
	seeds, finalSeeds []uint64
	// start has the user's settings, and tuned the preset's for the same task.
	start, tuned sweep.Setup
	rungs        []int
	// evaluated means that scores are of evaluation episodes, and not those of training.
	evaluated bool
	progress  *progress

	mu     sync.Mutex
	record *record
}

// Do checks the study, and then does what its folder lacks. There is a report,
// of what has been done, unless the error came before any trial.
func Do(ctx context.Context, opts Options) (report *Report, err error) {
	s := &study{Options: opts}
	if err := s.checkOptions(); err != nil {
		return nil, err
	}
	if err := s.plan(ctx); err != nil {
		return nil, err
	}
	defer s.pool.Close()
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	err = s.search(ctx)
	report = s.report()
	if err == nil {
		err = s.conclude(ctx, report)
	}
	if errors.Is(err, sweep.ErrDiskFull) { // the report would fail likewise
		return report, err
	}
	return report, errors.Join(err, report.write(), report.failures())
}

func (s *study) checkOptions() (err error) {
	if s.seeds, err = sweep.ParseSeeds("--seeds", s.Seeds); err != nil {
		return err
	}
	if s.finalSeeds, err = sweep.ParseSeeds("--final-seeds", s.FinalSeeds); err != nil {
		return err
	}
	shared := slices.IndexFunc(s.finalSeeds, func(seed uint64) bool { return slices.Contains(s.seeds, seed) })
	switch {
	case s.Sampler != "tpe" && s.Sampler != "random":
		return usage.Errorf("--sampler is %q; give tpe or random", s.Sampler)
	case s.Finalists < 0:
		return usage.Errorf("--finalists is %d; give 0 or more", s.Finalists)
	case shared >= 0 && s.Finalists > 0:
		return usage.Errorf("seed %d is among both --seeds and --final-seeds; the final check needs seeds that the search never saw", s.finalSeeds[shared])
	case s.Trials > mostRuns/len(s.seeds) || s.Finalists > mostRuns/len(s.finalSeeds):
		return usage.Errorf("that is over the limit of %d runs; give fewer trials, finalists or seeds", mostRuns)
	case slices.ContainsFunc(s.Changes, func(c string) bool { return keyOf(c) == "seed" }):
		return usage.Errorf("a study takes each run's seed from --seeds; give it there")
	}
	return s.Measure.Check()
}

func keyOf(pair string) string {
	key, _, _ := strings.Cut(pair, "=")
	return settings.Canonical(key)
}

// plan checks all that can be checked before a run. It writes nothing.
func (s *study) plan(ctx context.Context) (err error) {
	if s.pool, err = sweep.NewPool(s.Options.Options); err != nil {
		return err
	}
	if node := s.pool.Search(); node != nil {
		pairs, err := searchPairs(node)
		if err != nil {
			return usage.Errorf("%s, under search: %w", s.Config, err)
		}
		s.Search = append(pairs, s.Search...)
	}
	if s.start, err = s.pool.Prepare(ctx); err != nil {
		return err
	}
	c := s.start.Config
	if c.StopAtReturn != nil {
		return usage.Errorf("stop_at_return would give the trials different lengths; leave it out, and to favour fast learning give --by steps --target %v", *c.StopAtReturn)
	}
	stored, err := readRecord(s.Out)
	if err != nil {
		return err
	}
	s.record = &record{Version: recordVersion}
	if stored != nil && stored.Settings["algo"] == c.Algo {
		s.record.OwnSpace = stored.OwnSpace
	} else if s.record.OwnSpace, err = ownSpace(c.Algo); err != nil {
		return err
	}
	if err := s.planSpace(ctx); err != nil {
		return err
	}
	if stored == nil {
		if err := s.checkEffects(ctx); err != nil {
			return err
		}
	}
	s.evaluated = c.EvalEpisodes > 0 && (!s.Measure.NeedsCurve() || evaluatesAsItGoes(c))
	if !s.NoPrune {
		s.rungs = rungsOf(c)
	}
	s.record.Settings, s.record.Search = s.definition(), s.space.texts()
	if stored != nil {
		if err := stored.checkSame(s.record, s.Out); err != nil {
			return err
		}
	}
	if s.tuned = s.start; s.Finalists > 0 {
		s.tuned, err = s.prepareTuned(ctx)
	}
	return err
}

func (s *study) planSpace(ctx context.Context) (err error) {
	pairs := s.Search
	if !s.SearchOnly {
		pairs = slices.Concat(s.record.OwnSpace, pairs)
	}
	if s.space, err = newSpace(s.start.Config.Algo, pairs); err != nil {
		return err
	}
	held := point{}
	for _, d := range s.space {
		for i, choice := range d.choices {
			d.choices[i] = s.pool.Stored(d.key, choice)
		}
		if len(d.choices) == 1 {
			held[d.key] = d.choices[0]
		}
		if s.start.Numbered() && s.changesEnv(d) && s.Jobs != 1 {
			return usage.Errorf("searching %s opens the envs anew, whose numbers for {index} could clash with a running trial's; give --jobs 1", d.key)
		}
	}
	s.start, err = s.pool.Prepare(ctx, held.changes()...)
	return err
}

// changesEnv reports whether a dimension is of the run, and not of its learner.
func (s *study) changesEnv(d dimension) bool {
	_, err := settings.Of(s.start.Config.Learner).Find(d.key)
	return err != nil
}

// definition returns what must stay the same throughout a study.
func (s *study) definition() map[string]string {
	texts := meaningful(s.start.Config)
	maps.Copy(texts, map[string]string{
		"--seeds": fmt.Sprint(s.seeds), "--by": s.Measure.By, "--target": "none",
		"--sampler": s.Sampler, "--search-seed": fmt.Sprint(s.SearchSeed), "--no-prune": fmt.Sprint(s.NoPrune),
	})
	if s.Measure.Target != nil {
		texts["--target"] = fmt.Sprint(*s.Measure.Target)
	}
	return texts
}

// meaningful returns the settings that show in a result, whatever the seed.
func meaningful(c *experiment.Config) map[string]string {
	texts, free := fieldsOf(c).Texts(), fieldsOf(c).FreeInSweep().Texts()
	maps.DeleteFunc(texts, func(key, _ string) bool { return free[key] != "" || key == "seed" })
	return texts
}

// open takes the folder, and the trials that it has.
func (s *study) open(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(s.Out, recordFile)); err != nil {
		for _, name := range append([]string{trialsFolder + "/trial-1-seed" + fmt.Sprint(s.seeds[0])}, reportFiles...) {
			if _, err := os.Stat(filepath.Join(s.Out, name)); err == nil {
				return usage.Errorf("%s has a %s, but no %s to go on from; choose another --out", s.Out, name, recordFile)
			}
		}
	}
	most := max(s.Trials*len(s.seeds), (s.Finalists+2)*len(s.finalSeeds))
	if err := s.pool.Start(ctx, []string{trialsFolder, finalFolder}, most, s.start, s.tuned); err != nil {
		return err
	}
	stored, err := readRecord(s.Out) // again, now that no one else can write it
	if err != nil {
		return err
	}
	if stored != nil {
		if err := stored.checkSame(s.record, s.Out); err != nil {
			return err
		}
		s.record.Trials, s.record.SparseEvaluations = stored.Trials, stored.SparseEvaluations
	}
	s.introduce(s.Log)
	return s.record.save(s.Out)
}

func (s *study) introduce(log io.Writer) {
	c := s.start.Config
	fmt.Fprintf(log, "Tuning %s on %s in %s: %d trials of %d steps, with the seeds %v; %d at a time\nScore: %s\n",
		c.Algo, c.Env, s.Out, s.Trials, c.Steps, s.seeds, s.pool.Jobs, s.Measure.Describe(s.evaluated && !s.record.SparseEvaluations))
	for _, d := range s.shownSpace() {
		fmt.Fprintf(log, "  %s=%s\n", d.key, d)
	}
	for _, d := range s.space {
		if len(d.choices) != 1 && slices.ContainsFunc(s.Changes, func(c string) bool { return keyOf(c) == d.key }) {
			fmt.Fprintf(log, "note: %s is searched, so your value is only where the search starts; to hold it, give --search %[1]s=%s\n", d.key, keep)
		}
	}
	if n, finalists := len(s.finalSeeds), max(min(s.Finalists, s.Trials-1), 1); s.Finalists > 0 && tooFew(n, n, finalists) {
		fmt.Fprintf(log, "warning: with %d final seeds and up to %d finalists, every verdict may be %q; give more --final-seeds or fewer --finalists\n", n, finalists, stats.TooFewSeeds)
	}
}

func (s *study) folder(name string, seed uint64) string {
	return fmt.Sprintf("%s-seed%d", filepath.Join(s.Out, name), seed)
}

// train takes one run to a rung, or with until 0 to its end, and reads its score there.
func (s *study) train(ctx context.Context, setup sweep.Setup, seed uint64, name string, until int) (compare.Reading, error) {
	dir := s.folder(name, seed)
	// A run pauses just past its rung, so an area up to there could rest on a later evaluation alone.
	evaluated := s.evaluated && (until == 0 || evaluatesAsItGoes(setup.Config) && s.Measure.By != compare.ByArea)
	read := func() (compare.Reading, error) {
		return s.Measure.Read(dir, evaluated, cmp.Or(until, setup.Config.Steps))
	}
	if reading, err := read(); err == nil && until > 0 && reading.Steps >= until {
		return reading, nil // it got there before the study was killed, or in one long iteration
	}
	err := s.pool.Train(ctx, setup, seed, dir, until, func(steps int) { s.progress.advance(dir, steps) })
	reading, readErr := read()
	return reading, cmp.Or(err, readErr)
}

// reread scores finished runs anew.
func (s *study) reread(by compare.Measure, evaluated bool, name string, seeds []uint64) ([]compare.Reading, error) {
	readings, errs := make([]compare.Reading, len(seeds)), make([]error, len(seeds))
	for i, seed := range seeds {
		readings[i], errs[i] = by.Read(s.folder(name, seed), evaluated, s.start.Config.Steps)
	}
	return readings, errors.Join(errs...)
}

// isSparse reports whether a finished run has too few evaluations for the area that the study goes by.
func (s *study) isSparse(r compare.Reading) bool {
	return s.evaluated && s.Measure.By == compare.ByArea && r.Finished && r.Sparse
}

// trainSeeds is train for several seeds, side by side.
func (s *study) trainSeeds(ctx context.Context, setup sweep.Setup, seeds []uint64, name string, until int) ([]compare.Reading, []error) {
	readings, errs := make([]compare.Reading, len(seeds)), make([]error, len(seeds))
	var group sync.WaitGroup
	for i, seed := range seeds {
		group.Go(func() { readings[i], errs[i] = s.train(ctx, setup, seed, name, until) })
	}
	group.Wait()
	return readings, errs
}
