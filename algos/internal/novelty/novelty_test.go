package novelty

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestOnlyAnEpisodesFirstVisitIsNovel(t *testing.T) {
	a, b, c := []float32{1, 0, 0}, []float32{0, 1, 0}, []float32{0, 0, 1}
	counter := NewCounter(3, 2, rand.New(rand.NewPCG(1, 2)))
	counter.Observe([]float32{1, 0, 0, 0, 1, 0, 0, 0, 1})
	for i, step := range []struct {
		stream, time int
		from, to     []float32
		want         float64
	}{
		{0, 0, a, b, 1},
		{0, 1, b, b, 0},
		{0, 2, b, a, 0}, // The episode began there.
		{1, 0, a, b, 1 / math.Sqrt(3)},
		{0, 3, a, c, 1},
		{0, 0, a, b, 0.5},
		{1, 1, b, b, 0},
		{1, longestEpisode, b, c, 1 / math.Sqrt(2)},
		{1, 2 * longestEpisode, b, c, 1 / math.Sqrt(3)},
	} {
		if got := counter.Visit(step.stream, step.time, step.from, step.to); math.Abs(got-step.want) > 1e-12 {
			t.Errorf("step %d has the novelty %g, want %g", i, got, step.want)
		}
	}
}

// The two features have different units, and a third never changes.
func TestAPlaneIsCutIntoCellsInAnyUnits(t *testing.T) {
	const points = 5000
	rng := rand.New(rand.NewPCG(1, 2))
	counter := NewCounter(3, 1, rng)
	var rows []float32
	for range points {
		rows = append(rows, 1000+rng.Float32(), 1e-6*rng.Float32(), 7)
	}
	counter.Observe(rows)
	cells := map[uint64]bool{}
	for i := range points {
		cells[counter.hash(rows[3*i:][:3])] = true
	}
	// One feature alone would give at most one cell more than there are planes.
	if len(cells) <= planes+1 || len(cells) > points/10 {
		t.Errorf("%d points fall into %d cells", points, len(cells))
	}
}
