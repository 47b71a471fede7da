// Package study trains many runs and compares them, as the gymbridge commands sweep, tune and compare do.
//
//   - [Sweep] trains learners × envs × settings × seeds.
//   - [Tune] searches for good settings, and checks them on fresh seeds.
//   - [Compare] tells which groups of runs differ by more than the noise.
//
// The runs train in the calling process, so they can use the learners and the envs that it
// has registered. [Options.Worker] gives each run a process of its own. The same call continues
// a sweep or a study that was stopped. An error that the caller can put right matches
// [experiment.ErrSetup], and names a config's fields by their flags.
//
// docs/sweep.md, docs/tune.md and docs/compare.md are the guides.
package study

import (
	"cmp"
	"context"
	"io"
	"log"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/runner"
)

// maxRuns is far above any sweep that ends, and far below a slip such as the seeds 1-1000000.
const maxRuns = 10_000

// Options are what sweeps and studies share. The zero value is valid.
type Options struct {
	// Out is the folder for the runs. The default is runs/sweep or runs/tune.
	Out string
	// ConfigFile is the path of a YAML file of settings, which override the preset.
	ConfigFile string
	// Changes are KEY=VALUE pairs as for [experiment.NewConfig], which override the file.
	Changes []string

	// Jobs is the most runs at a time. The default is one for each core. Fewer run if memory is short.
	Jobs int
	// Worker is a command, with its arguments, that is started for each run and calls [Work].
	// One such command is {"gymbridge", "sweep", "job"}. If it is nil, the runs train in this process.
	Worker []string
	// Ray is the address of a Ray cluster to train on. It needs a Worker, whose binary is sent to the nodes.
	Ray string

	// Log receives notes, and a line for each run or trial that ends. Each run's own output is in its train.log.
	Log io.Writer
	// Progress is called a few times a second, one call at a time.
	Progress func(Progress)
}

// planner checks the options, and reads the config file and the folder.
func (o Options) planner(defaultOut string) (*runner.Planner, error) {
	opts := runner.Options{
		Out: cmp.Or(o.Out, defaultOut), ConfigFile: o.ConfigFile, Jobs: o.Jobs, Worker: slices.Clone(o.Worker), Ray: o.Ray,
		Log: log.New(cmp.Or(o.Log, io.Discard), "", 0),
	}
	switch {
	case o.Jobs < 0:
		return nil, usage.Errorf("--jobs is %d; give 1 or more", o.Jobs)
	case len(o.Worker) == 0 && o.Ray != "":
		return nil, usage.Errorf("a Ray cluster needs a program to run; set Options.Worker")
	case len(o.Worker) > 0:
		var err error
		if opts.Worker[0], err = exec.LookPath(o.Worker[0]); err != nil {
			return nil, usage.Errorf("cannot start the worker: %w", err)
		}
	}
	return runner.NewPlanner(opts)
}

// Work makes this process the worker for one run of a sweep or a study: see [Options.Worker]. It takes over
// standard input and output, and the program must exit when it returns. If wrap is not nil, Work calls
// it in place of training, and wrap calls train, for example with a [experiment.Options.Hook] added.
func Work(ctx context.Context, wrap func(ctx context.Context, opts experiment.Options, train func(experiment.Options) (*experiment.Result, error)) error) error {
	return runner.Work(ctx, wrap)
}

// Status is what became of a run of a sweep, or of a trial.
type Status string

const (
	// Finished means that it trained to its end.
	Finished Status = "finished"
	// Unfinished means that the context ended first. The same call continues it.
	Unfinished Status = "unfinished"
	// Failed means an error, such as a crashed env. The same call tries it again.
	Failed Status = "failed"
	// Skipped means that a sweep's run had finished before the call.
	Skipped Status = "skipped"
	// Pruned means that a trial was stopped early, because most others did better.
	Pruned Status = "pruned"
	// Diverged means that a trial's learner met a NaN or an infinity.
	Diverged Status = "diverged"
	// Refused means that the learner or the env does not take a trial's settings together.
	Refused Status = "refused"
)

// Progress is how far a sweep or a study has come.
type Progress struct {
	// Ended and Count are numbers of a sweep's runs, or of a study's trials.
	Ended, Count int
	// Steps and Total are env steps, summed over the runs. A run that has ended counts as whole.
	// Total is 0 if a run has a time budget.
	Steps, Total   int
	StepsPerSecond float64
}

// tracker sums up the progress of runs that train side by side.
type tracker struct {
	show  func(Progress)
	began time.Time

	mu    sync.Mutex
	sum   Progress
	steps map[string]int // by folder
	taken int            // in this call, and not before it
}

func newTracker(show func(Progress), sum Progress) *tracker {
	return &tracker{show: show, began: time.Now(), sum: sum, steps: map[string]int{}}
}

// train trains a run, and follows its steps.
func (t *tracker) train(ctx context.Context, pool *runner.Pool, r runner.Run) error {
	return pool.Train(ctx, r, func(steps int) {
		t.mu.Lock()
		defer t.mu.Unlock()
		steps = min(steps, cmp.Or(r.Config.Steps, steps))
		if before, seen := t.steps[r.Folder.Dir]; seen {
			t.taken += steps - before
		}
		t.move(r, steps)
	})
}

// end counts a sweep's run, or the runs of a trial, as ended. It returns the number that have ended.
func (t *tracker) end(runs ...runner.Run) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum.Ended++
	for _, r := range runs {
		if r.Config.Time == 0 {
			t.move(r, r.Config.Steps)
		} else {
			t.move(r, t.steps[r.Folder.Dir])
		}
	}
	return t.sum.Ended
}

func (t *tracker) move(r runner.Run, steps int) {
	t.sum.Steps, t.steps[r.Folder.Dir] = t.sum.Steps+steps-t.steps[r.Folder.Dir], steps
	t.sum.StepsPerSecond = float64(t.taken) / max(time.Since(t.began).Seconds(), 1e-9)
	if t.show != nil {
		t.show(t.sum)
	}
}
