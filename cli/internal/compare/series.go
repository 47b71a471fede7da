package compare

import (
	"math"
	"slices"
	"sort"

	"github.com/gymbridge/gymbridge/cli/internal/stats"
)

// point is the mean return or success of some episodes, and when the last of them ended.
type point struct{ step, seconds, value, episodes float64 }

// series is a run's points, in the order of their steps.
type series []point

// add leaves out a point whose cell was empty.
func (s *series) add(p point) {
	if !math.IsNaN(p.value) {
		*s = append(*s, p)
	}
}

// axis picks the horizontal value of a point.
type axis func(point) float64

func bySteps(p point) float64   { return p.step }
func bySeconds(p point) float64 { return p.seconds }

// mean merges the points, each by its number of episodes.
func (s series) mean() point {
	var sum point
	for _, p := range s {
		sum = point{sum.step + p.step*p.episodes, sum.seconds + p.seconds*p.episodes, sum.value + p.value*p.episodes, sum.episodes + p.episodes}
	}
	return point{sum.step / sum.episodes, sum.seconds / sum.episodes, sum.value / sum.episodes, sum.episodes}
}

const scoredEpisodes = 100

// finalScore returns the mean of the last 100 episodes, or nil if none ended.
func (s series) finalScore() *float64 {
	var tail series
	for i, left := len(s)-1, float64(scoredEpisodes); i >= 0 && left > 0; i-- {
		p := s[i]
		p.episodes = min(p.episodes, left)
		tail, left = append(tail, p), left-p.episodes
	}
	if tail == nil {
		return nil
	}
	return new(tail.mean().value)
}

// latest returns the last value, or nil if there is none.
func (s series) latest() *float64 {
	if len(s) == 0 {
		return nil
	}
	return &s[len(s)-1].value
}

// trailing returns the mean of the last 100 episodes at each point. It starts at
// the tenth episode, since one lucky episode shows nothing.
func (s series) trailing() (means series) {
	episodes := 0.0
	for i, p := range s {
		if episodes += p.episodes; episodes >= 10 {
			p.value = *s[:i+1].finalScore()
			means = append(means, p)
		}
	}
	return means
}

// isCurveBy reports whether two points lie at or before a step. With fewer,
// an area up to there would go by what was learned later.
func (s series) isCurveBy(step int) bool { return len(s) > 1 && s[1].step <= float64(step) }

// meanHeight returns the area under the curve from step 0 to end, over end. The
// curve is level before its first point and after its last.
func (s series) meanHeight(end float64) float64 {
	area, last := 0.0, point{value: s[0].value}
	for _, p := range s {
		if p.step >= end {
			break
		}
		area, last = area+(p.step-last.step)*(last.value+p.value)/2, p
	}
	return (area + (end-last.step)*(last.value+s.at(bySteps, end))/2) / end
}

// smooth merges the points in each of n equal stretches of steps.
func (s series) smooth(n int) series {
	stretches := partition(s, func(p point) float64 { return math.Ceil(p.step / max(s[len(s)-1].step, 1) * float64(n)) })
	return collect(stretches, func(points []point) point { return series(points).mean() })
}

// at interpolates the return at x.
func (s series) at(along axis, x float64) float64 {
	i := sort.Search(len(s)-1, func(i int) bool { return along(s[i]) >= x })
	if i == 0 || along(s[i]) <= x {
		return s[i].value
	}
	before, after := s[i-1], s[i]
	return before.value + (after.value-before.value)*(x-along(before))/(along(after)-along(before))
}

// opening returns the mean of the first ten episodes, or of fewer in a short run.
func (s series) opening() float64 {
	n := 1
	for n < len(s)/10 && s[:n].mean().episodes < 10 {
		n++
	}
	return s[:n].mean().value
}

// peak returns the best level that the return held, and how much it wanders
// from one stretch to the next.
func (s series) peak() (level, jitter float64) {
	levels := collect(s.smooth(20), func(p point) float64 { return p.value })
	var moves []float64
	for i := 1; i < len(levels); i++ {
		moves = append(moves, math.Abs(levels[i]-levels[i-1]))
	}
	if len(moves) < 9 { // too few to tell from progress
		return slices.Max(levels), 0
	}
	return slices.Max(levels), stats.Median(moves)
}
