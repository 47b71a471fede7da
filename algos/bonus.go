package algos

import (
	"cmp"
	"errors"
	"math"

	"github.com/gymbridge/gymbridge/algos/internal/novelty"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

const (
	// bonusWeight is the bonus for a new observation, in units of the reward. Ten times as much distracts from a reward that has been found.
	bonusWeight = 0.1
	// bonusSpan is about how many steps the mean novelty spans.
	bonusSpan = 2048
)

// bonus applies exploration_bonus. It adds this to the reward of each step:
//
//	bonusWeight · unit · (1 - progress) · (novelty - mean novelty)
//
// The unit makes it independent of the rewards' scale. Without the mean, it would also be a reward for
// surviving, and keep the agent from a goal that ends the episode. It decays as a linear
// learning rate does, so it is 0 at the end of the run, and returns if the run is extended.
type bonus struct {
	counter   *novelty.Counter
	stats     bonusStats
	firstUnit float64 // It is the unit until the env has paid something.
}

// bonusStats has exported fields for checkpoints.
type bonusStats struct {
	Steps, MeanNovelty float64
	// Rewards has each stream's latest, if it has Stepped, and Largest is the largest magnitude of any.
	// Squares sums the squared changes from one reward to the next, and Changes counts those that were not 0.
	Rewards                   []float64
	Stepped                   []bool
	Largest, Squares, Changes float64
	// These are summed over the iteration under way.
	Iteration struct{ Steps, Novelty, Size float64 }
}

// startBonus makes the collector add the bonus to the rewards that it returns. A scale-free learner
// takes rewards of any size. It adapts at once if they grow, but slowly if they shrink, so its first unit is tiny.
func (c *Collector) startBonus(scaleFree bool) error {
	switch {
	case c.experience.acting != nil:
		return errors.New("exploration_bonus is not supported for games; leave it out")
	case c.vector.env == nil:
		return errors.New("exploration_bonus needs an env, and is not supported for recorded steps or online learning; leave it out")
	}
	c.bonus = &bonus{
		counter:   novelty.NewCounter(c.width, c.Streams, c.Rand),
		stats:     bonusStats{Rewards: make([]float64, c.Streams), Stepped: make([]bool, c.Streams)},
		firstUnit: 1,
	}
	if scaleFree {
		c.bonus.firstUnit = 1e-6
	}
	return nil
}

// add changes the rewards of a step. Its [Experience] has already counted the env's own in the report.
func (b *bonus) add(m *Models, t *Transition) {
	s := &b.stats
	b.counter.Observe(t.NextFeatures)
	for i, stream := range t.Streams {
		result := &t.Results[i]
		if result.Skipped {
			continue
		}
		s.observeReward(stream, result.Reward)
		novelty := b.counter.Visit(stream, t.Times[i], floats.Row(t.Features, i, m.width), floats.Row(t.NextFeatures, i, m.width))
		s.Steps = min(s.Steps+1, bonusSpan)
		s.MeanNovelty += (novelty - s.MeanNovelty) / s.Steps
		extra := bonusWeight * cmp.Or(s.unit(), b.firstUnit) * m.Scheduled(1, "linear") * (novelty - s.MeanNovelty)
		result.Reward += extra
		s.Iteration.Steps++
		s.Iteration.Novelty += novelty
		s.Iteration.Size += math.Abs(extra)
	}
}

func (s *bonusStats) observeReward(stream int, reward float64) {
	if change := reward - s.Rewards[stream]; change != 0 && s.Stepped[stream] {
		s.Squares, s.Changes = s.Squares+change*change, s.Changes+1
	}
	s.Rewards[stream], s.Stepped[stream], s.Largest = reward, true, max(s.Largest, math.Abs(reward))
}

// unit is the typical change of the reward. That is the size of a sparse reward, and no offset alters it.
func (s *bonusStats) unit() float64 {
	if s.Changes == 0 {
		return s.Largest
	}
	return math.Sqrt(s.Squares / s.Changes)
}

// End is [Models.End], with the metrics of exploration_bonus.
func (c *Collector) End() (*Report, error) {
	if c.bonus != nil && c.bonus.stats.Iteration.Steps > 0 {
		sums := &c.bonus.stats.Iteration
		c.Report.Add("exploration/novelty", sums.Novelty/sums.Steps)
		c.Report.Add("exploration/bonus", sums.Size/sums.Steps)
		sums.Steps, sums.Novelty, sums.Size = 0, 0, 0
	}
	return c.Models.End()
}

func (b *bonus) addState(state State) {
	if b != nil {
		state.Add("bonus", b.counter.State())["bonus.stats"] = &b.stats
	}
}
