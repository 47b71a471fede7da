package experiment

import "testing"

// MeasureRandomEarly makes short runs measure random play at their first evaluation, as long ones do.
func MeasureRandomEarly(t *testing.T) {
	usual := randomAfter
	randomAfter = 0
	t.Cleanup(func() { randomAfter = usual })
}
