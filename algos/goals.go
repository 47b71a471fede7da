package algos

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
)

// goalFeatures locates one key of a Dict observation in a row of features.
type goalFeatures struct {
	lo, hi int
	leaves []goalLeaf
}

type goalLeaf struct {
	size    int
	image   bool
	options []int // of each element, if it is one-hot
	low     envs.Bounds
}

func findGoal(observation envs.Space, key string) (g goalFeatures) {
	at := 0
	for _, leaf := range observation.Leaves() {
		l, width := goalLeaf{size: leaf.Size(), image: leaf.IsImage(), low: leaf.Low}, leaf.Size()
		if leaf.Kind == envs.KindDiscrete || leaf.Kind == envs.KindMultiDiscrete {
			l.options, width = leaf.Options(), 0
			for _, n := range l.options {
				width += n
			}
		}
		if strings.HasPrefix(leaf.Path, "["+strconv.Quote(key)+"]") {
			if g.leaves == nil {
				g.lo = at
			}
			g.leaves, g.hi = append(g.leaves, l), at+width
		}
		at += width
	}
	return g
}

// of returns the goal's part of a row.
func (g *goalFeatures) of(features []float32) []float32 { return features[g.lo:g.hi] }

// decode appends the env's own values for the features of a goal.
func (g *goalFeatures) decode(dst []float64, goal []float32) []float64 {
	for i := range g.leaves {
		l := &g.leaves[i]
		for j, n := range l.options {
			dst, goal = append(dst, l.low.At(j)+float64(slices.Index(goal[:n], 1))), goal[n:]
		}
		if l.options != nil {
			continue
		}
		for _, x := range goal[:l.size] {
			if l.image {
				dst = append(dst, math.Round(255*float64(x)))
			} else {
				dst = append(dst, float64(x))
			}
		}
		goal = goal[l.size:]
	}
	return dst
}
