// Package td3 implements twin delayed deep deterministic policy gradients
// (Fujimoto et al., 2018).
package td3

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds TD3's settings. Noise is in units of half an action's range.
type Config struct {
	algos.OffPolicySettings
	ExplorationNoise  float64 `key:"exploration_noise" range:"[0,inf)" help:"standard deviation of the action noise in training, with the action bounds scaled to ±1"`
	NoiseType         string  `key:"noise_type" oneof:"normal ornstein-uhlenbeck" old:"normal" resume:"fixed" help:"type of action noise; ornstein-uhlenbeck is correlated over time"`
	TargetPolicyNoise float64 `key:"target_policy_noise" range:"[0,inf)" help:"standard deviation of the noise added to the target's action"`
	TargetNoiseClip   float64 `key:"target_noise_clip" range:"[0,inf)" help:"limit on the noise added to the target's action"`
	PolicyDelay       int     `key:"policy_delay" range:"[1,inf)" help:"critic updates for each actor update; td3 also updates its targets at this interval"`
	PreactivationCoef float64 `key:"preactivation_coef" range:"[0,inf)" old:"0.0" help:"weight of a penalty on the actor's output before tanh, which frees an actor that is stuck at the action bounds"`
}

// Default returns CleanRL's settings, the reference preset.
func Default() Config {
	return Config{
		OffPolicySettings: offpolicy.Default(25_000),
		ExplorationNoise:  0.1, NoiseType: "normal", TargetPolicyNoise: 0.2, TargetNoiseClip: 0.5, PolicyDelay: 2,
	}
}

type learner struct {
	*algos.Models
	cfg              *Config
	loop             *algos.OffPolicy
	actor            *offpolicy.Deterministic
	targetActor      *algos.Model
	critics, targets offpolicy.Critics
	updates          int

	criticUpdate, actorUpdate *algos.Update
	meanQ                     ad.Result
}

// New returns a TD3 learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	loop, err := algos.NewOffPolicy(env, agent.Design{Algo: "td3", Head: agent.Deterministic}, &cfg.OffPolicySettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop}
	l.actor = offpolicy.NewDeterministic(loop, (*offpolicy.NoiseSettings)(&cfg))
	l.targetActor = l.actor.NewTarget()
	l.critics, err = offpolicy.NewCritics(l.Models, 2, algos.ModelDesign{Inputs: l.Spec.Action.Size(), Outputs: 1})
	if l.targets = l.critics.NewTargets(); err == nil {
		l.criticUpdate, err = l.Trace(l.stepCritics)
	}
	if err == nil {
		l.actorUpdate, err = l.Trace(l.stepActor)
	}
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.actor, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// stepCritics fits both to y = r + γⁿ·min Q_target(s', μ_target(s') + clipped noise).
func (l *learner) stepCritics(u *algos.Update) {
	b := u.Transitions(&l.loop.Batch)
	nextAction := l.actor.Smooth(ad.Tanh(l.targetActor.Of(b.NextObs)))
	y := ad.Add(b.Reward, ad.Mul(b.Discount, l.targets.Min(b.NextObs, nextAction)))

	q := l.critics.Train(b.Obs, b.Action)
	loss1, loss2 := ad.MSE(q[0], y), ad.MSE(q[1], y)
	u.Minimize(loss1, &l.loop.LearningRate, l.critics[0])
	u.Minimize(loss2, &l.loop.LearningRate, l.critics[1])

	l.meanQ = u.Log("losses/qf1_values", q[0])
	u.Log("losses/qf2_values", q[1])
	u.Log("losses/qf_loss", ad.Concat(loss1, loss2))
}

// stepActor steps on -mean Q₁(s, μ(s)), and then moves all the targets.
func (l *learner) stepActor(u *algos.Update) {
	obs := u.Transitions(&l.loop.Batch).Obs
	outputs := l.actor.Train(obs)
	loss := ad.Neg(ad.Mean(l.critics[0].Of(obs, ad.Tanh(outputs))))
	u.Log("losses/actor_loss", loss)
	u.Minimize(l.actor.Regularized(loss, obs, outputs), &l.loop.LearningRate, l.actor.Model)

	u.Follow(l.targets[0], l.cfg.Tau)
	u.Follow(l.targets[1], l.cfg.Tau)
	u.Follow(l.targetActor, l.cfg.Tau)
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	return l.update()
}

func (l *learner) update() error {
	err := l.criticUpdate.Run()
	l.loop.CheckValues(l.meanQ.Float(), 0, "a lower tau")
	if l.updates++; err != nil || l.updates%l.cfg.PolicyDelay != 0 {
		return err
	}
	return l.actorUpdate.Run()
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	l.targets.AddState(state)
	state["actor.target"], state["updates"] = l.targetActor.Params.Values, &l.updates
	return state
}
