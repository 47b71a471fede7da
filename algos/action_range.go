package algos

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
)

// A trial of one range takes about trialSteps steps, from the first trialLength steps of its episodes.
const trialSteps, trialLength = 512, 32

// findActionRange limits the agent's actions if their bounds are so wide that they stand for "no limit".
func (c *Collector) findActionRange(ctx context.Context) error {
	widest, elements := c.Agent.WideActions()
	if elements == 0 || !c.settings.FindActionRange {
		return nil
	}
	size, err := c.usefulActionSize(ctx, widest)
	// A random direction is less likely to help among more elements.
	limit := 3 * math.Sqrt(float64(elements)) * size
	if err != nil || size == 0 || limit > widest/4 {
		c.Agent.LimitActions(0, err == nil)
		return err
	}
	c.Agent.LimitActions(limit, true)
	c.Report.Notes = append(c.Report.Notes, fmt.Sprintf(
		"the action's bounds reach %g, but in a trial only far smaller actions helped, so the policy's range is ±%.3g; find_action_range=false keeps the bounds",
		widest, limit))
	return nil
}

// usefulActionSize plays the same episodes with no action, and with random actions in ever smaller
// ranges. It returns the first range in which they often beat no action, or 0 if there is none.
func (c *Collector) usefulActionSize(ctx context.Context, widest float64) (float64, error) {
	const leastWins, fewestPairs, smallest = 0.25, 8, 0.01
	idle, err := c.tryActions(ctx, 1e-30)
	if err != nil {
		return 0, err
	}
	for size := widest; size >= smallest; size /= 3 {
		rewards, err := c.tryActions(ctx, size)
		var wins, pairs float64
		for step, reward := range rewards {
			if other, reached := idle[step]; reached && reward != other {
				if pairs++; reward > other {
					wins++
				}
			}
		}
		if err != nil || pairs < fewestPairs {
			return 0, err
		}
		if wins >= leastWins*pairs {
			return size, nil
		}
	}
	return 0, nil
}

// trialStep names a step, so that two trials can be compared step by step.
type trialStep struct{ round, env, time int }

// tryActions returns the rewards of random actions within a limit. Every trial has the same seeds.
func (c *Collector) tryActions(ctx context.Context, limit float64) (map[trialStep]float64, error) {
	c.Agent.LimitActions(limit, false)
	n, rewards := c.env.Len(), map[trialStep]float64{}
	for round := 0; len(rewards) < trialSteps && round < trialSteps; round++ {
		seeds := envs.Seeds(c.opts.Seed, fmt.Sprint("action range ", round), n)
		if _, err := c.env.Reset(ctx, seeds); err != nil {
			return nil, err
		}
		rng, ended := rand.New(rand.NewPCG(seeds[0], 0)), map[int]bool{}
		for time := 0; time < trialLength && len(ended) < n; time++ {
			for i := range c.step.Actions {
				c.step.Actions[i] = 2*rng.Float32() - 1
			}
			c.Agent.Decode(c.decoded, c.step.Actions)
			results, err := c.env.Step(ctx, c.decoded)
			if err != nil {
				return nil, err
			}
			for i := range results {
				if !ended[i] && !results[i].Skipped {
					rewards[trialStep{round, i, time}] = results[i].Reward
				}
				if results[i].Done() || results[i].Skipped {
					ended[i] = true
				}
			}
		}
	}
	return rewards, nil
}
