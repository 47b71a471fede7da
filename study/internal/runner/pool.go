package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study/internal/report"
)

const (
	// A pool holds [store.SweepLockFile], and its worker processes share jobsLock.
	jobsLock = ".jobs.lock"
	lockPoll = 20 * time.Millisecond
	// processBytes is the memory allowed for a run, apart from its buffers.
	processBytes = 100e6
)

// Pool trains the runs of a folder, a limited number at a time. Train is safe for concurrent use.
type Pool struct {
	Options
	planner *Planner
	inputs  *inputs
	closers []func() error

	// train takes a job to its end, or saves its run once ctx ends.
	train func(ctx context.Context, j job, log *os.File, progress func(steps int)) error
	// slots has an item for each run that may start: the shift of its envs' numbers.
	slots chan int
	// memory holds a run back until those under way leave room for it.
	memory      *semaphore.Weighted
	memoryBytes float64
}

// Open locks the folder and the named subfolders, and refuses inputs that have changed since its runs began.
func (p *Planner) Open(ctx context.Context, subfolders []string, setups ...*Setup) (*Pool, error) {
	pool := &Pool{Options: p.Options, planner: p}
	if err := pool.open(ctx, p, subfolders, setups); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

func (p *Pool) open(ctx context.Context, planner *Planner, subfolders []string, setups []*Setup) (err error) {
	for _, name := range append([]string{""}, subfolders...) {
		if err := p.lock(ctx, filepath.Join(p.Out, name)); err != nil {
			return err
		}
	}
	if p.inputs, err = readInputs(p.Out); err != nil {
		return err
	}
	var sources []source
	for _, s := range setups {
		sources = append(sources, sourcesOf(s.Config)...)
	}
	if len(subfolders) > 0 { // A trial may have searched for other files than its start has.
		sources = append(sources, p.inputs.recorded()...)
	}
	presets, err := planner.Loader.Presets.MarshalText()
	if err = cmp.Or(err, p.inputs.check(sources)); err != nil {
		return err
	}
	return planner.folder.Save(presets)
}

// newLock returns a lock that a teammate can take too, since whoever can read the file can lock it.
func newLock(dir, name string) *flock.Flock {
	return flock.New(filepath.Join(dir, name), flock.SetPermissions(0o644))
}

// lock takes a folder, and waits for the workers that a killed pool left, which
// are saving their runs. Where there are no locks, it goes on without one.
func (p *Pool) lock(ctx context.Context, dir string) error {
	if run := store.At(dir); run.Has(store.ConfigFile) && run.Has(store.MetricsFile) {
		return usage.Errorf("%s is the folder of one run; give --out a folder for many", dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return usage.Errorf("cannot make the sweep's folder: %w; choose another with --out", err)
	}
	own, jobs := newLock(dir, store.SweepLockFile), newLock(dir, jobsLock)
	defer jobs.Close()
	p.closers = append(p.closers, own.Close)
	if locked, err := own.TryLock(); err != nil {
		p.Log.Printf("warning: cannot lock %s (%v); see that no other sweep writes there", dir, err)
	} else if !locked {
		return usage.Errorf("another sweep or study is writing %s; wait for it, or stop it", dir)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*orphanGrace)
	defer cancel()
	if _, err := jobs.TryLockContext(ctx, lockPoll); err != nil && ctx.Err() != nil {
		return fmt.Errorf("waiting for an earlier sweep's runs in %s to end: %w", dir, err)
	}
	return nil
}

// Close leaves the cluster and releases the locks.
func (p *Pool) Close() {
	for _, release := range slices.Backward(p.closers) {
		_ = release()
	}
}

// Start sets p.Jobs to the number of runs that go at a time. It takes the setup of each run that is to come, or of one like it.
func (p *Pool) Start(ctx context.Context, runs []*Setup) error {
	if p.Ray == "" {
		p.memoryBytes = sysmem.Total()
		p.Jobs = p.jobsFor(runs, runtime.GOMAXPROCS(0))
		p.train = p.trainHere
		if len(p.Worker) > 0 {
			p.train = p.trainInWorker
		}
	} else {
		cluster, err := p.joinCluster(ctx, runs[0].Config.Python)
		if err != nil {
			return err
		}
		p.Log.Printf("Joined Ray, which has %s", report.Count(cluster.cores, "core"))
		p.closers = append(p.closers, func() error { return cluster.close(orphanGrace) })
		p.train, p.memoryBytes = cluster.train, math.Inf(1) // Ray sees to the memory.
		p.Jobs = p.jobsFor(runs, cluster.cores)
	}
	p.memoryBytes = min(p.memoryBytes, 1<<62)
	p.memory, p.slots = semaphore.NewWeighted(int64(p.memoryBytes)), make(chan int, p.Jobs)
	for slot := range p.Jobs {
		p.slots <- slot * numberSpan(runs)
	}
	return nil
}

// cores returns the number of cores that the settings ask for.
func (s *Setup) cores() int { return max(s.Config.Threads, min(s.Config.Workers, s.Config.Envs), 1) }

// jobsFor returns how many of the runs fit the cores and the memory. It counts the largest runs, since any may come together.
func (p *Pool) jobsFor(runs []*Setup, cores int) int {
	widest := slices.MaxFunc(runs, func(a, b *Setup) int { return a.cores() - b.cores() })
	wanted, need := min(len(runs), cmp.Or(p.Jobs, max(cores/widest.cores(), 1))), 0.0
	largest := slices.SortedFunc(slices.Values(runs), func(a, b *Setup) int { return cmp.Compare(b.bufferBytes, a.bufferBytes) })
	for jobs, s := range largest[:wanted] {
		if need += processBytes + s.bufferBytes; jobs > 0 && need > p.memoryBytes {
			p.Log.Printf("warning: %d runs at a time would need %.1f GB, but there are %.1f GB of memory, so it is %d at a time, not %d; "+
				"for more, lower buffer_size or n_steps", jobs+1, need/1e9, p.memoryBytes/1e9, jobs, wanted)
			return jobs
		}
	}
	return wanted
}

// Numbered reports whether the envs get a number in place of "{index}".
func (s *Setup) Numbered() bool {
	return s.Config.FirstIndex != nil && (s.Config.EnvArgs.Numbered() || s.Config.EvalEnvArgs.Numbered())
}

// numberSpan returns the length of a range that holds the numbers of any of the
// runs. Each run takes one for every copy of its env, and one for its evaluation.
func numberSpan(runs []*Setup) int {
	first, end := math.MaxInt, 0
	for _, s := range runs {
		if s.Numbered() {
			first, end = min(first, *s.Config.FirstIndex), max(end, *s.Config.FirstIndex+s.Config.Envs+1)
		}
	}
	return max(end-first, 0)
}

// Train waits for its turn, and then begins or resumes a run, unless that has finished. If the learner diverges,
// the error matches algos.ErrNotFinite. No other run could succeed after [IsDiskFull] or [ErrInputChanged].
func (p *Pool) Train(ctx context.Context, r Run, progress func(steps int)) error {
	if result, err := r.Inspect(); result != nil || err != nil {
		return err
	}
	shift := <-p.slots
	defer func() { p.slots <- shift }()
	bytes := int64(min(processBytes+r.bufferBytes, p.memoryBytes))
	if p.memory.Acquire(ctx, bytes) != nil {
		return context.Cause(ctx)
	}
	defer p.memory.Release(bytes)
	if err := p.inputs.check(sourcesOf(r.Config)); err != nil { // Each run reads its files anew.
		return err
	}
	if err := cmp.Or(p.giveModules(ctx, r), os.MkdirAll(r.Folder.Dir, 0o777)); err != nil {
		return err
	}
	log, err := os.OpenFile(r.Folder.Path(LogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()
	j := job{r, r.config()}
	if r.Numbered() {
		j.config.FirstIndex = new(*r.Config.FirstIndex + shift)
	}
	err = p.train(ctx, j, log, progress)
	_ = p.inputs.check(sourcesOf(r.Config)) // This finds the files that the run wrote. The next run reports any other change.
	if err == nil && r.Until == 0 && readResult(r.Folder) == nil {
		err = errors.New("it ended without a result")
	}
	return scrub(err, r.Config)
}
