// Package reward takes the unit and the offset out of an env's rewards, for normalize_reward and robust_reward.
package reward

import (
	"math"
	"slices"
)

// The offsets are estimated from this many of the first rewards of each kind.
const stepSamples, finalSamples = 512, 16

// strayRun is how many rewards in a row must be far from the offset before it follows them.
const strayRun = 256

// Offset is a constant in the rewards that is large beside their spread, such as the 0.9 in an
// efficiency of 0.9 to 0.95. It drowns the differences between actions, so learners subtract it.
//
// That leaves the best policy as it is only while no action can end an episode sooner.
// The offset is therefore 0 from the moment that episodes are seen to terminate at different
// lengths. Its fields are exported for checkpoints.
type Offset struct {
	// Final is the offset of a step that terminates an episode, and Step that of any other.
	Step, Final   float64
	Steps, Finals []float64
	// Strays are the latest rewards, while they are all far from their offset.
	Strays []float64
	// Spread is the usual distance of a reward from its median, or 0 while all are equal.
	Spread float64
	// Horizon is the length at which episodes terminate, or 0 if none has.
	// Longest is the greatest length that one has reached without terminating.
	Horizon, Longest int
	Disabled         bool
}

// Observe takes in a step that brought its episode to a length. It reports whether the offset has changed.
func (o *Offset) Observe(reward float64, length int, terminated bool) (changed bool) {
	if o.Disabled {
		return false
	}
	sample, size := &o.Steps, stepSamples
	if !terminated {
		o.Longest = max(o.Longest, length)
	} else if sample, size = &o.Finals, finalSamples; o.Horizon == 0 {
		o.Horizon = length
	}
	if o.Horizon > 0 && (o.Longest >= o.Horizon || terminated && length != o.Horizon) {
		return o.Disable()
	}
	if len(*sample) < size {
		*sample = append(*sample, reward)
		return len(*sample) == size && o.estimate()
	}
	if o.Spread == 0 && reward != (*sample)[0] {
		*sample = append(*sample, reward)
		return o.estimate()
	}
	return o.follow(reward, terminated)
}

// follow estimates the offsets again if the rewards have moved far from one that is in use,
// as they may under a curriculum, or in a run that started from another.
func (o *Offset) follow(reward float64, terminated bool) (changed bool) {
	const far = 30
	offset := o.Sum(1, terminated, 1)
	if offset == 0 {
		return false
	}
	if math.Abs(reward-offset) <= far*o.Spread {
		o.Strays = o.Strays[:0]
		return false
	}
	if o.Strays = append(o.Strays, reward); len(o.Strays) < strayRun {
		return false
	}
	// The samples that are still to come refine these offsets.
	moved := median(o.Strays) - offset
	o.Steps, o.Finals, o.Strays = nil, nil, nil
	if o.Final += moved; o.Step != 0 {
		o.Step += moved
	}
	return true
}

// Disable sets the offset to 0 for good. It reports whether that is a change.
func (o *Offset) Disable() (changed bool) {
	changed = o.Step != 0 || o.Final != 0
	*o = Offset{Disabled: true}
	return changed
}

func (o *Offset) estimate() (changed bool) {
	step, final := median(o.Steps), median(o.Finals)
	if len(o.Finals) == 0 {
		final = step
	}
	// The rewards of a trained policy may hardly vary, which must not make every change look large.
	o.Spread = max(o.Spread, median(slices.Concat(distances(o.Steps, step), distances(o.Finals, final))))
	ifLarge := func(offset float64) float64 {
		if o.Spread > 0 && math.Abs(offset) > 3*o.Spread {
			return offset
		}
		return 0
	}
	step, final = ifLarge(step), ifLarge(final)
	changed = step != o.Step || final != o.Final
	o.Step, o.Final = step, final
	return changed
}

// Sum returns the discounted sum of the offsets of n steps, of which the last may have terminated.
func (o *Offset) Sum(n int, terminated bool, gamma float64) float64 {
	sum := o.Step
	if terminated {
		sum = o.Final
	}
	for range n - 1 {
		sum = o.Step + gamma*sum
	}
	return sum
}

// Value returns the discounted sum of the offsets that are still to come, averaged over the steps of an episode.
func (o *Offset) Value(gamma float64) float64 {
	if o.Horizon == 0 && gamma < 1 {
		return o.Step / (1 - gamma)
	}
	steps := max(o.Horizon, o.Longest, 1)
	total, toCome := 0.0, o.Final
	for range steps {
		total, toCome = total+toCome, o.Step+gamma*toCome
	}
	return total / float64(steps)
}

func median(x []float64) float64 {
	if len(x) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(x))[len(x)/2]
}

// distances returns those of x from center that are not 0.
func distances(x []float64, center float64) (nonZero []float64) {
	for _, v := range x {
		if v != center {
			nonZero = append(nonZero, math.Abs(v-center))
		}
	}
	return nonZero
}
