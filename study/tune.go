package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/search"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// TuneConfig describes a study. Its options give the settings that the search starts from.
type TuneConfig struct {
	// Algo and Env may be left to the config file.
	Algo, Env string
	// Search changes the learner's own space, or with SearchOnly replaces it. A value is a range such as
	// "log(1e-5,1e-2)", "uniform(0.1,0.4)", "int(3,12)" or "horizon(0.9,0.999)", choices such as "64,128", or "keep".
	Search     map[string]string
	SearchOnly bool
	Measure
	// Trials is 40 by default. Budget, unless it is 0, is the number of env steps after which no trial begins.
	Trials, Budget int
	// Seeds are those that each trial averages. The default is seed 1.
	Seeds []uint64
	// Sampler is "tpe", the default, or "random". SearchSeed seeds it.
	Sampler    string
	SearchSeed uint64
	// NoPrune trains every trial to its end.
	NoPrune bool
	// Finalists is the number of the best trials that the final check trains again. With 0 there is no final check.
	Finalists int
	// FinalSeeds are the fresh seeds of the final check. The default is 1001 to 1005.
	FinalSeeds []uint64
	Options
}

// The subfolders of a study.
const trialsFolder, finalFolder = "trials", "final"

// tuner is a study in progress.
type tuner struct {
	TuneConfig
	planner *runner.Planner
	// pairs is what the config file and the caller add to the learner's own space.
	pairs []string
	space search.Space
	// start has the caller's settings, and tuned has the preset's for the same task.
	start, tuned *runner.Setup
	// rungs are the steps at which a trial may be pruned.
	rungs []int

	pool     *runner.Pool
	progress *tracker
	// mu guards the record, and is held except while runs train.
	mu     sync.Mutex
	record record
}

// Tune searches for a learner's settings with TPE, stops poor trials early, and checks the best
// ones on fresh seeds. It writes best.yaml and a report into the study's folder. Unless its error
// came before the first trial, it also returns a result with what has been done so far.
func Tune(ctx context.Context, config TuneConfig) (*TuneResult, error) {
	s := &tuner{TuneConfig: config}
	err := s.plan(ctx)
	if s.planner != nil {
		defer s.planner.Close()
	}
	if err != nil {
		return nil, err
	}
	if s.pool, err = s.planner.Open(ctx, []string{trialsFolder, finalFolder}, s.start, s.tuned); err != nil {
		return nil, err
	}
	defer s.pool.Close()
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	err = s.search(ctx)
	result := s.result()
	if err == nil {
		err = s.conclude(ctx, result)
	}
	if runner.IsDiskFull(err) { // The report would fail too.
		return result, err
	}
	return result, errors.Join(err, result.write(), result.failures())
}

// check fills in the defaults, and refuses a config that contradicts itself.
func (c *TuneConfig) check() error {
	if c.Finalists == 0 && len(c.FinalSeeds) > 0 {
		return usage.Errorf("--finalists 0 leaves out the final check, so --final-seeds would do nothing; give one")
	}
	c.Trials, c.Sampler = cmp.Or(c.Trials, 40), cmp.Or(c.Sampler, "tpe")
	c.Seeds, c.FinalSeeds = seedsOr(c.Seeds, 1), seedsOr(c.FinalSeeds, 1001, 1002, 1003, 1004, 1005)
	shared := seq.Filter(c.FinalSeeds, func(seed uint64) bool { return slices.Contains(c.Seeds, seed) })
	switch {
	case c.Sampler != "tpe" && c.Sampler != "random":
		return usage.Errorf("--sampler is %q; give tpe or random", c.Sampler)
	case min(c.Trials, c.Budget, c.Finalists) < 0:
		return usage.Errorf("--trials, --budget and --finalists cannot be negative")
	case len(shared) > 0 && c.Finalists > 0:
		return usage.Errorf("seed %d is among both --seeds and --final-seeds; the final check needs seeds that the search never saw", shared[0])
	case c.Trials > maxRuns/len(c.Seeds) || c.Finalists > maxRuns/len(c.FinalSeeds):
		return usage.Errorf("that is over the limit of %d runs; give fewer trials, finalists or seeds", maxRuns)
	case hasKey(c.Changes, "seed"):
		return usage.Errorf("a study takes each run's seed from --seeds; give it there")
	case hasKey(c.Changes, "algo") || hasKey(c.Changes, "env"):
		return usage.Errorf("a study takes its learner and env as arguments, or from --config; leave them out of --set")
	}
	return c.Measure.check()
}

// hasKey reports whether one of the KEY=VALUE pairs has a key.
func hasKey(pairs []string, key string) bool { return slices.Contains(seq.Map(pairs, values.Key), key) }

// plan checks all that can be checked before a run. It writes nothing.
func (s *tuner) plan(ctx context.Context) (err error) {
	if err := s.planStart(ctx); err != nil {
		return err
	}
	stored, err := s.readRecord()
	if err != nil {
		return err
	}
	algo, _ := catalog.Find(s.Algo) // The start has found it.
	s.record.OwnSpace = algo.Search
	if stored != nil && stored.Settings["algo"] == s.Algo {
		s.record.OwnSpace = stored.OwnSpace
	}
	if err = s.planSpace(ctx); err == nil && stored == nil {
		err = s.checkEffects(ctx)
	}
	if err != nil {
		return err
	}
	if !s.NoPrune {
		s.rungs = rungsOf(s.start.Config)
	}
	s.record.Version, s.record.Settings, s.record.Search = recordVersion, s.definition(), s.space.Point(search.Dimension.String)
	if err := s.record.adopt(stored, s.Out); err != nil {
		return err
	}
	s.tuned = s.start
	if s.Finalists > 0 {
		s.tuned, err = s.planTuned(ctx)
	}
	return err
}

// planStart reads the config file, and checks the settings that the search starts from.
func (s *tuner) planStart(ctx context.Context) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	if s.planner, err = s.Options.planner("runs/tune"); err != nil {
		return err
	}
	searched := s.planner.Loader.Search
	s.planner.Loader.Search = nil // Otherwise the loader refuses the file.
	unnamed := usage.Errorf("name a learner and an env, as in: %s tune ppo CartPole-v1%s", usage.Program(), report.If(s.ConfigFile != "", " --config "+s.ConfigFile))
	algos, envIDs, err := s.planner.Subjects(settings.SplitList(s.Algo), settings.SplitList(s.Env), unnamed)
	if err != nil {
		return err
	} else if envIDs[0] == "" {
		return usage.Errorf("tune compares returns, so it needs an env to evaluate on; name one, or sweep the settings and compare their policies with estimate")
	} else if len(algos) > 1 || len(envIDs) > 1 {
		return usage.Errorf("got the learners %q and the envs %q; give one of each", algos, envIDs)
	}
	if s.pairs, err = search.Pairs(searched); err != nil {
		return usage.Errorf("%s, under search: %w", s.ConfigFile, err)
	}
	s.Out, s.Algo, s.Env, s.pairs = s.planner.Out, algos[0], envIDs[0], append(s.pairs, values.Point(s.Search).Changes()...)
	if s.start, err = s.prepare(ctx); err == nil && s.start.Config.StopAtReturn != nil {
		return usage.Errorf("stop_at_return would give the trials different lengths; leave it out, and to favour fast learning give --by steps --target %v", *s.start.Config.StopAtReturn)
	} else if err == nil && (s.start.Config.Time > 0 || s.start.Config.Patience > 0) {
		return usage.Errorf("time and patience would give the trials different lengths; leave them out, and give --steps")
	}
	return err
}

// prepare checks the caller's settings with further changes.
func (s *tuner) prepare(ctx context.Context, changes ...string) (*runner.Setup, error) {
	setup, err := s.planner.Plan(ctx, s.Algo, s.Env, slices.Concat(s.Changes, changes))
	if err != nil {
		return nil, err
	}
	return setup, setup.Obstacle
}

// planSpace builds the space, and gives the start the values of the dimensions that have only one.
func (s *tuner) planSpace(ctx context.Context) (err error) {
	pairs := s.pairs
	if !s.SearchOnly {
		pairs = slices.Concat(s.record.OwnSpace, pairs)
	}
	if s.space, err = search.Parse(s.Algo, pairs); err != nil {
		return err
	}
	var held []string
	for i, d := range s.space {
		s.space[i].Choices = s.planner.Stored(s.Algo, d.Key, d.Choices)
		if !d.Varies() {
			held = append(held, d.Key+"="+s.space[i].Choices[0])
		}
		if s.start.Numbered() && !s.isOfLearner(d.Key) && s.Jobs != 1 {
			return usage.Errorf("searching %s opens the envs anew, whose numbers for {index} could clash with a running trial's; give --jobs 1", d.Key)
		}
	}
	s.start, err = s.prepare(ctx, held...)
	return err
}

// isOfLearner reports whether a setting is the learner's, and not the run's.
func (s *tuner) isOfLearner(key string) bool {
	_, err := settings.Of(s.start.Config.Learner).Find(key)
	return err == nil
}

// checkEffects refuses a new study whose trials could not differ. It takes the settings that would
// have no effect out of the learner's own space, and refuses those that the caller has named.
func (s *tuner) checkEffects(ctx context.Context) (refusal error) {
	const sampled, mostRehearsals = 200, 30
	sample := func() []values.Point {
		return append([]values.Point{s.space.In(values.Of(s.start.Config))}, s.space.Sample(sampled)...)
	}
	preview := s.space.Preview(values.Of(s.start.Config).Texts(), sample(), s.start.Spec)
	if why := preview.WhyNoUpdate(); why != "" {
		return usage.Errorf("no trial would update its policy: %s", why)
	}
	for _, d := range seq.Filter(s.space, search.Dimension.Varies) {
		if why := preview.WhyNoEffect(d.Key); why != "" && hasKey(s.pairs, d.Key) {
			return usage.Errorf("%s would have no effect, since %s; change that, or leave %[1]s out of the search", d.Key, why)
		} else if why != "" {
			s.planner.Log.Printf("note: %s is not searched, since %s", d.Key, why)
			s.record.OwnSpace = seq.Filter(s.record.OwnSpace, func(pair string) bool { return values.Key(pair) != d.Key })
		}
	}
	if err := s.planSpace(ctx); err != nil {
		return err
	}
	// The learner and the env must take some point other than the start.
	points := sample()
	tried := map[string]bool{points[0].String(): true}
	for _, point := range points {
		if tried[point.String()] || len(tried) > mostRehearsals {
			continue
		}
		tried[point.String()] = true
		_, err := s.prepareTrial(ctx, &Trial{Settings: point})
		if !errors.Is(err, usage.Err) { // Any other failure is that trial's own.
			return context.Cause(ctx)
		}
		refusal = cmp.Or(refusal, usage.Errorf("the search has no other settings than the start that can run; with %s: %w", s.shown(point), err))
	}
	return refusal
}

// shown returns a point as the log and the report may show it.
func (s *tuner) shown(point values.Point) values.Point {
	return s.space.Point(func(d search.Dimension) string { return d.Shown(s.Algo, point[d.Key]) })
}

// definition returns what must stay the same throughout a study.
func (s *tuner) definition() values.Point {
	texts := values.Defining(s.start.Config)
	maps.Copy(texts, values.Point{
		"--seeds": fmt.Sprint(s.Seeds), "--by": s.By, "--target": "none",
		"--sampler": s.Sampler, "--search-seed": fmt.Sprint(s.SearchSeed), "--no-prune": fmt.Sprint(s.NoPrune),
	})
	delete(texts, "seed")
	if s.Target != nil {
		texts["--target"] = fmt.Sprint(*s.Target)
	}
	return texts
}

// begin takes up the trials that the folder has, now that it is locked, and starts the pool.
func (s *tuner) begin(ctx context.Context) error {
	stored, err := s.readRecord()
	if err = cmp.Or(err, s.record.adopt(stored, s.Out)); err != nil {
		return err
	}
	most := max(s.Trials*len(s.Seeds), (s.Finalists+2)*len(s.FinalSeeds))
	if err := s.pool.Start(ctx, slices.Repeat([]*runner.Setup{s.start, s.tuned}, most)[:most]); err != nil {
		return err
	}
	c, log := s.start.Config, s.pool.Log
	log.Printf("Tuning %s on %s in %s: %d trials of %d steps, with the seeds %v; %d at a time", c.Algo, c.Env, s.Out, s.Trials, c.Steps, s.Seeds, s.pool.Jobs)
	log.Print("Score: ", s.describe(episodesName(s.evaluated())))
	for _, d := range s.space.Shown(s.Algo) {
		log.Printf("  %s=%s", d.Key, d)
	}
	for _, d := range s.space {
		if d.Varies() && hasKey(s.Changes, d.Key) {
			log.Printf("note: %s is searched, so your value is only where the search starts; to hold it, give --search %[1]s=%s", d.Key, search.Keep)
		}
	}
	if n, finalists := len(s.FinalSeeds), max(min(s.Finalists, s.Trials-1), 1); s.Finalists > 0 && stats.TooFew(n, n, finalists) {
		log.Printf("warning: with %d final seeds and up to %d finalists, every verdict may be %q; give more --final-seeds or fewer --finalists", n, finalists, stats.TooFewSeeds)
	}
	return s.record.save(s.Out)
}

// evaluated reports whether finished runs are scored by their evaluations, and not by their training episodes.
func (s *tuner) evaluated() bool {
	return s.start.Config.EvalEpisodes > 0 && (!s.needsCurve() || evaluatesAsItGoes(s.start.Config)) && !s.record.SparseEvaluations
}

// evaluatesAsItGoes reports whether a run is evaluated before its end.
func evaluatesAsItGoes(c *experiment.Config) bool {
	return c.EvalEpisodes > 0 && c.EvalEvery > 0 && c.EvalEvery < c.Steps
}

// rungsOf returns the steps at which a trial may be pruned: after a fifth and a
// half of it, or at the first evaluations from there.
func rungsOf(c *experiment.Config) (rungs []int) {
	for _, tenths := range []int{2, 5} {
		step := c.Steps / 10 * tenths
		if evaluatesAsItGoes(c) {
			step = (step + c.EvalEvery - 1) / c.EvalEvery * c.EvalEvery
		}
		if step > 0 && step < c.Steps {
			rungs = append(rungs, step)
		}
	}
	return slices.Compact(rungs)
}
