package main

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

// config has the settings. The tags give each a key for --set, --grid and YAML.
type config struct {
	algos.RolloutSettings
	VFCoef float64 `key:"vf_coef" range:"[0,inf)" help:"weight of the value loss"`
}

func defaults() config {
	cfg := config{VFCoef: 0.5}
	cfg.Settings = algos.DefaultSettings(2e-3, "relu", 64, 64)
	cfg.LRSchedule, cfg.Init, cfg.AdamEps, cfg.ActionMask = "linear", "orthogonal", 1e-5, true
	cfg.NormalizeObs, cfg.NormalizeReward = true, true
	cfg.NSteps, cfg.GAELambda, cfg.EntCoef = 32, 0.95, 0.003
	return cfg
}

// a2c is advantage actor-critic (Mnih et al., 2016) for discrete actions.
type a2c struct {
	*algos.Models
	cfg           *config
	loop          *algos.OnPolicy
	actor, critic *algos.Model

	predict, update *algos.Update
	values          ad.Result
	obs             []float32 // It has a row for each step of the rollout.
}

func newA2C(env envs.Vector, cfg config, opts algos.Options) (algos.Learner, error) {
	loop, err := algos.NewOnPolicy(env, agent.Design{Algo: "a2c", Head: agent.Categorical}, &cfg.RolloutSettings, opts)
	if err != nil {
		return nil, err
	}
	l := &a2c{Models: loop.Models, cfg: &cfg, loop: loop, actor: loop.NewActor("policy")}
	if l.critic, err = l.NewValue(); err == nil {
		l.predict, err = l.Trace(func(u *algos.Update) { l.values = ad.Keep(l.critic.Of(u.Input(&loop.Rollout.Inputs, l.Width()))) })
	}
	if err == nil {
		l.update, err = l.Trace(l.step)
	}
	return l.OrClose(l, err)
}

// step minimises vf_coef·(V - R)² - A·log π(a) - ent_coef·entropy.
func (l *a2c) step(u *algos.Update) {
	rollout, choices, obs := &l.loop.Rollout, l.Spec.Action.Options(), u.Input(&l.obs, l.Width())
	pi := dist.NewCategorical(ad.Masked(l.actor.Train(obs), &rollout.Masks), choices...)
	logProb := pi.LogProb(u.Input(&rollout.Actions, len(choices)))
	gain := ad.Add(ad.Mul(u.Input(&l.loop.Advantages, 1), logProb), ad.Mul(l.cfg.EntCoef, pi.Entropy()))
	loss := ad.Sub(ad.Mul(l.cfg.VFCoef, ad.MSE(l.critic.Train(obs), u.Input(&l.loop.Returns, 1))), ad.Mean(gain))
	u.Minimize(loss, &l.loop.LearningRate, l.actor, l.critic)
	u.Log("losses/loss", loss)
}

// Iterate has the loop collect a rollout, and then call Learn.
func (l *a2c) Iterate(ctx context.Context) (*algos.Report, error) { return l.loop.Iterate(ctx, nil, l) }

func (l *a2c) Learn() error {
	if err := l.predict.Run(); err != nil {
		return err
	}
	if err := l.loop.Estimate(l.critic, l.values.Floats(), l.cfg.GAELambda); err != nil {
		return err
	}
	if err := l.loop.ScaleAdvantages(); err != nil {
		return err
	}
	l.obs = l.loop.Rollout.Inputs[:l.loop.Rollout.Len()*l.Width()] // The other rows are only bootstrapped from.
	return l.update.Run()
}

func (l *a2c) Restart() { l.loop.Restart() }

// State adds what the loop does not know of, so that a checkpoint has it all.
func (l *a2c) State() algos.State {
	return l.loop.State().Add("actor", l.actor.AdamState()).Add("critic", l.critic.State())
}
