// Package health turns lasting symptoms of unhealthy training into warnings.
package health

import "math/bits"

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
