// Package sac implements soft actor-critic (Haarnoja et al., 2018), with twin
// critics and a learned or fixed entropy coefficient α.
//
// To follow one step, start at Iterate in algos/offpolicy.go. It calls Explore in algos/internal/offpolicy/soft.go
// to choose an action, stores the step, samples a batch, and calls Learn in this file.
package sac

import (
	"context"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds SAC's settings.
type Config struct {
	algos.OffPolicySettings
	EntCoef       *float64 `key:"ent_coef" range:"[0,inf)" nil:"auto" help:"entropy coefficient α; auto learns it"`
	EntCoefInit   float64  `key:"ent_coef_init" range:"(0,inf)" resume:"fixed" help:"initial value of a learned entropy coefficient"`
	TargetEntropy *float64 `key:"target_entropy" nil:"auto" help:"target of a learned entropy coefficient; auto is minus the number of action dimensions, or half of that in xqc"`
	algos.SDESettings
	LogStdInit     float64 `key:"log_std_init" range:"[-20,5]" old:"-3.0" resume:"fixed" help:"with use_sde, the initial log standard deviation of the noise matrix"`
	UseSDEAtWarmup bool    `key:"use_sde_at_warmup" old:"false" help:"with use_sde, also use its noise before learning_starts, instead of random actions"`
}

// Default returns Stable-Baselines3's settings, the reference preset.
func Default() Config {
	return Config{
		OffPolicySettings: offpolicy.Default(100), EntCoefInit: 1,
		SDESettings: algos.SDESettings{SDESampleFreq: -1}, LogStdInit: -3,
	}
}

type learner struct {
	*algos.Models
	cfg              *Config
	loop             *algos.OffPolicy
	actor            *offpolicy.Soft
	critics, targets offpolicy.Critics

	update       *algos.Update
	meanQ, bonus ad.Result
}

// New returns a SAC learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	loop, actor, err := offpolicy.NewSoft("sac", env, (*offpolicy.SoftSettings)(&cfg), opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, actor: actor}
	l.critics, err = offpolicy.NewCritics(l.Models, 2, algos.ModelDesign{Inputs: l.Spec.Action.Size(), Outputs: 1})
	if l.targets = l.critics.NewTargets(); err == nil {
		l.update, err = l.Trace(l.step)
	}
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.actor, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// step is one update: of α, of the critics, and then of the actor.
func (l *learner) step(u *algos.Update) {
	b, rate := u.Transitions(&l.loop.Batch), &l.loop.LearningRate
	nextAction, nextLogProb := l.actor.SampleNext(b)
	action, logProb := l.actor.Sample(b)
	entropy := ad.Neg(ad.Mean(logProb))
	alpha := l.actor.TuneAlpha(u, entropy)

	// y = r + γⁿ·(min Q_target(s', a') - α·log π(a'|s'))
	nextQ := l.targets.Min(b.NextObs, nextAction)
	y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Sub(nextQ, ad.Mul(alpha, nextLogProb))))
	q := l.critics.Train(b.Obs, b.Action)
	loss1, loss2 := ad.Mul(0.5, ad.MSE(q[0], y)), ad.Mul(0.5, ad.MSE(q[1], y))
	u.Minimize(loss1, rate, l.critics[0])
	u.Minimize(loss2, rate, l.critics[1])
	u.Follow(l.targets[0], l.cfg.Tau)
	u.Follow(l.targets[1], l.cfg.Tau)

	// mean(α·log π(a|s) - min Q(s, a)), by the critics as they now are
	value := l.critics.Min(b.Obs, action)
	actorLoss := ad.Mean(ad.Sub(ad.Mul(alpha, logProb), value))
	u.Minimize(l.actor.Anchored(actorLoss, value, b.Obs), rate, l.actor.Model)

	l.meanQ, l.bonus = u.Log("losses/qf1_values", q[0]), ad.Keep(ad.Mul(alpha, entropy))
	u.Log("losses/qf2_values", q[1])
	u.Log("losses/qf_loss", ad.Add(loss1, loss2))
	u.Log("losses/actor_loss", actorLoss)
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	err := l.update.Run()
	l.loop.CheckValues(l.meanQ.Float(), l.bonus.Float(), "a lower tau")
	return err
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	l.targets.AddState(state)
	return state
}
