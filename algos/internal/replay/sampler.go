package replay

import "math/rand/v2"

// Draw fills records from a store that is not empty. Every step has the same chance, with replacement.
func (s *Store) Draw(records []int, rng *rand.Rand) {
	extent := s.Extent()
	for i := range records {
		records[i] = rng.IntN(extent)
	}
	s.prefetch(records)
	for i := range records {
		for !s.Has(records[i]) {
			records[i] = rng.IntN(extent)
		}
	}
}

// NStep sums the rewards of up to n steps from a record on, stopping at the end
// of its episode or of what is stored. The discount is for the value of what
// followed the last of them: γ to the power of their number, or 0 if it terminated.
func (s *Store) NStep(first, n int, gamma float64) (last int, reward, discount float64) {
	last, reward, discount = first, float64(s.Reward(first)), gamma
	for range n - 1 {
		next, ok := s.Next(last)
		if !ok {
			break
		}
		last, reward, discount = next, reward+discount*float64(s.Reward(next)), discount*gamma
	}
	if s.Terminated(last) {
		discount = 0
	}
	return last, reward, discount
}
