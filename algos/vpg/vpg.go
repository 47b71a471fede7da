// Package vpg implements the vanilla policy gradient with generalised
// advantage estimation, and its ancestor REINFORCE.
package vpg

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds VPG's settings.
type Config struct {
	algos.RolloutSettings
	algos.BaselineSettings
	VFLearningRate float64 `key:"vf_learning_rate" range:"(0,inf)" help:"Adam's step size for the value network"`

	ShareFeaturesExtractor *bool `key:"share_features_extractor" nil:"auto" old:"false" resume:"fixed" help:"compute the value from the policy's hidden layers; auto does after the built-in convolutions"`
}

// Default returns Spinning Up's settings, the reference preset.
func Default() Config {
	cfg := Config{VFLearningRate: 1e-3}
	cfg.Settings = algos.DefaultSettings(3e-4, "tanh", 64, 64)
	cfg.LogStdInit, cfg.ActionMask = -0.5, true
	cfg.NSteps, cfg.GAELambda, cfg.NormalizeAdvantage = 4000, 0.97, true
	cfg.Baseline, cfg.NCriticUpdates = "mlp", 80
	return cfg
}

type learner struct {
	*pg.Learner
	cfg      Config
	baseline pg.Baseline
	gradient *policyGradient
}

// New returns a VPG learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	base, err := pg.New(agent.Design{Algo: "vpg"}, env, cfg.OnPolicySettings, cfg.NSteps, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Learner: base, cfg: cfg}
	if l.baseline, err = l.NewBaseline(cfg.BaselineSettings, cfg.ShareFeaturesExtractor); err == nil {
		l.gradient, err = newPolicyGradient(base, ad.Mean, cfg.EntCoef)
	}
	return l.OrClose(l, err)
}

func (l *learner) State() algos.State { return l.Learner.State().Add("baseline", l.baseline.State()) }

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	decay := l.Scheduled(1, l.cfg.LRSchedule)
	if err := l.Collect(ctx, l.cfg.NSteps); err != nil {
		return nil, err
	}
	if err := l.update(decay); err != nil {
		return nil, err
	}
	return l.End()
}

// update learns from the rollout, with the learning rates times decay.
func (l *learner) update(decay float64) error {
	if err := l.Estimate(l.baseline, l.cfg.GAELambda, 1); err != nil { // the baseline learns the reward-to-go
		return err
	}
	if err := l.ShapeAdvantages(l.cfg.NormalizeAdvantage, l.cfg.PositiveAdvantage); err != nil {
		return err
	}
	if err := l.gradient.step(decay * l.cfg.LearningRate); err != nil {
		return err
	}
	valueLoss, err := l.baseline.Fit(decay * l.cfg.VFLearningRate)
	l.DiagnoseValues(valueLoss)
	return err
}

// policyGradient is the policy step that VPG and REINFORCE share.
type policyGradient struct {
	l            *pg.Learner
	update       *algos.Update
	learningRate float64
}

// newPolicyGradient takes ad.Mean or ad.Sum to reduce the loss over the steps.
func newPolicyGradient(l *pg.Learner, reduce func(ad.Value) ad.Value, entCoef float64) (g *policyGradient, err error) {
	// -(log π(a|s)·A + entCoef·entropy)
	loss := func(s pg.Steps) ad.Value {
		return ad.Neg(reduce(ad.Add(ad.Mul(s.LogProb, s.Advantages), ad.Mul(entCoef, s.Pi.Entropy()))))
	}
	if err := l.SetLoss(loss); err != nil {
		return nil, err
	}
	g = &policyGradient{l: l}
	g.update, err = l.AfterFreeze(func(u *algos.Update, s pg.Steps) { u.Minimize(loss(s), &g.learningRate, l.Pi) })
	return g, err
}

func (g *policyGradient) step(learningRate float64) error {
	before, err := g.l.Freeze()
	if g.learningRate = learningRate; err == nil {
		err = g.update.Run()
	}
	if err != nil {
		return err
	}
	after, err := g.l.Score()
	g.l.Report.Add("charts/learning_rate", learningRate)
	g.l.Report.Add("losses/policy_loss", before.Loss)
	g.l.Diagnose(pg.Outcome{Before: before, After: after})
	return err
}
