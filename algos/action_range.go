package algos

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// A trial of one range takes the first trialLength steps of episodes, and about trialSteps
// steps in all. It takes up to longestTrial if few rewards depend on the action.
const trialLength, trialSteps, longestTrial = 128, 512, 8192

// findActionRange limits the agent's actions if their bounds are so wide that they stand for "no limit".
func (d *vectorDriver) findActionRange(ctx context.Context) error {
	m := d.m
	widest, elements := m.Agent.WideActions()
	if _, final := m.Agent.ActionLimit(); final || elements == 0 || !m.settings.FindActionRange {
		return nil
	}
	size, err := d.usefulActionSize(ctx, widest)
	// A random direction is less likely to help among more elements.
	limit := 3 * math.Sqrt(float64(elements)) * size
	if err != nil || size == 0 || limit > widest/4 {
		m.Agent.LimitActions(0, err == nil)
		return err
	}
	m.Agent.LimitActions(limit, true)
	m.Report.Notes = append(m.Report.Notes, fmt.Sprintf(
		"the action's bounds reach %g, but in a trial only far smaller actions helped, so the policy's range starts at ±%.3g; find_action_range=false keeps the bounds",
		widest, limit))
	return nil
}

// usefulActionSize plays the same episodes with no action, and with random actions in ever smaller
// ranges. It returns the first range in which they often beat no action, or 0 if there is none.
func (d *vectorDriver) usefulActionSize(ctx context.Context, widest float64) (float64, error) {
	const enoughPairs, smallest = 30, 0.01
	var idle map[trialStep]float64
	for size, steps := widest, trialSteps; size >= smallest && steps <= longestTrial; {
		var err error
		if idle == nil {
			if idle, err = d.tryActions(ctx, 1e-30, steps); err != nil {
				return 0, err
			}
		}
		rewards, err := d.tryActions(ctx, size, steps)
		switch helps, pairs := compareRewards(rewards, idle); {
		case err != nil || pairs == 0:
			return 0, err
		case helps:
			return size, nil
		case pairs < enoughPairs:
			idle, steps = nil, 4*steps
		default:
			size /= 3
		}
	}
	return 0, nil
}

// compareRewards counts the steps on which two trials were paid differently. The first trial helps
// if it was paid more on a quarter of them, in any phase of the episodes.
func compareRewards(first, second map[trialStep]float64) (helps bool, pairs int) {
	const shortestPhase, fewestWins = 16, 8
	phases := map[int]struct{ wins, pairs int }{}
	for step, reward := range first {
		if other, reached := second[step]; reached && reward != other {
			i := bits.Len(uint(step.time / shortestPhase)) // Each phase is twice as long as the last.
			phase := phases[i]
			if phase.pairs++; reward > other {
				phase.wins++
			}
			phases[i], pairs = phase, pairs+1
		}
	}
	for _, phase := range phases {
		helps = helps || phase.wins >= fewestWins && 4*phase.wins >= phase.pairs
	}
	return helps, pairs
}

// trialStep names a step, so that two trials can be compared step by step.
type trialStep struct{ round, env, time int }

// tryActions returns the rewards of random actions within a limit. Every trial has the same seeds.
func (d *vectorDriver) tryActions(ctx context.Context, limit float64, steps int) (map[trialStep]float64, error) {
	m, n, rewards := d.m, d.env.Len(), map[trialStep]float64{}
	actions := make([]float32, len(d.decoded))
	m.Agent.LimitActions(limit, false)
	for round := 0; len(rewards) < steps && round < steps; round++ {
		seeds := envs.Seeds(m.opts.Seed, fmt.Sprint("action range ", round), n)
		if _, err := d.env.Reset(ctx, seeds); err != nil {
			return nil, err
		}
		rng, ended := rand.New(rand.NewPCG(seeds[0], 0)), make([]bool, n)
		for time := 0; time < trialLength && slices.Contains(ended, false); time++ {
			for i := range actions {
				actions[i] = 2*rng.Float32() - 1
			}
			m.Agent.Decode(d.decoded, actions)
			results, err := d.env.Step(ctx, d.decoded)
			if err != nil {
				return nil, err
			}
			for i := range results {
				if !ended[i] && !results[i].Skipped {
					rewards[trialStep{round, i, time}] = results[i].Reward
				}
				ended[i] = ended[i] || results[i].Done() || results[i].Skipped
			}
		}
	}
	return rewards, nil
}

// edgeCount counts how often each element of the action has lately been at the edge of a
// narrowed range. Its fields are exported for checkpoints.
type edgeCount struct {
	Steps  int
	AtEdge []int
	// Windows counts those in a row in which the agent pressed against the edge.
	Windows int
}

// countEdges takes in a step's actions. A Gaussian policy needs no count, since it can act beyond its range.
func (m *Models) countEdges(actions []float32) {
	if limit, _ := m.Agent.ActionLimit(); limit == 0 || !m.squashes {
		return
	}
	e := &m.progress.Edges
	if len(e.AtEdge) == 0 {
		e.AtEdge = make([]int, m.actionSize)
	}
	for action := range slices.Chunk(actions, m.actionSize) {
		e.Steps++
		m.Agent.CountAtLimit(e.AtEdge, action)
	}
}

// widenActionRange makes a narrowed range four times as wide if the agent keeps pressing
// against its edge. The trial cannot see what only a good policy gets to.
func (m *Models) widenActionRange() {
	// A new actor may swing to an edge for a few thousand steps before its critic corrects it.
	const window, windows, mostAtEdge, factor = 1000, 5, 1.0 / 3, 4
	e := &m.progress.Edges
	if e.Steps < window {
		return
	}
	pressed := float64(slices.Max(e.AtEdge)) > mostAtEdge*float64(e.Steps)
	if *e = (edgeCount{Windows: e.Windows + 1}); pressed && e.Windows < windows {
		return
	}
	if e.Windows = 0; !pressed {
		return
	}
	old, _ := m.Agent.ActionLimit()
	limit, note := factor*old, fmt.Sprintf("±%.3g", factor*old)
	if widest, _ := m.Agent.WideActions(); limit >= widest {
		limit, note = 0, "the action's bounds"
	}
	// The replays' actions must go on meaning what the env got.
	decoded := make([]float64, m.actionSize)
	for _, r := range m.replays {
		for record := range r.store.Extent() {
			m.Agent.LimitActions(old, true)
			m.Agent.Decode(decoded, r.store.Action(record))
			m.Agent.LimitActions(limit, true)
			m.Agent.EncodeAction(r.store.Action(record), decoded)
		}
	}
	m.Agent.LimitActions(limit, true)
	m.Report.Notes = append(m.Report.Notes, "the policy keeps acting at the edge of its range, so the range grows to "+note)
}
