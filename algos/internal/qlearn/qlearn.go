// Package qlearn is what DQN and C51 share: ε-greedy exploration and a target network.
package qlearn

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Learner is a Q-learner without its loss.
type Learner struct {
	*offpolicy.Learner
	Online, Target *algos.Model
	Actions        int

	follow   *algos.Update
	settings algos.QSettings
	holds    []hold // one for each env
	prioritized
}

// hold is a random action that has steps left to run in its episode. Its fields
// are exported for checkpoints.
type hold struct{ Action, Left int }

// Default returns CleanRL's settings.
func Default() algos.QSettings {
	s := algos.QSettings{
		TargetUpdateInterval: 500, ExplorationInitialEps: 1, ExplorationFinalEps: 0.05, ExplorationFraction: 0.5,
		ExplorationRepeat: 1, ActionMask: true, PrioritizedReplayAlpha: 0.6, PrioritizedReplayBeta: 0.4,
	}
	s.OffPolicySettings = algos.OffPolicySettings{
		Settings:   algos.DefaultSettings(2.5e-4, "relu", 120, 84),
		BufferSize: 10_000, BatchSize: 128, LearningStarts: 10_000, TrainFreq: 10, GradientSteps: 1, NSteps: 1, Tau: 1,
		HER: new(false), NSampledGoal: 4, GoalSelectionStrategy: "future",
	}
	return s
}

// New returns the skeleton of a Q-learner.
func New(env envs.Vector, design agent.Design, s algos.QSettings, opts algos.Options) (*Learner, error) {
	if s.AnchorCoef != 0 {
		return nil, fmt.Errorf("anchor_coef holds an actor, and %s has none; leave it out", design.Algo)
	}
	design.IgnoreMask = !s.ActionMask
	base, err := offpolicy.New(env, design, s.ForAtoms(max(design.Atoms, 1)), opts)
	if err != nil {
		return nil, err
	}
	if s.PrioritizedReplay {
		base.Replay.Prioritize()
	}
	online := base.NewActor("Q-network")
	l := &Learner{
		Learner: base, Online: online, Target: online.NewTarget(),
		Actions: env.Spec().Action.Choices(0), settings: s, holds: make([]hold, env.Len()),
	}
	l.Explore = l.epsilonGreedy
	l.EndEpisode = func(env int) { l.holds[env] = hold{} }
	if l.follow, err = l.Trace(func(u *algos.Update) { u.Follow(l.Target, s.Tau) }); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Learner.State().Add("q.adam", l.Online.AdamState())
	state["q.target"], state["holds"] = l.Target.Params.Values, &l.holds
	return state
}

// Restart implements [algos.Learner].
func (l *Learner) Restart() {
	clear(l.holds)
	l.Learner.Restart()
}

// Iterate implements [algos.Learner].
func (l *Learner) Iterate(ctx context.Context) (*algos.Report, error) {
	before := l.Steps() - l.PendingSteps()
	report, err := l.Learner.Iterate(ctx)
	if err != nil {
		return nil, err
	}
	for range l.Crossings(before, l.settings.TargetUpdateInterval) {
		if err := l.follow.Run(); err != nil {
			return nil, err
		}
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
		mask, h := floats.Row(masks, i, l.Actions), &l.holds[i]
		if h.Left == 0 || mask != nil && !mask[h.Action] {
			if h.Left = 0; rng.Float64() >= epsilon {
				l.Agent.Choose(actions[i:i+1], floats.Row(inputs, i, width), mask, nil)
				continue
			}
			*h = l.randomHold(mask, rng)
		}
		actions[i], h.Left = float32(h.Action), h.Left-1
	}
}

// randomHold draws a heavy-tailed duration, after Dabney et al.'s εz-greedy:
// single random steps cancel out where progress takes persistence.
func (l *Learner) randomHold(mask []bool, rng *rand.Rand) hold {
	h := hold{Action: rng.IntN(l.Actions), Left: 1}
	for mask != nil && !mask[h.Action] {
		h.Action = rng.IntN(l.Actions)
	}
	if longest := l.settings.ExplorationRepeat; longest > 1 {
		h.Left = int(min(1/rng.Float64(), float64(longest)))
	}
	return h
}
