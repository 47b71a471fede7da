// Package td7 implements TD7 (Fujimoto et al., 2023): TD3 on learned embeddings of
// states and actions, with prioritised replay and clipped values. It keeps no
// checkpointed actor: its policy is the latest one.
package td7

import (
	"cmp"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds TD7's settings. Activation is the actor's: the other networks use ELU.
type Config struct {
	td3.Config
	EmbeddingSize          int     `key:"embedding_size" range:"[1,16384]" resume:"fixed" help:"width of z(s) and of z(s, a)"`
	TargetUpdateInterval   int     `key:"target_update_interval" range:"[1,inf)" help:"updates between copies of the targets and of the frozen encoder"`
	PrioritizedReplayAlpha float64 `key:"prioritized_replay_alpha" range:"[0,1]" help:"the power of a row's error that is its priority; 0 samples uniformly"`
	MinPriority            float64 `key:"min_priority" range:"[1e-6,1e6]" help:"the error below which rows are drawn alike, and the Huber loss is quadratic"`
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
	*offpolicy.Learner
	cfg Config
	// The encoder is z(s), and the predictor z(s, a). Each has a frozen copy, and the
	// targets have the copy before that. Those of the encoder are part of the two actors.
	encoder, predictor, frozenPredictor, targetPredictor *algos.Model
	actor, targetActor                                   *algos.Model
	critics, targets                                     offpolicy.Critics
	// seen is the range of all targets so far, and clip what that was at the last copy.
	seen, clip bounds
	updates    int

	criticUpdate, actorUpdate, renewal *algos.Update
	noise                              []float32 // standard normal, for the actions in s'
	zs                                 ad.Value  // by the frozen encoder
	meanQ, y, priorities               ad.Result
}

// New returns a TD7 learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	cfg.Settings = cfg.WithTrunk("td7", cfg.actorTrunk)
	base, err := offpolicy.New(env, agent.Design{Algo: "td7", Head: agent.Deterministic}, cfg.OffPolicySettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Learner: base, cfg: cfg, actor: base.NewActor("actor"), seen: bounds{math.MaxFloat32, -math.MaxFloat32}}
	if err := l.ExploreWithNoise(cfg.NoiseType, cfg.ExplorationNoise); err != nil {
		return l.OrClose(l, err)
	}
	l.Learn = l.learn
	l.Replay.Prioritize()
	if err = l.newModels(env.Spec().Action.Size()); err == nil {
		l.criticUpdate, err = l.Trace(l.stepCritics)
	}
	if err == nil {
		l.actorUpdate, err = l.criticUpdate.Then(l.stepActor)
	}
	if err == nil {
		l.renewal, err = l.Trace(l.renewCopies)
	}
	if err == nil {
		err = l.Fit(l.criticUpdate, l.actorUpdate)
	}
	return l.OrClose(l, err)
}

func (l *learner) newModels(actions int) error {
	var errs [3]error
	z := l.cfg.EmbeddingSize
	l.encoder, errs[0] = l.NewModel("encoder", algos.ModelDesign{Sees: algos.AsActor, Outputs: z, Trunk: encoderTrunk})
	l.predictor, errs[1] = l.NewModel("predictor", algos.ModelDesign{Sees: algos.Blind, Inputs: z + actions, Outputs: z, Trunk: encoderTrunk})
	l.critics, errs[2] = l.NewCritics(2, algos.ModelDesign{Inputs: actions + 2*z, Outputs: 1, Trunk: l.cfg.criticTrunk})
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if l.Pretrained() {
		copy(l.encoder.Params.Values, l.actor.Params.Values)
	}
	copy(l.actor.Params.Values, l.encoder.Params.Values)
	l.frozenPredictor, l.targetPredictor = l.predictor.NewTarget(), l.predictor.NewTarget()
	l.targetActor, l.targets = l.actor.NewTarget(), l.critics.NewTargets()
	return nil
}

// stepCritics trains the embeddings, and the critics on their frozen copy.
func (l *learner) stepCritics(u *algos.Update) {
	b, cfg := u.Transitions(&l.Batch), &l.cfg

	// z(s, a) predicts z(s').
	predicted := l.predictor.Train(avgL1Norm(l.encoder.Train(b.Obs)), b.Action)
	encoderLoss := ad.MSE(predicted, ad.Detach(avgL1Norm(l.encoder.Of(b.NextObs))))
	u.Minimize(encoderLoss, &l.LearningRate, l.encoder, l.predictor)

	// y = r + γⁿ·clip(min Q_target(s', μ_target(s') + clipped noise))
	outputs, nextZs := l.targetActor.Trace(b.NextObs, false)
	nextAction := offpolicy.Smooth(ad.Tanh(outputs), &l.noise, cfg.TargetPolicyNoise, cfg.TargetNoiseClip)
	_, l.zs = l.actor.Trace(b.Obs, false)
	nextZsa, zsa := l.targetPredictor.Of(nextZs, nextAction), l.frozenPredictor.Of(l.zs, b.Action)
	nextQ := l.targets.Min(b.NextObs, nextAction, nextZsa, nextZs)
	y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Clamp(nextQ, u.Scalar(&l.clip.Low), u.Scalar(&l.clip.High))))

	q := l.critics.Train(b.Obs, b.Action, zsa, l.zs)
	error1, error2 := ad.Abs(ad.Sub(q[0], y)), ad.Abs(ad.Sub(q[1], y))
	loss1, loss2 := l.criticLoss(u, error1), l.criticLoss(u, error2)
	u.Minimize(loss1, &l.LearningRate, l.critics[0])
	u.Minimize(loss2, &l.LearningRate, l.critics[1])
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
		return ad.Mean(ad.Div(ad.Mul(0.5, ad.Square(errors)), u.Input(&l.Batch.Priorities, 1)))
	}
	near := ad.Min(errors, l.cfg.MinPriority)
	return ad.Mean(ad.Mul(near, ad.Sub(errors, ad.Mul(0.5, near))))
}

// stepActor steps on minus the mean of both critics' Q(s, μ(s)).
func (l *learner) stepActor(u *algos.Update) {
	obs := u.Transitions(&l.Batch).Obs
	outputs := l.actor.Train(obs)
	action := ad.Tanh(outputs)
	loss := ad.Neg(ad.Mean(ad.Concat(l.critics.Of(obs, action, l.frozenPredictor.Of(l.zs, action), l.zs)...)))
	u.Log("losses/actor_loss", loss)
	loss = l.Anchored(loss, ad.Neg(loss), l.actor, obs)
	u.Minimize(offpolicy.Unsaturated(loss, outputs, l.cfg.PreactivationCoef), &l.LearningRate, l.actor)
}

func (l *learner) learn() error {
	floats.FillNormal(floats.Resize(&l.noise, len(l.Batch.Actions)), l.Rand)
	return l.update()
}

func (l *learner) update() error {
	if err := l.criticUpdate.Run(); err != nil {
		return err
	}
	l.CheckValues(l.meanQ.Float(), 0, "a higher target_update_interval")
	l.Replay.SetPriorities(&l.Batch, l.priorities.Floats())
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
	l.Replay.ResetHighestPriority()
	return l.renewal.Run()
}

// renewCopies goes from the oldest copy on, so that each takes what the next held until now.
func (l *learner) renewCopies(u *algos.Update) {
	for _, pair := range [...][2]*algos.Model{
		{l.targets[0], l.critics[0]}, {l.targets[1], l.critics[1]},
		{l.targetActor, l.actor}, {l.actor, l.encoder},
		{l.targetPredictor, l.frozenPredictor}, {l.frozenPredictor, l.predictor},
	} {
		to, from := pair[0].Params, pair[1].Params
		ad.Blend(u.Param(to, 0, 1, len(from.Values)), u.Param(from, 0, 1, len(from.Values)), l.cfg.Tau)
	}
}

func (l *learner) State() algos.State {
	state := l.targets.AddState(l.critics.AddState(l.Learner.State()))
	state["actor.target"], state["updates"], state["values.seen"], state["values.clip"] = l.targetActor.Params.Values, &l.updates, &l.seen, &l.clip
	state["predictor.frozen"], state["predictor.target"] = l.frozenPredictor.Params.Values, l.targetPredictor.Params.Values
	return state.Add("actor.adam", l.actor.AdamState()).Add("encoder", l.encoder.State()).Add("predictor", l.predictor.State())
}
