package logs

import (
	"math"
	"slices"
	"sort"

	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/stats"
)

// ScoredEpisodes is the number of training episodes that make a score.
const ScoredEpisodes = 100

// Point is the mean return or success of some episodes, and when the last of them ended.
type Point struct{ Step, Seconds, Value, Episodes float64 }

// Series is a run's points, in the order of their steps.
type Series []Point

// Axis picks the horizontal value of a point.
type Axis func(Point) float64

// Steps is the [Axis] of env steps.
func Steps(p Point) float64 { return p.Step }

// Seconds is the [Axis] of training time.
func Seconds(p Point) float64 { return p.Seconds }

// mean merges the points, each weighted by its number of episodes.
func (s Series) mean() Point {
	var sum Point
	for _, p := range s {
		sum = Point{sum.Step + p.Step*p.Episodes, sum.Seconds + p.Seconds*p.Episodes, sum.Value + p.Value*p.Episodes, sum.Episodes + p.Episodes}
	}
	return Point{sum.Step / sum.Episodes, sum.Seconds / sum.Episodes, sum.Value / sum.Episodes, sum.Episodes}
}

// meanOfLast returns the mean of the last n episodes, or nil if none ended.
func (s Series) meanOfLast(n float64) *float64 {
	var tail Series
	for i := len(s) - 1; i >= 0 && n > 0; i-- {
		p := s[i]
		p.Episodes = min(p.Episodes, n)
		tail, n = append(tail, p), n-p.Episodes
	}
	if tail == nil {
		return nil
	}
	return new(tail.mean().Value)
}

// Trailing returns the mean of the last 100 episodes at each point. It starts at
// the tenth episode, since one lucky episode shows nothing.
func (s Series) Trailing() (means Series) {
	episodes := 0.0
	for i, p := range s {
		if episodes += p.Episodes; episodes >= 10 {
			p.Value = *s[:i+1].meanOfLast(ScoredEpisodes)
			means = append(means, p)
		}
	}
	return means
}

// IsCurveBy reports whether two points lie at or before a step. With fewer,
// an area up to there would depend on what was learned later.
func (s Series) IsCurveBy(step int) bool { return len(s) > 1 && s[1].Step <= float64(step) }

// MeanHeight returns the area under the curve from step 0 to end, divided by end.
// The curve is level before its first point and after its last.
func (s Series) MeanHeight(end float64) float64 {
	area, last := 0.0, Point{Value: s[0].Value}
	for _, p := range seq.Filter(s, func(p Point) bool { return p.Step < end }) {
		area, last = area+(p.Step-last.Step)*(last.Value+p.Value)/2, p
	}
	return (area + (end-last.Step)*(last.Value+s.At(Steps, end))/2) / end
}

// Smooth merges the points in each of n equal stretches of steps.
func (s Series) Smooth(n int) Series {
	stretches := seq.GroupBy(s, func(p Point) float64 { return math.Ceil(p.Step / max(s[len(s)-1].Step, 1) * float64(n)) })
	return seq.Map(stretches, func(points []Point) Point { return Series(points).mean() })
}

// At interpolates the value at x.
func (s Series) At(along Axis, x float64) float64 {
	i := sort.Search(len(s)-1, func(i int) bool { return along(s[i]) >= x })
	if i == 0 || along(s[i]) <= x {
		return s[i].Value
	}
	before, after := s[i-1], s[i]
	return before.Value + (after.Value-before.Value)*(x-along(before))/(along(after)-along(before))
}

// Opening returns the mean of the first ten episodes, or of fewer in a short run.
func (s Series) Opening() float64 {
	n := 1
	for n < len(s)/10 && s[:n].mean().Episodes < 10 {
		n++
	}
	return s[:n].mean().Value
}

// Peak returns the best level that the value held, and how much it wanders from one stretch to the next.
func (s Series) Peak() (level, jitter float64) {
	levels := seq.Map(s.Smooth(20), func(p Point) float64 { return p.Value })
	var moves []float64
	for i := 1; i < len(levels); i++ {
		moves = append(moves, math.Abs(levels[i]-levels[i-1]))
	}
	if len(moves) < 9 { // So few moves cannot be told from progress.
		return slices.Max(levels), 0
	}
	return slices.Max(levels), stats.Median(moves)
}
