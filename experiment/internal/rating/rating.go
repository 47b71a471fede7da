// Package rating gives Elo ratings to the policies of a run in self-play. It fits the
// Bradley-Terry model to all the run's matches at once, so that errors do not pile up.
package rating

import (
	"fmt"
	"math"
	"slices"
)

// Snapshots is the most earlier policies that a [Ladder] keeps as opponents.
const Snapshots = 4

// Ladder holds the matches of a run, and is part of its checkpoint.
type Ladder struct {
	Results []Result
	// Kept are the policies that the next one plays, oldest first: the latest, the best, and others spread over the run.
	Kept []Snapshot
	// Best is the step of the best policy.
	Best int
}

// Snapshot is the file of a run's policy at a step.
type Snapshot struct {
	Step int
	File []byte
}

// Result is one match. The player has a point for each win, and half for each draw.
type Result struct {
	Player, Opponent string
	Points, Games    float64
}

// Name returns the name of the policy of a step, as a player.
func Name(step int) string { return fmt.Sprint("step ", step) }

// Add enters a new policy with its matches, and returns its rating, on the scale where the anchor has 0.
func (l *Ladder) Add(policy Snapshot, matches []Result, anchor string) float64 {
	name := Name(policy.Step)
	for _, match := range matches {
		// One imaginary draw in the first match against each opponent keeps all the ratings finite.
		if !slices.ContainsFunc(l.Results, func(r Result) bool { return r.Opponent == match.Opponent }) {
			match.Points, match.Games = match.Points+0.5, match.Games+1
		}
		match.Player = name
		l.Results = append(l.Results, match)
	}
	ratings := Fit(l.Results)
	if len(l.Kept) == 0 || ratings[name] >= ratings[Name(l.Best)] {
		l.Best = policy.Step
	}
	if l.Kept = append(l.Kept, policy); len(l.Kept) > Snapshots {
		l.dropOne()
	}
	return ratings[name] - ratings[anchor]
}

// dropOne drops the snapshot whose absence leaves the smallest gap.
func (l *Ladder) dropOne() {
	drop, smallest, previous := 0, math.MaxInt, 0
	for i, s := range l.Kept[:len(l.Kept)-1] {
		if gap := l.Kept[i+1].Step - previous; gap < smallest && s.Step != l.Best {
			drop, smallest = i, gap
		}
		previous = s.Step
	}
	l.Kept = slices.Delete(l.Kept, drop, drop+1)
}

// Fit returns the most likely Elo ratings, up to a constant. It sets each strength in turn to
// the value that balances the points won and lost, weighted by how surprising they were.
func Fit(results []Result) map[string]float64 {
	type pairing struct {
		other     int
		won, lost float64
	}
	var pairings [][]pairing
	numbers := map[string]int{}
	number := func(name string) int {
		if _, known := numbers[name]; !known {
			numbers[name], pairings = len(pairings), append(pairings, nil)
		}
		return numbers[name]
	}
	for _, r := range results {
		a, b := number(r.Player), number(r.Opponent)
		pairings[a] = append(pairings[a], pairing{b, r.Points, r.Games - r.Points})
		pairings[b] = append(pairings[b], pairing{a, r.Games - r.Points, r.Points})
	}
	strength := slices.Repeat([]float64{1}, len(pairings))
	for sweep, change := 0, 1.0; sweep < 10_000 && change > 1e-7; sweep++ {
		change = 0
		for i, own := range pairings {
			var up, down float64
			for _, p := range own {
				both := strength[i] + strength[p.other]
				up, down = up+p.won*strength[p.other]/both, down+p.lost/both
			}
			next := min(max(up/down, 1e-150), 1e150)
			change, strength[i] = max(change, math.Abs(next/strength[i]-1)), next
		}
	}
	ratings := map[string]float64{}
	for name, i := range numbers {
		ratings[name] = 400 * math.Log10(strength[i])
	}
	return ratings
}
