package online

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/decisionlog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	flushEvery = 100 * time.Millisecond
	// readBackBytes is the least of the end of the log that a run reads when it resumes.
	readBackBytes = 32 << 20
)

// readBack brings the ledger to where the log ends, so that its pending decisions can still get their
// rewards, and the backlog has what became complete after the checkpoint. It returns the highest ID that it saw.
// No decision from before the time since is still waiting.
func (l *ledger) readBack(dir string, spec envs.Spec, since, now int64) (lastID uint64, err error) {
	expireUntil := func(t int64) {
		for l.expire(t) {
			continue
		}
	}
	tail := max(readBackBytes, decisionlog.BytesSince(dir, time.Unix(0, since)))
	stored, err := decisionlog.Read(dir, tail, func(r *decisionlog.Record) error {
		lastID = max(lastID, r.ID)
		expireUntil(min(r.Time, l.learnedUntil)) // A timeout has no record, but the learner has had those before the checkpoint.
		expireUntil(r.Time)
		l.replay(r)
		return nil
	})
	if err == nil && stored.Action.Kind != "" && !decisionlog.SameSpaces(stored, spec) {
		err = usage.Errorf("%s is the log of a run with other spaces; move it away", dir)
	}
	expireUntil(l.learnedUntil)
	l.replay(&decisionlog.Record{Kind: decisionlog.Opened, Time: now})
	l.stats, l.learnedUntil = Stats{}, 0
	l.takeTraffic()
	return lastID, err
}

// replay repeats what a record tells. The log has no names of streams, so the IDs of episodes stand for them.
func (l *ledger) replay(r *decisionlog.Record) {
	stream := strconv.FormatUint(r.Episode, 36)
	e := l.streams[stream]
	switch r.Kind {
	case decisionlog.Decided:
		if e != nil && uint64(e.steps) != r.Step { // Some records were lost.
			l.cutOff(e, r.Time)
		}
		s := newStep(r.Observation)
		s.id, s.action, s.logProb = r.ID, append(s.action, r.Action...), r.LogProb
		l.decide(stream, s, r.Time)
		l.streams[stream].steps = int(r.Step) + 1
	case decisionlog.Rewarded:
		if s := l.pending[r.ID]; s != nil {
			l.reward(s, r.Reward, r.Time)
		}
	case decisionlog.Terminated, decisionlog.Truncated:
		if final := &r.Observation; e != nil && e.current.last.id == r.ID {
			if r.Kind == decisionlog.Terminated {
				final = nil
			}
			l.end(e, final, r.Time)
		}
	case decisionlog.Opened:
		for e := l.idle.oldest(); e != nil; e = l.idle.oldest() {
			l.cutOff(e.value, r.Time)
		}
	case decisionlog.Stopped: // What made the learner fail is among these.
		for _, g := range l.backlog.take() {
			g.free()
		}
	}
}

// keepLog writes the records and ends the waits that time out, until ctx ends.
func (l *Learner) keepLog(ctx context.Context) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for warned := map[string]bool{}; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for expired := true; expired; { // One wait at a time, so that Decide never waits long for the lock.
			l.mu.Lock()
			expired = l.ledger.expire(l.now())
			l.unlock()
		}
		l.flush()
		l.warn(warned)
	}
}

// flush writes the records so far. If it cannot, they are lost.
func (l *Learner) flush() {
	l.mu.Lock()
	block, records := l.ledger.unwritten, l.ledger.records
	l.ledger.unwritten, l.ledger.records, l.spare = l.spare[:0], 0, block
	l.mu.Unlock()
	if records == 0 {
		return
	}
	err := l.run.CheckOwner()
	if err == nil {
		err = l.writer.Write(block)
	}
	if err != nil {
		err = fmt.Errorf("writing the log of decisions: %w", err)
		l.count(&l.ledger.stats.UnloggedRecords, records)
	}
	l.report(&l.logErr, err)
}

// warn names each kind of loss the first time that it happens.
func (l *Learner) warn(warned map[string]bool) {
	stats := l.Stats()
	for _, w := range []struct {
		count int64
		text  string
	}{
		{stats.Evictions, "too many decisions are pending, so the oldest time out early; send rewards and end streams sooner, or raise the limit on pending decisions"},
		{stats.AbandonedStreams, `a stream was never ended, so nothing is learned from its last decision; end each stream, or use the stream "" for single decisions`},
		{stats.MissingRewards, "a decision got no reward in time; it is not learned from, unless a missing reward is set"},
		{stats.DroppedSteps, "decisions come faster than the learner takes them, so it learns from a random sample; the log has them all"},
	} {
		if w.count > 0 && !warned[w.text] {
			warned[w.text] = true
			l.run.Logf("warning: %s", w.text)
		}
	}
}
