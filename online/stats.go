package online

import (
	"iter"
	"reflect"

	"github.com/gymbridge/gymbridge/algos"
)

// Stats are a learner's counters. All but Steps start from 0 at each [Open].
type Stats struct {
	Decisions int64 `json:"decisions"`
	// Steps counts the decisions that the whole run has learned from, and PolicyUpdates the policies that have taken over.
	Steps         int64 `json:"steps"`
	PolicyUpdates int64 `json:"policy_updates"`
	// These say how many decisions await their rewards just now, and how many streams are open.
	PendingRewards int64 `json:"pending_rewards"`
	OpenStreams    int64 `json:"open_streams"`

	// MissingRewards never came in time. The other three were refused: for a decision that had
	// its reward, for one that no longer waited or never did, and for not being finite.
	MissingRewards  int64 `json:"missing_rewards"`
	RepeatedRewards int64 `json:"repeated_rewards"`
	LateRewards     int64 `json:"late_rewards"`
	InvalidRewards  int64 `json:"invalid_rewards"`
	// AbandonedStreams were never ended. Evictions counts the waits of either kind that [Config.MaxPending] cut short.
	AbandonedStreams int64 `json:"abandoned_streams"`
	Evictions        int64 `json:"evictions"`
	// DroppedSteps came faster than the learner could take them. StaleSteps were left out by an
	// on-policy learner, whose policy had since made their actions less likely.
	DroppedSteps int64 `json:"dropped_steps"`
	StaleSteps   int64 `json:"stale_steps"`
	// UnloggedRecords are the decisions, rewards and ends that the disk did not take.
	UnloggedRecords int64 `json:"unlogged_records"`
}

// Stats returns the counters. It also works after Close.
func (l *Learner) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.ledger.stats
	s.Steps, s.PendingRewards, s.OpenStreams = l.steps.Load(), int64(len(l.ledger.pending)), int64(len(l.ledger.streams))
	return s
}

// count adds to one of the ledger's counters.
func (l *Learner) count(counter *int64, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*counter += int64(n)
}

// addTo gives a report the counters, under their names in JSON.
func (s Stats) addTo(report *algos.Report) {
	for name, value := range s.all() {
		if name != "steps" {
			report.Add("online/"+name, float64(value))
		}
	}
}

func (s Stats) all() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for field, value := range reflect.ValueOf(s).Fields() {
			if !yield(field.Tag.Get("json"), value.Int()) {
				return
			}
		}
	}
}
