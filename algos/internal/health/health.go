// Package health turns the symptoms of unhealthy training into errors and warnings.
package health

import (
	"errors"
	"fmt"
	"math/bits"
)

// ErrNotFinite is what users know as algos.ErrNotFinite.
var ErrNotFinite = errors.New("training diverged")

// NotFinite returns an [ErrNotFinite] that names its source.
func NotFinite(source string) error {
	return fmt.Errorf("%w: %s is not finite; try a lower learning_rate, and check the size of the env's observations and rewards", ErrNotFinite, source)
}

// Symptom remembers the last 64 sightings of one symptom. Its fields are
// exported for checkpoints.
type Symptom struct {
	History uint64
	Warned  bool
}

// Persists records one check. It returns true once in a run: the first time
// that the symptom has shown in need of the last window checks.
func (s *Symptom) Persists(shows bool, need, window int) bool {
	s.History <<= 1
	if shows {
		s.History |= 1
	}
	if s.Warned || bits.OnesCount64(s.History<<(64-window)) < need {
		return false
	}
	s.Warned = true
	return true
}

// UnrewardedSteps is how long a run may go without any reward before it says so.
const UnrewardedSteps = 10_000

// NoReward returns the warning for such a run.
func NoReward(steps int) string {
	return fmt.Sprintf("no reward seen yet: all %d steps have paid 0, so there is nothing to learn from; check that the env pays, or give it a denser reward or an easier start", steps)
}
