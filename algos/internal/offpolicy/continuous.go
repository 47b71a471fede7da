package offpolicy

import (
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/algos"
)

// DefaultContinuous returns the settings that SAC's and TD3's references have in common.
func DefaultContinuous(learningStarts int) algos.OffPolicySettings {
	return algos.OffPolicySettings{
		Settings:   algos.DefaultSettings(3e-4, "relu", 256, 256),
		BufferSize: 1_000_000, BatchSize: 256, LearningStarts: learningStarts, TrainFreq: 1, GradientSteps: 1, NSteps: 1, Tau: 0.005,
		HER: new(false), NSampledGoal: 4, GoalSelectionStrategy: "future",
	}
}

// AfterWarmUp returns an explorer of a Box that acts at random until learning
// starts, and then by explore.
func (l *Learner) AfterWarmUp(explore algos.Explorer) algos.Explorer {
	return func(actions, inputs []float32, masks []bool, rng *rand.Rand) {
		if l.Steps() >= l.settings.LearningStarts {
			explore(actions, inputs, masks, rng)
			return
		}
		for i := range actions {
			actions[i] = 2*rng.Float32() - 1
		}
	}
}

// Twins are two critics and their targets. The smaller of two values counters overestimation.
type Twins struct{ Q1, Q2, Target1, Target2 *algos.Model }

// NewTwins returns two new critics.
func (l *Learner) NewTwins() (Twins, error) {
	q1, err := l.NewCritic("first critic")
	if err != nil {
		return Twins{}, err
	}
	q2, err := l.NewCritic("second critic")
	if err != nil {
		return Twins{}, err
	}
	return Twins{q1, q2, q1.NewTarget(), q2.NewTarget()}, nil
}

// AddState includes the critics in a learner's state, and returns that.
func (t Twins) AddState(state algos.State) algos.State {
	state["q1.target"], state["q2.target"] = t.Target1.Params.Values, t.Target2.Params.Values
	return state.Add("q1", t.Q1.State()).Add("q2", t.Q2.State())
}
