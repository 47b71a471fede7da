package sweep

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
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Pool trains runs of one learner on one env, as a sweep does, for a caller
// that decides on them as it goes. Its methods are safe for concurrent use.
type Pool struct {
	// Jobs is the most runs at a time, once the pool has started.
	Jobs int

	planning sync.Mutex
	planner  *planner
	learner  learner
	env      string

	executor executor
	inputs   *inputs
	closers  []func()
	slots    chan int // each free one's shift of the envs' numbers
	memory   *memory
}

// Setup is settings that have been checked, which make a run with any seed.
type Setup struct {
	Config  *experiment.Config
	variant *variant
}

// Spec returns the env's, unless that opens only on the cluster.
func (s Setup) Spec() (spec envs.Spec, known bool) { return s.variant.spec, !s.variant.unchecked }

// Numbered reports whether the envs get a number in place of "{index}".
func (s Setup) Numbered() bool { return s.variant.run("", 0).numbered() }

// NewPool takes at most one learner and one env from opts, and no seeds or grid. It writes nothing.
func NewPool(opts Options) (*Pool, error) {
	presets, err := readPresets(opts.Out)
	if err != nil {
		return nil, err
	}
	p := &Pool{}
	if p.planner, err = newPlanner(opts, presets); err != nil {
		return nil, err
	}
	names, envIDs, err := p.planner.subjects("tune ppo CartPole-v1 --config " + cmp.Or(opts.Config, "FILE"))
	if err != nil {
		return nil, err
	}
	if len(names) > 1 || len(envIDs) > 1 {
		return nil, usage.Errorf("got the learners %q and the envs %q; give one of each", names, envIDs)
	}
	algo, err := catalog.Find(names[0])
	p.learner, p.env = learner{Algo: algo, changes: opts.Changes}, envIDs[0]
	return p, err
}

// Search returns what the config file has under its search key, or nil.
func (p *Pool) Search() *yaml.Node { return p.planner.search }

// Preset returns the folder's own preset with changes, without the options' config file and changes.
func (p *Pool) Preset(changes ...string) (*experiment.Config, error) {
	p.planning.Lock()
	defer p.planning.Unlock()
	return (&experiment.Loader{Presets: p.planner.presets}).Config(slices.Concat(changes, []string{"algo=" + p.learner.Name})...)
}

// Prepare lays changes over the options' settings, opens the env and builds the learner.
func (p *Pool) Prepare(ctx context.Context, changes ...string) (Setup, error) {
	p.planning.Lock()
	defer p.planning.Unlock()
	l := p.learner
	l.changes = slices.Concat(l.changes, changes)
	v, err := p.planner.variant(ctx, l, p.env, nil)
	if err != nil {
		return Setup{}, err
	}
	return Setup{v.config, v}, v.obstacle
}

// Adopt is Prepare for a whole config, which the options' config file and changes do not touch.
func (p *Pool) Adopt(ctx context.Context, config experiment.Config) (Setup, error) {
	p.planning.Lock()
	defer p.planning.Unlock()
	config.Wrappers = slices.Clone(config.Wrappers)
	v, err := p.planner.check(ctx, p.learner, config.Env, nil, func(v *variant, _ learner, _ string) error {
		v.config = &config
		return nil
	})
	if err != nil {
		return Setup{}, err
	}
	return Setup{v.config, v}, v.obstacle
}

// Start locks the folder and those named below it, where the runs will lie. No
// more than most runs will ever wait at once, and they will be like the samples.
func (p *Pool) Start(ctx context.Context, folders []string, most int, samples ...Setup) error {
	opts := p.planner.Options
	for _, folder := range append([]string{""}, folders...) {
		lock, err := claim(ctx, filepath.Join(opts.Out, folder), opts.Log)
		if err != nil {
			return err
		}
		p.closers = append(p.closers, func() { _ = lock.Close() })
	}
	if err := p.checkInputs(samples); err != nil {
		return err
	}
	binary, err := os.Executable()
	if err = errors.Join(err, keepPresets(opts.Out, p.planner.presets)); err != nil {
		return err
	}
	runs := make([]*Run, max(most, len(samples)))
	for i := range runs {
		runs[i] = samples[i%len(samples)].variant.run("", 0)
	}
	if opts.Ray == "" {
		p.Jobs = opts.localJobs(runs, runtime.GOMAXPROCS(0), sysmem.Total())
		p.executor, p.memory = local{binary: binary, cores: max(runtime.GOMAXPROCS(0)/p.Jobs, 1)}, newMemory(sysmem.Total())
	} else {
		c, err := joinCluster(ctx, opts.Ray, runs[0].config.Python, binary, opts.Log)
		if err != nil {
			return err
		}
		p.closers = append(p.closers, func() { c.close(orphanGrace) })
		p.Jobs, p.executor, p.memory = opts.jobsForCores(runs, c.cores), c, newMemory(math.Inf(1)) // Ray sees to it
		fmt.Fprintf(opts.Log, "Joined Ray, which has %s\n", count(c.cores, "core"))
	}
	p.slots = make(chan int, p.Jobs)
	for slot := range p.Jobs {
		p.slots <- slot * numberSpan(runs)
	}
	return nil
}

func (p *Pool) checkInputs(samples []Setup) (err error) {
	if p.inputs, err = readInputs(p.planner.Out); err != nil {
		return err
	}
	for _, sample := range samples {
		if err := p.inputs.check(sample.Config); err != nil {
			return err
		}
	}
	return p.inputs.checkRecorded() // a trial may have searched for other files
}

// Close releases what Start took, whether or not that failed.
func (p *Pool) Close() {
	for _, release := range slices.Backward(p.closers) {
		release()
	}
}

// Train waits for its turn, and then begins or resumes the run in dir. Unless
// until is 0, the run pauses at its first row of metrics from that step on. If
// the learner diverges, the error matches algos.ErrNotFinite. No other
// run could succeed after one that matches [ErrDiskFull] or [ErrInputChanged].
func (p *Pool) Train(ctx context.Context, s Setup, seed uint64, dir string, until int, progress func(steps int)) error {
	r := s.variant.run("", seed)
	r.Dir, r.until = dir, until
	if err := r.inspect(); err != nil || r.Status == Skipped {
		return err
	}
	shift := <-p.slots
	defer func() { p.slots <- shift }()
	defer p.memory.take(processBytes + r.bufferBytes)()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.shiftNumbers(shift)
	err := r.do(ctx, p.executor, p.inputs, progress)
	if isDiskFull(err) {
		return usage.As(ErrDiskFull, err)
	}
	return err
}

// memory holds a run back until those under way leave room for it, or have all ended.
type memory struct {
	changed  *sync.Cond
	free     float64
	underWay int
}

func newMemory(bytes float64) *memory {
	return &memory{changed: sync.NewCond(new(sync.Mutex)), free: bytes}
}

func (m *memory) take(bytes float64) (release func()) {
	m.changed.L.Lock()
	defer m.changed.L.Unlock()
	for m.underWay > 0 && bytes > m.free {
		m.changed.Wait()
	}
	m.free, m.underWay = m.free-bytes, m.underWay+1
	return func() {
		m.changed.L.Lock()
		defer m.changed.L.Unlock()
		m.free, m.underWay = m.free+bytes, m.underWay-1
		m.changed.Broadcast()
	}
}
