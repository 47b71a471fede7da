// Package dqn implements deep Q-learning (Mnih et al., 2015), with double
// Q-learning, n-step returns, dueling and prioritised replay as options.
package dqn

import (
	"context"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/qlearn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds DQN's settings.
type Config struct {
	algos.QSettings
	Loss string `key:"loss" oneof:"mse huber" help:"loss on the TD error; Stable-Baselines3 uses huber"`
}

// Default returns CleanRL's settings, the reference preset.
func Default() Config { return Config{QSettings: qlearn.Default(), Loss: "mse"} }

type learner struct {
	*algos.Models
	cfg    *Config
	loop   *algos.OffPolicy
	q      *qlearn.Q
	update *algos.Update
	meanQ  ad.Result
}

// New returns a DQN learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	loop, q, err := qlearn.New(env, agent.Design{Algo: "dqn", Head: agent.QValues}, &cfg.QSettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, q: q}
	l.update, err = l.Trace(l.step)
	return l.OrClose(l, err)
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.q.Iterate(ctx, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// step fits Q(s, a) to y = r + γⁿ·Q_target(s', a*), where a* is the best allowed
// action by the target network or, in double Q-learning, by the online one.
func (l *learner) step(u *algos.Update) {
	b := u.Transitions(&l.loop.Batch)
	q := ad.Pick(l.q.Online.Train(b.Obs), b.Action)

	nextQ := l.q.Target.Of(b.NextObs)
	scores := nextQ
	if l.cfg.DoubleQ {
		scores = l.q.Online.Of(b.NextObs)
	}
	best := ad.ArgMax(ad.Masked(scores, &l.loop.Batch.NextMasks))
	y := ad.Add(b.Reward, ad.Mul(b.Discount, ad.Pick(nextQ, best)))

	delta := ad.Sub(q, y)
	losses := ad.Square(delta)
	if l.cfg.Loss == "huber" {
		losses = huber(delta)
	}
	loss := l.q.MeanLoss(u, losses, delta)
	u.Minimize(loss, &l.loop.LearningRate, l.q.Online)

	u.Log("losses/td_loss", loss)
	l.meanQ = u.Log("losses/q_values", q)
}

// huber is x²/2 up to |x| = 1, and goes on from there in a straight line.
func huber(x ad.Value) ad.Value {
	clipped := ad.Clamp(x, -1, 1)
	return ad.Mul(clipped, ad.Sub(x, ad.Mul(0.5, clipped)))
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	err := l.q.Run(l.update)
	l.loop.CheckValues(l.meanQ.Float(), 0, "a longer target_update_interval")
	return err
}

func (l *learner) State() algos.State { return l.q.AddState(l.loop.State()) }
