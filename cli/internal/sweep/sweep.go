// Package sweep trains learners × envs × settings × seeds, each run in a
// process of its own, on this machine or on a Ray cluster. Its folder is its
// only record, so the same call continues a sweep however it was stopped.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Options describe a sweep. The lists are as typed on the command line.
type Options struct {
	Algos, Envs, Seeds []string
	// Grid has KEY=A,B pairs, and Changes has KEY=VALUE pairs for every run.
	Grid, Changes []string
	// Config is the path of a YAML file of settings, or empty.
	Config string
	Out    string
	// Jobs is the most runs at a time; 0 means as many as the cores allow.
	// Fewer go if memory is short.
	Jobs int
	// Ray is the address of a cluster; empty means this machine.
	Ray string
	// Track names the trackers that each run is mirrored to.
	Track []string
	// Log receives a line for each run, and must be safe for concurrent use.
	Log io.Writer
	// Progress is called a few times a second, one call at a time.
	Progress func(Progress)
}

// executor takes a run to its end, or saves it once ctx ends.
type executor interface {
	run(ctx context.Context, r *Run, log *os.File, progress func(steps int)) error
}

// Do checks the whole sweep, and then does what its folder lacks. An error
// means that no run began; what became of each is in the report.
func Do(ctx context.Context, opts Options) (*Report, error) {
	if opts.Ray != "" && len(opts.Track) > 0 {
		return nil, usage.Errorf("--track does not work with --ray, since the nodes lack this machine's logins and stores; "+
			"leave it out, and afterwards send each run with: %s resume RUN --track %s", program.Name(), strings.Join(opts.Track, ","))
	}
	presets, err := readPresets(opts.Out)
	if err != nil {
		return nil, err
	}
	runs, err := plan(ctx, opts, presets)
	if err != nil {
		return nil, err
	}
	lock, err := claim(ctx, opts.Out, opts.Log)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	inputs, err := readInputs(opts.Out)
	if err != nil {
		return nil, err
	}
	var configs []*experiment.Config
	for _, r := range runs {
		if r.Seed == runs[0].Seed { // the other seeds read the same files
			configs = append(configs, &r.config)
		}
	}
	if err := inputs.check(configs...); err != nil {
		return nil, err
	}
	if err := keepPresets(opts.Out, presets); err != nil {
		return nil, err
	}
	noteWithheld(opts.Log, runs)
	report := &Report{Out: opts.Out, Runs: runs}
	pending := report.survey(opts.Log)
	if report.Count(Skipped) > 0 && len(opts.Track) > 0 {
		fmt.Fprintf(opts.Log, "note: --track leaves out the skipped runs; send one that a tracker lacks with: %s resume RUN --track %s\n",
			program.Name(), strings.Join(opts.Track, ","))
	}
	if len(pending) == 0 {
		return report, nil
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var e executor
	var jobs int
	where := ""
	if opts.Ray == "" {
		jobs = opts.localJobs(pending, runtime.GOMAXPROCS(0), sysmem.Total())
		e = local{binary, max(runtime.GOMAXPROCS(0)/jobs, 1), opts.Track}
	} else {
		c, err := joinCluster(ctx, opts.Ray, pending[0].config.Python, binary, opts.Log)
		if err != nil {
			return nil, err
		}
		defer c.close(orphanGrace)
		e, jobs, where = c, opts.jobsForCores(pending, c.cores), fmt.Sprintf(" on Ray's %s", count(c.cores, "core"))
	}
	fmt.Fprintf(opts.Log, "Training %s, %d at a time%s, in %s\n", count(len(pending), "run"), jobs, where, opts.Out)
	work(ctx, e, inputs, pending, jobs, newTracker(pending, opts))
	return report, nil
}

// survey inspects the folders, tells what it found, and returns the runs to do.
func (rep *Report) survey(log io.Writer) (pending []*Run) {
	for _, r := range rep.Runs {
		if r.Status == Unfinished {
			if err := r.inspect(); err != nil {
				r.fail(err)
			}
		}
		if r.Status == Unfinished {
			pending = append(pending, r)
		}
	}
	if n := rep.Count(Skipped); n > 0 {
		fmt.Fprintf(log, "Skipping %s finished before\n", count(n, "run"))
	}
	if rep.Count(Failed) > 0 && len(pending) > 0 {
		fmt.Fprintf(log, "Leaving out %s:%s\n", count(rep.Count(Failed), "run"), rep.causes())
	}
	return pending
}

func work(ctx context.Context, e executor, in *inputs, runs []*Run, jobs int, t *tracker) {
	queue := make(chan *Run, len(runs))
	for _, r := range runs {
		queue <- r
	}
	close(queue)
	var group sync.WaitGroup
	span := numberSpan(runs)
	for slot := range jobs {
		group.Go(func() {
			for r := range queue {
				if ctx.Err() != nil {
					return
				}
				r.shiftNumbers(slot * span)
				if err := r.do(ctx, e, in, func(steps int) { t.advance(r, steps) }); err != nil && ctx.Err() == nil {
					r.fail(err)
				}
				t.end(r)
			}
		})
	}
	group.Wait()
}

func (r *Run) do(ctx context.Context, e executor, in *inputs, progress func(steps int)) error {
	if err := in.check(&r.config); err != nil { // each run reads its files anew
		return err
	}
	defer in.check(&r.config) //nolint:errcheck // this finds the files that the run wrote; the next run reports any other change
	if err := os.MkdirAll(r.Dir, 0o777); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(r.Dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()
	r.Log = log.Name()
	if err := e.run(ctx, r, log, progress); err != nil || r.until > 0 {
		return scrub(err, &r.config)
	}
	if err := r.inspect(); r.Result == nil {
		return cmp.Or(err, errors.New("it ended without a result"))
	}
	r.Status = Finished
	return nil
}
