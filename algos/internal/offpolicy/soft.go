package offpolicy

import (
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// SoftSettings has the fields of sac.Config, which converts to it and documents them.
type SoftSettings struct {
	algos.OffPolicySettings
	EntCoef       *float64
	EntCoefInit   float64
	TargetEntropy *float64
	algos.SDESettings
	LogStdInit     float64
	UseSDEAtWarmup bool
}

// DefaultLogStd is Stable-Baselines3's log_std_init.
const DefaultLogStd = -3

// Soft is what SAC, TQC and CrossQ share: a squashed Gaussian actor, its noise,
// and the entropy coefficient α.
type Soft struct {
	*Learner
	Actor, LogAlpha *algos.Model
	// Noise and NextNoise are standard normal, for the actions in s and in s'. With
	// use_sde, the one matrix Draws serves all of them.
	Noise, NextNoise []float32
	Draws            *ad.Params

	cfg SoftSettings
	sde *algos.SDE
}

// NewSoft returns the skeleton of such a learner.
func NewSoft(algo string, env envs.Vector, cfg SoftSettings, opts algos.Options) (*Soft, error) {
	if cfg.UseSDE {
		cfg.Settings = cfg.WithSDE(cfg.SDESettings, cfg.LogStdInit, agent.Squashed)
	}
	base, err := New(env, agent.Design{Algo: algo, Head: agent.Squashed}, cfg.OffPolicySettings, opts)
	if err != nil {
		return nil, err
	}
	l := &Soft{Learner: base, cfg: cfg, Actor: base.NewActor("actor"), LogAlpha: base.NewParameter("entropy coefficient", math.Log(cfg.EntCoefInit))}
	explore := l.Agent.Choose
	if cfg.UseSDE {
		if l.sde, err = l.NewSDE(l.Actor, cfg.SDESettings, agent.Squashed); err != nil {
			l.Close()
			return nil, err
		}
		explore, l.Draws = l.sde.Explore, &ad.Params{Values: make([]float32, l.sde.Draws())}
	}
	if l.Explore = explore; !cfg.UseSDEAtWarmup {
		l.Explore = l.AfterWarmUp(explore)
	}
	return l, nil
}

// DrawNoise readies the noise of one update.
func (l *Soft) DrawNoise() {
	if l.sde != nil {
		floats.FillNormal(l.Draws.Values, l.Rand)
		return
	}
	floats.FillNormal(floats.Resize(&l.Noise, len(l.Batch.Actions)), l.Rand)
	floats.FillNormal(floats.Resize(&l.NextNoise, len(l.Batch.Actions)), l.Rand)
}

// Sample returns a ~ π(·|s) and log π(a|s), for the actor's loss.
func (l *Soft) Sample(b algos.Transitions) (action, logProb ad.Value) {
	return l.sample(b.Obs, &l.Noise, true)
}

// SampleNext returns a' ~ π(·|s') and log π(a'|s'), for a target.
func (l *Soft) SampleNext(b algos.Transitions) (action, logProb ad.Value) {
	return l.sample(b.NextObs, &l.NextNoise, false)
}

func (l *Soft) sample(obs ad.Value, noise *[]float32, training bool) (action, logProb ad.Value) {
	outputs, hidden := l.Actor.Trace(obs, training)
	n := outputs.Cols() / 2
	if l.sde == nil {
		return dist.NewSquashed(outputs).Sample(obs.Graph().Input(noise, n))
	}
	// Here log σ has no limits, since the noise with which the agent explores has none.
	u := dist.Gaussian{Mean: ad.Columns(outputs, 0, n), LogStd: ad.Columns(outputs, n, 2*n)}
	return u.Squash().Sample(l.sde.Noise(hidden, l.Draws))
}

// Alpha returns α as it is at this point of the update.
func (l *Soft) Alpha(u *algos.Update) ad.Value {
	if l.cfg.EntCoef != nil {
		return u.Scalar(l.cfg.EntCoef)
	}
	return ad.Exp(u.Parameter(l.LogAlpha))
}

// TuneAlpha returns α. One that is learned then steps on log α·(entropy - target).
func (l *Soft) TuneAlpha(u *algos.Update, entropy ad.Value) ad.Value {
	alpha := l.Alpha(u)
	if l.cfg.EntCoef == nil {
		_, outputs, _ := l.Agent.Network().Shape()
		target := -float64(outputs / 2)
		if l.cfg.TargetEntropy != nil {
			target = *l.cfg.TargetEntropy
		}
		loss := ad.Mul(u.Parameter(l.LogAlpha), ad.Sub(entropy, target))
		u.Log("losses/alpha_loss", loss)
		u.Minimize(loss, &l.LearningRate, l.LogAlpha)
	}
	u.Log("losses/entropy", entropy)
	u.Log("losses/alpha", alpha)
	return alpha
}

// State implements [algos.Learner].
func (l *Soft) State() algos.State {
	state := l.Learner.State().Add("actor.adam", l.Actor.AdamState()).Add("alpha.adam", l.LogAlpha.AdamState())
	if state["alpha.log"] = l.LogAlpha.Params.Values; l.sde != nil {
		state.Add("sde", l.sde.State())
	}
	return state
}
