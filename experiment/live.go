package experiment

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// LiveEnv is the env in the config of a [Live] run, and so the name of its section in the presets.
const LiveEnv = "online"

// Live is an open run that has no env and no last step. Its owner records the steps, calls the learner's
// Iterate, and says when to log and to save. Package online is such an owner, and most programs should use that.
type Live struct {
	Learner algos.Learner
	// Experience has one stream.
	Experience *algos.Experience
	// Snapshot is the owner's part of a checkpoint.
	Snapshot []byte

	run *run
}

// OpenLive starts a run of config in opts.Dir. If that holds a run already, it resumes that with changes instead, as [Resume] does.
// Config is called only for a new run. Before the folder is changed, check may refuse the run.
func OpenLive(ctx context.Context, spec envs.Spec, config func() (*Config, error), changes []string, opts Options, check func(*Live) error) (_ *Live, err error) {
	r := newRun(Config{}, opts)
	l := &Live{run: r}
	r.live, r.spec = l, spec
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	if store.At(opts.Dir).Has(store.ConfigFile) {
		if r.folder, err = store.Lock(opts.Dir); err == nil {
			err = r.reopen(ctx, changes)
		}
	} else {
		err = l.create(ctx, config)
	}
	if err == nil {
		err = check(l)
	}
	if err == nil && r.folder == nil {
		r.folder, err = store.Create(opts.Dir, store.Name(r.config.Algo, LiveEnv, r.config.Seed))
	}
	if err != nil {
		return nil, err
	}
	return l, l.begin()
}

func (l *Live) create(ctx context.Context, config func() (*Config, error)) error {
	c, err := config()
	if err != nil {
		return err
	}
	l.run.config = *c
	if err := store.At(l.run.opts.Dir).CheckFree(); err != nil {
		return err
	}
	return l.run.open(ctx)
}

// checkLive refuses to resume a live run as one with envs, and the reverse.
func (r *run) checkLive(stored *Config) error {
	switch wasLive := stored.Env == LiveEnv; {
	case wasLive && r.live == nil:
		return usage.Errorf("%s is an online run, which has no env to train on; continue it with the program or the learn command that began it", r.folder.Dir)
	case !wasLive && r.live != nil:
		return usage.Errorf("%s holds a run that is not online; choose another folder, and start from this one with init_from", r.folder.Dir)
	}
	return nil
}

// open is the part of [run.open] that follows the hooks.
func (l *Live) open(ctx context.Context, from *origin) (err error) {
	r, c := l.run, &l.run.config
	if c.named() {
		return usage.Errorf("network and aux_loss are not supported for online runs; leave them out, and start from a run that has none")
	}
	if l.Experience, err = algos.NewExperience(r.spec, 1); err != nil {
		return usage.Mark(err)
	}
	r.experience = l.Experience
	err = r.openLearner(ctx, from)
	l.Learner, r.driver = r.learner, liveDriver{l}
	return err
}

// begin brings the folder into line with the run, as [run.begin] does.
func (l *Live) begin() (err error) {
	r := l.run
	if err := r.saveDefinition(); err != nil {
		return err
	}
	if err := r.folder.LockErr; err != nil {
		r.logf("warning: the run folder is not locked (%v), so a second process can take the run over", err)
	}
	if r.table, err = r.folder.OpenLog(r.state.LoggedAt, r.state.UnwrittenRows, r.warn); err != nil {
		return err
	}
	r.warn(r.recordVersions())
	r.loadHealth()
	if r.clock = time.Now(); r.restoring {
		return nil
	}
	return l.Save() // The folder so has a policy from the start, and needs init_from no more.
}

// Dir returns the run folder.
func (l *Live) Dir() string { return l.run.folder.Dir }

// Logf writes a line to the run's log. Any goroutine may call it.
func (l *Live) Logf(format string, args ...any) { l.run.logf(format, args...) }

// CheckOwner reports whether the folder has been deleted or taken over. Any goroutine may call it.
func (l *Live) CheckOwner() error { return l.run.folder.CheckOwner() }

// Record adds a report to the next row of metrics.
func (l *Live) Record(report *algos.Report) { l.run.record(report) }

// RowDue reports whether the learner has taken log_every steps since the last row.
func (l *Live) RowDue() bool { return l.run.due(l.run.state.LoggedAt, l.run.config.LogEvery) }

// LogRow writes a row of metrics, which includes a report of the owner's, unless the learner has taken no step since the last.
func (l *Live) LogRow(ctx context.Context, report *algos.Report) error {
	if l.Learner.Steps() == l.run.state.LoggedAt {
		return nil
	}
	l.tick()
	l.run.record(report)
	l.run.state.Window.AddReward(report.Reward, report.Steps)
	return l.run.logRow(ctx)
}

func (l *Live) tick() {
	r, now := l.run, time.Now()
	r.state.TrainSeconds, r.clock = r.state.TrainSeconds+now.Sub(r.clock).Seconds(), now
}

// Save writes the checkpoint and the policy.
func (l *Live) Save() error {
	l.tick()
	return l.run.save(true)
}

// Close draws the learning curve, and releases the learner and the folder. It saves nothing.
func (l *Live) Close() error {
	err := l.CheckOwner()
	if err == nil {
		l.run.drawCurve()
	}
	return cmp.Or(l.run.close(), err)
}

// liveDriver keeps the owner's snapshot.
type liveDriver struct{ *Live }

func (d liveDriver) iterate(ctx context.Context) (*algos.Report, error) {
	return d.Learner.Iterate(ctx)
}

func (d liveDriver) snapshot() ([]byte, error) { return d.Snapshot, nil }

func (d liveDriver) restore(snapshot []byte) (exact bool, err error) {
	d.Snapshot = snapshot
	return true, nil
}
