// Package qlearn is what DQN and C51 share: ε-greedy exploration and a target network.
package qlearn

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Q has the two networks of a Q-learner, and explores by the online one.
type Q struct {
	Online, Target *algos.Model

	loop     *algos.OffPolicy
	settings *algos.QSettings
	follow   *algos.Update
	actions  int
	holds    []hold // Each stream has one.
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

// New returns a loop, and the networks that it trains.
func New(env envs.Vector, design agent.Design, s *algos.QSettings, opts algos.Options) (*algos.OffPolicy, *Q, error) {
	if s.AnchorCoef != 0 {
		return nil, nil, fmt.Errorf("anchor_coef holds an actor, and %s has none; leave it out", design.Algo)
	}
	if design.IgnoreMask = !s.ActionMask; s.Dueling {
		s.Settings = withDueling(s.Settings, max(design.Atoms, 1))
	}
	loop, err := algos.NewOffPolicy(env, design, &s.OffPolicySettings, opts)
	if err != nil {
		return nil, nil, err
	}
	if s.PrioritizedReplay {
		loop.Replay.Prioritize()
	}
	q := &Q{Online: loop.NewActor("Q-network"), loop: loop, settings: s, actions: loop.Spec.Action.Choices(0), holds: make([]hold, loop.Streams)}
	q.Target = q.Online.NewTarget()
	if q.follow, err = loop.Trace(func(u *algos.Update) { u.Follow(q.Target, s.Tau) }); err != nil {
		loop.Close()
	}
	return loop, q, err
}

// AddState includes the optimiser, the target and the held actions in a learner's state, and returns that.
func (q *Q) AddState(state algos.State) algos.State {
	state["q.target"], state["holds"] = q.Target.Params.Values, &q.holds
	return state.Add("q.adam", q.Online.AdamState())
}

// Iterate runs an iteration of the loop, and then updates the target if that is due.
func (q *Q) Iterate(ctx context.Context, algorithm algos.Algorithm) (*algos.Report, error) {
	report, err := q.loop.Iterate(ctx, q, algorithm)
	if err != nil {
		return nil, err
	}
	now, interval := q.loop.Steps(), q.settings.TargetUpdateInterval
	for range now/interval - (now-report.Steps)/interval {
		if err := q.follow.Run(); err != nil {
			return nil, err
		}
	}
	report.Add("charts/epsilon", q.epsilon())
	return report, nil
}

func (q *Q) epsilon() float64 {
	s := q.settings
	done := min(1, q.loop.Progress()/s.ExplorationFraction)
	return s.ExplorationInitialEps + done*(s.ExplorationFinalEps-s.ExplorationInitialEps)
}

// Explore implements [algos.Explorer]. It takes the best action, or with the chance ε a random one.
func (q *Q) Explore(t *algos.Transition) {
	epsilon, rng := q.epsilon(), q.loop.Rand
	for i, stream := range t.Streams {
		mask, h := floats.Row(t.Masks, i, q.actions), &q.holds[stream]
		if h.Left == 0 || t.Times[i] == 0 || mask != nil && !mask[h.Action] {
			if h.Left = 0; rng.Float64() >= epsilon {
				q.loop.Agent.Choose(t.Actions[i:i+1], floats.Row(t.Inputs, i, q.loop.Width()), mask, nil)
				continue
			}
			*h = q.randomHold(mask, rng)
		}
		t.Actions[i], h.Left = float32(h.Action), h.Left-1
	}
}

// randomHold draws a heavy-tailed duration, after Dabney et al.'s εz-greedy:
// single random steps cancel out where progress takes persistence.
func (q *Q) randomHold(mask []bool, rng *rand.Rand) hold {
	h := hold{Action: rng.IntN(q.actions), Left: 1}
	for mask != nil && !mask[h.Action] {
		h.Action = rng.IntN(q.actions)
	}
	if longest := q.settings.ExplorationRepeat; longest > 1 {
		h.Left = int(min(1/rng.Float64(), float64(longest)))
	}
	return h
}
