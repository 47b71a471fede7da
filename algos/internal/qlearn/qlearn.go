// Package qlearn is what DQN and C51 share: ε-greedy exploration and a target network.
package qlearn

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/internal/optim"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/floats"
)

// Learner is a Q-learner without its loss.
type Learner struct {
	*offpolicy.Learner
	Online *optim.Model
	Target *optim.Target
	// Chooser is a second pass over the online network, for double Q-learning.
	Chooser nn.Pass
	Actions int

	settings algos.QSettings
}

// Default returns CleanRL's settings.
func Default() algos.QSettings {
	s := algos.QSettings{
		TargetUpdateInterval: 500, ExplorationInitialEps: 1, ExplorationFinalEps: 0.05, ExplorationFraction: 0.5, ActionMask: true,
	}
	s.OffPolicySettings = algos.OffPolicySettings{
		Settings:   algos.DefaultSettings(2.5e-4, "relu", 120, 84),
		BufferSize: 10_000, BatchSize: 128, LearningStarts: 10_000, TrainFreq: 10, GradientSteps: 1, NSteps: 1, Tau: 1,
	}
	return s
}

// New returns the skeleton of a Q-learner.
func New(env envs.Vector, design agent.Design, s algos.QSettings, opts algos.Options) (*Learner, error) {
	design.IgnoreMask = !s.ActionMask
	base, err := offpolicy.New(env, design, s.OffPolicySettings, opts)
	if err != nil {
		return nil, err
	}
	online := optim.ForAgent("Q-network", base.Collector, s.Settings)
	l := &Learner{
		Learner: base, Online: online, Target: online.NewTarget(), Chooser: online.NewPass(),
		Actions: env.Spec().Action.Choices(0), settings: s,
	}
	l.Explore = l.epsilonGreedy
	return l, nil
}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Learner.State().Add("q.adam", optim.AdamState(l.Online.Adam))
	state["q.target"] = l.Target.Params
	return state
}

// Iterate implements [algos.Learner].
func (l *Learner) Iterate(ctx context.Context) (*algos.Report, error) {
	before := l.Steps()
	report, err := l.Learner.Iterate(ctx)
	if err != nil {
		return nil, err
	}
	for range l.Crossings(before, l.settings.TargetUpdateInterval) {
		l.Target.Follow(l.settings.Tau)
	}
	report.Add("charts/epsilon", l.epsilon())
	return report, nil
}

func (l *Learner) epsilon() float64 {
	s := &l.settings
	done := min(1, l.Progress()/s.ExplorationFraction)
	return s.ExplorationInitialEps + done*(s.ExplorationFinalEps-s.ExplorationInitialEps)
}

func (l *Learner) epsilonGreedy(actions, inputs []float32, masks []bool, rng *rand.Rand) {
	epsilon, width := l.epsilon(), len(inputs)/len(actions)
	for i := range actions {
		mask := floats.Row(masks, i, l.Actions)
		if rng.Float64() >= epsilon {
			l.Agent.Choose(actions[i:i+1], floats.Row(inputs, i, width), mask, nil)
			continue
		}
		action := rng.IntN(l.Actions)
		for mask != nil && !mask[action] {
			action = rng.IntN(l.Actions)
		}
		actions[i] = float32(action)
	}
}

// BestNext returns the allowed action with the highest value in a row of the
// batch's next states.
func (l *Learner) BestNext(values []float32, batch *algos.Batch, row int) int {
	mask := floats.Row(batch.NextMasks, row, l.Actions)
	if !slices.Contains(mask, true) { // envs often clear the mask of a final observation
		mask = nil
	}
	return floats.ArgMax(floats.Row(values, row, l.Actions), mask)
}
