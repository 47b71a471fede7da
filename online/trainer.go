package online

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	// divergedKL is the KL divergence of one update beyond which little is left of a policy of discrete
	// actions. A Gaussian that has become narrow passes any such limit with a move that does no harm.
	divergedKL = 10
	// A trained policy stays in charge for this many rounds of updates after Open. Under Adam, only
	// a wrong setting wrecks a policy at a stroke, and the signs of that may take some updates to show.
	onPolicyProbation, offPolicyProbation = 3, 64
)

var le = binary.LittleEndian

// actors are the forks of one behavior that no goroutine is using.
type actors struct {
	behavior *algos.Behavior
	free     chan *algos.Behavior
	size     int
}

func (a *actors) draw(obs envs.Observation) (action []float64, logProb float64, err error) {
	var b *algos.Behavior
	select {
	case b = <-a.free:
	default:
		b = a.behavior.Fork()
	}
	if err = b.See(obs); err == nil {
		action = make([]float64, a.size)
		b.Draw(action)
		logProb = b.LogProb(action)
	}
	select {
	case a.free <- b:
	default:
	}
	return action, logProb, err
}

// chore is a periodic job that takes at most a twentieth of the learner's time.
type chore struct {
	every time.Duration
	next  time.Time
}

func (c *chore) due() bool { return !time.Now().Before(c.next) }

func (c *chore) do(job func()) {
	start := time.Now()
	job()
	c.next = start.Add(max(c.every, 20*time.Since(start)))
}

// trainer feeds the backlog to the learner, and hands good policies to Decide. One goroutine runs it.
type trainer struct {
	*Learner
	live    *experiment.Live
	wake    chan struct{}
	waiters chan chan bool
	done    chan struct{}

	// batch is the segments taken at the time takenAt, of which those from next on are still to be learned from.
	batch      []*segment
	next, used int
	// The learner has had its turn at all that was complete by learnedUntil.
	takenAt, learnedUntil int64
	// waitingSince is the time of the oldest decision that awaited its reward at the last checkpoint.
	waitingSince int64

	// behavior is the latest that was good. Each new one must be able to act on probe, a recent observation.
	behavior *algos.Behavior
	probe    *envs.Observation
	// changed means that the learner has iterated since that behavior.
	changed bool
	// rounds counts those of updates since Open, and probation is how many must pass before a policy takes over.
	rounds, probation        int
	savedAt                  int
	publishing, saving, rows chore
}

// startTrainer gives Decide its first policy.
func (l *Learner) startTrainer(live *experiment.Live) error {
	t := &trainer{
		Learner: l, live: live, wake: make(chan struct{}, 1), waiters: make(chan chan bool), done: make(chan struct{}), savedAt: live.Learner.Steps(),
		publishing: chore{every: 50 * time.Millisecond}, saving: chore{5 * time.Second, time.Now().Add(5 * time.Second)},
	}
	if l.trainer = t; len(live.Snapshot) == 16 {
		t.learnedUntil, t.waitingSince = int64(le.Uint64(live.Snapshot)), int64(le.Uint64(live.Snapshot[8:]))
	}
	t.takenAt = t.learnedUntil
	l.steps.Store(int64(t.savedAt))
	// An iteration that ends before its first step still shows how the learner explores.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := live.Learner.Iterate(ended); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if err := t.publish(); err != nil {
		return usage.Mark(err)
	}
	if t.savedAt > 0 || algos.StatusOf(live.Learner).Pretrained {
		t.probation = map[bool]int{true: onPolicyProbation, false: offPolicyProbation}[t.behavior.OnPolicy]
	}
	return nil
}

// train runs until ctx ends or the learner fails. The folder then has the last state that was good.
func (t *trainer) train(ctx context.Context) {
	defer close(t.done)
	err := t.loop(ctx)
	if err == nil {
		t.logRow(ctx)
		err = t.save()
	}
	if err != nil {
		t.markFailure()
		t.report(&t.trainErr, nil) // The new error is logged even if it replaces another.
		t.report(&t.trainErr, fmt.Errorf("learning has stopped at step %d, and decisions go on with the last good policy: %w", t.live.Learner.Steps(), err))
	}
}

// markFailure keeps the steps so far from being learned again when the run resumes.
func (t *trainer) markFailure() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.log(&decisionlog.Record{Kind: decisionlog.Stopped, Time: t.now()})
}

func (t *trainer) loop(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // A learner's fault must not end the program that it serves.
			err = fmt.Errorf("the learner panicked: %v", cause)
		}
	}()
	for ctx.Err() == nil {
		report, err := t.live.Learner.Iterate(ctx)
		t.steps.Store(int64(t.live.Learner.Steps()))
		switch {
		case err == nil:
			err = t.iterated(ctx, report)
		case errors.Is(err, algos.ErrNeedsSteps):
			err = t.feed(ctx)
		case errors.Is(err, context.Canceled):
			err = nil
		}
		if err == nil {
			err = t.doChores()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trainer) iterated(ctx context.Context, report *algos.Report) error {
	for _, m := range report.Metrics {
		if m.Name == "charts/learning_rate" {
			t.rounds++
		} else if strings.HasSuffix(m.Name, "kl") && m.Value > divergedKL && !t.hasBox() {
			return fmt.Errorf("%w: one update moved the policy by a KL divergence of %.3g; try a lower learning_rate, or set target_kl", algos.ErrNotFinite, m.Value)
		}
	}
	own := *report
	own.Episodes, t.changed = nil, true // The learner takes each segment for an episode.
	if t.live.Record(&own); t.live.RowDue() && t.rows.due() {
		t.logRow(ctx)
	}
	if t.behavior.OnPolicy {
		return t.refresh()
	}
	return nil
}

func (t *trainer) hasBox() bool {
	return slices.ContainsFunc(t.spec.Action.Leaves(), func(l envs.Leaf) bool { return l.Kind == envs.KindBox })
}

func (t *trainer) doChores() (err error) {
	if t.changed && t.publishing.due() {
		t.publishing.do(func() { err = t.refresh() })
	}
	if err == nil && t.live.Learner.Steps() > t.savedAt && t.saving.due() {
		t.saving.do(func() { err = t.save() })
	}
	return err
}

// logRow spaces the rows further apart as the run goes on, up to a minute.
func (t *trainer) logRow(ctx context.Context) {
	t.mu.Lock()
	traffic := t.ledger.takeTraffic()
	t.mu.Unlock()
	t.Stats().addTo(&traffic)
	t.rows.every = min(time.Since(t.opened)/100, time.Minute)
	t.rows.do(func() { _ = t.live.LogRow(ctx, &traffic) }) // It fails only if the folder is lost, which saving reports.
}

// publish gives Decide the learner's present policy, unless that is unfit.
func (t *trainer) publish() error {
	behavior, err := algos.BehaviorOf(t.live.Learner)
	if err != nil {
		return err
	}
	// Forks are made and warmed up here, so that Decide seldom has to.
	cores := runtime.GOMAXPROCS(0)
	a := &actors{behavior, make(chan *algos.Behavior, 4*cores), t.spec.Action.Size()}
	for range min(cores+1, 8) {
		fork := behavior.Fork()
		if t.probe != nil && fork.See(*t.probe) != nil {
			return algos.ErrUnsettled
		}
		a.free <- fork
	}
	if t.behavior, t.changed = behavior, false; !t.onProbation() {
		t.actors.Store(a)
	}
	return nil
}

func (t *trainer) onProbation() bool { return t.rounds > 0 && t.rounds < t.probation }

// refresh publishes a policy that has changed. It holds back one that may yet recover, and fails for one that cannot.
func (t *trainer) refresh() error {
	if !t.changed {
		return nil
	}
	err := t.publish()
	if errors.Is(err, algos.ErrUnsettled) {
		t.report(&t.trainErr, fmt.Errorf("decisions go on with the last good policy, since %w", err))
		return nil
	} else if err == nil {
		t.report(&t.trainErr, nil)
		if !t.onProbation() {
			t.count(&t.ledger.stats.PolicyUpdates, 1)
		}
	}
	return err
}

// save writes a checkpoint if its policy is fit for Decide. Learning goes on if the disk fails.
func (t *trainer) save() error {
	if err := t.refresh(); err != nil || t.changed || t.onProbation() { // The log has what is then left unsaved.
		return err
	}
	t.mu.Lock()
	t.waitingSince = t.ledger.waitingSince(t.now())
	t.mu.Unlock()
	t.live.Snapshot = le.AppendUint64(le.AppendUint64(nil, uint64(t.learnedUntil)), uint64(t.waitingSince))
	err := t.live.Save()
	if t.report(&t.saveErr, err); err == nil {
		t.savedAt = t.live.Learner.Steps()
	}
	return nil
}
