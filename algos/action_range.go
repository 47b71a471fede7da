package algos

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/envs"
)

// A trial of one range takes the first trialLength steps of episodes, and about trialSteps
// steps in all. It takes up to longestTrial if few rewards depend on the action.
const trialLength, trialSteps, longestTrial = 32, 256, 4096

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
	const leastWins, enoughPairs, smallest = 0.25, 30, 0.01
	var idle map[trialStep]float64
	for size, steps := widest, trialSteps; size >= smallest && steps <= longestTrial; {
		var err error
		if idle == nil {
			if idle, err = c.tryActions(ctx, 1e-30, steps); err != nil {
				return 0, err
			}
		}
		rewards, err := c.tryActions(ctx, size, steps)
		switch wins, pairs := compareRewards(rewards, idle); {
		case err != nil || pairs == 0:
			return 0, err
		case pairs < enoughPairs:
			idle, steps = nil, 4*steps
		case wins >= leastWins*pairs:
			return size, nil
		default:
			size /= 3
		}
	}
	return 0, nil
}

// compareRewards counts the steps on which two trials were paid differently, and those on which the first was paid more.
func compareRewards(first, second map[trialStep]float64) (wins, pairs float64) {
	for step, reward := range first {
		if other, reached := second[step]; reached && reward != other {
			if pairs++; reward > other {
				wins++
			}
		}
	}
	return wins, pairs
}

// trialStep names a step, so that two trials can be compared step by step.
type trialStep struct{ round, env, time int }

// tryActions returns the rewards of random actions within a limit. Every trial has the same seeds.
func (c *Collector) tryActions(ctx context.Context, limit float64, steps int) (map[trialStep]float64, error) {
	c.Agent.LimitActions(limit, false)
	n, rewards := c.env.Len(), map[trialStep]float64{}
	for round := 0; len(rewards) < steps && round < steps; round++ {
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
