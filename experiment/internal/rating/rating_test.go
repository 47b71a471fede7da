package rating

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The players of a simulated run have known ratings, which rise past what random play can measure and then fall.
func TestRatingsAreComparableOverARun(t *testing.T) {
	truth := map[string]float64{"random": 0}
	random := rand.New(rand.NewPCG(1, 2))
	var ladder Ladder
	for i, strength := range []float64{200, 450, 700, 900, 1100, 1300, 1450, 1600, 1400, 1300, 1450, 1350} {
		truth[Name(i+1)] = strength
		opponents := []string{"random"}
		for _, s := range ladder.Kept {
			opponents = append(opponents, Name(s.Step))
		}
		var matches []Result
		for _, name := range opponents {
			match := Result{Opponent: name, Games: 4000}
			for range int(match.Games) {
				if random.Float64() < 1/(1+math.Pow(10, (truth[name]-strength)/400)) {
					match.Points++
				}
			}
			matches = append(matches, match)
		}
		if got := ladder.Add(Snapshot{Step: i + 1}, matches, "random"); math.Abs(got-strength) > 30 {
			t.Errorf("the rating %v came out as %.0f", strength, got)
		}
	}
	kept := func(step int) bool {
		return slices.ContainsFunc(ladder.Kept, func(s Snapshot) bool { return s.Step == step })
	}
	if ladder.Best != 8 || len(ladder.Kept) != Snapshots || !kept(8) || !kept(12) {
		t.Errorf("the best is %d, and the ladder keeps %v", ladder.Best, ladder.Kept)
	}
}

func TestCleanSweepsGiveFiniteRatings(t *testing.T) {
	var ladder Ladder
	got := ladder.Add(Snapshot{Step: 1}, []Result{{Opponent: "random", Points: 49, Games: 49}, {Opponent: "master", Games: 49}}, "random")
	if want := 400 * math.Log10(99); math.Abs(got-want) > 0.1 {
		t.Errorf("the rating is %v, want %v", got, want)
	}
}
