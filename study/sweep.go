package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/runs/ranking"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/report"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// SweepConfig describes a sweep: every learner on every env, at every point of the grid, with every seed.
type SweepConfig struct {
	// Algos and Envs may be left to the config file.
	Algos, Envs []string
	// Seeds are 1 to 5 by default.
	Seeds []uint64
	// Grid has the values to try for each of some settings, as in {"gamma": {0.9, 0.99}}. A string is
	// read as it is after --set. A key of the grid or of the changes applies to the learners that have it.
	Grid map[string][]any
	Options
}

// SweepResult is the outcome of a sweep.
type SweepResult struct {
	Out  string `json:"out"`
	Runs []*Run `json:"runs"`
}

// Run is one run of a sweep.
type Run struct {
	Dir  string `json:"run"`
	Algo string `json:"algo"`
	Env  string `json:"env"`
	Seed uint64 `json:"seed"`
	// Settings is the run's point of the grid, with private values redacted.
	Settings map[string]string `json:"settings"`
	Status   Status            `json:"status"`
	// Result is set if the run is Finished or Skipped, and Error if it has Failed.
	Result *experiment.Result `json:"result,omitempty"`
	Error  string             `json:"error,omitempty"`
	// Best marks the run with the best evaluation, by its best_by, among those on the same env with the same arguments.
	Best bool `json:"best,omitempty"`
	// Log is the path of the run's output, unless the run was skipped or never began.
	Log string `json:"log,omitempty"`

	run runner.Run
	// rankedOn is the number of episodes that chose a Best run, if some runs played more.
	rankedOn int
}

// Sweep checks the whole sweep, and then trains the runs that its folder lacks. A run that fails leaves the
// others to finish. If ctx ends, every run is saved. In both cases Sweep returns a result and an error.
func Sweep(ctx context.Context, config SweepConfig) (*SweepResult, error) {
	planner, err := config.planner("runs/sweep")
	if err != nil {
		return nil, err
	}
	defer planner.Close()
	runs, err := config.plan(ctx, planner)
	if err != nil {
		return nil, err
	}
	firstSeed := seq.Filter(runs, func(r *Run) bool { return r.Seed == runs[0].Seed }) // The other seeds read the same files.
	pool, err := planner.Open(ctx, nil, seq.Map(firstSeed, (*Run).setup)...)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	result := &SweepResult{Out: pool.Out, Runs: runs}
	for _, r := range runs {
		r.inspect(r.run.Obstacle, Skipped)
	}
	if n := len(result.with(Skipped)); n > 0 {
		pool.Log.Printf("Skipping %s finished before", report.Count(n, "run"))
	}
	if pending := result.with(Unfinished); len(pending) > 0 {
		if failed := result.with(Failed); len(failed) > 0 {
			pool.Log.Printf("Leaving out %s:%s", report.Count(len(failed), "run"), causes(failed))
		}
		if err := trainAll(ctx, pool, pending, config.Progress); err != nil {
			return nil, err
		}
	}
	result.markBest()
	if len(result.with(Unfinished)) > 0 {
		err = context.Cause(ctx)
	}
	if failed := result.with(Failed); len(failed) > 0 {
		err = errors.Join(fmt.Errorf("%d of %s failed:%s", len(failed), report.Count(len(runs), "run"), causes(failed)), err)
	}
	return result, err
}

func (r *Run) setup() *runner.Setup { return r.run.Setup }

// inspect fails the run with err. Without one, it gives the run a status if its folder has a result.
func (r *Run) inspect(err error, status Status) {
	if err == nil {
		r.Result, err = r.run.Inspect()
	}
	if err != nil {
		r.Status, r.Error = Failed, err.Error()
	} else if r.Result != nil {
		r.Status = status
	}
}

// trainAll starts the runs in their order. Its error means that none began.
func trainAll(ctx context.Context, pool *runner.Pool, runs []*Run, show func(Progress)) error {
	if err := pool.Prepare(ctx, seq.Map(runs, func(r *Run) runner.Run { return r.run })); err != nil {
		return err
	}
	if err := pool.Start(ctx, seq.Map(runs, (*Run).setup)); err != nil {
		return err
	}
	pool.Log.Printf("Training %s, %d at a time, in %s", report.Count(len(runs), "run"), pool.Jobs, pool.Out)
	progress := newTracker(show, Progress{Count: len(runs)})
	for _, r := range runs {
		progress.sum.Total += r.run.Config.Steps
	}
	if slices.ContainsFunc(runs, func(r *Run) bool { return r.run.Config.Time > 0 }) {
		progress.sum.Total = 0
	}
	var group errgroup.Group
	group.SetLimit(pool.Jobs)
	for _, r := range runs {
		group.Go(func() error {
			err := progress.train(ctx, pool, r.run)
			if r.run.Folder.Has(runner.LogFile) {
				r.Log = r.run.Folder.Path(runner.LogFile)
			}
			if err == nil || ctx.Err() == nil {
				r.inspect(err, Finished)
				pool.Log.Printf("[%d/%d] %s: %s", progress.end(r.run), len(runs), filepath.Base(r.Dir), r.outcome())
			}
			return nil
		})
	}
	return group.Wait()
}

var warningLine = regexp.MustCompile(`(?m)^warning\b`)

// outcome describes a run that has ended, in one line.
func (r *Run) outcome() string {
	if r.Result == nil {
		return "failed: " + firstLine(r.Error)
	}
	log, _ := os.ReadFile(r.Log) // A log that is gone has no warnings.
	n := len(warningLine.FindAll(log, -1))
	return r.score() + report.If(n > 0, fmt.Sprintf(" (%s in its %s)", report.Count(n, "warning"), runner.LogFile))
}

// score describes the result of a run that has one.
func (r *Run) score() string {
	text := "finished"
	switch result := r.Result; {
	case result.EvalFailedEpisodes > 0:
		text = "the env failed in " + report.Count(result.EvalFailedEpisodes, "evaluation episode")
	case result.EvalReturnMean != nil:
		text = "evaluation return " + digits.Return(*result.EvalReturnMean)
	case result.TrainReturn != nil:
		text = "training return " + digits.Return(*result.TrainReturn)
	}
	if rate := r.Result.EvalSuccessRate; rate != nil {
		text += fmt.Sprintf(", success rate %.2f", *rate)
	}
	name := strings.TrimPrefix(r.run.Config.BestBy, "-")
	if value, found := ranking.Score(name, nil, r.Result.EvalInfo, r.Result.EvalInfoMean); found && name != "return" {
		text += fmt.Sprintf(", %s %.4g", name, value)
	}
	return text
}

func firstLine(text string) string { return strings.SplitN(text, "\n", 2)[0] }

// causes gives each distinct error of the failed runs once, and beneath it their logs or folders.
func causes(failed []*Run) string {
	const shown = 5
	var text strings.Builder
	for _, runs := range seq.GroupBy(failed, func(r *Run) string { return r.Error }) {
		fmt.Fprintf(&text, "\n  %s (%s)", strings.ReplaceAll(runs[0].Error, "\n", "\n    "), report.Count(len(runs), "run"))
		for _, r := range runs[:min(len(runs), shown)] {
			text.WriteString(report.If(r.run.Folder.Has("."), "\n    see "+cmp.Or(r.Log, r.Dir)))
		}
		text.WriteString(report.If(len(runs) > shown, fmt.Sprintf("\n    and %d more, which --json lists", len(runs)-shown)))
	}
	return text.String()
}

func (s *SweepResult) with(status Status) []*Run {
	return seq.Filter(s.Runs, func(r *Run) bool { return r.Status == status })
}

// String sums the sweep up, as the command prints it.
func (s *SweepResult) String() string {
	done := len(s.with(Finished)) + len(s.with(Skipped))
	return fmt.Sprintf("Finished: %d of %s, in %s\n", done, report.Count(len(s.Runs), "run"), s.Out) + s.describeBest() +
		report.If(done > 0 && s.Runs[0].Env != "", fmt.Sprintf("Compare them with: %s compare %s\n", usage.Program(), usage.Quote(s.Out)))
}
