package online

import (
	"math"
	"testing"
)

func TestTheBacklogKeepsEachSegmentWithTheSameChance(t *testing.T) {
	const trials, segments = 2000, 400
	var kept [2][2]float64 // by length, and by whether they came early or late
	for range trials {
		b, dropped := backlog{limit: 1000}, 0
		for i := range segments {
			dropped += b.add(&segment{steps: 1 + i%2*31, unrewarded: i * 2 / segments})
		}
		if b.steps > b.limit || b.steps+dropped != segments/2*33 {
			t.Fatalf("it has %d steps, and has dropped %d", b.steps, dropped)
		}
		for _, g := range b.take() {
			kept[g.steps/32][g.unrewarded]++
		}
	}
	for _, n := range []float64{kept[0][1], kept[1][0], kept[1][1]} {
		if math.Abs(n/kept[0][0]-1) > 0.07 {
			t.Errorf("it kept %v", kept)
		}
	}
}
