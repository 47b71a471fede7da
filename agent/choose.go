package agent

import (
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// chooser picks a head's actions from network outputs. It holds scratch space.
type chooser struct {
	head    Head
	size    int   // of one action
	choices []int // the options of each element of a discrete action
	logits  int   // their sum
	logStd  []float32
	atoms   dist.Atoms

	scratch, scores []float32
}

func newChooser(d *Design, logStd []float32) *chooser {
	c := &chooser{head: d.Head, size: d.Env.Action.Size(), logStd: logStd, choices: d.Env.Action.Options()}
	for _, n := range c.choices {
		c.logits += n
	}
	if d.Head == QAtoms {
		c.atoms = dist.NewAtoms(d.Atoms, d.VMin, d.VMax)
	}
	return c
}

// streams are the sources of randomness: one for each row, or one for all.
type streams []*rand.Rand

func (s streams) of(row int) *rand.Rand { return s[min(row, len(s)-1)] }

// choose samples with rng, if that is not nil and the head has a distribution.
func (c *chooser) choose(actions, outputs []float32, masks []bool, rng *rand.Rand) {
	if rng == nil {
		c.chooseEach(actions, outputs, masks, nil)
	} else {
		c.chooseEach(actions, outputs, masks, streams{rng})
	}
}

func (c *chooser) chooseEach(actions, outputs []float32, masks []bool, rng streams) {
	switch c.head {
	case Categorical:
		if rng != nil {
			c.drawIndices(actions, outputs, masks, rng)
		} else {
			c.chooseBest(actions, outputs, masks)
		}
	case Mixed:
		c.chooseMixed(actions, outputs, masks, rng)
	case QValues:
		c.chooseBest(actions, outputs, masks)
	case QAtoms:
		c.chooseBest(actions, c.meanReturns(outputs), masks)
	case Gaussian:
		if copy(actions, outputs); rng != nil {
			for row := range len(actions) / c.size {
				c.addNoise(floats.Row(actions, row, c.size), c.logStd, rng.of(row))
			}
		}
	case Deterministic:
		kernel.TanhOf(actions, outputs)
	case Normal, Squashed:
		for row := range len(actions) / c.size {
			u := floats.Row(actions, row, c.size)
			if copy(u, floats.Row(outputs, 2*row, c.size)); rng != nil {
				logStd := floats.Resize(&c.scores, c.size)
				for j, x := range floats.Row(outputs, 2*row+1, c.size) {
					if logStd[j] = x; c.head == Squashed {
						logStd[j] = floats.Clamp(x, dist.MinLogStd, dist.MaxLogStd)
					}
				}
				c.addNoise(u, logStd, rng.of(row))
			}
		}
		if c.head == Squashed {
			kernel.TanhOf(actions, actions)
		}
	}
}

func (c *chooser) chooseMixed(actions, outputs []float32, masks []bool, rng streams) {
	n := len(c.choices)
	for row := range len(actions) / c.size {
		action, output, mask := floats.Row(actions, row, c.size), floats.Row(outputs, row, c.logits+len(c.logStd)), floats.Row(masks, row, c.logits)
		if copy(action[n:], output[c.logits:]); rng == nil {
			c.chooseBest(action[:n], output, mask)
			continue
		}
		c.drawIndices(action[:n], output[:c.logits], mask, streams{rng.of(row)})
		c.addNoise(action[n:], c.logStd, rng.of(row))
	}
}

func (c *chooser) addNoise(action, logStd []float32, rng *rand.Rand) {
	kernel.Exp(floats.Resize(&c.scratch, len(action)), logStd)
	for j, std := range c.scratch {
		action[j] += std * float32(rng.NormFloat64())
	}
}

func (c *chooser) chooseBest(actions, scores []float32, masks []bool) {
	for i := range actions {
		n := c.choices[i%len(c.choices)]
		actions[i] = float32(floats.ArgMax(scores[:n], floats.Row(masks, 0, n)))
		scores, masks = scores[n:], masks[min(n, len(masks)):]
	}
}

// weights returns numbers in proportion to the chances of each element's options.
func (c *chooser) weights(logits []float32, masks []bool) []float32 {
	const forbidden = -1e30
	weights := floats.Resize(&c.scratch, len(logits))
	copy(weights, logits)
	for i, allowed := range masks {
		if !allowed {
			weights[i] = forbidden
		}
	}
	for i, rest := 0, weights; len(rest) > 0; i++ {
		options := rest[:c.choices[i%len(c.choices)]]
		largest := slices.Max(options)
		for j := range options {
			options[j] -= largest
		}
		rest = rest[len(options):]
	}
	kernel.Exp(weights, weights)
	return weights
}

func (c *chooser) drawIndices(actions, logits []float32, masks []bool, rng streams) {
	weights := c.weights(logits, masks)
	for i := range actions {
		n := c.choices[i%len(c.choices)]
		actions[i], weights = draw(weights[:n], rng.of(i/len(c.choices))), weights[n:]
	}
}

func (c *chooser) appendProbabilities(dst []float64, outputs []float32, masks []bool) []float64 {
	width := c.logits + len(c.logStd)
	for row := range len(outputs) / width {
		weights := c.weights(floats.Row(outputs, row, width)[:c.logits], floats.Row(masks, row, c.logits))
		for _, n := range c.choices {
			total := floats.Mean(weights[:n]) * float64(n)
			for _, w := range weights[:n] {
				dst = append(dst, float64(w)/total)
			}
			weights = weights[n:]
		}
	}
	return dst
}

// draw returns an index, with a chance in proportion to its weight.
func draw(weights []float32, rng *rand.Rand) (index float32) {
	var total float32
	for _, w := range weights {
		total += w
	}
	left := total * rng.Float32()
	// Rounding may leave some over; then the last possible option gets it.
	for i, w := range weights {
		if w > 0 {
			index = float32(i)
		}
		if left -= w; left < 0 {
			break
		}
	}
	return index
}

// meanReturns returns that of each distribution over the atoms.
func (c *chooser) meanReturns(logits []float32) []float32 {
	n := len(c.atoms)
	p := kernel.Dense(len(logits)/n, n, floats.Resize(&c.scratch, len(logits)))
	kernel.Softmax(p, kernel.Dense(p.Rows, n, logits))
	for i := range floats.Resize(&c.scores, p.Rows) {
		c.scores[i] = kernel.Dot(floats.Row(p.Data, i, n), c.atoms)
	}
	return c.scores
}
