// Package offpolicy holds the actors and the critics that the learners of Box actions share.
package offpolicy

import (
	"math"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Default returns the settings that the references for Box actions have in common.
func Default(learningStarts int) algos.OffPolicySettings {
	return algos.OffPolicySettings{
		Settings:   algos.DefaultSettings(3e-4, "relu", 256, 256),
		BufferSize: 1_000_000, BatchSize: 256, LearningStarts: learningStarts, TrainFreq: 1, GradientSteps: 1, NSteps: 1, Tau: 0.005,
		HER: new(false), NSampledGoal: 4, GoalSelectionStrategy: "future",
	}
}

// actor is what the deterministic and the soft actor have in common.
type actor struct {
	*algos.Model
	loop     *algos.OffPolicy
	settings *algos.OffPolicySettings
	anchor   *algos.Model // It is the actor as the run began with it, if anchor_coef is set.
}

func newActor(loop *algos.OffPolicy, s *algos.OffPolicySettings) actor {
	return actor{Model: loop.NewActor("actor"), loop: loop, settings: s}
}

// warmUp acts at random until learning starts, unless the agent is trained already. It reports whether it did.
func (a *actor) warmUp(t *algos.Transition) bool {
	if !a.warmingUp() {
		return false
	}
	for i := range t.Actions {
		t.Actions[i] = 2*a.loop.Rand.Float32() - 1
	}
	return true
}

// AdjustAnchor turns anchor_coef on in a warm start, unless the critics come from a run of the same learner.
// It is for the Adjust hook of a learner whose loss is Anchored.
func AdjustAnchor(s *algos.OffPolicySettings, run *algos.Run) error {
	if from := run.From; from != nil && (from.Algo != run.Algo || from.Load == nil || from.Differs("gamma") != "") {
		s.AnchorCoef = 40
	}
	return nil
}

// Anchored adds to the actor's loss the pull of anchor_coef:
// weight·|mean Q|·mean (a - a₀)², as in TD3+BC (Fujimoto and Gu, 2021). Critics know
// nothing of the actions that a good actor never takes, and would lure it to them.
func (a *actor) Anchored(loss, q, obs ad.Value) ad.Value {
	if a.settings.AnchorCoef == 0 {
		return loss
	}
	a.anchor = a.NewTarget()
	action := func(m *algos.Model) ad.Value { return ad.Tanh(ad.Columns(m.Of(obs), 0, a.loop.Spec.Action.Size())) }
	weight := ad.Mul(obs.Graph().Scalar(a.loop.AnchorCoef()), ad.Detach(ad.Abs(ad.Mean(q))))
	return ad.Add(loss, ad.Mul(weight, ad.MSE(action(a.Model), action(a.anchor))))
}

func (a *actor) addState(state algos.State) {
	if state.Add("actor.adam", a.AdamState()); a.anchor != nil {
		state["anchor"] = a.anchor.Params.Values
	}
}

// NoiseSettings has the fields of td3.Config, which converts to it and documents them.
type NoiseSettings struct {
	algos.OffPolicySettings
	ExplorationNoise  float64
	NoiseType         string
	TargetPolicyNoise float64
	TargetNoiseClip   float64
	PolicyDelay       int
	PreactivationCoef float64
}

// Deterministic is the actor of TD3 and TD7, which explores by adding noise to its actions.
type Deterministic struct {
	actor
	// Noise is standard normal, for the actions in s'.
	Noise []float32

	cfg   *NoiseSettings
	drift []float32 // It has each stream's Ornstein-Uhlenbeck noise, if noise_type asks for that.
}

// NewDeterministic returns the actor that trains the loop's agent.
func NewDeterministic(loop *algos.OffPolicy, cfg *NoiseSettings) *Deterministic {
	a := &Deterministic{actor: newActor(loop, &cfg.OffPolicySettings), cfg: cfg}
	if cfg.NoiseType == "ornstein-uhlenbeck" {
		a.drift = make([]float32, loop.Streams*loop.Spec.Action.Size())
	}
	return a
}

// Explore implements [algos.Explorer].
func (a *Deterministic) Explore(t *algos.Transition) {
	const theta, dt = 0.15, 0.01 // These are Stable-Baselines3's.
	if a.warmUp(t) {
		return
	}
	a.loop.Agent.Choose(t.Actions, t.Inputs, nil, nil)
	size := len(t.Actions) / len(t.Streams)
	for row, stream := range t.Streams {
		action, drift := floats.Row(t.Actions, row, size), floats.Row(a.drift, stream, size)
		if t.Times[row] == 0 {
			clear(drift)
		}
		for i := range action {
			noise := float32(a.cfg.ExplorationNoise * a.loop.Rand.NormFloat64())
			if drift != nil {
				drift[i] = float32((1-theta*dt)*drift[i]) + float32(float32(math.Sqrt(dt))*noise)
				noise = drift[i]
			}
			action[i] = floats.Clamp(action[i]+noise, -1, 1)
		}
	}
}

// DrawNoise readies the noise of one update.
func (a *Deterministic) DrawNoise() {
	floats.FillNormal(floats.Resize(&a.Noise, len(a.loop.Batch.Actions)), a.loop.Rand)
}

// Smooth adds clipped noise to the actions of a target.
func (a *Deterministic) Smooth(action ad.Value) ad.Value {
	noise, clip := ad.Mul(action.Graph().Input(&a.Noise, action.Cols()), a.cfg.TargetPolicyNoise), a.cfg.TargetNoiseClip
	return ad.Clamp(ad.Add(action, ad.Clamp(noise, -clip, clip)), -1, 1)
}

// Regularized adds to the loss, minus the mean Q, the terms of anchor_coef and preactivation_coef. The second
// is the mean square of the outputs before tanh, since a saturated tanh passes on no gradient from the critics.
func (a *Deterministic) Regularized(loss, obs, outputs ad.Value) ad.Value {
	if loss = a.Anchored(loss, ad.Neg(loss), obs); a.cfg.PreactivationCoef == 0 {
		return loss
	}
	return ad.Add(loss, ad.Mul(a.cfg.PreactivationCoef, ad.Mean(ad.Mul(outputs, outputs))))
}

// AddState includes the actor's optimiser and its noise in a learner's state.
func (a *Deterministic) AddState(state algos.State) {
	if a.addState(state); a.drift != nil {
		state["drift"] = a.drift
	}
}
