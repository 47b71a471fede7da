// Package tqc implements truncated quantile critics (Kuznetsov et al., 2020): SAC
// whose critics learn quantiles of the return, and whose target drops the highest.
package tqc

import (
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds TQC's settings: SAC's, and those of its critics.
type Config struct {
	sac.Config
	NCritics                 int `key:"n_critics" range:"[1,32]" resume:"fixed" help:"number of critics"`
	NQuantiles               int `key:"n_quantiles" range:"[1,1000]" resume:"fixed" help:"number of quantiles that each critic predicts"`
	TopQuantilesToDropPerNet int `key:"top_quantiles_to_drop_per_net" range:"[0,999]" help:"number of highest quantiles that the target drops, for each critic"`
}

// Default returns sb3-contrib's settings, the reference preset.
func Default() Config {
	return Config{Config: sac.Default(), NCritics: 2, NQuantiles: 25, TopQuantilesToDropPerNet: 2}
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

// New returns a TQC learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	if cfg.TopQuantilesToDropPerNet >= cfg.NQuantiles {
		return nil, fmt.Errorf("top_quantiles_to_drop_per_net=%d leaves none of n_quantiles=%d; lower it", cfg.TopQuantilesToDropPerNet, cfg.NQuantiles)
	}
	loop, actor, err := offpolicy.NewSoft("tqc", env, (*offpolicy.SoftSettings)(&cfg.Config), opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, actor: actor}
	l.critics, err = offpolicy.NewCritics(l.Models, cfg.NCritics, algos.ModelDesign{Inputs: l.Spec.Action.Size(), Outputs: cfg.NQuantiles})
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

	// y = r + γⁿ·(z - α·log π(a'|s')), for each z among the lowest of all the targets' quantiles
	kept := l.cfg.NCritics * (l.cfg.NQuantiles - l.cfg.TopQuantilesToDropPerNet)
	nextZ := ad.Columns(ad.Sort(ad.Concat(l.targets.Of(b.NextObs, nextAction)...)), 0, kept)
	y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Sub(nextZ, ad.Mul(alpha, nextLogProb))))
	z, losses := l.critics.Train(b.Obs, b.Action), make([]ad.Value, len(l.critics))
	for i, critic := range l.critics {
		losses[i] = l.criticLoss(z[i], y)
		u.Minimize(ad.Div(losses[i], len(losses)), rate, critic)
		u.Follow(l.targets[i], l.cfg.Tau)
	}

	// mean(α·log π(a|s) - every quantile of Z(s, a)), by the critics as they now are
	value := ad.Mean(ad.Concat(l.critics.Of(b.Obs, action)...))
	actorLoss := ad.Sub(ad.Mean(ad.Mul(alpha, logProb)), value)
	u.Minimize(l.actor.Anchored(actorLoss, value, b.Obs), rate, l.actor.Model)

	l.meanQ, l.bonus = u.Log("losses/q_values", ad.Concat(z...)), ad.Keep(ad.Mul(alpha, entropy))
	u.Log("losses/qf_loss", ad.Concat(losses...))
	u.Log("losses/actor_loss", actorLoss)
}

// criticLoss is that of quantile regression, which cannot see an outcome that is rarer than the
// outermost quantile. With robust_reward, it only shapes the quantiles, and a squared error sets their mean.
func (l *learner) criticLoss(z, y ad.Value) ad.Value {
	if !l.cfg.RobustReward {
		return ad.Mean(ad.QuantileHuber(z, y))
	}
	rowMean := func(x ad.Value) ad.Value { return ad.Div(ad.RowSum(x), x.Cols()) }
	mean := rowMean(z)
	shape := ad.Add(z, ad.Sub(ad.Detach(mean), mean))
	return ad.Add(ad.Mean(ad.QuantileHuber(shape, y)), ad.Mul(0.25, ad.MSE(mean, rowMean(y))))
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	err := l.update.Run()
	l.loop.CheckValues(l.meanQ.Float(), l.bonus.Float(), "a lower tau, or a higher top_quantiles_to_drop_per_net")
	return err
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	l.targets.AddState(state)
	return state
}
