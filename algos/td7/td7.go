// Package td7 implements TD7 (Fujimoto et al., 2023): TD3 on learned embeddings of
// states and actions, with prioritised replay and clipped values. It does not use
// the paper's policy checkpoints, so its policy is always the latest actor.
//
// The policy is one network: the frozen encoder followed by the actor. The encoder
// therefore does not see critic_only keys, which only the critics' raw inputs include.
package td7

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds TD7's settings. Activation is the actor's: the other networks use ELU.
type Config struct {
	td3.Config
	EmbeddingSize          int     `key:"embedding_size" range:"[1,16384]" resume:"fixed" help:"width of the state embedding and the state-action embedding"`
	TargetUpdateInterval   int     `key:"target_update_interval" range:"[1,inf)" help:"gradient updates between updates of the target networks and the frozen encoder"`
	PrioritizedReplayAlpha float64 `key:"prioritized_replay_alpha" range:"[0,1]" help:"exponent that turns a step's TD error into its priority; 0 samples uniformly"`
	MinPriority            float64 `key:"min_priority" range:"[1e-6,1e6]" help:"TD error below which steps have equal priority and the Huber loss is quadratic"`
}

// Default returns the authors' settings, the reference preset.
func Default() Config {
	cfg := Config{Config: td3.Default(), EmbeddingSize: 256, TargetUpdateInterval: 250, PrioritizedReplayAlpha: 0.4, MinPriority: 1}
	cfg.Tau = 1
	return cfg
}

// bounds are a range of values. Its fields are exported for checkpoints.
type bounds struct{ Low, High float64 }

type learner struct {
	*algos.Models
	cfg  *Config
	loop *algos.OffPolicy
	// The encoder is z(s), and the predictor z(s, a). Each has a frozen copy, and the
	// targets have the copy before that. Those of the encoder are part of the two actors.
	encoder, predictor, frozenPredictor, targetPredictor *algos.Model
	actor                                                *offpolicy.Deterministic
	targetActor                                          *algos.Model
	critics, targets                                     offpolicy.Critics
	// seen is the range of all targets so far, and clip what that was at the last copy.
	seen, clip bounds
	updates    int

	criticUpdate, actorUpdate, renewal *algos.Update
	zs                                 ad.Value // The frozen encoder gives it.
	meanQ, y, priorities               ad.Result
}

// New returns a TD7 learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	cfg.Settings = cfg.WithTrunk("td7", cfg.actorTrunk)
	loop, err := algos.NewOffPolicy(env, agent.Design{Algo: "td7", Head: agent.Deterministic}, &cfg.OffPolicySettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, seen: bounds{math.MaxFloat32, -math.MaxFloat32}}
	l.actor = offpolicy.NewDeterministic(loop, (*offpolicy.NoiseSettings)(&cfg.Config))
	l.loop.Replay.Prioritize()
	if err = l.newModels(l.Spec.Action.Size()); err == nil {
		l.criticUpdate, err = l.Trace(l.stepCritics)
	}
	if err == nil {
		l.actorUpdate, err = l.criticUpdate.Then(l.stepActor)
	}
	if err == nil {
		l.renewal, err = l.Trace(l.renewCopies)
	}
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.actor, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

func (l *learner) newModels(actions int) error {
	var errs [3]error
	z := l.cfg.EmbeddingSize
	l.encoder, errs[0] = l.NewModel("encoder", algos.ModelDesign{AsActor: true, Outputs: z, Trunk: encoderTrunk})
	l.predictor, errs[1] = l.NewModel("predictor", algos.ModelDesign{NoObservation: true, Inputs: z + actions, Outputs: z, Trunk: encoderTrunk})
	l.critics, errs[2] = offpolicy.NewCritics(l.Models, 2, algos.ModelDesign{Inputs: actions + 2*z, Outputs: 1, Trunk: l.cfg.criticTrunk})
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if l.Pretrained() {
		copy(l.encoder.Params.Values, l.frozenEncoder())
	} else {
		copy(l.frozenEncoder(), l.encoder.Params.Values)
	}
	l.frozenPredictor, l.targetPredictor = l.predictor.NewTarget(), l.predictor.NewTarget()
	l.targetActor, l.targets = l.actor.NewTarget(), l.critics.NewTargets()
	l.SetQ(func(obs, action ad.Value) ad.Value {
		_, zs := l.actor.Trace(obs, false)
		return l.critics.Mean(obs, action, l.frozenPredictor.Of(zs, action), zs)
	})
	return nil
}

// frozenEncoder returns the actor's copy of the encoder's parameters, which actorTrunk makes before all others.
func (l *learner) frozenEncoder() []float32 {
	return l.actor.Params.Values[:len(l.encoder.Params.Values)]
}

// stepCritics trains the embeddings, and the critics on their frozen copy.
func (l *learner) stepCritics(u *algos.Update) {
	b, cfg := u.Transitions(&l.loop.Batch), l.cfg

	// z(s, a) predicts z(s').
	predicted := l.predictor.Train(avgL1Norm(l.encoder.Train(b.Obs)), b.Action)
	encoderLoss := ad.MSE(predicted, ad.Detach(avgL1Norm(l.encoder.Of(b.NextObs))))
	u.Minimize(encoderLoss, &l.loop.LearningRate, l.encoder, l.predictor)

	// y = r + γⁿ·clip(min Q_target(s', μ_target(s') + clipped noise))
	outputs, nextZs := l.targetActor.Trace(b.NextObs, false)
	nextAction := l.actor.Smooth(ad.Tanh(outputs))
	_, l.zs = l.actor.Trace(b.Obs, false)
	nextZsa, zsa := l.targetPredictor.Of(nextZs, nextAction), l.frozenPredictor.Of(l.zs, b.Action)
	nextQ := l.targets.Min(b.NextObs, nextAction, nextZsa, nextZs)
	y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Clamp(nextQ, u.Scalar(&l.clip.Low), u.Scalar(&l.clip.High))))

	q := l.critics.Train(b.Obs, b.Action, zsa, l.zs)
	error1, error2 := ad.Abs(ad.Sub(q[0], y)), ad.Abs(ad.Sub(q[1], y))
	loss1, loss2 := l.criticLoss(u, error1), l.criticLoss(u, error2)
	u.Minimize(loss1, &l.loop.LearningRate, l.critics[0])
	u.Minimize(loss2, &l.loop.LearningRate, l.critics[1])
	// max(|δ|/min_priority, 1)^α, whose least is the 1 that the first rows get
	excess := ad.Max(ad.Div(ad.Max(error1, error2), cfg.MinPriority), 1)
	l.y, l.priorities = ad.Keep(y), ad.Keep(ad.Exp(ad.Mul(cfg.PrioritizedReplayAlpha, ad.Log(excess))))

	l.meanQ = u.Log("losses/qf1_values", q[0])
	u.Log("losses/qf2_values", q[1])
	u.Log("losses/qf_loss", ad.Concat(loss1, loss2))
	u.Log("losses/encoder_loss", encoderLoss)
}

// criticLoss takes absolute errors. TD7 has the Huber loss stand in for importance weights,
// which discounts rare large rewards. With robust_reward, the critics learn the expected return.
func (l *learner) criticLoss(u *algos.Update, errors ad.Value) ad.Value {
	if l.cfg.RobustReward {
		return ad.Mean(ad.Div(ad.Mul(0.5, ad.Square(errors)), u.Input(&l.loop.Batch.Priorities, 1)))
	}
	near := ad.Min(errors, l.cfg.MinPriority)
	return ad.Mean(ad.Mul(near, ad.Sub(errors, ad.Mul(0.5, near))))
}

// stepActor steps on minus the mean of both critics' Q(s, μ(s)).
func (l *learner) stepActor(u *algos.Update) {
	obs := u.Transitions(&l.loop.Batch).Obs
	outputs := l.actor.Train(obs)
	action := ad.Tanh(outputs)
	loss := ad.Neg(ad.Mean(ad.Concat(l.critics.Of(obs, action, l.frozenPredictor.Of(l.zs, action), l.zs)...)))
	u.Log("losses/actor_loss", loss)
	u.Minimize(l.actor.Regularized(loss, obs, outputs), &l.loop.LearningRate, l.actor.Model)
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	return l.update()
}

func (l *learner) update() error {
	if err := l.criticUpdate.Run(); err != nil {
		return err
	}
	l.loop.CheckValues(l.meanQ.Float(), 0, "a higher target_update_interval")
	l.loop.Replay.SetPriorities(&l.loop.Batch, l.priorities.Floats())
	l.seen = bounds{min(l.seen.Low, float64(slices.Min(l.y.Floats()))), max(l.seen.High, float64(slices.Max(l.y.Floats())))}
	if l.updates++; l.updates%l.cfg.PolicyDelay == 0 {
		if err := l.actorUpdate.Run(); err != nil {
			return err
		}
	}
	if l.updates%l.cfg.TargetUpdateInterval != 0 {
		return nil
	}
	l.clip = l.seen
	l.loop.Replay.ResetHighestPriority()
	return l.renewal.Run()
}

// renewCopies updates the oldest copy first, so that no source is overwritten before it is read.
func (l *learner) renewCopies(u *algos.Update) {
	tau := l.cfg.Tau
	all := func(m *algos.Model) ad.Value { return u.Param(m.Params, 0, 1, len(m.Params.Values)) }
	u.Follow(l.targets[0], tau)
	u.Follow(l.targets[1], tau)
	u.Follow(l.targetActor, tau) // It has the oldest copy of the encoder.
	ad.Blend(u.Param(l.actor.Params, 0, 1, len(l.frozenEncoder())), all(l.encoder), tau)
	ad.Blend(all(l.targetPredictor), all(l.frozenPredictor), tau)
	u.Follow(l.frozenPredictor, tau)
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	l.targets.AddState(state)
	state["actor.target"], state["updates"], state["values.seen"], state["values.clip"] = l.targetActor.Params.Values, &l.updates, &l.seen, &l.clip
	state["predictor.frozen"], state["predictor.target"] = l.frozenPredictor.Params.Values, l.targetPredictor.Params.Values
	return state.Add("encoder", l.encoder.State()).Add("predictor", l.predictor.State())
}
