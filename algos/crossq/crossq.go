// Package crossq implements CrossQ (Bhatt et al., 2024): SAC with batch
// renormalisation in place of target networks.
package crossq

import (
	"context"
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds CrossQ's settings. It has no targets, so Tau must be 1.
type Config struct {
	sac.Config
	PolicyDelay       int     `key:"policy_delay" range:"[1,inf)" help:"critic updates for each update of the actor and the entropy coefficient"`
	AdamBeta1         float64 `key:"adam_beta1" range:"(0,1)" help:"Adam's β₁, for the actor and the critics"`
	CriticWidth       int     `key:"critic_width" range:"[1,64]" resume:"fixed" help:"factor by which the critics are wider than net_arch; ignored with net_arch.qf or convolutions"`
	BatchNormMomentum float64 `key:"batch_norm_momentum" range:"(0,1]" help:"fraction by which each batch moves the running statistics of batch normalization"`
	BatchNormEps      float64 `key:"batch_norm_eps" range:"[1e-12,inf)" resume:"fixed" help:"ε added to the variance in batch normalization"`
	RenormWarmupSteps int     `key:"renorm_warmup_steps" range:"[0,1e7]" help:"updates with plain batch normalization before batch renormalization starts"`
}

// Default returns sb3-contrib's settings, the reference preset.
func Default() Config {
	cfg := Config{Config: sac.Default(), PolicyDelay: 3, AdamBeta1: 0.5, CriticWidth: 4, BatchNormMomentum: 0.01, BatchNormEps: 1e-3, RenormWarmupSteps: 100_000}
	cfg.LearningRate, cfg.Tau = 1e-3, 1
	return cfg
}

// trunk puts batch renorm before every dense layer, the output's included.
func (cfg Config) trunk(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
	l.BatchEps = cfg.BatchNormEps
	x = l.BatchRenorm(arch.Convolve(l, x), cfg.BatchNormMomentum, cfg.RenormWarmupSteps)
	for _, width := range arch.Hidden {
		x = l.BatchRenorm(arch.Activate(arch.Linear(l, x, width)), cfg.BatchNormMomentum, cfg.RenormWarmupSteps)
	}
	return x
}

func (cfg Config) criticTrunk(arch nn.Architecture, l *nn.Layers, x ad.Value) ad.Value {
	if cfg.NetArchQF == nil && len(arch.Towers) == 0 {
		arch.Hidden = slices.Clone(arch.Hidden)
		for i := range arch.Hidden {
			arch.Hidden[i] *= cfg.CriticWidth
		}
	}
	return cfg.trunk(arch, l, x)
}

type learner struct {
	*algos.Models
	cfg     *Config
	loop    *algos.OffPolicy
	actor   *offpolicy.Soft
	critics offpolicy.Critics
	updates int

	criticUpdate, actorUpdate *algos.Update
	meanQ, bonus              ad.Result
}

// New returns a CrossQ learner. An Options.Network must bring its own normalisation.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	if cfg.Tau != 1 {
		return nil, errors.New("crossq has no target networks for tau to move; leave it at 1")
	}
	if cfg.BatchSize < 2 {
		return nil, errors.New("crossq normalises each batch, so it needs a batch_size of 2 or more")
	}
	critic := algos.ModelDesign{Outputs: 1}
	if opts.Network == nil {
		if critic.Trunk = cfg.criticTrunk; !opts.Modules.Headless {
			cfg.Settings = cfg.WithTrunk("crossq", cfg.trunk)
		}
	}
	loop, actor, err := offpolicy.NewSoft("crossq", env, (*offpolicy.SoftSettings)(&cfg.Config), opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, actor: actor}
	critic.Inputs = l.Spec.Action.Size()
	if l.critics, err = offpolicy.NewCritics(l.Models, 2, critic); err == nil {
		l.criticUpdate, err = l.Trace(l.stepCritics)
	}
	if err == nil {
		l.actorUpdate, err = l.Trace(l.stepActor)
	}
	for _, m := range append(l.critics, l.actor.Model) {
		m.Adam.Beta1 = cfg.AdamBeta1
	}
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.actor, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// stepCritics fits both to y = r + γⁿ·(min Q(s', a') - α·log π(a'|s')).
func (l *learner) stepCritics(u *algos.Update) {
	b := u.Transitions(&l.loop.Batch)
	nextAction, nextLogProb := l.actor.SampleNext(b)
	bonus := ad.Neg(ad.Mul(l.actor.Alpha(u), nextLogProb))

	// (s, a) and (s', a') are rows of one batch, so that the same statistics normalise both.
	joint := l.critics.Train(ad.Reshape(ad.Concat(b.Obs, b.Action, b.NextObs, nextAction), b.Obs.Cols()+b.Action.Cols()))
	q1, nextQ1 := split(joint[0])
	q2, nextQ2 := split(joint[1])
	y := ad.Detach(ad.Add(b.Reward, ad.Mul(b.Discount, ad.Add(ad.Min(nextQ1, nextQ2), bonus))))
	loss1, loss2 := ad.Mul(0.5, ad.MSE(q1, y)), ad.Mul(0.5, ad.MSE(q2, y))
	u.Minimize(loss1, &l.loop.LearningRate, l.critics[0])
	u.Minimize(loss2, &l.loop.LearningRate, l.critics[1])

	l.meanQ, l.bonus = u.Log("losses/qf1_values", q1), ad.Keep(ad.Mean(bonus))
	u.Log("losses/qf2_values", q2)
	u.Log("losses/qf_loss", ad.Add(loss1, loss2))
}

// split parts the values of a joint batch.
func split(joint ad.Value) (q, nextQ ad.Value) {
	both := ad.Reshape(joint, 2)
	return ad.Columns(both, 0, 1), ad.Columns(both, 1, 2)
}

// stepActor steps α, and the actor on mean(α·log π(a|s) - min Q(s, a)). Here the critics use their running statistics.
func (l *learner) stepActor(u *algos.Update) {
	l.actor.Improve(u, func(obs, action ad.Value) ad.Value { return l.critics.Min(obs, action) })
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.actor.DrawNoise()
	return l.update()
}

func (l *learner) update() error {
	err := l.criticUpdate.Run()
	l.loop.CheckValues(l.meanQ.Float(), l.bonus.Float(), "a larger batch_size")
	if l.updates++; err != nil || l.updates%l.cfg.PolicyDelay != 0 {
		return err
	}
	return l.actorUpdate.Run()
}

func (l *learner) State() algos.State {
	state := l.loop.State()
	l.actor.AddState(state)
	l.critics.AddState(state)
	state["updates"] = &l.updates
	return state
}
