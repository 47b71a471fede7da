// Package novelty measures how new an observation is, by counting hash codes.
//
// The code is a SimHash, as in Tang et al. (2017): the side on which the standardised features lie of each of some
// random hyperplanes. In few dimensions, those cut the space into cells. In many, they tell almost all observations apart.
// As in NovelD (Zhang et al., 2021), only an episode's first visit is novel, so that staying in a rare place does not pay.
package novelty

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const (
	planes = 32
	// The planes lie about planeSpread deviations from the mean, and features are clipped at featureClip.
	// Otherwise one feature that seldom changes would decide the whole code.
	planeSpread, featureClip = 2, 5
	// The run's counts have 2^countBits slots, and an episode's visits 2^visitBits.
	countBits, visitBits = 20, 16
	visitBytes           = 1 << visitBits / 8
	// longestEpisode is after how many steps an episode's visits are forgotten, so that their slots never fill.
	longestEpisode = 4096
)

// Counter counts the visits of some streams, in the whole run and in each one's episode.
type Counter struct {
	width           int
	normals, shifts []float32 // They define the planes.
	moments         *floats.Moments
	counts          []float32
	visited         []byte // Each stream has a bit set of visitBytes.

	mean, scale, standard []float32
	sides                 [planes]float32
}

// NewCounter returns a counter for rows of that many features.
func NewCounter(width, streams int, rng *rand.Rand) *Counter {
	c := &Counter{
		width: width, normals: make([]float32, width*planes), shifts: make([]float32, planes), moments: floats.NewMoments(width, true),
		counts: make([]float32, 1<<countBits), visited: make([]byte, streams*visitBytes),
		mean: make([]float32, width), scale: make([]float32, width), standard: make([]float32, width),
	}
	for i := range c.normals {
		c.normals[i] = float32(rng.NormFloat64())
	}
	for i := range c.shifts {
		c.shifts[i] = float32(planeSpread * rng.NormFloat64())
	}
	return c
}

// Observe adds rows of features to the statistics that standardise them. Call it before visiting those rows.
func (c *Counter) Observe(features []float32) {
	for lo := 0; lo < len(features); lo += c.width {
		c.moments.Add(features[lo : lo+c.width])
	}
	for j, mean := range c.moments.Mean {
		c.mean[j], c.scale[j] = float32(mean), float32(1/math.Sqrt(c.moments.Variance(j)+1e-60))
	}
}

// Visit counts a step from one row of features to the next, after that many steps of the stream's episode.
// It returns 1/√n for the run's nth visit to the next row's code, or 0 if the episode has been there before.
func (c *Counter) Visit(stream, time int, features, next []float32) float64 {
	visited := floats.Row(c.visited, stream, visitBytes)
	if time%longestEpisode == 0 {
		clear(visited)
		mark(visited, c.hash(features))
	}
	hash := c.hash(next)
	count := &c.counts[hash>>(64-countBits)]
	if *count++; !mark(visited, hash) {
		return 0
	}
	return 1 / math.Sqrt(float64(*count))
}

// hash returns the features' code, mixed so that its highest bits can index a table.
func (c *Counter) hash(features []float32) (code uint64) {
	for j, x := range features {
		c.standard[j] = floats.Clamp((x-c.mean[j])*c.scale[j], -featureClip, featureClip)
	}
	kernel.Mul(kernel.Dense(1, planes, c.sides[:]), kernel.Dense(1, c.width, c.standard), kernel.Dense(c.width, planes, c.normals), c.shifts, kernel.Identity)
	for _, side := range c.sides {
		code = code<<1 | uint64(math.Float32bits(side)>>31)
	}
	return code * 0x9e3779b97f4a7c15 // This is Fibonacci hashing.
}

// mark adds a hash to a bit set, and reports whether it is new there.
func mark(set []byte, hash uint64) (isNew bool) {
	slot := hash >> (64 - visitBits)
	isNew = set[slot/8]&(1<<(slot%8)) == 0
	set[slot/8] |= 1 << (slot % 8)
	return isNew
}

// State points to all that a checkpoint must keep.
func (c *Counter) State() map[string]any {
	return map[string]any{"normals": c.normals, "shifts": c.shifts, "moments": c.moments, "counts": c.counts, "visited": &c.visited}
}
