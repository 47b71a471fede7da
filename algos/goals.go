package algos

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/internal/features"
)

// goalFeatures locates one key of a Dict observation in a row of features.
type goalFeatures struct {
	lo, hi int
	leaves []features.Leaf
}

func findGoal(encoder features.Encoder, key string) (g goalFeatures) {
	for _, leaf := range encoder.Leaves {
		if strings.HasPrefix(leaf.Path, "["+strconv.Quote(key)+"]") {
			g.leaves = append(g.leaves, leaf)
			g.lo, g.hi = g.leaves[0].Lo, leaf.Hi
		}
	}
	return g
}

// of returns the goal's part of a row.
func (g *goalFeatures) of(features []float32) []float32 { return features[g.lo:g.hi] }

// decode appends the env's own values for the features of a goal.
func (g *goalFeatures) decode(dst []float64, goal []float32) []float64 {
	for i := range g.leaves {
		leaf := &g.leaves[i]
		rest := goal[leaf.Lo-g.lo : leaf.Hi-g.lo]
		for element := 0; len(rest) > 0; element++ {
			value, width := float64(rest[0]), 1
			switch leaf.Encoding {
			case features.OneHot:
				width = leaf.Choices(element)
				value = leaf.Low.At(element) + float64(slices.Index(rest[:width], 1))
			case features.Pixels:
				value = math.Round(255 * value)
			}
			dst, rest = append(dst, value), rest[width:]
		}
	}
	return dst
}
