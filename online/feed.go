package online

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// freshSteps is how many steps the learner takes from a batch before it may leave the rest for as many newer ones.
const freshSteps = 1024

// feed records the next segment. If there is none, it waits for one, but not past the next chore.
func (t *trainer) feed(ctx context.Context) (err error) {
	if t.take(); t.next < len(t.batch) {
		g := t.batch[t.next]
		defer g.free()
		t.next, t.used = t.next+1, t.used+g.steps
		return t.record(g)
	}
	var chore <-chan time.Time
	if t.changed {
		chore = time.After(time.Until(t.publishing.next))
	} else if t.live.Learner.Steps() > t.savedAt {
		chore = time.After(time.Until(t.saving.next))
	}
	select {
	case caughtUp := <-t.waiters:
		idle := false
		defer func() { caughtUp <- idle }()
		if t.take(); t.next == len(t.batch) { // Steps may have come just before the request.
			err = t.refresh()
			idle = err == nil
		}
	case <-t.wake:
	case <-chore:
	case <-ctx.Done():
	}
	return err
}

// take replaces the batch with the backlog if it is used up, or if the learner is falling behind.
// A batch is in random order, so that what is left of it is as any other part.
func (t *trainer) take() {
	rest := t.batch[t.next:]
	if len(rest) > 0 && t.used < freshSteps {
		return
	}
	t.mu.Lock()
	if len(rest) > 0 && t.ledger.backlog.steps < freshSteps {
		t.mu.Unlock()
		return
	}
	t.learnedUntil, t.takenAt = t.takenAt, t.now()
	t.batch, t.next, t.used = t.ledger.backlog.take(), 0, 0
	t.mu.Unlock()
	dropped := 0
	for _, g := range rest {
		dropped += g.steps
		g.free()
	}
	if dropped > 0 {
		t.count(&t.ledger.stats.DroppedSteps, dropped)
	}
	rand.Shuffle(len(t.batch), func(i, j int) { t.batch[i], t.batch[j] = t.batch[j], t.batch[i] })
}

// record gives the learner a segment's steps. Where one is left out, the step before it is truncated, and so bootstrapped from.
func (t *trainer) record(g *segment) error {
	x, open, stale := t.live.Experience, false, 0
	end := func(final envs.Observation, terminated bool) error {
		if !open {
			return nil
		}
		open = false
		return x.End(0, final, terminated)
	}
	for s := g.first; s != nil; s = s.next {
		usable := s.rewarded && (s.next != nil || g.final != nil || g.terminated)
		if usable && t.isStale(s) {
			usable, stale = false, stale+1
		}
		if !usable {
			if err := end(s.obs, false); err != nil {
				return err
			}
			continue
		}
		id, err := x.Record(0, s.obs, s.action)
		if err == nil {
			err = x.Reward(id, s.reward)
		}
		if open = true; err != nil {
			return err
		}
	}
	if stale > 0 {
		t.count(&t.ledger.stats.StaleSteps, stale)
	}
	if t.probe == nil {
		t.probe = new(envs.Observation)
	}
	if t.probe.CopyFrom(g.first.obs); g.final != nil {
		return end(g.final.obs, false)
	}
	return end(g.last.obs, true)
}

// isStale corrects an on-policy learner's steps for the age of the policy μ that took them. It keeps each with the
// chance min(1, π(a|s)/μ(a|s)), which on average weighs steps and cuts traces as V-trace does (Espeholt et al., 2018).
func (t *trainer) isStale(s *step) bool {
	if !t.behavior.OnPolicy {
		return false
	}
	return t.behavior.See(s.obs) != nil || rand.Float64() >= math.Exp(t.behavior.LogProb(s.action)-s.logProb)
}
