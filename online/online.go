// Package online learns from the traffic of a running program, which has its own loop and no env to step.
//
//	l, err := online.Open(dir, spec, online.Config{Algo: "dqn"}) // resumes if dir holds a run
//	d, err := l.Decide(stream, obs)                              // from any goroutine
//	err = l.Reward(d.ID, r)                                      // late, and in any order
//	err = l.End(stream, finalObs, terminated)
//
// The learner trains in the background, and dir is an ordinary run folder. docs/online.md is the guide.
package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// These match, by [errors.Is], the errors that a sound program may meet.
var (
	// ErrClosed is the error of any call after [Learner.Close].
	ErrClosed = errors.New("the online learner is closed")
	// ErrNotPending is for a reward or an end that nothing waits for: it came twice, too late, or after a restart.
	ErrNotPending = errors.New("it is ignored")
)

const (
	maxStreamName = 256
	// rewardsRemembered is how many of the latest decisions a repeated reward is told from a late one for.
	rewardsRemembered = 1 << 22
)

// Decision is what to do, and what its reward refers to.
type Decision struct {
	// ID is unique in the run, also across restarts. It is above 0 and below 2⁵³, so a float64 holds it.
	ID uint64
	// Action is in the env's units, as [envs.Env] takes it. It belongs to the caller.
	Action []float64
	// Probability is the chance that the action had, exploration included. For a Box it is a density,
	// and 0 if the learner is set to add no noise.
	Probability float64
}

// Learner decides, and learns from what follows. Any number of goroutines may call its methods.
type Learner struct {
	spec   envs.Spec
	check  *envs.Checker
	run    *experiment.Live
	opened time.Time
	actors atomic.Pointer[actors]
	steps  atomic.Int64

	// mu guards these, and is never held during an update or a write.
	mu                        sync.Mutex
	ledger                    *ledger
	firstID, nextID           uint64
	rewarded                  []uint64 // It has a bit for each of the latest decisions.
	closed                    bool
	trainErr, logErr, saveErr error

	trainer *trainer
	writer  *decisionlog.Writer
	spare   []byte // The ledger's records go here after the next flush.
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing func() error
}

// Open starts a run in dir, or resumes the one that dir holds. The spec needs only its Observation and its Action.
// Errors that the caller can put right match [experiment.ErrSetup].
func Open(dir string, spec envs.Spec, config Config) (_ *Learner, err error) {
	if dir == "" {
		return nil, usage.Errorf("an online run needs a folder; name one")
	} else if spec, err = config.complete(spec); err != nil {
		return nil, usage.Mark(err)
	}
	fresh, resumed, err := config.changes()
	if err != nil {
		return nil, err
	}
	if config, err = config.withDefaults(spec); err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil { // The program may change its folder later.
		return nil, err
	}
	l := &Learner{spec: spec, check: envs.NewChecker(spec), ledger: newLedger(&config), rewarded: make([]uint64, rewardsRemembered/64)}
	newConfig := func() (*experiment.Config, error) {
		return experiment.NewConfig(config.Algo, experiment.LiveEnv, fresh...)
	}
	opts := experiment.Options{Dir: dir, Log: config.Log, Network: config.Network}
	if l.run, err = experiment.OpenLive(context.Background(), spec, newConfig, resumed, opts, l.startTrainer); err != nil {
		return nil, err
	}
	if err := l.openLog(filepath.Join(dir, decisionlog.Folder), config.MaxLogBytes); err != nil {
		return nil, errors.Join(err, l.run.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop, l.closing = stop, sync.OnceValue(l.close)
	l.workers.Go(func() { l.trainer.train(ctx) })
	l.workers.Go(func() { l.keepLog(ctx) })
	return l, nil
}

// openLog reads the end of the log back, and begins this process's part of it.
func (l *Learner) openLog(dir string, limit int64) (err error) {
	// A killed process has given out IDs that the log lacks, but never this many.
	const gap = 1 << 28
	l.opened, l.ledger.learnedUntil = time.Now(), l.trainer.learnedUntil
	now := l.now()
	lastID, err := l.ledger.readBack(dir, l.spec, l.trainer.waitingSince, now)
	if err != nil {
		return err
	}
	// The clock keeps IDs apart even if the log has been deleted, and the log does if the clock has gone back.
	l.firstID = max(uint64(l.opened.UnixMicro()), lastID+gap)
	l.nextID, l.ledger.codec = l.firstID, decisionlog.NewCodec(l.spec)
	if l.writer, err = decisionlog.NewWriter(dir, l.spec, limit); err != nil {
		return err
	}
	l.ledger.log(&decisionlog.Record{Kind: decisionlog.Opened, Time: now, ID: l.firstID})
	l.flush()
	return nil
}

// now returns the nanoseconds since 1970, by a clock that never goes back.
func (l *Learner) now() int64 { return l.opened.UnixNano() + int64(time.Since(l.opened)) }

// unlock releases mu, and wakes the trainer if it has work.
func (l *Learner) unlock() {
	work := l.ledger.backlog.steps > 0
	if l.mu.Unlock(); work {
		select {
		case l.trainer.wake <- struct{}{}:
		default:
		}
	}
}

// Spec returns the spaces.
func (l *Learner) Spec() envs.Spec { return l.spec }

// Decide chooses an action for an observation, among those that its mask allows. It never waits for an update or the disk.
//
// The stream names the episode that the decision belongs to, and the first decision with a name opens it.
// The observation is also the outcome of that stream's previous decision. The stream "" is
// for a decision that is a whole episode, as in a contextual bandit, and needs no End.
func (l *Learner) Decide(stream string, obs envs.Observation) (Decision, error) {
	if len(stream) > maxStreamName {
		return Decision{}, fmt.Errorf("the stream's name has %d bytes; it may have %d", len(stream), maxStreamName)
	}
	action, logProb, err := l.actors.Load().draw(obs)
	if err != nil {
		return Decision{}, err
	}
	d, s := Decision{Action: action}, newStep(obs)
	if s.action, s.logProb = append(s.action, action...), logProb; !math.IsNaN(logProb) {
		d.Probability = math.Exp(logProb)
	}
	l.mu.Lock()
	defer l.unlock()
	if l.closed {
		return Decision{}, ErrClosed
	}
	d.ID, s.id, l.nextID = l.nextID, l.nextID, l.nextID+1
	word, bit := l.rewardedBit(d.ID)
	*word &^= bit
	l.ledger.decide(stream, s, l.now())
	return d, nil
}

func (l *Learner) rewardedBit(id uint64) (word *uint64, bit uint64) {
	return &l.rewarded[id%rewardsRemembered/64], 1 << (id % 64)
}

// Reward gives a decision its reward, at any time within [Config.RewardTimeout]: also after its stream's End, and after a restart.
// The first finite reward counts. Any other is refused and counted, and changes nothing.
func (l *Learner) Reward(id uint64, reward float64) error {
	l.mu.Lock()
	defer l.unlock()
	s, stats := l.ledger.pending[id], &l.ledger.stats
	word, bit := l.rewardedBit(id)
	switch recent := id >= l.firstID && id < l.nextID && l.nextID-id <= rewardsRemembered; {
	case l.closed:
		return ErrClosed
	case !isReward(reward):
		stats.InvalidRewards++
		return fmt.Errorf("the reward of decision %d is %v; it must be a finite float32", id, reward)
	case s == nil && recent && *word&bit != 0:
		stats.RepeatedRewards++
		return fmt.Errorf("decision %d has its reward already, and this is another; %w", id, ErrNotPending)
	case s == nil:
		stats.LateRewards++
		return fmt.Errorf("no decision with the ID %d waits for a reward, so this one has come too late or twice; %w", id, ErrNotPending)
	case recent:
		*word |= bit
	}
	l.ledger.reward(s, reward, l.now())
	return nil
}

// End ends a stream's episode, whose name is then free for another. The episode terminated if no reward could
// follow, and final is then not used. Otherwise it is truncated, and final is the outcome of its last decision.
func (l *Learner) End(stream string, final envs.Observation, terminated bool) error {
	outcome := &final
	if terminated {
		outcome = nil
	} else if err := l.checkFinal(outcome); err != nil {
		return fmt.Errorf("the final %w", err)
	}
	l.mu.Lock()
	defer l.unlock()
	e := l.ledger.streams[stream]
	if l.closed {
		return ErrClosed
	} else if e == nil {
		return fmt.Errorf("the stream %.40q is not open, so its end has come too late or twice, or before any decision; %w", stream, ErrNotPending)
	}
	l.ledger.end(e, outcome, l.now())
	return nil
}

func (l *Learner) checkFinal(final *envs.Observation) (err error) {
	if err = l.check.Observation(*final); err == nil {
		_, err = l.check.MaskOf(*final, new([]bool))
	}
	if err == nil && l.check.Stuck(final.Mask) { // The learner bootstraps from the best of some action.
		final.Mask = nil
	}
	return err
}

// Wait returns once the learner has taken all the complete steps, and Decide has its latest policy. A simulation that
// is faster than the learner can call it, so that no step is dropped. It returns [Learner.Err] if the learner has stopped.
func (l *Learner) Wait(ctx context.Context) error {
	for caughtUp := make(chan bool, 1); ; {
		select {
		case l.trainer.waiters <- caughtUp:
			if <-caughtUp {
				return nil
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.trainer.done:
			return cmp.Or(l.Err(), ErrClosed)
		}
	}
}

// Err reports what is wrong in the background just now: a learner that has diverged, or a disk that
// does not take the log or the checkpoint. Decide goes on in spite of those, with the last good policy.
func (l *Learner) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.trainErr, l.logErr, l.saveErr)
}

// report sets one of the errors behind Err, and logs it unless that one was set already.
func (l *Learner) report(slot *error, err error) {
	l.mu.Lock()
	isNew := err != nil && *slot == nil
	*slot = err
	if l.mu.Unlock(); isNew {
		l.run.Logf("error: %v", err)
	}
}

// Close stops the learner, saves the run and releases its folder. It returns [Learner.Err]. Open
// streams are cut off. Decisions that await their rewards can still get them once the run is opened again.
func (l *Learner) Close() error { return l.closing() }

func (l *Learner) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.stop()
	l.workers.Wait()
	l.flush()
	return errors.Join(l.Err(), l.writer.Close(), l.run.Close())
}
