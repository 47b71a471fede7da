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
	algos.Settings
	NSteps    int     `key:"n_steps" range:"[1,1e4]" help:"steps of each env in an iteration"`
	GAELambda float64 `key:"gae_lambda" range:"[0,1]" help:"λ of generalised advantage estimation"`
	EntCoef   float64 `key:"ent_coef" range:"[0,inf)" help:"weight of the entropy bonus"`
}

func defaults() config {
	settings := algos.DefaultSettings(2e-3, "relu", 64, 64)
	settings.LRSchedule, settings.Init, settings.NormalizeObs, settings.AdamEps = "linear", "orthogonal", true, 1e-5
	return config{Settings: settings, NSteps: 32, GAELambda: 0.95, EntCoef: 0.003}
}

// a2c is advantage actor-critic (Mnih et al., 2016) for discrete actions. The
// collector steps the envs and supplies all of algos.Learner but Iterate.
type a2c struct {
	*algos.Collector
	cfg             config
	choices         []int
	actor, critic   *algos.Model
	predict, update *algos.Update
	values          ad.Result

	// What the update reads each time that it runs.
	rollout                  algos.Rollout
	obs, advantages, returns []float32
	rate                     float64
}

func newA2C(env envs.Vector, cfg config, opts algos.Options) (algos.Learner, error) {
	c, err := algos.NewCollector(env, agent.Design{Algo: "a2c", Head: agent.Categorical, IgnoreMask: true}, cfg.Settings, opts)
	if err != nil {
		return nil, err
	}
	l := &a2c{Collector: c, cfg: cfg, choices: env.Spec().Action.Options(), actor: c.NewActor("policy")}
	if l.critic, err = c.NewValue(); err == nil {
		l.predict, err = c.Trace(func(u *algos.Update) { l.values = ad.Keep(l.critic.Of(u.Input(&l.rollout.Inputs, c.Width()))) })
	}
	if err == nil {
		l.update, err = c.Trace(l.step)
	}
	return c.OrClose(l, err)
}

// step minimises (V - R)² - A·log π(a) - ent_coef·entropy.
func (l *a2c) step(u *algos.Update) {
	obs := u.Input(&l.obs, l.Width())
	pi := dist.NewCategorical(l.actor.Train(obs), l.choices...)
	logProb := pi.LogProb(u.Input(&l.rollout.Actions, len(l.choices)))
	gain := ad.Add(ad.Mul(u.Input(&l.advantages, 1), logProb), ad.Mul(l.cfg.EntCoef, pi.Entropy()))
	loss := ad.Sub(ad.MSE(l.critic.Train(obs), u.Input(&l.returns, 1)), ad.Mean(gain))
	u.Minimize(loss, &l.rate, l.actor, l.critic)
	u.Log("losses/loss", loss)
}

func (l *a2c) Iterate(ctx context.Context) (*algos.Report, error) {
	l.rate = l.Scheduled(l.cfg.LearningRate, l.cfg.LRSchedule)
	l.Begin()
	if err := l.rollout.Collect(ctx, l.Collector, l.cfg.NSteps); err != nil {
		return nil, err
	}
	if err := l.predict.Run(); err != nil {
		return nil, err
	}
	rows, values := l.rollout.Len(), l.values.Floats()
	for i := range l.rollout.Rewards {
		l.rollout.Rewards[i] *= float32(max(1-l.cfg.Gamma, 0.001)) // so that the critic's targets are about as large as a reward
	}
	l.obs = l.rollout.Inputs[:rows*l.Width()] // the rest are only bootstrapped from
	l.advantages, l.returns = make([]float32, rows), make([]float32, rows)
	l.rollout.GAE(l.advantages, values, l.cfg.Gamma, l.cfg.GAELambda)
	for i, advantage := range l.advantages {
		l.returns[i] = values[i] + advantage
	}
	if err := l.update.Run(); err != nil {
		return nil, err
	}
	return l.End()
}

// State adds what the collector does not know of, so that a checkpoint has it all.
func (l *a2c) State() algos.State {
	return l.Collector.State().Add("actor", l.actor.AdamState()).Add("critic", l.critic.State())
}
