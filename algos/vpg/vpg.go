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
	VFLearningRate float64 `key:"vf_learning_rate" range:"(0,inf)" help:"learning rate of the value network"`

	ShareFeaturesExtractor *bool `key:"share_features_extractor" nil:"auto" old:"false" resume:"fixed" help:"compute the value from the policy's hidden layers; auto shares convolutions and a PyTorch network"`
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
	*algos.Models
	cfg      *Config
	loop     *algos.OnPolicy
	pi       *pg.Policy
	baseline pg.Baseline
	gradient *policyGradient

	vfLearningRate float64 // It is what the schedule gives for this iteration.
}

// New returns a VPG learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	loop, pi, err := pg.New(env, agent.Design{Algo: "vpg"}, &cfg.RolloutSettings, pg.Noise{}, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, pi: pi}
	if l.baseline, err = l.pi.NewBaseline(&cfg.BaselineSettings, cfg.ShareFeaturesExtractor); err == nil {
		l.gradient, err = newPolicyGradient(loop, pi, ad.Mean, cfg.EntCoef)
	}
	return l.OrClose(l, err)
}

func (l *learner) State() algos.State {
	return l.pi.AddState(l.loop.State()).Add("baseline", l.baseline.State())
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	l.vfLearningRate = l.Scheduled(l.cfg.VFLearningRate, l.cfg.LRSchedule)
	return l.loop.Iterate(ctx, nil, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// Learn implements [algos.Algorithm]. It takes one step of the policy, and then fits the baseline.
func (l *learner) Learn() error {
	if err := l.pi.Estimate(l.baseline, 1); err != nil { // The baseline learns the reward-to-go.
		return err
	}
	if err := l.pi.ShapeAdvantages(l.cfg.PositiveAdvantage); err != nil {
		return err
	}
	if err := l.gradient.step(); err != nil {
		return err
	}
	valueLoss, err := l.baseline.Fit(l.vfLearningRate)
	l.pi.DiagnoseValues(valueLoss)
	return err
}

// policyGradient is the policy step that VPG and REINFORCE share.
type policyGradient struct {
	loop   *algos.OnPolicy
	pi     *pg.Policy
	update *algos.Update
}

// newPolicyGradient takes ad.Mean or ad.Sum to reduce the loss over the steps.
func newPolicyGradient(loop *algos.OnPolicy, pi *pg.Policy, reduce func(ad.Value) ad.Value, entCoef float64) (g *policyGradient, err error) {
	// -(log π(a|s)·A + entCoef·entropy)
	loss := func(s pg.Steps) ad.Value {
		return pi.WithFloor(ad.Neg(reduce(ad.Add(ad.Mul(s.LogProb, s.Advantages), ad.Mul(entCoef, s.Pi.Entropy())))), s.Pi)
	}
	if err := pi.SetLoss(loss); err != nil {
		return nil, err
	}
	g = &policyGradient{loop: loop, pi: pi}
	g.update, err = pi.AfterFreeze(func(u *algos.Update, s pg.Steps) {
		loop.TrainsOn(u, nil)
		u.Minimize(loss(s), &loop.LearningRate, pi.Model)
	})
	return g, err
}

func (g *policyGradient) step() error {
	before, err := g.pi.Freeze()
	if err == nil {
		err = g.update.Run()
	}
	if err != nil {
		return err
	}
	after, err := g.pi.Score()
	g.loop.Report.Add("charts/learning_rate", g.loop.LearningRate)
	g.loop.Report.Add("losses/policy_loss", before.Loss)
	g.pi.Diagnose(pg.Outcome{Before: before, After: after})
	return err
}
