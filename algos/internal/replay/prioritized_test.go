package replay

import (
	"math"
	"math/rand/v2"
	"testing"
)

func newPrioritized(t *testing.T, envs, size int) (*Store, *Prioritized) {
	t.Helper()
	s, err := NewStore(Layout{Envs: envs}, size)
	if err != nil {
		t.Fatal(err)
	}
	return s, NewPrioritized(s)
}

func TestChancesFollowThePriorities(t *testing.T) {
	s, p := newPrioritized(t, 1, 7)
	for _, priority := range []float32{0.5, 4, 2} {
		p.Set(s.Add(0, Step{}), priority)
	}
	p.Set(1, 1.5)
	p.Added(s.Add(0, Step{})) // the highest so far
	p.Set(3, p.Priority(3)-3)
	p.ResetHighest()
	p.Added(s.Add(0, Step{})) // the highest now

	records, counts := make([]int, 100_000), [7]float64{}
	p.Draw(records, s, rand.New(rand.NewPCG(1, 2)))
	for _, record := range records {
		counts[record]++
	}
	for record, priority := range [7]float64{0.5, 1.5, 2, 1, 2} {
		if got := counts[record] / float64(len(records)); math.Abs(got-priority/7) > 0.005 {
			t.Errorf("record %d has the chance %g, want %g", record, got, priority/7)
		}
	}
}

// Priorities that differ by many powers of ten make a tree of running sums drift.
// One env never steps, so unwritten records lie among the others.
func TestNeverAnUnwrittenRecord(t *testing.T) {
	s, p := newPrioritized(t, 3, 99)
	rng := rand.New(rand.NewPCG(1, 2))
	var written []int
	for i := range 40 {
		written = append(written, s.Add(i%2, Step{}))
		p.Added(written[i])
	}
	odd := []float32{0, float32(math.Inf(1)), float32(math.NaN()), -1}
	for i := range 200_000 {
		priority := float32(math.Pow(10, 16*rng.Float64()-8))
		if i%1000 < len(odd) {
			priority = odd[i%1000]
		}
		p.Set(written[rng.IntN(len(written))], priority)
		for _, share := range []float64{0, rng.Float64(), math.Nextafter(1, 0)} {
			if record := p.find(share * float64(p.sums[1])); !s.Has(record) {
				t.Fatalf("after %d updates, %g of the mass leads to the unwritten record %d", i, share, record)
			}
		}
	}
	for _, record := range written {
		p.Set(record, 1)
	}
	if p.sums[1] != 40 {
		t.Errorf("40 priorities of 1 add up to %g", p.sums[1])
	}
}
